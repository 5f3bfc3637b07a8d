//! Checks one body: expands its macros, resolves its names and infers its types, in one pass.
//!
//! A mistake gives one problem and an expression of type `Error`, which agrees with everything, so checking goes on.

mod calls;
mod conditions;
mod construct;
mod control;
mod escapes;
mod exhaustive;
mod finish;
mod functions;
mod infer;
mod instances;
mod intrinsics;
mod locals;
mod loops;
mod operators;
mod patterns;
mod places;
mod probe;
mod templates;
mod typed;

pub(crate) use finish::{size_problems, too_large_problem};
pub use instances::instance_problem;
pub use probe::{CURSOR, Probe, probe};
use rustc_hash::FxHashMap;
pub use typed::*;

use self::control::Region;
use self::infer::{Constraint, Variable};
use crate::db::Db;
use crate::diagnostics::{Code, Problem, Report, count};
use crate::evaluate::Expander;
use crate::form::{Form, FormKind, Group, Name, Pos};
use crate::items::{Builtin, Def, ItemKind, Meaning, Special};
use crate::names::Names;
use crate::types::{self, Instance, Ty, TyKind, signature};

/// How the error for a definition in an expression ends. An evaluation takes it to mean that it was given definitions.
pub(crate) const ONLY_AT_TOP_LEVEL: &str = "must be at the top level of a file";

fn cyclic(db: &dyn Db, _: salsa::Id, instance: Instance) -> Body {
    Body {
        report: Report::of(types::depends_on_itself(db, instance.def(db))),
        ..Body::default()
    }
}

/// Depends on its own form and on the signatures of what it names; on a body only through a macro or a constant.
#[salsa::tracked(cycle_result = cyclic)]
pub fn body(db: &dyn Db, instance: Instance) -> Body {
    check(db, instance, instance.def(db).documented(db).1, |_| {})
        .map_or_else(Body::default, Checker::finish)
}

/// Each macro call in a definition, with what it expands to.
pub fn expansions(db: &dyn Db, def: Def) -> Vec<(Form, Form)> {
    let keep = |checker: &mut Checker| checker.expansions = Some(Vec::new());
    let checker = check(db, Instance::template(db, def), def.documented(db).1, keep);
    checker
        .and_then(|checker| checker.expansions)
        .unwrap_or_default()
}

/// `rest` is the forms after the definition's name and docstring.
fn check<'db>(
    db: &'db dyn Db,
    instance: Instance,
    rest: &[Form],
    prepare: impl FnOnce(&mut Checker),
) -> Option<Checker<'db>> {
    let def = instance.def(db);
    let signature = signature(db, def);
    let forms = signature.body_start.and_then(|start| rest.get(start..));
    let forms = forms.filter(|forms| !forms.is_empty() || def.kind(db) != ItemKind::Global)?;
    let arguments = instance.arguments(db);
    let mut checker = Checker::new(
        db,
        def,
        signature
            .generics
            .iter()
            .copied()
            .zip(arguments.iter().copied())
            .collect(),
    );
    prepare(&mut checker);
    checker.is_main = def.name(db) == "main" && def.kind(db).is_function();
    checker.warns &= arguments.iter().all(|&argument| argument == Ty::ERROR);
    let result = signature.result.map_or_else(
        || checker.variable(Constraint::Anything),
        |ty| ty.substitute(arguments),
    );
    let parameters = signature
        .parameters
        .iter()
        .map(|p| (p.symbol, p.at, p.ty.substitute(arguments)))
        .collect();
    checker.part(PartKind::Entry, parameters, result, def.name_pos(db), forms);
    Some(checker)
}

/// What the place where an expression stands asks of it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Want {
    /// Its value is dropped, so its branches need not agree.
    Nothing,
    Any,
    Type(Ty),
}

/// What may stand in a place besides an ordinary expression. It passes through a macro call.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Allowed {
    #[default]
    Nothing,
    Defer,
    Captures,
}

pub(crate) struct Checker<'db> {
    db: &'db dyn Db,
    pub names: Names<'db>,
    body: Body,
    expander: Expander<'db>,
    /// Kept only when they are to be shown.
    expansions: Option<Vec<(Form, Form)>>,
    /// Whether an editor's cursor is still to be met, and what was known there.
    seeks_cursor: bool,
    probe: Option<Probe>,
    variables: Vec<Variable>,
    /// The innermost local of each name and mark.
    visible: FxHashMap<(Name, u32), LocalId>,
    /// The locals in scope, each with its mark and the local that it shadows.
    scope: Vec<(LocalId, u32, Option<LocalId>)>,
    /// What an exit from here would leave, innermost last.
    regions: Vec<Region>,
    part: u32,
    allowed: Allowed,
    depth: usize,
    assignments: u32,
    /// The index of the latest written form to be checked.
    latest: u32,
    /// A hash of the forms checked so far, leaving out those that a resumed frame runs anew.
    history: u64,
    boundaries: u32,
    is_main: bool,
    warns: bool,
}

