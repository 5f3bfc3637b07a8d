//! The optimised tier's records, which are written only before a call.
//!
//! Each function has two copies of its code. The fast path inlines small callees and keeps locals in registers. After
//! any call it checks one flag, which the agent sets when it has replaced an inlined function or changed a local. It
//! then goes on in the slow path, which is the quick tier's code: its locals are in the records that the call has
//! just written, and its calls go through cells. So the fast path needs no guard where a callee is inlined.

use flan_abi::offset;
use indexmap::IndexSet;
use rustc_hash::FxBuildHasher;

use super::Place;
use super::inline::{Merged, Position, Sources};
use super::promote::{Homes, is_copyable};
use crate::*;

/// How many of the library's functions one unit takes copies of.
const MAX_PRIVATE_PARTS: usize = 48;

/// Quick code notes its site before a write that may fault. That would keep a loop here from being vectorised.
fn drop_notes_of_writes(merged: &mut Merged) {
    let records = merged.frames.iter().map(|frame| frame.record.start());
    let sites: Vec<Address> = records
        .map(|start| start.plus(offset!(FrameRecord.site)))
        .collect();
    for block in &mut merged.function.blocks {
        block
            .instructions
            .retain(|own| !matches!(own, Instruction::Store(to, _) if sites.contains(to)));
    }
}

/// A unit with the same parts as `unit`, and the keys of all the units whose code is in it, its own first.
///
/// `find` gives the unit that the program runs for a key.
pub fn optimise<'u>(
    unit: &'u Unit,
    find: impl Fn(&UnitKey) -> Option<&'u Unit>,
) -> (Unit, Vec<&'u UnitKey>) {
    let mut sources = Sources {
        find,
        symbols: IndexSet::default(),
        used: IndexSet::default(),
        costs: Default::default(),
    };
    let invalidated = Base::Symbol(SymbolId(
        sources.symbols.insert_full(Symbol::Invalidated).0 as u32,
    ))
    .into();
    let mut private: IndexSet<&UnitKey, FxBuildHasher> = IndexSet::default();
    let mut parts = Vec::new();
    loop {
        let copied = parts.len().checked_sub(unit.parts.len());
        let Some((source, part)) = copied.map_or(Some((unit, parts.len())), |index| {
            Some(((sources.find)(private.get_index(index)?)?, 0))
        }) else {
            break;
        };
        let mut merged = Merged::new(&mut sources, source, part);
        drop_notes_of_writes(&mut merged);
        let homes = Homes::choose(&mut merged);
        super::stack::keep_on_stack(&mut merged, &sources.symbols);
        // The library has no records for the agent to sample, so its callers bring it along.
        let mut copy_of = |cell: SymbolId| {
            let Symbol::Cell(key) = &sources.symbols[cell.index()] else {
                return None;
            };
            let callee = (sources.find)(key)
                .filter(|callee| matches!(&callee.parts[..], [only] if only.record.is_none()))?;
            let index = private.get_index_of(&callee.key).or_else(|| {
                (private.len() < MAX_PRIVATE_PARTS).then(|| private.insert_full(&callee.key).0)
            })?;
            Some(Callee::Direct(
                Address::from(Base::Part((unit.parts.len() + index) as u32)).into(),
            ))
        };
        let mut function = Paths {
            merged: &merged,
            homes,
            function: merged.function.clone(),
            invalidated,
            parent: Var(0),
            spare: Vec::new(),
        }
        .write(&mut copy_of);
        super::loops::thin_polls(
            &mut function,
            sources.symbols.get_index_of(&Symbol::Attention),
        );
        parts.push(Function {
            is_private: copied.is_some(),
            ..function
        });
    }
    let mut optimised = Unit {
        key: unit.key.clone(),
        name: unit.name.clone(),
        parts,
        symbols: sources.symbols.into_iter().collect(),
    };
    super::outside::mark_calls(&mut optimised);
    (optimised, sources.used.into_iter().collect())
}

struct Paths<'m> {
    merged: &'m Merged,
    homes: Homes,
    /// The fast path has the merged function's block numbers, and the slow path those that follow.
    function: Function,
    invalidated: Address,
    /// The record that was on top when the function was called.
    parent: Var,
    /// Memory for the copies that one call needs.
    spare: Vec<Address>,
}

