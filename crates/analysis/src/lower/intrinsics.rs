//! The library's own forms, and the operations on `Form`s.

use flan_mir::{
    Atomic, AtomicOp, Call, Callee, Instruction, Operand, Scalar, Symbol, Terminator, Unary,
};

use super::{Dest, Lowering, Mode, Repr};
use crate::check::{ExprId, ExprKind};
use crate::items::{FormOperation, Intrinsic};
use crate::keys::source_of;
use crate::types::{Ty, TyKind};

impl Lowering<'_, '_> {
    pub(super) fn intrinsic(
        &mut self,
        intrinsic: Intrinsic,
        arguments: &[ExprId],
        scalar: Scalar,
    ) -> Operand {
        let flag = |value: bool| Operand::Const(Scalar::I8, value.into());
        match (intrinsic, arguments) {
            (Intrinsic::IsDevBuild, _) => flag(self.unit.mode == Mode::Dev),
            (Intrinsic::IsCompileTime, _) => flag(self.unit.mode == Mode::CompileTime),
            (Intrinsic::IsWasm, _) => flag(self.release().wasm),
            (Intrinsic::HandlesSignals, _) => {
                flag(self.unit.mode == Mode::Dev || self.release().polls)
            }
            (Intrinsic::HasThreads, _) => {
                flag(self.unit.mode == Mode::Dev || self.release().threads)
            }
            (Intrinsic::AtomicLoad, _) => self.atomic(AtomicOp::Load, arguments, scalar),
            (Intrinsic::AtomicAdd, _) => self.atomic(AtomicOp::Add, arguments, scalar),
            (Intrinsic::AtomicSwap, _) => self.atomic(AtomicOp::Swap, arguments, scalar),
            (Intrinsic::AtomicCompareSwap, _) => {
                self.atomic(AtomicOp::CompareSwap, arguments, scalar)
            }
            (Intrinsic::Context, _) => self.context.into(),
            (Intrinsic::Attention, _) => self.symbol(Symbol::Attention).into(),
            (Intrinsic::DataOf, &[view]) => self.view(view).0.into(),
            (Intrinsic::CaseIndex, &[value]) => {
                let address = self.address(value);
                self.b.load(scalar, address)
            }
            (Intrinsic::Offset, &[pointer, count])
                if let TyKind::Ptr(target) = self.body[pointer].ty.kind() =>
            {
                let pointer = self.scalar(pointer);
                let count = self.index_operand(count);
                let stride = self.size(*target);
                let base = self.b.pointee(pointer);
                self.b.index(base, count, stride).into()
            }
            (Intrinsic::Address, &[value]) if self.body[value].ty.is_fn() => {
                let function = self.address(value);
                let code = self.b.load(Scalar::Ptr, function);
                self.b.unary(Unary::Reinterpret, scalar, code)
            }
            (Intrinsic::Address | Intrinsic::Reinterpret, &[value]) => {
                let value = self.scalar(value);
                self.b.unary(Unary::Reinterpret, scalar, value)
            }
            _ => self.fail().into(),
        }
    }

    fn atomic(&mut self, op: AtomicOp, arguments: &[ExprId], scalar: Scalar) -> Operand {
        let pointer = self.scalar(arguments[0]);
        let atomic = Atomic {
            to: self.b.var(scalar),
            op,
            at: self.b.pointee(pointer),
            operands: arguments[1..].iter().map(|&id| self.scalar(id)).collect(),
        };
        let found = atomic.to.into();
        self.b.push(Instruction::Atomic(Box::new(atomic)));
        found
    }

    /// To the interpreter these are C functions, named as in Flan.
    pub(super) fn form_operation(&mut self, id: ExprId, dest: Dest) {
        let expr = &self.body[id];
        if self.unit.mode != Mode::CompileTime {
            return self.call_known(self.known.form_failed, &[], Dest::Discard, expr.at);
        }
        let (operation, mut operands): (_, Vec<Operand>) = match &expr.kind {
            ExprKind::Form(operation, arguments) => (
                *operation,
                self.arguments(arguments)
                    .into_iter()
                    .flatten()
                    .map(|(operand, _)| operand)
                    .collect(),
            ),
            ExprKind::Template(index, holes) => {
                let table = self.b.slot(8 * holes.len() as u32);
                let Some(owner) = source_of(self.db, &self.unit.lowered.unit.key) else {
                    self.fail();
                    return;
                };
                for (hole, &value) in (0..).zip(holes) {
                    self.put(value, Dest::Memory(table.plus(8 * hole)));
                }
                let word = |value: usize| Operand::Const(Scalar::I64, value as u64);
                (
                    FormOperation::Instantiate,
                    vec![
                        Operand::Const(Scalar::I64, owner.instance().to_word()),
                        word(*index as usize),
                        table.into(),
                        word(holes.len()),
                    ],
                )
            }
            _ => return,
        };
        let mut results = Vec::new();
        match self.repr(expr.ty) {
            Repr::Scalar(scalar) => results.push(self.b.var(scalar)),
            Repr::Memory(_) => operands.insert(0, self.memory_for(dest, expr.ty).into()),
            Repr::Nothing => {}
        }
        let code = self.symbol(Symbol::C(operation.name().into()));
        self.b
            .push(Call::new(Callee::Direct(code.into()), operands, results.clone()).into());
        for value in results {
            self.give(dest, value.into());
        }
        if expr.ty == Ty::NEVER {
            self.b.end(Terminator::Unreachable);
        }
    }
}
