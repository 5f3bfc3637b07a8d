//! The value of a place that is given none: zeros, but for each enum that has no member numbered 0.

use flan_mir::{Address, Binary, Comparison, Operand, Scalar};

use super::Lowering;
use crate::types::{Ty, TyKind, blank_is_zero, blank_member, layout};

impl Lowering<'_, '_> {
    pub(super) fn write_blank(&mut self, ty: Ty, to: Address) {
        let size = self.size(ty);
        self.b.zero(to, size);
        self.write_members(ty, to);
    }

    /// Makes a blank value of the zeros at `to`.
    pub(super) fn write_members(&mut self, ty: Ty, to: Address) {
        if blank_is_zero(self.db, ty) {
            return;
        }
        if let Some(number) = blank_member(self.db, ty) {
            self.b.store(to, Operand::int(Scalar::I32, number.into()));
        } else if let TyKind::Array(length, element) = *ty.kind() {
            self.write_members_of_each(element, length.count, to);
        } else if let Ok(layout) = layout(self.db, ty) {
            for &(field, offset) in &layout.cases[0] {
                self.write_members(field, to.plus(offset));
            }
        }
    }

    /// `count` is at least 1.
    fn write_members_of_each(&mut self, element: Ty, count: u64, to: Address) {
        let word = |value| Operand::Const(Scalar::I64, value);
        let stride = self.size(element);
        let index = self.b.var(Scalar::I64);
        let round = self.b.block();
        let done = self.b.block();
        self.b.assign(index, word(0));
        self.b.jump(round);
        self.b.enter(round);
        let place = self.b.index(to, index.into(), stride);
        self.write_members(element, place);
        let next = self.b.binary(Binary::Add, index.into(), word(1));
        self.b.assign(index, next);
        let has_more = self.b.compare(Comparison::Below, next, word(count));
        self.b.branch(has_more, round, done);
        self.b.enter(done);
    }
}
