//! Arithmetic, bit operations and comparisons.

use super::{Checker, Constraint, ExprId, ExprKind, Want};
use crate::form::{Form, FormKind};
use crate::items::Operator;
use crate::types::{Ty, TyKind};

impl Checker<'_> {
    pub(super) fn operator(&mut self, operator: Operator, form: &Form) -> Result<ExprId, ExprId> {
        use Operator::*;
        let name = operator.name();
        let operands = &form.children()[1..];
        let (least, most) = match operator {
            BitNot => (1, 1),
            NotEqual => (2, 2),
            Add | Subtract | Multiply | Divide => (1, usize::MAX),
            _ => (2, usize::MAX),
        };
        if !(least..=most).contains(&operands.len()) {
            self.check_loosely(operands);
            let wanted = format!(
                "{}{}",
                if most > least { "at least " } else { "" },
                crate::diagnostics::count(least, "operand")
            );
            return Err(self.wrong_count(
                form,
                &wanted,
                &format!("({name} a{})", if most > 1 { " b" } else { "" }),
            ));
        }
        match operator {
            Equal | NotEqual | Less | LessOrEqual | Greater | GreaterOrEqual => {
                Ok(self.comparison(operator, form))
            }
            Add | Subtract | Multiply | Divide | Remainder => {
                Ok(self.arithmetic(operator, form, Constraint::NUMBER))
            }
            _ => Ok(self.arithmetic(operator, form, Constraint::INTEGER)),
        }
    }

    /// The context's type is left until last, so that a wrong result is reported once and not for each operand.
    fn arithmetic(&mut self, operator: Operator, form: &Form, constraint: Constraint) -> ExprId {
        let first = &form.children()[1];
        let rest = &form.children()[2..];
        let is_struct = |this: &Self, id| operator.can_be_defined() && this.struct_of(id).is_some();
        let mut left = self.expr(first, Want::Any);
        if rest.is_empty() && is_struct(self, left) {
            return self.overload(operator, form, &[left]);
        } else if rest.is_empty() {
            return self.unary(operator, form, left, constraint);
        }
        for operand in rest {
            let is_shift = matches!(operator, Operator::ShiftLeft | Operator::ShiftRight);
            let is_literal = matches!(operand.kind, FormKind::Number(_));
            let right = match self.type_of(left) {
                _ if is_shift => self.integer(operand, operator.name()),
                ty if is_literal && ty.is_number() => self.expr(operand, Want::Type(ty)),
                _ => self.expr(operand, Want::Any),
            };
            if is_struct(self, left) || is_struct(self, right) {
                left = self.overload(operator, form, &[left, right]);
            } else {
                left = self.numeric(left, operator, constraint);
                left = self.binary(
                    operator,
                    form,
                    [left, right],
                    (!is_shift).then_some(constraint),
                );
            }
        }
        left
    }

    fn numeric(&mut self, id: ExprId, operator: Operator, constraint: Constraint) -> ExprId {
        if self.constrain(self.body[id].ty, constraint) {
            return id;
        }
        let needed = if constraint == Constraint::INTEGER {
            "an integer"
        } else {
            "a number"
        };
        self.needs(id, operator.name(), needed)
    }

    fn unary(
        &mut self,
        operator: Operator,
        form: &Form,
        operand: ExprId,
        constraint: Constraint,
    ) -> ExprId {
        let operand = self.numeric(operand, operator, constraint);
        match operator {
            Operator::Subtract | Operator::BitNot => self.add(
                ExprKind::Unary(operator, operand),
                self.type_of(operand),
                form.at,
            ),
            Operator::Divide => self.wrong_count(form, "at least 2 operands", "(/ a b)"),
            _ => operand,
        }
    }

    /// With a constraint, `right` must meet it and have the type of `left`.
    fn binary(
        &mut self,
        operator: Operator,
        form: &Form,
        [left, mut right]: [ExprId; 2],
        constraint: Option<Constraint>,
    ) -> ExprId {
        let mut ty = self.type_of(left);
        if ty == Ty::ERROR {
            // Whatever else is wrong with the operands is the same mistake.
            self.unify(self.body[right].ty, Ty::ERROR);
        } else if let Some(constraint) = constraint {
            right = self.numeric(right, operator, constraint);
            if ty != Ty::NEVER {
                right = self.coerce(right, ty);
            }
            if ty == Ty::NEVER || self.type_of(right) == Ty::ERROR {
                ty = self.type_of(right);
            }
        }
        self.add(ExprKind::Arithmetic(operator, left, right), ty, form.at)
    }

    fn comparison(&mut self, operator: Operator, form: &Form) -> ExprId {
        let mut ty: Option<Ty> = None;
        let mut operands: Vec<ExprId> = Vec::new();
        for operand in &form.children()[1..] {
            // An array may be compared with a slice, whichever comes first.
            let is_array =
                ty.is_some_and(|ty| matches!(self.shallow(ty).kind(), TyKind::Array(..)));
            let is_literal = operand.vector().is_some();
            let mut id = self.expr(
                operand,
                ty.filter(|_| !is_array || is_literal)
                    .map_or(Want::Any, Want::Type),
            );
            if is_array && matches!(self.type_of(id).kind(), TyKind::Slice(_)) {
                let slice = self.type_of(id);
                for earlier in &mut operands {
                    *earlier = self.coerce(*earlier, slice);
                }
                ty = Some(slice);
            }
            id = ty.map_or(id, |ty| self.coerce(id, ty));
            if self.type_of(id) != Ty::NEVER && (ty.is_none() || self.type_of(id) == Ty::ERROR) {
                ty = Some(self.type_of(id));
            }
            operands.push(id);
        }
        let ty = ty.map_or(Ty::NEVER, |ty| self.settle_unless_local(ty));
        let is_ordered = self.is_numeric(ty)
            || ty.is_silent()
            || ty == Ty::STRING
            || ty.members(self.db).is_some();
        if !is_ordered && !matches!(operator, Operator::Equal | Operator::NotEqual) {
            self.needs(operands[0], operator.name(), "numbers, strings or enums");
        }
        self.add(
            ExprKind::Compare(operator, operands.into()),
            Ty::BOOL,
            form.at,
        )
    }
}
