//! Function values, and the parts that are lifted out of a body.

use super::{Checker, ExprId, ExprKind, LocalKind, Part, PartKind, Region, Want};
use crate::diagnostics::Code;
use crate::form::{Form, FormKind, Group, Pos, Symbol};
use crate::items::{Def, Item, ItemKind};
use crate::names::Names;
use crate::types::{Convention, ParameterMode, Ty, TyKind, signature};

impl Checker<'_> {
    /// Checks a function of any kind, and gives its index. A missing value is reported at `at`.
    pub(super) fn part(
        &mut self,
        kind: PartKind,
        parameters: Vec<(Symbol, Pos, Ty)>,
        result: Ty,
        at: Pos,
        forms: &[Form],
    ) -> u32 {
        let index = self.body.parts.len() as u32;
        let outer_part = std::mem::replace(&mut self.part, index);
        let outer_scope = self.scope.len();
        let outer_history = std::mem::take(&mut self.history);
        let outer_boundaries = self.boundaries;
        let parameters = parameters
            .into_iter()
            .map(|(symbol, at, ty)| self.declare(symbol, at, ty, LocalKind::Parameter))
            .collect();
        self.body.parts.push(Part {
            kind,
            parameters,
            captures: Vec::new(),
            result,
            body: ExprId(0),
            has_frame_loop: false,
            source: 0,
        });
        let want = if result == Ty::UNIT {
            Want::Nothing
        } else {
            Want::Type(result)
        };
        let mut body = self
            .within(Region::Part(index), |this| this.block(forms, want, at))
            .0;
        if forms.is_empty() && !self.unify(result, Ty::UNIT) {
            let message = format!(
                "this function must return {}, but its body is empty",
                self.describe(result)
            );
            body = self.refuse(
                Code::TypeMismatch,
                at,
                message,
                "end it with the value to return",
            );
        }
        self.body.parts[index as usize].body = body;
        self.body.parts[index as usize].source = self.history;
        self.leave_scope(outer_scope);
        self.part = outer_part;
        self.history = outer_history;
        self.boundaries = outer_boundaries;
        index
    }

    pub(super) fn anonymous(&mut self, form: &Form, captures: bool) -> Result<ExprId, ExprId> {
        let Some((list, rest)) = form.children()[1..]
            .split_first()
            .filter(|(list, _)| list.vector().is_some())
        else {
            return Err(self.malformed(
                form,
                "parameters in brackets, a return type and a body",
                "(fn [n i32] i32 (* n 2))",
            ));
        };
        let parameters = self
            .names
            .parameters(list, list.children(), Names::value_parameter_type)
            .ok_or_else(|| self.wrong(form.at))?;
        let result = self
            .names
            .result_type(list, rest)
            .ok_or_else(|| self.wrong(form.at))?;
        let parameters = parameters
            .iter()
            .map(|parameter| (parameter.symbol, parameter.at, parameter.ty))
            .collect();
        Ok(self.function_part(captures, parameters, result, form.at, &rest[1..]))
    }

    fn function_part(
        &mut self,
        captures: bool,
        parameters: Vec<(Symbol, Pos, Ty)>,
        result: Ty,
        at: Pos,
        forms: &[Form],
    ) -> ExprId {
        let (kind, convention) = if captures {
            (PartKind::Closure, Convention::Closure)
        } else {
            (PartKind::Anonymous, Convention::Flan)
        };
        let ty = Ty::new(TyKind::Function(
            convention,
            parameters.iter().map(|&(_, _, ty)| ty).collect(),
            result,
        ));
        let part = self.part(kind, parameters, result, at, forms);
        self.add(ExprKind::Part(part), ty, at)
    }

    /// Where a function is wanted, makes one that calls `head`: an operator, a macro, a field or a constructor.
    pub(super) fn wrap_in_fn(&mut self, head: &Form, want: Want) -> Option<ExprId> {
        let TyKind::Function(convention @ (Convention::Flan | Convention::Closure), types, result) =
            self.wanted(want)?.kind()
        else {
            return None;
        };
        let parameters: Vec<_> = types
            .iter()
            .map(|&ty| (self.hidden_symbol("argument"), head.at, ty))
            .collect();
        let arguments = parameters.iter().map(|&(symbol, _, _)| Form {
            kind: FormKind::Symbol(symbol),
            at: head.at,
        });
        let call = Form::group(
            Group::List,
            std::iter::once(head.clone())
                .chain(arguments)
                .collect::<Vec<_>>(),
            head.at,
        );
        Some(self.function_part(
            *convention == Convention::Closure,
            parameters,
            self.shallow(*result),
            head.at,
            &[call],
        ))
    }

    pub(super) fn c_function(&mut self, def: Def, at: Pos) -> ExprId {
        let signature = signature(self.db, def);
        let parameters = signature
            .parameters
            .iter()
            .map(|parameter| parameter.ty)
            .collect();
        self.add(
            ExprKind::CFunction(def),
            Ty::new(TyKind::Function(
                Convention::C,
                parameters,
                signature.result(),
            )),
            at,
        )
    }

    /// A function's name as a value.
    pub(super) fn function_value(&mut self, item: Item, form: &Form, want: Want) -> ExprId {
        let signature = signature(self.db, item.def);
        let is_plain = !signature.variadic
            && signature
                .parameters
                .iter()
                .all(|parameter| parameter.mode == ParameterMode::Value);
        if signature.body_start.is_none() {
            return self.wrong(form.at);
        } else if !is_plain || item.kind == ItemKind::Extern {
            return match self.wrap_in_fn(form, want) {
                Some(wrapped) => wrapped,
                None if is_plain => self.c_function(item.def, form.at),
                None => self.not_a_value(
                    form,
                    item.def.name(self.db),
                    "a function that must be called directly",
                ),
            };
        }
        let callee = self.callee(item.def, form.at);
        let parameters = signature
            .parameters
            .iter()
            .map(|parameter| parameter.ty.substitute(&callee.types))
            .collect();
        let result = signature.result().substitute(&callee.types);
        let (kind, convention) = match self.wanted(want).map(Ty::kind) {
            Some(TyKind::Function(Convention::C, ..)) => {
                (ExprKind::Callback(callee), Convention::C)
            }
            _ => (ExprKind::Function(callee), Convention::Flan),
        };
        self.add(
            kind,
            Ty::new(TyKind::Function(convention, parameters, result)),
            form.at,
        )
    }
}
