//! Arithmetic on structs, which a `defop` beside one of them defines.

use super::infer::NumberDefault;
use super::{Checker, Constraint, ExprId, ExprKind};
use crate::diagnostics::{Code, Target};
use crate::form::Form;
use crate::items::{Def, Operator, operators};
use crate::types::{Shape, Ty, TyKind, signature};

/// How well an operand fits a parameter. Less is better.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fit {
    Exact,
    /// An integer literal as an integer of another size, or a float as an `f32`.
    SameSort,
    IntegerAsFloat,
    Generic,
}

impl Checker<'_> {
    /// The struct whose file may define operators for a value.
    pub(super) fn struct_of(&self, id: ExprId) -> Option<Def> {
        match self.type_of(id).declared(self.db)? {
            (def, Shape::Struct(_), _) => Some(def),
            _ => None,
        }
    }

    /// Decides no variable. `bound` is what the definition's type parameters stand for so far.
    fn fit(&self, parameter: Ty, operand: Ty, bound: &mut [Option<Ty>]) -> Option<Fit> {
        let operand = self.shallow(operand);
        if let TyKind::Parameter(index, _) = *parameter.kind() {
            match bound[index as usize] {
                Some(earlier) if !earlier.has_variables() => {
                    _ = self.fit(earlier, operand, bound)?
                }
                _ => bound[index as usize] = Some(operand),
            }
            return Some(Fit::Generic);
        }
        match self.constraint(operand) {
            _ if parameter == operand || parameter == Ty::ERROR => Some(Fit::Exact),
            Some((
                _,
                Constraint::Number {
                    default, integer, ..
                },
            )) => {
                let is_float = default == NumberDefault::F64;
                if parameter == default.ty() {
                    Some(Fit::Exact)
                } else if parameter.is_float() && is_float || parameter.is_integer() && !is_float {
                    Some(Fit::SameSort)
                } else {
                    (parameter.is_float() && !integer).then_some(Fit::IntegerAsFloat)
                }
            }
            Some((_, Constraint::Enum)) => parameter.members(self.db).map(|_| Fit::Exact),
            Some(_) => Some(Fit::Generic),
            None if parameter.kind().has_head_of(operand.kind()) => {
                let mut worst = Fit::Exact;
                for (parameter, operand) in parameter.kind().parts().zip(operand.kind().parts()) {
                    worst = worst.max(self.fit(parameter, operand, bound)?);
                }
                Some(worst)
            }
            None => None,
        }
    }

    fn fit_of(&self, def: Def, operands: &[ExprId]) -> Option<Fit> {
        let signature = signature(self.db, def);
        if signature.parameters.len() != operands.len() {
            return None;
        }
        let mut bound = vec![None; signature.generics.len()];
        let mut worst = Fit::Exact;
        for (parameter, &operand) in signature.parameters.iter().zip(operands) {
            worst = worst.max(self.fit(parameter.ty, self.body[operand].ty, &mut bound)?);
        }
        Some(worst)
    }

    /// One or two operands, of which at least one is a struct.
    pub(super) fn overload(
        &mut self,
        operator: Operator,
        form: &Form,
        operands: &[ExprId],
    ) -> ExprId {
        let mut defined: Vec<Def> = Vec::new();
        for owner in operands.iter().filter_map(|&id| self.struct_of(id)) {
            for &def in operators(self.db, owner.view(self.db), operator) {
                if !defined.contains(&def) {
                    defined.push(def);
                }
            }
        }
        let fits = |&def: &Def| Some((self.fit_of(def, operands)?, def));
        let mut fitting: Vec<(Fit, Def)> = defined.iter().filter_map(fits).collect();
        let best = fitting.iter().map(|&(fit, _)| fit).min();
        fitting.retain(|&(fit, _)| Some(fit) == best);
        let &[(_, def)] = &fitting[..] else {
            let rivals: Vec<Def> = fitting.into_iter().map(|(_, def)| def).collect();
            return self.no_overload(operator, form, operands, &defined, &rivals);
        };
        self.names
            .report
            .refer(form.children()[0].at, Target::Def(def));
        let signature = signature(self.db, def);
        let callee = self.callee(def, form.at);
        let mut arguments = Vec::new();
        for (parameter, &operand) in signature.parameters.iter().zip(operands) {
            arguments.push(self.coerce(operand, parameter.ty.substitute(&callee.types)));
        }
        let result = signature.result().substitute(&callee.types);
        self.add(ExprKind::Call(callee, arguments.into()), result, form.at)
    }

    fn show_operands(&self, def: Def) -> String {
        let parameters = signature(self.db, def).parameters.iter();
        let types: Vec<String> = parameters.map(|own| own.ty.show(self.db)).collect();
        format!("`[{}]`", types.join(" "))
    }

    fn no_overload(
        &mut self,
        operator: Operator,
        form: &Form,
        operands: &[ExprId],
        defined: &[Def],
        rivals: &[Def],
    ) -> ExprId {
        let db = self.db;
        let is_broken = |&def: &Def| signature(db, def).report.has_errors();
        if defined.iter().any(is_broken) || operands.iter().any(|&id| self.type_of(id).has_error())
        {
            return self.wrong(form.at);
        }
        let name = operator.name();
        let described: Vec<String> = operands
            .iter()
            .map(|&id| self.describe(self.body[id].ty))
            .collect();
        let described = described.join(" and ");
        if !rivals.is_empty() {
            let all: Vec<String> = rivals.iter().map(|&def| self.show_operands(def)).collect();
            let message = format!(
                "`{name}` of {described} could be the one for {}",
                all.join(" or for ")
            );
            return self.refuse(
                Code::CannotInfer,
                form.at,
                message,
                "give the number a type with `(the T …)`",
            );
        }
        let owners: Vec<Def> = operands
            .iter()
            .filter_map(|&id| self.struct_of(id))
            .collect();
        let is_related = |&&def: &&Def| {
            let mut parameters = signature(db, def).parameters.iter();
            parameters.any(|own| {
                owners
                    .iter()
                    .any(|&owner| own.ty.arguments_of(owner).is_some())
            })
        };
        let related: Vec<String> = defined
            .iter()
            .filter(is_related)
            .map(|&def| self.show_operands(def))
            .collect();
        let help = if related.is_empty() {
            format!("define it beside the struct, as in `(defop {name} [a T b T] T …)`")
        } else {
            format!("it is defined for {}", related.join(", "))
        };
        self.refuse(
            Code::TypeMismatch,
            form.at,
            format!("`{name}` is not defined for {described}"),
            help,
        )
    }
}
