//! Chooses the locals that optimised code keeps outside their records and boxes, where LLVM can give them registers.

use rustc_hash::{FxHashMap, FxHashSet};

use super::inline::Merged;
use super::{MAX_PROMOTED_BYTES, Place};
use crate::*;

pub(super) struct Homes {
    /// Where in a record the local with each slot belongs.
    pub recorded: FxHashMap<Slot, Address>,
    /// The slots that the fast path uses as they are.
    promoted: FxHashSet<Slot>,
    /// The slot that stands in for each promoted box, by its offset in the table.
    pub stand_ins: FxHashMap<u32, Address>,
    /// The variables that hold a box's address, with that box.
    box_pointers: FxHashMap<Var, u32>,
    /// For the slot of a parameter that an inlined function borrows, where the value is and where the record's copy goes.
    pub borrowed: FxHashMap<Slot, (Address, Address)>,
    /// The small parameters that the function itself borrows. The fast path reads copies of them, which no store through a
    /// pointer can be suspected of changing.
    pub copies: Vec<ParameterCopy>,
}

pub(super) struct ParameterCopy {
    pub parameter: Var,
    pub copy: Address,
    pub size: u32,
}

/// A slice, a string or a `Vec`.
const MAX_COPIED_BYTES: u32 = 32;

/// Whether an argument is an aggregate that a call can be given a copy of.
pub(super) fn is_copyable(passing: Passing) -> bool {
    matches!(
        passing,
        Passing::Borrowed(..=MAX_PROMOTED_BYTES) | Passing::Result(..=MAX_PROMOTED_BYTES)
    )
}

/// Visits each operand whose address is kept or computed with, rather than only read or written through.
fn kept_addresses(instruction: &Instruction, mut visit: impl FnMut(Operand)) {
    match instruction {
        Instruction::Load(..)
        | Instruction::LoadVolatile(..)
        | Instruction::Copy { .. }
        | Instruction::Zero { .. } => {}
        Instruction::Store(_, value) => visit(*value),
        Instruction::Call(call) => {
            for argument in call
                .arguments
                .iter()
                .filter(|&&(_, passing)| !is_copyable(passing))
            {
                visit(argument.0);
            }
        }
        other => other.inputs(visit),
    }
}

impl Homes {
    pub fn choose(merged: &mut Merged) -> Homes {
        let mut homes = Homes {
            recorded: FxHashMap::default(),
            promoted: FxHashSet::default(),
            stand_ins: FxHashMap::default(),
            box_pointers: FxHashMap::default(),
            borrowed: FxHashMap::default(),
            copies: Vec::new(),
        };
        for (parameter, passing) in merged.function.parameters.clone() {
            // Without a record there is no slow path to go on in once a migration has changed one.
            if let Passing::Borrowed(size @ ..=MAX_COPIED_BYTES) = passing
                && !merged.frames.is_empty()
            {
                let copy = merged.function.new_slot(size);
                homes.copies.push(ParameterCopy {
                    parameter,
                    copy,
                    size,
                });
            }
        }
        let mut lent = FxHashMap::default();
        for frame in &merged.frames {
            for local in &frame.record.locals {
                homes.recorded.extend(
                    local
                        .place
                        .slot()
                        .map(|(slot, offset)| (slot, frame.record.start().plus(offset))),
                );
                match local.place {
                    Place::Own(slot, _) if local.size <= MAX_PROMOTED_BYTES => {
                        _ = homes.promoted.insert(slot)
                    }
                    Place::Borrowed(slot, _)
                        if local.size <= MAX_PROMOTED_BYTES && frame.caller.is_some() =>
                    {
                        _ = lent.insert(slot, merged.function.new_slot(local.size))
                    }
                    _ => {}
                }
            }
        }
        let boxes = merged.frames.first().and_then(|frame| frame.record.boxes);
        let mut kept = FxHashSet::default();
        for block in &mut merged.function.blocks {
            block.instructions.retain(|instruction| {
                match *instruction {
                    // The record is given a copy instead, when it is needed.
                    Instruction::Store(
                        Address {
                            base: Base::Slot(slot),
                            ..
                        },
                        value,
                    ) if let Some(&copy) = lent.get(&slot) => {
                        let address = if let Operand::Address(address) = value {
                            Some(address)
                        } else {
                            value.base().map(Address::from)
                        };
                        homes
                            .borrowed
                            .extend(address.map(|address| (slot, (address, copy))));
                        return false;
                    }
                    Instruction::Load(var, from) if Some(from.base) == boxes => {
                        _ = homes.box_pointers.insert(var, from.offset)
                    }
                    _ => kept_addresses(instruction, |operand| kept.extend(operand.base())),
                }
                true
            });
            kept.extend(
                block
                    .end
                    .operands()
                    .iter()
                    .filter_map(|operand| operand.base()),
            );
        }
        homes
            .promoted
            .retain(|&slot| !kept.contains(&Base::Slot(slot)));
        let kept_boxes: FxHashSet<u32> = homes
            .box_pointers
            .iter()
            .filter(|(var, _)| kept.contains(&Base::Var(**var)))
            .map(|entry| *entry.1)
            .collect();
        for local in merged
            .frames
            .iter()
            .take(1)
            .flat_map(|frame| &frame.record.locals)
        {
            if let Place::Boxed(offset) = local.place
                && local.size <= MAX_PROMOTED_BYTES
                && !kept_boxes.contains(&offset)
            {
                homes
                    .stand_ins
                    .insert(offset, merged.function.new_slot(local.size));
            }
        }
        homes
    }

    pub fn is_promoted(&self, slot: Slot) -> bool {
        self.promoted.contains(&slot)
    }

    /// Has an instruction of the fast path read a parameter's copy in its place.
    pub fn read_copies(&self, instruction: &mut Instruction) {
        if let Instruction::Load(_, from) | Instruction::Copy { from, .. } = instruction
            && let Some(own) = self
                .copies
                .iter()
                .find(|own| from.base == Base::Var(own.parameter))
        {
            *from = own.copy.plus(from.offset);
        }
    }

    /// Where the fast or the slow path finds what the function has at `address`.
    pub fn resolve(&self, address: Address, is_fast: bool) -> Address {
        let moved = match address.base {
            Base::Slot(slot) if !(is_fast && self.is_promoted(slot)) => self.recorded.get(&slot),
            Base::Var(var) if is_fast => self
                .box_pointers
                .get(&var)
                .and_then(|offset| self.stand_ins.get(offset)),
            _ => None,
        };
        moved.map_or(address, |start| start.plus(address.offset))
    }
}
