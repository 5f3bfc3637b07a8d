//! Bodies, `let`, conditionals, `defer`, and the ways to leave them.

use super::destructure::Binder;
use super::{Allowed, Checker, Constraint, ExprId, ExprKind, LocalKind, PartKind, Pattern, Want};
use crate::diagnostics::Code;
use crate::form::{Form, Pos};
use crate::items::Special;
use crate::library::known;
use crate::types::Ty;

/// Something that `return`, `break` or `continue` would have to leave.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Region {
    Part(u32),
    Loop {
        broken: bool,
    },
    /// The protected form of a `restart-case` or `handler-case`, the body of a `handler-bind`, or a defer.
    Form(Special),
    /// One iteration of a `parallel-for`.
    Parallel,
}

/// The type of a form with several branches.
pub(super) struct Join {
    pub want: Want,
    returns: bool,
}

impl Checker<'_> {
    pub(super) fn join(&mut self, want: Want) -> Join {
        let want = if want == Want::Any {
            Want::Type(self.variable(Constraint::Anything))
        } else {
            want
        };
        Join {
            want,
            returns: false,
        }
    }

    /// Notes a branch that was checked against `join.want`.
    pub(super) fn add_branch(&self, join: &mut Join, branch: ExprId) -> ExprId {
        join.returns |= self.type_of(branch) != Ty::NEVER;
        branch
    }

    pub(super) fn joined(&mut self, join: Join, kind: ExprKind, at: Pos) -> ExprId {
        let ty = match join.want {
            _ if !join.returns => Ty::NEVER,
            Want::Type(ty) => ty,
            Want::Nothing | Want::Any => Ty::UNIT,
        };
        self.add(kind, ty, at)
    }

    pub(super) fn within<T>(
        &mut self,
        region: Region,
        check: impl FnOnce(&mut Self) -> T,
    ) -> (T, Region) {
        self.regions.push(region);
        let result = check(self);
        (result, self.regions.pop().unwrap_or(region))
    }

    pub(super) fn block(&mut self, forms: &[Form], want: Want, at: Pos) -> ExprId {
        self.block_after(Vec::new(), forms, want, at)
    }

    /// A body that starts with `statements`.
    pub(super) fn block_after(
        &mut self,
        mut statements: Vec<ExprId>,
        forms: &[Form],
        want: Want,
        at: Pos,
    ) -> ExprId {
        let mut ty = Ty::UNIT;
        for (index, form) in forms.iter().enumerate() {
            let is_dead = ty == Ty::NEVER;
            let follows_exit = statements
                .last()
                .is_some_and(|&last| self.type_of(last) == Ty::NEVER);
            if is_dead && follows_exit && self.warns && form.at.via.is_none() {
                self.names
                    .report
                    .warn(Code::UnreachableCode, form.at, "this is never reached")
                    .help("the form before it never ends normally");
            }
            let want = if index + 1 == forms.len() && !is_dead {
                want
            } else {
                Want::Nothing
            };
            self.allowed = Allowed::Defer;
            let id = self.expr(form, want);
            statements.push(id);
            if !is_dead && (want != Want::Nothing || self.type_of(id) == Ty::NEVER) {
                ty = self.type_of(id);
            }
        }
        match statements[..] {
            [only]
                if !matches!(
                    self.body[only].kind,
                    ExprKind::Defer { .. } | ExprKind::Let(..)
                ) =>
            {
                only
            }
            _ => self.add(ExprKind::Block(statements.into()), ty, at),
        }
    }

    /// Whether finding a place again runs no code.
    fn is_simple_place(&self, id: ExprId) -> bool {
        match self.body[id].kind {
            ExprKind::Local(_) | ExprKind::Global(_) | ExprKind::Const(_) => true,
            ExprKind::Field { base, .. } | ExprKind::Deref(base) => self.is_simple_place(base),
            _ => false,
        }
    }

    pub(super) fn let_form(&mut self, form: &Form, want: Want) -> Result<ExprId, ExprId> {
        const EXAMPLE: &str = "(let [a 1 b (+ a 1)] …)";
        let Some(list) = form
            .children()
            .get(1)
            .filter(|list| list.vector().is_some())
        else {
            return Err(self.malformed(form, "names and values in brackets", EXAMPLE));
        };
        let (pairs, rest) = list.children().as_chunks();
        if !rest.is_empty() {
            return Err(self.malformed(
                list,
                "a value for each name; a `let` has no types",
                EXAMPLE,
            ));
        }
        let scope = self.scope.len();
        let mut statements = Vec::with_capacity(pairs.len() + form.children().len());
        for [name, value] in pairs {
            let mut value = self.expr(value, Want::Any);
            self.body.exprs[value.0 as usize].ty = self.type_for_local(self.body[value].ty);
            if name.symbol().is_none() && !self.is_simple_place(value) {
                let whole = self.hidden_let("whole", value, &mut statements);
                value = self.read_local(whole, name.at);
            }
            let mut binder = Binder {
                kind: LocalKind::Variable,
                by_pointer: false,
                statements: &mut statements,
                bound: Vec::new(),
            };
            self.destructure(name, value, &mut binder);
        }
        let block = self.block_after(statements, &form.children()[2..], want, form.at);
        self.leave_scope(scope);
        Ok(block)
    }

    pub(super) fn conditional(
        &mut self,
        special: Special,
        form: &Form,
        want: Want,
    ) -> Result<ExprId, ExprId> {
        let arguments = &form.children()[1..];
        let (arms, otherwise): (Vec<(&Form, &[Form])>, Option<&Form>) = match (special, arguments) {
            (Special::If, [test, _, otherwise @ ..]) if otherwise.len() < 2 => {
                (vec![(test, &arguments[1..2])], otherwise.first())
            }
            (Special::If, _) => {
                return Err(self.wrong_count(
                    form,
                    "a condition and one or two branches",
                    "(if c (do …) (do …))",
                ));
            }
            (Special::When, [test, body @ ..]) => (vec![(test, body)], None),
            (Special::When, _) => {
                return Err(self.wrong_count(form, "a condition and a body", "(when c …)"));
            }
            _ => {
                let (pairs, []) = arguments.as_chunks::<2>() else {
                    return Err(self.malformed(
                        form,
                        "one result after each test",
                        "(cond (< n 0) -1 :else 1)",
                    ));
                };
                let last = pairs
                    .last()
                    .filter(|[test, _]| test.keyword().is_some_and(|name| name == "else"));
                let tested = &pairs[..pairs.len() - usize::from(last.is_some())];
                (
                    tested.iter().map(|pair| (&pair[0], &pair[1..])).collect(),
                    last.map(|pair| &pair[1]),
                )
            }
        };
        let mut join = self.join(if otherwise.is_some() {
            want
        } else {
            Want::Nothing
        });
        join.returns = otherwise.is_none();
        let mut checked = Vec::with_capacity(arms.len());
        for (test, body) in arms {
            let test = self.expr(test, Want::Type(Ty::BOOL));
            let body = if special == Special::When {
                self.block(body, join.want, form.at)
            } else {
                self.expr(&body[0], join.want)
            };
            checked.push((test, self.add_branch(&mut join, body)));
        }
        let last = otherwise
            .map(|otherwise| self.expr(otherwise, join.want))
            .map(|last| self.add_branch(&mut join, last));
        if let Some(wanted) = self
            .wanted(want)
            .filter(|&wanted| last.is_none() && wanted != Ty::UNIT && wanted != Ty::ERROR)
        {
            let message = format!(
                "expected {}, but this `{}` has no value when its test fails",
                self.describe(wanted),
                special.name()
            );
            let help = if special == Special::Cond {
                "end it with `:else` and a value"
            } else {
                "write an `if` with both branches"
            };
            return Err(self.refuse(Code::TypeMismatch, form.at, message, help));
        }
        Ok(self.joined(
            join,
            ExprKind::If {
                arms: checked.into(),
                otherwise: last,
            },
            form.at,
        ))
    }

    pub(super) fn logic(&mut self, special: Special, form: &Form) -> Result<ExprId, ExprId> {
        let kind = if special == Special::Not {
            let [operand] = self.exactly(form, "(not done)")?;
            ExprKind::Not(self.expr(operand, Want::Type(Ty::BOOL)))
        } else {
            let operands = form.children()[1..]
                .iter()
                .map(|operand| self.expr(operand, Want::Type(Ty::BOOL)))
                .collect();
            ExprKind::Logic {
                all: special == Special::And,
                operands,
            }
        };
        Ok(self.add(kind, Ty::BOOL, form.at))
    }

    pub(super) fn defer(
        &mut self,
        special: Special,
        form: &Form,
        is_statement: bool,
    ) -> Result<ExprId, ExprId> {
        let history = self.history;
        let body = self
            .within(Region::Form(special), |this| {
                this.block(&form.children()[1..], Want::Nothing, form.at)
            })
            .0;
        self.history = history;
        if !is_statement {
            let message = format!(
                "`{}` must stand directly in a body, since it runs when that body ends",
                special.name()
            );
            return Err(self.refuse(
                Code::MisplacedForm,
                form.at,
                message,
                "to defer only sometimes, put the test inside it",
            ));
        }
        Ok(self.add(
            ExprKind::Defer {
                body,
                only_on_failure: special == Special::Errdefer,
            },
            Ty::UNIT,
            form.at,
        ))
    }

    /// Whether `word` may leave everything up to the function, or up to the innermost loop. Reports it if not.
    fn may_leave(&mut self, word: Special, at: Pos) -> bool {
        let to_loop = matches!(word, Special::Break | Special::Continue);
        let is_handler = |part: u32| self.body.parts[part as usize].kind == PartKind::Handler;
        let target = self.regions.iter().rposition(|region| match *region {
            Region::Part(part) => !is_handler(part),
            Region::Loop { .. } => to_loop,
            Region::Form(_) | Region::Parallel => false,
        });
        let target = target.unwrap_or(0);
        let word = word.name();
        let is_value =
            self.regions[target] == Region::Part(0) && self.names.def.kind(self.db).is_value();
        let obstacle = self.regions[target + 1..]
            .iter()
            .rev()
            .find(|region| match region {
                Region::Loop { .. } => false,
                Region::Parallel => word != "continue",
                Region::Part(_) | Region::Form(_) => true,
            });
        let (code, message, help) = match (self.regions[target], obstacle) {
            (Region::Part(_), _) if to_loop => (
                Code::MisplacedForm,
                format!("`{word}` is not inside a loop"),
                "leave a function with `return`",
            ),
            _ if is_value => (
                Code::MisplacedForm,
                format!("`{word}` is not inside a function"),
                "move this code into a function, and call it",
            ),
            (_, None) => {
                if word == "break" {
                    self.regions[target] = Region::Loop { broken: true };
                }
                return true;
            }
            (_, Some(Region::Parallel)) => (
                Code::MisplacedForm,
                format!("`{word}` cannot leave a `parallel-for`: other iterations are running too"),
                "end this iteration with `continue`, and have the others test a flag from `core:atomic`",
            ),
            (_, Some(Region::Form(Special::HandlerBind))) => (
                Code::ReturnInHandlerBind,
                format!(
                    "`{word}` cannot leave a `handler-bind`: its handlers must be popped on the way out"
                ),
                "let the body end with a value and decide after it, or move the body into a function of its own",
            ),
            (_, Some(Region::Form(form @ (Special::Defer | Special::Errdefer)))) => (
                Code::ReturnInDefer,
                format!(
                    "`{word}` cannot leave a `{}`: the body is already being left",
                    form.name()
                ),
                "skip the rest of the cleanup with `when`, or move it into a function of its own",
            ),
            (_, Some(Region::Form(form))) => (
                Code::ReturnInRestartCase,
                format!(
                    "`{word}` cannot leave a `{}`: its restarts must be popped on the way out",
                    form.name()
                ),
                "let the form end with a value and decide after it, or move the form into a function of its own",
            ),
            (_, Some(_)) => (
                Code::ReturnInHandler,
                format!(
                    "`{word}` cannot leave a handler: it runs on top of the code that signalled"
                ),
                "transfer with `invoke-restart`, or use `handler-case`, whose clauses may",
            ),
        };
        self.error(code, at, message).help(help);
        false
    }

    pub(super) fn loop_exit(&mut self, special: Special, form: &Form) -> Result<ExprId, ExprId> {
        let [] = self.exactly(form, &format!("({})", special.name()))?;
        if !self.may_leave(special, form.at) {
            return Err(self.wrong(form.at));
        }
        Ok(self.add(
            if special == Special::Break {
                ExprKind::Break
            } else {
                ExprKind::Continue
            },
            Ty::NEVER,
            form.at,
        ))
    }

    fn result_type(&self) -> Ty {
        self.shallow(self.body.parts[self.part as usize].result)
    }

    pub(super) fn return_form(&mut self, form: &Form) -> Result<ExprId, ExprId> {
        let arguments = &form.children()[1..];
        if arguments.len() > 1 {
            return Err(self.wrong_count(form, "at most 1 argument", "(return value)"));
        } else if !self.may_leave(Special::Return, form.at) {
            self.check_loosely(arguments);
            return Err(self.wrong(form.at));
        }
        let want = if self.result_type() == Ty::UNIT {
            Want::Nothing
        } else {
            Want::Type(self.result_type())
        };
        let value = self.expr(
            arguments
                .first()
                .unwrap_or(&Form::group(crate::form::Group::List, [], form.at)),
            want,
        );
        Ok(self.add(ExprKind::Return(value), Ty::NEVER, form.at))
    }

    /// `some` and `try`, as a `match` that returns.
    pub(super) fn unwrap_or_return(
        &mut self,
        special: Special,
        form: &Form,
    ) -> Result<ExprId, ExprId> {
        let word = special.name();
        let at = form.at;
        let [operand] = self.exactly(form, &format!("({word} (f x))"))?;
        let (value, ty) = self.settled(operand);
        let (def, needed, good) = match special {
            Special::Some => (known(self.db).option, "an `Option`", 1),
            _ => (known(self.db).result, "a `Result`", 0),
        };
        if !self.may_leave(special, at) {
            return Err(self.wrong(at));
        }
        let Some(types) = ty.arguments_of(def) else {
            return Err(self.needs(value, word, needed));
        };
        let mut returned = types.to_vec();
        returned[0] = self.variable(Constraint::Anything);
        let returned = Ty::named(def, returned);
        if !self.unify(returned, self.result_type()) {
            let returned = self.describe(returned);
            let result = self.describe(self.result_type());
            let message = format!(
                "`{word}` may return {returned} from this function, which returns {result}"
            );
            return Err(self.refuse(
                Code::TypeMismatch,
                at,
                message,
                "change the return type, or handle both cases with `match`",
            ));
        }
        let mut case = |index: u32, payload: Option<Ty>| {
            let symbol = self.hidden_symbol("payload");
            let local = payload.map(|ty| self.new_local(symbol, at, ty, LocalKind::Matched));
            (
                Pattern::Case(index, local.map(Pattern::Bind).into_iter().collect()),
                local.map(|local| self.read_local(local, at)),
            )
        };
        let (kept_pattern, kept) = case(good, Some(types[0]));
        let (failed_pattern, failure) = case(1 - good, types.get(1).copied());
        let fields = failure.map(|failure| (0, failure)).into_iter().collect();
        let failure = self.add(
            ExprKind::Construct {
                case: Some(1 - good),
                fields,
            },
            returned,
            at,
        );
        let leave = self.add(ExprKind::Return(failure), Ty::NEVER, at);
        let arms = [
            (kept_pattern, kept.unwrap_or(leave)),
            (failed_pattern, leave),
        ];
        Ok(self.add(
            ExprKind::Match {
                value,
                arms: arms.into(),
            },
            types[0],
            at,
        ))
    }
}
