//! Calls and their arguments.

use super::{Allowed, Callee, Checker, Constraint, ExprId, ExprKind, Want};
use crate::diagnostics::{Code, count};
use crate::form::{Form, Pos};
use crate::items::{Def, Item, ItemKind};
use crate::library::known;
use crate::types::{Convention, ParameterMode, Ty, TyKind, signature};

impl Checker<'_> {
    /// A function with an open variable for each of its type parameters.
    pub(super) fn callee(&mut self, def: Def, at: Pos) -> Callee {
        let generics = &signature(self.db, def).generics;
        Callee {
            def,
            types: generics
                .iter()
                .map(|_| self.variable(Constraint::Required(at)))
                .collect(),
        }
    }

    pub(super) fn call(&mut self, item: Item, form: &Form, want: Want) -> ExprId {
        let head = &form.children()[0];
        let forms = &form.children()[1..];
        let signature = signature(self.db, item.def);
        let parameters = signature.written_parameters();
        if signature.body_start.is_none() {
            self.check_loosely(forms);
            self.names
                .report
                .add(crate::diagnostics::Problem::consequence(
                    Code::Syntax,
                    head.at,
                    "this function's signature is wrong",
                ));
            return self.wrong(form.at);
        } else if forms.len() < parameters.len()
            || forms.len() > parameters.len() && !signature.variadic
        {
            self.check_loosely(forms);
            let wanted = format!(
                "{}{}",
                if signature.variadic { "at least " } else { "" },
                count(parameters.len(), "argument")
            );
            let names: String = parameters
                .iter()
                .map(|parameter| format!(" {}", parameter.symbol.name))
                .collect();
            return self.wrong_count(form, &wanted, &format!("({head}{names})"));
        } else if item.kind == ItemKind::Extern {
            let function = self.c_function(item.def, head.at);
            return self.call_with(function, form);
        }
        let is_boundary = known(self.db).is_boundary(item.def)
            || self.is_in_loop() && crate::items::receives(self.db, item.def);
        self.boundaries += u32::from(is_boundary);
        if item.def == known(self.db).receive {
            self.carry_locals(self.body.locals.len());
        }
        let callee = self.callee(item.def, form.at);
        let word = head.name().unwrap_or_default();
        let arguments = parameters.iter().zip(forms).map(|(parameter, form)| {
            let ty = parameter.ty.substitute(&callee.types);
            match (parameter.mode, ty.kind()) {
                (ParameterMode::Place, TyKind::Slice(_)) => self.writable_slice(form, ty, &word),
                (ParameterMode::Place | ParameterMode::AnyPlace, &TyKind::Ptr(target)) => {
                    let place = self.place_operand(item.def, form);
                    self.place_argument(place, form, target, parameter.mode, &word)
                }
                _ => self.argument(form, ty),
            }
        });
        let arguments = arguments.collect();
        let result = signature.result().substitute(&callee.types);
        if want == Want::Nothing
            && self.warns
            && form.at.via.is_none()
            && self
                .shallow(result)
                .arguments_of(known(self.db).result)
                .is_some()
        {
            let problem = self.names.report.warn(
                Code::IgnoredResult,
                form.at,
                "this `Result` is dropped, and any error with it",
            );
            problem.help("pass an error on with `try`, handle it with `match`, or drop it with `(let [_ …])`");
        }
        self.add(ExprKind::Call(callee, arguments), result, form.at)
    }

    fn argument(&mut self, form: &Form, ty: Ty) -> ExprId {
        if matches!(
            self.shallow(ty).kind(),
            TyKind::Function(Convention::Closure, ..)
        ) {
            self.allowed = Allowed::Captures;
        }
        self.expr(form, Want::Type(ty))
    }

    fn writable_slice(&mut self, form: &Form, ty: Ty, word: &str) -> ExprId {
        let id = self.expr(form, Want::Type(ty));
        if let ExprKind::Slice { base, .. } = self.body[id].kind {
            self.lend_elements(base, word);
        }
        id
    }

    fn place_argument(
        &mut self,
        place: ExprId,
        form: &Form,
        target: Ty,
        mode: ParameterMode,
        word: &str,
    ) -> ExprId {
        let mut place = self.coerce(place, target);
        if self.type_of(place).is_silent() {
            self.unify(target, Ty::ERROR);
            return place;
        } else if mode == ParameterMode::Place {
            self.require_writable(place, word);
        } else if self.read_only_reason(place).is_some() {
            // A block is no place, so it is copied to one.
            place = self.add(ExprKind::Block([place].into()), target, form.at);
        }
        let place = self.addressable(place);
        self.add(ExprKind::LateAddress(place), target.pointer(), form.at)
    }

    /// A pointer stands for the place that it leads to, but to `core:atomic` it may be the place itself.
    fn place_operand(&mut self, callee: Def, form: &Form) -> ExprId {
        let add = known(self.db).atomic_add;
        if callee == add || callee.file(self.db) != add.file(self.db) {
            return self.through_pointer(form);
        }
        let (value, ty) = self.settled(form);
        let &TyKind::Ptr(target) = ty.kind() else {
            return value;
        };
        let target = self.shallow(target);
        let is_atomic = matches!(
            target.kind(),
            TyKind::Int { .. } | TyKind::Bool | TyKind::Ptr(_)
        );
        let is_local = matches!(self.body[value].kind, ExprKind::Local(_));
        if is_atomic && is_local || !self.body.is_place(value) {
            return self.add(ExprKind::Deref(value), target, form.at);
        }
        value
    }

    /// A call whose head is an expression.
    pub(super) fn call_value(&mut self, form: &Form) -> ExprId {
        let head = &form.children()[0];
        let forms = &form.children()[1..];
        let (function, ty) = self.settled(head);
        match ty.kind() {
            TyKind::Function(_, parameters, _) if parameters.len() == forms.len() => {
                return self.call_with(function, form);
            }
            TyKind::Function(_, parameters, _) => {
                let message = format!(
                    "this function takes {}, but is given {}",
                    count(parameters.len(), "argument"),
                    forms.len()
                );
                let help = format!("its type is {}", self.describe(ty));
                self.error(Code::Arity, form.at, message).help(help);
            }
            _ if ty.is_silent() => {}
            _ => {
                let hides = head.symbol().filter(|&symbol| {
                    self.find_local(symbol).is_some() && self.names.peek(symbol).is_ok()
                });
                let help = match hides {
                    Some(symbol) => {
                        format!("the local `{}` hides the function of that name; rename the local", symbol.name)
                    }
                    None if ty.element(self.db).is_some() => "index it with `(at xs i)`".into(),
                    None => "a list calls its first form; remove the brackets, or write an array with `[…]`".into(),
                };
                let message = format!(
                    "only a function can be called, but this is {}",
                    self.describe(ty)
                );
                self.error(Code::TypeMismatch, head.at, message).help(help);
                self.unify(ty, Ty::ERROR);
            }
        }
        self.check_loosely(forms);
        if ty == Ty::NEVER {
            function
        } else {
            self.wrong(form.at)
        }
    }

    /// Checks the arguments of a call of a function value. Any beyond its parameters are variadic.
    fn call_with(&mut self, function: ExprId, form: &Form) -> ExprId {
        let TyKind::Function(convention, parameters, result) = self.type_of(function).kind() else {
            return self.wrong(form.at);
        };
        let arguments =
            form.children()[1..]
                .iter()
                .enumerate()
                .map(|(index, form)| match parameters.get(index) {
                    Some(&ty)
                        if *convention == Convention::C
                            && ty == Ty::CSTRING
                            && form.string().is_none() =>
                    {
                        let id = self.expr(form, Want::Any);
                        if self.type_of(id) == Ty::STRING {
                            id
                        } else {
                            self.coerce(id, ty)
                        }
                    }
                    Some(&ty) => self.argument(form, ty),
                    None => self.variadic_argument(form),
                });
        let arguments = arguments.collect();
        self.add(ExprKind::CallValue(function, arguments), *result, form.at)
    }

    /// Applies C's promotions.
    fn variadic_argument(&mut self, form: &Form) -> ExprId {
        let (id, ty) = self.settled(form);
        let promoted = match (ty.kind(), ty.scalar(self.db)) {
            (
                TyKind::Slice(_)
                | TyKind::Array(..)
                | TyKind::Unit
                | TyKind::Form
                | TyKind::Function(Convention::Flan, ..),
                _,
            ) => {
                let message = format!("C has no type like `{}`", ty.show(self.db));
                return self.refuse(
                    Code::CBoundary,
                    form.at,
                    message,
                    "pass a number, a pointer, a string or a struct",
                );
            }
            (_, Some(scalar)) if scalar.size() < 4 => Ty::I32,
            _ if ty == Ty::F32 => Ty::F64,
            _ => return id,
        };
        self.add(ExprKind::Convert(id), promoted, form.at)
    }
}
