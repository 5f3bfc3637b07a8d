//! Checks an expression by its shape: an atom here, and a list by what its head means.

use super::infer::Constraint;
use super::{Allowed, Checker, ExprId, ExprKind, ONLY_AT_TOP_LEVEL, Want};
use crate::diagnostics::Code;
use crate::form::{Form, FormKind, Group, Name};
use crate::items::{Builtin, Def, ItemKind, Meaning, Special};
use crate::types::{Ty, TyKind};

impl Checker<'_> {
    pub(super) fn expr(&mut self, form: &Form, want: Want) -> ExprId {
        if self.depth > flan_syntax::MAX_DEPTH {
            return self.too_deep(form);
        }
        if form.at.is_written() {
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
    pub(super) fn settled(&mut self, form: &Form) -> (ExprId, Ty) {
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
    pub(super) fn infer(&mut self, form: &Form, want: Want) -> Result<ExprId, ExprId> {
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
                Group::Map if let Some(table) = self.table_by_members(form, want) => table,
                Group::Map => {
                    let help = "name the struct, as in `(Point {:x 1})`, or the array, as in `(the [Kind i32] {:bat 1})`; a `Map` starts as `(zeroed (Map K V))`";
                    self.refuse(
                        Code::MisplacedForm,
                        at,
                        "braces only give a struct's fields, or an array's elements by member",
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
        let head = &form.children()[0];
        let arguments = &form.children()[1..];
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
            Meaning::Builtin(Builtin::Definition | Builtin::Defop) => {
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

    pub(super) fn expand(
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
                if let Some(kept) = &mut self.expansions {
                    kept.push((call.clone(), expanded.clone()));
                }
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
            Special::Match | Special::MatchPtr => self.match_form(special, form, want),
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
    pub(super) fn wanted(&self, want: Want) -> Option<Ty> {
        match want {
            Want::Type(ty) => {
                Some(self.shallow(ty)).filter(|ty| !matches!(ty.kind(), TyKind::Variable(_)))
            }
            Want::Nothing | Want::Any => None,
        }
    }

    pub(super) fn not_a_value(&mut self, form: &Form, name: Name, what: &str) -> ExprId {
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