impl Paths<'_> {
    fn top(&self) -> Address {
        Address::from(Base::Var(self.function.parameters[0].0)).plus(offset!(Context.top))
    }

    fn slow(&self, block: BlockId) -> BlockId {
        BlockId(block.0 + self.merged.function.blocks.len() as u32)
    }

    fn add_block(
        &mut self,
        instructions: Vec<Instruction>,
        end: Terminator,
        cold: bool,
    ) -> BlockId {
        self.function.blocks.push(Block {
            instructions,
            end,
            cold,
        });
        BlockId(self.function.blocks.len() as u32 - 1)
    }

    fn write(mut self, copy_of: &mut impl FnMut(SymbolId) -> Option<Callee>) -> Function {
        let merged = self.merged;
        let has_frames = !self.merged.frames.is_empty();
        self.parent = self.function.new_var(Scalar::Ptr);
        if has_frames {
            self.function
                .blocks
                .extend_from_slice(&merged.function.blocks);
        }
        let blocks = || merged.function.blocks.iter().enumerate();
        let mut copies: Vec<_> = blocks().map(|block| (true, block)).collect();
        if has_frames {
            copies.extend(blocks().map(|block| (false, block)));
        }
        for (is_fast, (index, block)) in copies {
            let id = BlockId(index as u32);
            let mut block = Block {
                cold: block.cold || !is_fast,
                ..block.clone()
            };
            let resolve = |address| self.homes.resolve(address, is_fast);
            for instruction in &mut block.instructions {
                instruction.rewrite_inputs(&resolve);
                if is_fast {
                    self.homes.read_copies(instruction);
                }
            }
            for operand in block.end.operands_mut() {
                operand.rewrite(&resolve);
            }
            block
                .end
                .retarget(|to| if is_fast { to } else { self.slow(to) });
            match (block.instructions.pop(), merged.inlined.get(&id)) {
                (Some(Instruction::Call(_)), Some(&start)) if is_fast => {
                    block.end = Terminator::Jump(start)
                }
                (Some(Instruction::Call(mut call)), _) => {
                    if let Callee::Cell(cell) = call.callee
                        && !block.cold
                    {
                        call.callee = copy_of(cell).unwrap_or(call.callee);
                    }
                    self.call(&mut block, id, *call, is_fast);
                }
                (other, _) => block.instructions.extend(other),
            }
            if has_frames && matches!(block.end, Terminator::Return(_) | Terminator::Transfer) {
                block
                    .instructions
                    .push(Instruction::Store(self.top(), self.parent.into()));
            }
            if has_frames && is_fast && index == 0 {
                block
                    .instructions
                    .insert(0, Instruction::Load(self.parent, self.top()));
                let copies = self.homes.copies.iter().map(|own| Instruction::Copy {
                    to: own.copy,
                    from: Base::Var(own.parameter).into(),
                    size: own.size,
                });
                block.instructions.splice(0..0, copies);
                for local in 0..merged.frames[0].record.locals.len() {
                    self.exchange_box(local, false, &mut block.instructions);
                }
            }
            let id = if is_fast { id } else { self.slow(id) };
            self.function.blocks[id.index()] = block;
        }
        for slot in self
            .homes
            .recorded
            .keys()
            .filter(|&&slot| !self.homes.is_promoted(slot))
        {
            self.function.slots[slot.index()] = 0;
        }
        self.function
    }

    /// Copies a promoted box of the outermost frame from its stand-in, or to it.
    fn exchange_box(&mut self, local: usize, is_store: bool, out: &mut Vec<Instruction>) {
        let record = &self.merged.frames[0].record;
        let (Place::Boxed(offset), Some(table)) = (record.locals[local].place, record.boxes) else {
            return;
        };
        let Some(&stand_in) = self.homes.stand_ins.get(&offset) else {
            return;
        };
        let pointer = self.function.new_var(Scalar::Ptr);
        let (to, from) = if is_store {
            (Base::Var(pointer).into(), stand_in)
        } else {
            (stand_in, Base::Var(pointer).into())
        };
        out.extend([
            Instruction::Load(pointer, Address::from(table).plus(offset)),
            Instruction::Copy {
                to,
                from,
                size: record.locals[local].size,
            },
        ]);
    }

    /// Writes and links the records of the frame at `position` and of those that it is inlined in.
    fn publish(&mut self, position: Position, out: &mut Vec<Instruction>) {
        let merged = self.merged;
        for (frame, site) in
            std::iter::successors(Some(position), |&(frame, _)| merged.frames[frame].caller)
        {
            let record = &merged.frames[frame].record;
            let caller = merged.frames[frame].caller;
            let parent = caller.map_or(self.parent.into(), |(caller, _)| {
                merged.frames[caller].record.start().into()
            });
            out.extend([
                Instruction::Store(record.start().plus(offset!(FrameRecord.parent)), parent),
                record.note(site),
            ]);
            for local in record.in_scope(site) {
                let size = record.locals[local].size;
                match record.locals[local].place {
                    Place::Own(slot, offset) if self.homes.is_promoted(slot) && size > 0 => {
                        out.push(Instruction::Copy {
                            to: record.start().plus(offset),
                            from: Base::Slot(slot).into(),
                            size,
                        });
                    }
                    Place::Borrowed(slot, offset)
                        if let Some(&(from, copy)) = self.homes.borrowed.get(&slot) =>
                    {
                        out.push(Instruction::Copy {
                            to: copy,
                            from: self.homes.resolve(from, true),
                            size,
                        });
                        out.push(Instruction::Store(record.start().plus(offset), copy.into()));
                    }
                    Place::Boxed(_) => self.exchange_box(local, true, out),
                    Place::Own(..) | Place::Borrowed(..) | Place::OnHeap(..) => {}
                }
            }
        }
    }

    /// Ends `block`, which is the merged function's block `id` without its call, with that call.
    fn call(&mut self, block: &mut Block, id: BlockId, mut call: Call, is_fast: bool) {
        let Terminator::Jump(next) = self.merged.function.blocks[id.index()].end else {
            return;
        };
        let position = self.merged.positions.get(&id).copied();
        // A slot whose address went to a call could not be kept in registers anywhere.
        let mut results = Vec::new();
        for (index, (argument, passing)) in call
            .arguments
            .iter_mut()
            .filter(|(_, passing)| is_copyable(*passing))
            .enumerate()
        {
            let Operand::Address(
                own @ Address {
                    base: Base::Slot(_),
                    ..
                },
            ) = *argument
            else {
                continue;
            };
            self.spare.resize_with(self.spare.len().max(index + 1), || {
                self.function.new_slot(super::MAX_PROMOTED_BYTES)
            });
            let copy = self.spare[index];
            match *passing {
                Passing::Borrowed(size) => block.instructions.push(Instruction::Copy {
                    to: copy,
                    from: own,
                    size,
                }),
                // It is never a promoted local, since those are initialised by way of a temporary.
                Passing::Result(size) => results.push(Instruction::Copy {
                    to: own,
                    from: copy,
                    size,
                }),
                _ => {}
            }
            *argument = copy.into();
        }
        if let Some((frame, site)) = position {
            let record = &self.merged.frames[frame].record;
            if is_fast {
                self.publish((frame, site), &mut block.instructions)
            } else {
                block.instructions.push(record.note(site))
            }
            block
                .instructions
                .push(Instruction::Store(self.top(), record.start().into()));
        }
        let following = &self.merged.function.blocks[next.index()];
        let never_returns =
            following.end == Terminator::Unreachable && following.instructions.is_empty();
        let after = match (is_fast, position) {
            (true, Some(_)) if !never_returns => self.fork(next, results, block.cold),
            (true, _) => self.add_block(results, Terminator::Jump(next), block.cold),
            (false, _) => self.add_block(results, Terminator::Jump(self.slow(next)), true),
        };
        // Only a transfer that the agent started can end in a function with no restarts, and the agent then sets the flag.
        let may_go_on = self
            .merged
            .frames
            .iter()
            .any(|frame| frame.record.has_restarts);
        call.landing = call.landing.map(|landing| match (is_fast, position) {
            (true, None) => landing,
            (true, Some(_)) if may_go_on => self.fork(landing, Vec::new(), true),
            _ => self.slow(landing),
        });
        block.instructions.push(call.into());
        block.end = Terminator::Jump(after);
    }

    /// A block that runs `instructions` and goes on at `next`: on the fast path, unless the flag is set.
    fn fork(&mut self, next: BlockId, mut instructions: Vec<Instruction>, cold: bool) -> BlockId {
        let flag = self.function.new_var(Scalar::I8);
        instructions.push(Instruction::LoadVolatile(flag, self.invalidated));
        self.add_block(
            instructions,
            Terminator::Branch(flag.into(), self.slow(next), next),
            cold,
        )
    }
}
