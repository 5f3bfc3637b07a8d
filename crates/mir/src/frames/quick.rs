//! The quick tier's records: linked for the whole call, with every local living inside.

use flan_abi::offset;

use crate::*;

/// Moves the locals of each part into its record, links the record on entry, and notes the site before each call.
pub fn link_records(unit: &mut Unit) {
    for part in &mut unit.parts {
        link_record(part);
    }
    super::outside::mark_calls(unit);
}

fn link_record(function: &mut Function) {
    let Some(record) = function.record.take() else {
        return;
    };
    let start = record.start();
    let mut offsets = vec![None; function.slots.len()];
    for (slot, offset) in record.locals.iter().filter_map(|local| local.place.slot()) {
        offsets[slot.index()] = Some(offset);
        function.slots[slot.index()] = 0;
    }
    let relocate = |address: Address| match address.base {
        Base::Slot(slot) => {
            offsets[slot.index()].map_or(address, |offset| start.plus(offset + address.offset))
        }
        _ => address,
    };
    let note = |site| record.note(site);
    let top = Address::from(Base::Var(function.parameters[0].0)).plus(offset!(Context.top));
    let parent = function.new_var(Scalar::Ptr);
    for (index, block) in function.blocks.iter_mut().enumerate() {
        let mut instructions = Vec::with_capacity(block.instructions.len() + 4);
        if index == 0 {
            instructions.extend([
                Instruction::Load(parent, top),
                Instruction::Store(start.plus(offset!(FrameRecord.parent)), parent.into()),
                note(0),
                Instruction::Store(top, start.into()),
            ]);
        }
        for mut instruction in block.instructions.drain(..) {
            instruction.rewrite_inputs(&relocate);
            if let Instruction::Call(call) = &mut instruction {
                instructions.extend(call.site.take().map(note));
            }
            instructions.push(instruction);
        }
        for operand in block.end.operands_mut() {
            operand.rewrite(&relocate);
        }
        if matches!(block.end, Terminator::Return(_) | Terminator::Transfer) {
            instructions.push(Instruction::Store(top, parent.into()));
        }
        block.instructions = instructions;
    }
}
