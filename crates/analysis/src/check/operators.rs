//! Arithmetic, bit operations and comparisons.

use super::{Checker, Constraint, ExprId, ExprKind, Want};
use crate::form::Form;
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
            Add | Subtract | Multiply => (1, usize::MAX),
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

    fn arithmetic(&mut self, operator: Operator, form: &Form, constraint: Constraint) -> ExprId {
        let name = operator.name();
        let operands = &form.children()[1..];
        let needed = if constraint == Constraint::INTEGER {
            "an integer"
        } else {
            "a number"
        };
        // The type that the operands so far agree on. The context's is left until last, so that a wrong result is
        // reported once and not for each operand.
        let mut ty: Option<Ty> = None;
        let mut result: Option<ExprId> = None;
        for operand in operands {
            let id = if result.is_some()
                && matches!(operator, Operator::ShiftLeft | Operator::ShiftRight)
            {
                self.integer(operand, name)
            } else {
                let is_literal = matches!(operand.kind, crate::form::FormKind::Number(_));
                let id = self.expr(
                    operand,
                    ty.filter(|_| is_literal).map_or(Want::Any, Want::Type),
                );
                let id = if self.constrain(self.body[id].ty, constraint) {
                    id
                } else {
                    self.needs(id, name, needed)
                };
                let id = ty.map_or(id, |ty| self.coerce(id, ty));
                match self.type_of(id) {
                    found if found == Ty::NEVER => {}
                    found if found == Ty::ERROR || ty.is_none() => ty = Some(found),
                    _ => {}
                }
                id
            };
            let ty = ty.unwrap_or(Ty::NEVER);
            result = Some(result.map_or(id, |left| {
                self.add(ExprKind::Arithmetic(operator, left, id), ty, form.at)
            }));
        }
        let result = result.unwrap_or_else(|| self.wrong(form.at));
        let ty = ty.unwrap_or(Ty::NEVER);
        match operator {
            Operator::Subtract | Operator::BitNot if operands.len() == 1 => {
                self.add(ExprKind::Unary(operator, result), ty, form.at)
            }
            _ => result,
        }
    }

    fn comparison(&mut self, operator: Operator, form: &Form) -> ExprId {
        let mut ty: Option<Ty> = None;
        let mut operands: Vec<ExprId> = Vec::new();
        for operand in &form.children()[1..] {
            // An array may be compared with a slice, whichever comes first.
            let is_array =
                ty.is_some_and(|ty| matches!(self.shallow(ty).kind(), TyKind::Array(..)));
            let mut id = self.expr(
                operand,
                ty.filter(|_| !is_array).map_or(Want::Any, Want::Type),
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
        let ty = ty.map_or(Ty::NEVER, |ty| self.settle(ty));
        let is_ordered =
            ty.is_number() || ty.is_silent() || ty == Ty::STRING || ty.members(self.db).is_some();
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
