//! Arithmetic, comparisons and conversions, with every edge case spelled out.

use flan_mir::{
    Binary, Call, Callee, Comparison, Operand, Passing, Scalar, Symbol, Terminator, Unary,
};

use super::calls::Argument;
use super::places::Home;
use super::{Dest, Lowering, Repr};
use crate::check::{self, ExprId, ExprKind, LocalId};
use crate::form::Pos;
use crate::items::Operator;
use crate::types::Ty;

impl Lowering<'_, '_> {
    pub(super) fn arithmetic(
        &mut self,
        operator: Operator,
        left: ExprId,
        right: ExprId,
        id: ExprId,
    ) -> Operand {
        let ty = self.body[id].ty;
        let at = self.body[id].at;
        let a = self.scalar(left);
        let mut b = self.scalar(right);
        let scalar = self.b.scalar(a);
        let op = match operator {
            Operator::Add => Binary::Add,
            Operator::Subtract => Binary::Subtract,
            Operator::Multiply => Binary::Multiply,
            Operator::BitAnd => Binary::And,
            Operator::BitOr => Binary::Or,
            Operator::BitXor => Binary::Xor,
            Operator::Divide if ty.is_float() => Binary::Divide,
            Operator::Remainder if ty.is_float() => {
                let code = self.symbol(Symbol::C(
                    if ty == Ty::F32 { "fmodf" } else { "fmod" }.into(),
                ));
                let result = self.b.var(scalar);
                self.b
                    .push(Call::new(Callee::Direct(code.into()), [a, b], vec![result]).into());
                return result.into();
            }
            Operator::Divide | Operator::Remainder => {
                return self.divide(operator == Operator::Divide, ty.is_signed(), a, b, at);
            }
            _ => {
                b = self.b.unary(Unary::ZeroExtend, scalar, b);
                b = self.b.binary(
                    Binary::And,
                    b,
                    Operand::Const(scalar, u64::from(scalar.bits() - 1)),
                );
                match operator {
                    Operator::ShiftLeft => Binary::ShiftLeft,
                    _ if ty.is_signed() => Binary::ShiftRight,
                    _ => Binary::ShiftRightUnsigned,
                }
            }
        };
        self.b.binary(op, a, b)
    }

    fn divide(&mut self, quotient: bool, signed: bool, a: Operand, b: Operand, at: Pos) -> Operand {
        let scalar = self.b.scalar(a);
        let zero = Operand::Const(scalar, 0);
        let nonzero = self.b.compare(Comparison::NotEqual, b, zero);
        self.require(nonzero, self.known.divide_failed, &[], at);
        if !signed {
            return self.b.binary(
                if quotient {
                    Binary::DivideUnsigned
                } else {
                    Binary::RemainderUnsigned
                },
                a,
                b,
            );
        }
        let op = if quotient {
            Binary::Divide
        } else {
            Binary::Remainder
        };
        let is_ordinary = self
            .b
            .compare(Comparison::NotEqual, b, Operand::int(scalar, -1));
        if is_ordinary == Operand::Const(Scalar::I8, 1) {
            return self.b.binary(op, a, b);
        }
        // The smallest integer divided by -1 wraps, where the processor would trap.
        let result = self.b.var(scalar);
        let ordinary = self.b.block();
        let by_minus_one = self.b.block_with(true);
        let done = self.b.block();
        self.b.branch(is_ordinary, ordinary, by_minus_one);
        for block in [ordinary, by_minus_one] {
            self.b.enter(block);
            let value = match (block == ordinary, quotient) {
                (true, _) => self.b.binary(op, a, b),
                (false, true) => self.b.binary(Binary::Subtract, zero, a),
                (false, false) => zero,
            };
            self.b.assign(result, value);
            self.b.jump(done);
        }
        self.b.enter(done);
        result.into()
    }

    pub(super) fn negate(
        &mut self,
        operator: Operator,
        operand: ExprId,
        scalar: Scalar,
    ) -> Operand {
        let value = self.scalar(operand);
        match operator {
            Operator::BitNot => self.b.binary(Binary::Xor, value, Operand::int(scalar, -1)),
            _ if scalar.is_float() => self.b.unary(Unary::Negate, scalar, value),
            _ => self
                .b
                .binary(Binary::Subtract, Operand::Const(scalar, 0), value),
        }
    }

    pub(super) fn comparison(
        &mut self,
        operator: Operator,
        operands: &[ExprId],
        at: Pos,
    ) -> Operand {
        let values = self.arguments(operands);
        self.compare_values(operator, operands, values, at)
    }

