//! Signalling, handlers and restarts.

use super::{Callee, Checker, Clause, ExprId, ExprKind, LocalKind, PartKind, Region, Want};
use crate::diagnostics::{Code, Target};
use crate::form::{Form, Group, Name};
use crate::items::Special;
use crate::library::known;
use crate::names::Names;
use crate::types::{Shape, Ty};

impl Checker<'_> {
    fn is_condition(&self, ty: Ty) -> bool {
        matches!(ty.declared(self.db), Some((_, Shape::Struct(_), _)))
    }

    pub(super) fn signal(&mut self, form: &Form, is_error: bool) -> Result<ExprId, ExprId> {
        let word = if is_error { "error" } else { "signal" };
        let [operand] = self.exactly(form, &format!("({word} (Missing path))"))?;
        let (mut condition, ty) = self.settled(operand);
        if !self.is_condition(ty) {
            let reported = self.names.report.problems.len();
            condition = self.needs(condition, word, "a struct");
            if let Some(problem) = self.names.report.problems.get_mut(reported) {
                problem.help(format!(
                    "define one, such as `(defstruct Failed [why string])`, and write `({word} (Failed …))`"
                ));
            }
        }
        Ok(self.add(
            ExprKind::Signal {
                condition,
                is_error,
            },
            if is_error { Ty::NEVER } else { Ty::UNIT },
            form.at,
        ))
    }

    /// The type, the name and the body of `(Type [c] body…)`.
    fn handler_clause<'f>(&mut self, form: &'f Form) -> Option<(Ty, &'f Form, &'f [Form])> {
        let Some([head, list, body @ ..]) = form.list().filter(|parts| {
            parts
                .get(1)
                .and_then(Form::vector)
                .is_some_and(|names| names.len() == 1)
        }) else {
            self.malformed(
                form,
                "a condition's type, one name in brackets and a body",
                "(Missing [c] …)",
            );
            return None;
        };
        let mut ty = self.names.ty(head);
        if let Some((def, Shape::Struct(_), _)) = ty.declared(self.db) {
            self.names.report.refer(head.at, Target::Handler(def));
        } else if !self.is_broken(ty) {
            self.error(
                Code::TypeMismatch,
                head.at,
                format!(
                    "a condition is a struct, but this is `{}`",
                    ty.show(self.db)
                ),
            );
            ty = Ty::ERROR;
        }
        Some((ty, &list.children()[0], body))
    }

    pub(super) fn handler_bind(&mut self, form: &Form, want: Want) -> Result<ExprId, ExprId> {
        let Some(clauses) = form.children().get(1).and_then(Form::vector) else {
            return Err(self.malformed(
                form,
                "handlers in brackets",
                "(handler-bind [(Missing [c] …)] …)",
            ));
        };
        let mut handlers = Vec::new();
        let history = self.history;
        for clause in clauses {
            let Some((ty, name, body)) = self.handler_clause(clause) else {
                continue;
            };
            let symbol = self
                .names
                .binder(name)
                .unwrap_or_else(|| self.hidden_symbol("_"));
            handlers.push((
                ty,
                self.part(
                    PartKind::Handler,
                    vec![(symbol, name.at, ty)],
                    Ty::UNIT,
                    clause.at,
                    body,
                ),
            ));
        }
        self.history = history;
        let mut join = self.join(want);
        let body = self
            .within(Region::Form(Special::HandlerBind), |this| {
                this.block(&form.children()[2..], join.want, form.at)
            })
            .0;
        self.add_branch(&mut join, body);
        Ok(self.joined(
            join,
            ExprKind::HandlerBind {
                handlers: handlers.into(),
                body,
            },
            form.at,
        ))
    }

    pub(super) fn restart_case(
        &mut self,
        special: Special,
        form: &Form,
        want: Want,
    ) -> Result<ExprId, ExprId> {
        let [_, protected, forms @ ..] = form.children() else {
            return Err(self.wrong_count(
                form,
                "a form and its clauses",
                &format!("({} (f) …)", special.name()),
            ));
        };
        let mut join = self.join(want);
        let body = self
            .within(Region::Form(special), |this| {
                this.expr(protected, join.want)
            })
            .0;
        self.add_branch(&mut join, body);
        let mut clauses: Vec<Clause> = Vec::new();
        for form in forms {
            let scope = self.scope.len();
            let clause = if special == Special::HandlerCase {
                self.catch_clause(form, join.want)
            } else {
                self.restart_clause(form, join.want, &clauses)
            };
            self.leave_scope(scope);
            let body = clause
                .as_ref()
                .map_or_else(|| self.wrong(form.at), |clause| clause.body);
            self.add_branch(&mut join, body);
            clauses.extend(clause);
        }
        Ok(self.joined(
            join,
            ExprKind::RestartCase {
                body,
                clauses: clauses.into(),
            },
            form.at,
        ))
    }

    fn catch_clause(&mut self, form: &Form, want: Want) -> Option<Clause> {
        let (ty, name, body) = self.handler_clause(form)?;
        let parameters = [self.bind_name(name, ty, LocalKind::Parameter)].into();
        Some(Clause {
            name: Name::default(),
            report: None,
            catches: true,
            parameters,
            body: self.block(body, want, form.at),
        })
    }

    fn restart_clause(&mut self, form: &Form, want: Want, earlier: &[Clause]) -> Option<Clause> {
        let Some((symbol, [list, rest @ ..])) = form
            .call()
            .filter(|(_, rest)| rest.first().is_some_and(|list| list.vector().is_some()))
        else {
            self.malformed(
                form,
                "a restart's name, parameters in brackets and a body; several forms to protect go in a `do`",
                "(use-value [n i32] n)",
            );
            return None;
        };
        let name = symbol.name;
        let at = form.children()[0].at;
        self.names.report.refer(at, Target::RestartClause(name));
        if earlier.iter().any(|clause| clause.name == name) {
            let problem = self.error(
                Code::DuplicateRestart,
                at,
                format!(
                    "this `restart-case` already offers `{name}`, so this one could never be chosen"
                ),
            );
            problem.help("give it another name, or move it to a `restart-case` of its own");
        }
        let parameters = self.names.parameters(list, list.children(), Names::ty)?;
        let parameters = parameters
            .iter()
            .map(|p| self.declare(p.symbol, p.at, p.ty, LocalKind::Parameter))
            .collect();
        let report = rest
            .first()
            .and_then(Form::string)
            .filter(|_| rest.len() > 1)
            .cloned();
        let body = self.block(&rest[usize::from(report.is_some())..], want, form.at);
        Some(Clause {
            name,
            report,
            catches: false,
            parameters,
            body,
        })
    }

    fn restart_name(&mut self, form: &Form, word: &str) -> Result<Name, ExprId> {
        let operand = form.children().get(1);
        let Some((name, at)) = operand
            .and_then(|quoted| quoted.items_of(Group::Quote))
            .and_then(|inner| Some((inner[0].name()?, inner[0].at)))
        else {
            return Err(self.malformed(
                operand.unwrap_or(form),
                "a restart's name after a quote",
                &format!("({word} 'retry)"),
            ));
        };
        self.names.report.refer(at, Target::Restart(name));
        Ok(name)
    }

    pub(super) fn invoke_restart(&mut self, form: &Form) -> Result<ExprId, ExprId> {
        let name = self.restart_name(form, "invoke-restart")?;
        // A lone literal's type is the restart's to decide, so it is given the widest that it fits.
        let arguments = form.children()[2..].iter().map(|argument| {
            let id = self.expr(argument, Want::Any);
            if let ExprKind::Number(literal) = self.body[id].kind
                && literal
                    .as_integer()
                    .is_some_and(|value| value > i64::MAX.into())
            {
                self.unify(self.body[id].ty, Ty::U64);
            }
            id
        });
        let arguments = arguments.collect();
        let mut inside = self.regions.iter().rev().take_while(|region| match region {
            Region::Part(part) => self.body.parts[*part as usize].kind == PartKind::Handler,
            _ => true,
        });
        if inside.any(|region| matches!(region, Region::Form(Special::Defer | Special::Errdefer))) {
            let message = "a defer cannot start a transfer: it is the cleanup that one runs, so there would be two targets";
            let help = "invoke the restart after the body has ended, or move it and its `restart-case` into a function";
            return Err(self.refuse(Code::InvokeRestartInDefer, form.at, message, help));
        }
        Ok(self.add(
            ExprKind::InvokeRestart { name, arguments },
            Ty::NEVER,
            form.at,
        ))
    }

    pub(super) fn find_restart(&mut self, form: &Form) -> Result<ExprId, ExprId> {
        let [_] = self.exactly(form, "(find-restart 'retry)")?;
        let name = self.restart_name(form, "find-restart")?;
        let name = self.add(ExprKind::String(name.as_str().into()), Ty::STRING, form.at);
        Ok(self.add(
            ExprKind::Call(
                Callee {
                    def: known(self.db).find_restart,
                    types: [].into(),
                },
                [name].into(),
            ),
            Ty::BOOL,
            form.at,
        ))
    }
}
