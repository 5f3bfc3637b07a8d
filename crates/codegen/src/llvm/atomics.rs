//! Translates the instructions by which threads deal with each other.

use anyhow::{Context, Result};
use flan_mir::{Address, Atomic, AtomicOp, Operand, Scalar};
use inkwell::values::{BasicValue, BasicValueEnum};
use inkwell::{AtomicOrdering, AtomicRMWBinOp};

use super::function::Translator;

const ORDER: AtomicOrdering = AtomicOrdering::SequentiallyConsistent;

impl<'ctx> Translator<'_, '_, 'ctx> {
    pub fn atomic(&mut self, atomic: &Atomic) -> Result<BasicValueEnum<'ctx>> {
        let at = self.address(atomic.at)?;
        let mut operands = Vec::new();
        for &operand in &atomic.operands {
            operands.push(self.value(operand)?.into_int_value());
        }
        let builder = &self.builder;
        let change = |op| Ok(builder.build_atomicrmw(op, at, operands[0], ORDER)?.into());
        match atomic.op {
            AtomicOp::Add => change(AtomicRMWBinOp::Add),
            AtomicOp::Swap => change(AtomicRMWBinOp::Xchg),
            AtomicOp::CompareSwap => {
                let pair = builder.build_cmpxchg(at, operands[0], operands[1], ORDER, ORDER)?;
                Ok(builder.build_extract_value(pair, 0, "")?)
            }
            AtomicOp::Load => {
                let ty = self.symbols.scalar(self.source.vars[atomic.to.index()]);
                let value = builder.build_load(ty, at, "")?;
                let load = value
                    .as_instruction_value()
                    .context("a load is an instruction")?;
                load.set_atomic_ordering(ORDER)?;
                // So that it stays after a store that has been published.
                load.set_volatile(true)?;
                Ok(value)
            }
        }
    }

    pub fn publish(&mut self, to: Address, value: Operand) -> Result<()> {
        let to = self.address(to)?;
        let value = self.value(value)?;
        let store = self.builder.build_store(to, value)?;
        store.set_atomic_ordering(AtomicOrdering::Release)?;
        Ok(store.set_volatile(true)?)
    }

    pub fn pause(&self) -> Result<()> {
        if !self.symbols.is_wasm() {
            self.call_intrinsic("llvm.x86.sse2.pause", &[], &[])?;
        }
        Ok(())
    }

    pub fn stack_pointer(&self) -> Result<BasicValueEnum<'ctx>> {
        self.intrinsic("llvm.stacksave", &[self.symbols.scalar(Scalar::Ptr)], &[])
    }
}