    /// Only a comparison that fails spends anything on showing its operands.
    pub(super) fn insist(&mut self, comparison: ExprId, pointers: LocalId, failure: ExprId) {
        let expr = &self.body[comparison];
        let ExprKind::Compare(operator, operands) = &expr.kind else {
            self.fail();
            return;
        };
        self.mark(comparison);
        let values = self.nested(|this| this.arguments(operands));
        let holds = self.compare_values(*operator, operands, values.clone(), expr.at);
        let failed = self.b.block_with(true);
        let next = self.b.block();
        self.b.branch(holds, next, failed);
        if self.b.enter(failed) {
            let table = self.b.slot(8 * values.len() as u32);
            for (index, value) in (0..).zip(&values) {
                let address = match *value {
                    Some((scalar, Passing::Plain)) => self.spill(scalar).into(),
                    Some((address, _)) => address,
                    None => table.into(),
                };
                self.b.store(table.plus(8 * index), address);
            }
            let slice = self.b.slot(16);
            let count = Operand::Const(Scalar::I64, values.len() as u64);
            self.store_view(slice, table, count);
            self.homes[pointers.0 as usize] = Home::Memory(slice);
            self.put(failure, Dest::Discard);
            self.b.jump(next);
        }
        self.b.enter(next);
    }

    fn compare_values(
        &mut self,
        operator: Operator,
        operands: &[ExprId],
        mut values: Vec<Argument>,
        at: Pos,
    ) -> Operand {
        let mut ty = self.body[operands[0]].ty;
        let is_nil = |&id: &ExprId| self.body[id].kind == ExprKind::Zero;
        if ty.is_fn() && operands.len() == 2 && operands.iter().any(is_nil) {
            ty = Ty::UNIT.pointer();
            for (value, _) in values.iter_mut().flatten() {
                let function = self.b.pointee(*value);
                *value = self.b.load(Scalar::Ptr, function);
            }
        }
        let mut all = None;
        for pair in values.windows(2) {
            let holds = match (pair[0], pair[1]) {
                (Some(a), Some(b)) => self.compare_pair(operator, ty, a.0, b.0, at),
                _ => Operand::Const(Scalar::I8, (operator == Operator::Equal).into()),
            };
            all = Some(all.map_or(holds, |all| self.b.binary(Binary::And, all, holds)));
        }
        all.unwrap_or(Operand::Const(Scalar::I8, 1))
    }

    /// Compares two scalars, or the aggregates at two addresses.
    pub(super) fn compare_pair(
        &mut self,
        operator: Operator,
        ty: Ty,
        mut a: Operand,
        mut b: Operand,
        at: Pos,
    ) -> Operand {
        if let Repr::Memory(_) = self.repr(ty) {
            let is_equality = matches!(operator, Operator::Equal | Operator::NotEqual);
            let (def, types, neutral) = if is_equality {
                (self.known.equal, vec![ty], Operand::Const(Scalar::I8, 1))
            } else {
                (
                    self.known.compare_strings,
                    vec![],
                    Operand::Const(Scalar::I32, 0),
                )
            };
            a = self.call_for_scalar(
                &check::Callee {
                    def,
                    types: types.into(),
                },
                vec![a, b],
                at,
            );
            b = neutral;
        }
        let is_unsigned = ty.is_integer() && !ty.is_signed();
        let (less, less_or_equal) = if is_unsigned {
            (Comparison::Below, Comparison::BelowOrEqual)
        } else {
            (Comparison::Less, Comparison::LessOrEqual)
        };
        match operator {
            Operator::Equal => self.b.compare(Comparison::Equal, a, b),
            Operator::NotEqual => self.b.compare(Comparison::NotEqual, a, b),
            Operator::Less => self.b.compare(less, a, b),
            Operator::LessOrEqual => self.b.compare(less_or_equal, a, b),
            Operator::Greater => self.b.compare(less, b, a),
            _ => self.b.compare(less_or_equal, b, a),
        }
    }

    pub(super) fn convert(&mut self, operand: ExprId, id: ExprId, scalar: Scalar) -> Operand {
        let from = self.body[operand].ty;
        let to = self.body[id].ty;
        let value = self.scalar(operand);
        if scalar == Scalar::Ptr && from != to {
            self.note_cast(from, to);
        }
        let signed = from.is_signed() || from.members(self.db).is_some();
        let op = match (from.is_float(), to.is_float()) {
            _ if from == to || scalar == Scalar::Ptr => return value,
            (true, true) => Unary::FloatToFloat,
            (true, false) if to.is_signed() => Unary::FloatToSigned,
            (true, false) => Unary::FloatToUnsigned,
            (false, true) if signed => Unary::SignedToFloat,
            (false, true) => Unary::UnsignedToFloat,
            (false, false) if signed => Unary::SignExtend,
            (false, false) => Unary::ZeroExtend,
        };
        if let Some(members) = to.members(self.db) {
            let wide = self.b.unary(op, Scalar::I64, value);
            let valid = self.b.block();
            let invalid = self.b.block_with(true);
            let cases = members
                .iter()
                .filter(|&&(_, value, _)| signed || value >= 0)
                .map(|&(_, value, _)| (i64::from(value) as u64, valid));
            self.b
                .end(Terminator::Switch(wide, cases.collect(), invalid));
            self.b.enter(invalid);
            self.call_known(
                self.known.enum_failed,
                &[wide],
                Dest::Discard,
                self.body[id].at,
            );
            self.b.enter(valid);
        }
        self.b.unary(op, scalar, value)
    }
}