impl<'db> Checker<'db> {
    pub fn new(db: &'db dyn Db, def: Def, type_variables: Vec<(Name, Ty)>) -> Checker<'db> {
        Checker {
            db,
            names: Names {
                type_variables,
                ..Names::new(db, def)
            },
            body: Body::default(),
            expander: Expander::new(db),
            expansions: None,
            seeks_cursor: false,
            probe: None,
            variables: Vec::new(),
            visible: FxHashMap::default(),
            scope: Vec::new(),
            regions: Vec::new(),
            part: 0,
            allowed: Allowed::Nothing,
            depth: 0,
            assignments: 0,
            latest: 0,
            history: 0,
            boundaries: 0,
            is_main: false,
            warns: !def.is_library(db),
        }
    }

    /// Checks a lone expression as a function with no parameters. `outer` are locals that it may capture.
    pub fn expression(mut self, form: &Form, ty: Option<Ty>, outer: Option<&[(Name, Ty)]>) -> Body {
        self.warns = false;
        let result = ty.unwrap_or_else(|| self.variable(Constraint::Anything));
        let symbol = |name| crate::form::Symbol {
            name,
            home: None,
            mark: 0,
        };
        let parameters = outer
            .unwrap_or_default()
            .iter()
            .map(|&(name, ty)| (symbol(name), form.at, ty))
            .collect();
        let kind = if outer.is_some() {
            PartKind::Evaluation
        } else {
            PartKind::Entry
        };
        self.part(
            kind,
            parameters,
            result,
            form.at,
            std::slice::from_ref(form),
        );
        self.finish()
    }

    fn add(&mut self, kind: ExprKind, ty: Ty, at: Pos) -> ExprId {
        self.assignments += u32::from(matches!(
            kind,
            ExprKind::Set { .. } | ExprKind::Update { .. }
        ));
        self.body.exprs.push(Expr {
            kind,
            ty,
            at,
            assignments: self.assignments,
        });
        ExprId(self.body.exprs.len() as u32 - 1)
    }

    fn wrong(&mut self, at: Pos) -> ExprId {
        self.add(ExprKind::Error, Ty::ERROR, at)
    }

    fn error(&mut self, code: Code, at: Pos, message: impl Into<String>) -> &mut Problem {
        self.names.report.error(code, at, message)
    }

    fn refuse(
        &mut self,
        code: Code,
        at: Pos,
        message: impl Into<String>,
        help: impl Into<String>,
    ) -> ExprId {
        self.error(code, at, message).help(help);
        self.wrong(at)
    }

    /// Reports a special form of the wrong shape, and shows the right one.
    fn malformed(&mut self, form: &Form, what: &str, example: &str) -> ExprId {
        self.names
            .expected(form, what)
            .help(format!("write it like `{example}`"));
        self.wrong(form.at)
    }

    /// Reports a call with the wrong number of arguments.
    fn wrong_count(&mut self, form: &Form, wanted: &str, example: &str) -> ExprId {
        let [head, arguments @ ..] = form.children() else {
            return self.wrong(form.at);
        };
        let message = format!("`{head}` takes {wanted}, but is given {}", arguments.len());
        self.refuse(
            Code::Arity,
            form.at,
            message,
            format!("write it like `{example}`"),
        )
    }

    /// The arguments of a call, if there are `N`.
    fn exactly<'f, const N: usize>(
        &mut self,
        form: &'f Form,
        example: &str,
    ) -> Result<&'f [Form; N], ExprId> {
        form.children()[1..]
            .try_into()
            .map_err(|_| self.wrong_count(form, &count(N, "argument"), example))
    }

    /// Checks forms whose context is lost, for the mistakes in them and the names that they use.
    fn check_loosely(&mut self, forms: &[Form]) {
        for form in forms {
            match form.items_of(Group::Map) {
                Some(items) => self.check_loosely(items),
                None => drop(self.expr(form, Want::Type(Ty::ERROR))),
            }
        }
    }

    fn expr(&mut self, form: &Form, want: Want) -> ExprId {
        if self.depth > flan_syntax::MAX_DEPTH {
            return self.too_deep(form);
        }
        if form.at.via.is_none() {
            self.latest = self.latest.max(form.at.index);
        }
        self.remember(form);
        self.depth += 1;
        let id = if self.seeks_cursor {
            self.seek(form, want)
        } else {
            self.infer(form, want)
        };
        let id = id.unwrap_or_else(|wrong| wrong);
        self.depth -= 1;
        match want {
            Want::Type(ty) => self.coerce(id, ty),
            Want::Nothing | Want::Any => id,
        }
    }

    /// An expression whose type must be known now.
    fn settled(&mut self, form: &Form) -> (ExprId, Ty) {
        let id = self.expr(form, Want::Any);
        let ty = self.settle(self.body[id].ty);
        self.body.exprs[id.0 as usize].ty = ty;
        (id, ty)
    }

    fn too_deep(&mut self, form: &Form) -> ExprId {
        if !std::mem::replace(&mut self.expander.exhausted, true) {
            let message = format!(
                "forms are nested over {} deep once macros are expanded",
                flan_syntax::MAX_DEPTH
            );
            self.error(Code::Limit, form.at, message)
                .help("a macro that calls itself needs a case in which it does not");
        }
        self.wrong(form.at)
    }

    /// The error is an expression too: it is only a way to leave early.
    fn infer(&mut self, form: &Form, want: Want) -> Result<ExprId, ExprId> {
        let allowed = std::mem::take(&mut self.allowed);
        let at = form.at;
        Ok(match &form.kind {
            FormKind::Number(literal) => self.number(*literal, want, at),
            FormKind::Bool(value) => self.add(ExprKind::Bool(*value), Ty::BOOL, at),
            FormKind::String(text) => {
                let ty = if self.wanted(want) == Some(Ty::CSTRING) {
                    Ty::CSTRING
                } else {
                    Ty::STRING
                };
                self.add(ExprKind::String(text.clone()), ty, at)
            }
            FormKind::Nil => {
                let ty = self.variable(Constraint::Nullable);
                self.add(ExprKind::Zero, ty, at)
            }
            FormKind::Keyword(name) => {
                let ty = self.variable(Constraint::Enum);
                self.add(ExprKind::Keyword(*name), ty, at)
            }
            FormKind::Symbol(symbol) => self.name(form, *symbol, want),
            FormKind::Error => {
                self.names.expected(form, "an expression");
                self.wrong(at)
            }
            FormKind::Group { kind, items, .. } => match kind {
                Group::List if items.is_empty() => self.add(ExprKind::Zero, Ty::UNIT, at),
                Group::List => return self.list(form, want, allowed),
                Group::Vector => self.array(items, want, at),
                Group::Quote | Group::Template => self.template(form),
                Group::Map => {
                    let help = "name the struct, as in `(Point {:x 1})`; a `Map` starts as `(zeroed (Map K V))`";
                    self.refuse(
                        Code::MisplacedForm,
                        at,
                        "braces only give a struct's fields by name",
                        help,
                    )
                }
                Group::Unquote | Group::Splice => self.refuse(
                    Code::MisplacedForm,
                    at,
                    "`~` means something only inside a template",
                    "start a template with a backquote",
                ),
            },
        })
    }

    fn list(&mut self, form: &Form, want: Want, allowed: Allowed) -> Result<ExprId, ExprId> {
        let (head, arguments) = (&form.children()[0], &form.children()[1..]);
        let Some(symbol) = head
            .symbol()
            .filter(|&symbol| self.find_local(symbol).is_none())
        else {
            return Ok(self.call_value(form));
        };
        self.remember(head);
        if symbol.name.len() > 1 && symbol.name.starts_with('.') {
            return self.field(form);
        } else if symbol.name.starts_with('$') {
            let ty = self.names.type_variable(head, symbol.name);
            return self.construct(form, ty, want);
        }
        let Some(meaning) = self.resolve(symbol, head.at) else {
            // It may be a misspelt macro, whose arguments are not expressions.
            let reported = self.names.report.problems.len();
            self.check_loosely(arguments);
            self.names.report.problems.truncate(reported);
            return Err(self.wrong(form.at));
        };
        match meaning {
            Meaning::Builtin(Builtin::Special(special)) => {
                self.special(special, form, want, allowed)
            }
            Meaning::Builtin(Builtin::Operator(operator)) => self.operator(operator, form),
            Meaning::Builtin(Builtin::Intrinsic(intrinsic)) => {
                self.intrinsic(intrinsic, form, want)
            }
            Meaning::Builtin(Builtin::Form(operation)) => Ok(self.form_operation(operation, form)),
            Meaning::Builtin(Builtin::Type(ty)) => self.construct(form, ty, want),
            Meaning::Builtin(Builtin::OptionCase(_) | Builtin::ResultCase(_))
            | Meaning::Member(..) => Ok(self.member(form, head, meaning, want)),
            Meaning::Builtin(Builtin::TypeWord(_)) => {
                Err(self.not_a_value(form, symbol.name, "a type"))
            }
            Meaning::Builtin(Builtin::Definition) => {
                let message = format!("`{}` {ONLY_AT_TOP_LEVEL}", symbol.name);
                Err(self.refuse(
                    Code::MisplacedForm,
                    form.at,
                    message,
                    "if it was meant to be, a `)` is missing before it; inside a function, use `let` or `fn`",
                ))
            }
            Meaning::Item(item) => match item.kind {
                ItemKind::Macro => self.expand(item.def, form, want, allowed),
                ItemKind::Const | ItemKind::Global => Ok(self.call_value(form)),
                _ if item.kind.is_type() => {
                    let ty = self.fresh_instance(item);
                    self.construct(form, ty, want)
                }
                _ => Ok(self.call(item, form, want)),
            },
        }
    }

    fn expand(
        &mut self,
        def: Def,
        call: &Form,
        want: Want,
        allowed: Allowed,
    ) -> Result<ExprId, ExprId> {
        if self.expander.exhausted {
            return Err(self.wrong(call.at));
        }
        match self.expander.expand(def, call, self.depth) {
            Ok(expanded) => {
                self.expansions
                    .iter_mut()
                    .for_each(|kept| kept.push((call.clone(), expanded.clone())));
                self.allowed = allowed;
                Ok(self.expr(&expanded, want))
            }
            Err(problem) => {
                self.names.report.add(*problem);
                Err(self.wrong(call.at))
            }
        }
    }

    fn special(
        &mut self,
        special: Special,
        form: &Form,
        want: Want,
        allowed: Allowed,
    ) -> Result<ExprId, ExprId> {
        let arguments = &form.children()[1..];
        match special {
            Special::Do => Ok(self.block(arguments, want, form.at)),
            Special::Let => self.let_form(form, want),
            Special::If | Special::When | Special::Cond => self.conditional(special, form, want),
            Special::And | Special::Or | Special::Not => self.logic(special, form),
            Special::Match => self.match_form(form, want),
            Special::Fn => self.anonymous(form, allowed == Allowed::Captures),
            Special::While => self.while_form(form),
            Special::Dotimes => self.dotimes(form),
            Special::For | Special::ForPtr => self.for_form(form, special == Special::ForPtr),
            Special::Break | Special::Continue => self.loop_exit(special, form),
            Special::Return => self.return_form(form),
            Special::Some | Special::Try => self.unwrap_or_return(special, form),
            Special::Defer | Special::Errdefer => {
                self.defer(special, form, allowed == Allowed::Defer)
            }
            Special::Signal | Special::Error => self.signal(form, special == Special::Error),
            Special::HandlerBind => self.handler_bind(form, want),
            Special::HandlerCase | Special::RestartCase => self.restart_case(special, form, want),
            Special::InvokeRestart => self.invoke_restart(form),
            Special::FindRestart => self.find_restart(form),
            Special::Set => self.set(form),
            Special::Inc | Special::Dec | Special::Update => self.update(special, form),
            Special::At => self.at(form),
            Special::Len => self.len(form),
            Special::Slice => self.slice(form),
            Special::Addr => self.addr(form),
            Special::Deref => self.deref(form),
            Special::The | Special::Cast | Special::Zeroed | Special::SizeOf | Special::CountOf => {
                self.with_type(special, form)
            }
            Special::NameOf => self.name_of(form),
        }
    }

    /// The type that `want` asks for, as far as it is known.
    fn wanted(&self, want: Want) -> Option<Ty> {
        match want {
            Want::Type(ty) => {
                Some(self.shallow(ty)).filter(|ty| !matches!(ty.kind(), TyKind::Variable(_)))
            }
            Want::Nothing | Want::Any => None,
        }
    }

    fn not_a_value(&mut self, form: &Form, name: Name, what: &str) -> ExprId {
        let help = match what {
            "a type" => "make a value of it by calling it, or with `(zeroed T)`".into(),
            _ => format!("call it, as in `({name} …)`, or wrap the call in a `fn`"),
        };
        self.refuse(
            Code::NotAValue,
            form.at,
            format!("`{name}` is {what}, not a value"),
            help,
        )
    }
}
