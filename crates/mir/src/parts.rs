//! Telling whether one part of a unit has changed, whatever has happened to the others.

use std::cell::RefCell;

use crate::*;

impl Unit {
    /// A hash of a part and of those that it refers to, which leaves out how the unit numbers its symbols and parts.
    pub fn part_fingerprint(&self, part: usize) -> u64 {
        // What each reference stands for, in order.
        let referred = RefCell::new(Vec::new());
        let note = |base: Base| {
            let hash = match base {
                Base::Part(other) => self.part_fingerprint(other as usize),
                // These have cells or tables of their own.
                Base::Symbol(id) => match &self.symbols[id.index()] {
                    Symbol::Anonymous(..) | Symbol::Sites(..) => 0,
                    symbol => fingerprint(symbol),
                },
                Base::Var(_) | Base::Slot(_) => return base,
            };
            referred.borrow_mut().push(hash);
            Base::Part(0)
        };
        let rewrite = |address: Address| Address {
            base: note(address.base),
            ..address
        };
        let mut blocks = self.parts[part].blocks.clone();
        for block in &mut blocks {
            for instruction in &mut block.instructions {
                instruction.rewrite_inputs(&rewrite);
                if let Instruction::Call(call) = instruction
                    && let Callee::Cell(cell) = call.callee
                {
                    call.callee = Callee::Direct(rewrite(Base::Symbol(cell).into()).into());
                }
            }
            for operand in block.end.operands_mut() {
                operand.rewrite(&rewrite);
            }
        }
        fingerprint(&(blocks, referred.into_inner()))
    }
}
