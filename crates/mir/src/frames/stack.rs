//! Puts a heap local back on the stack when, with its callees inlined, its address can be seen to go nowhere.

use flan_abi::hooks;
use indexmap::IndexSet;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::inline::Merged;
use crate::*;

/// The variables and slots that may hold one local's address.
struct Holders(FxHashSet<Base>);

impl Holders {
    fn holds(&self, value: Operand) -> bool {
        matches!(value.base(), Some(base @ Base::Var(_)) if self.0.contains(&base))
    }

    fn is_in(&self, place: Address) -> bool {
        matches!(place.base, Base::Slot(_)) && self.0.contains(&place.base)
    }

    /// Whether a value is the address of a slot that holds it, which could then be read unseen.
    fn exposes(&self, value: Operand) -> bool {
        matches!(value, Operand::Address(address) if self.is_in(address))
    }

    /// Says whether it is still in sight once it has been written there.
    fn store(&mut self, place: Address) -> bool {
        self.0.insert(place.base);
        matches!(place.base, Base::Slot(_))
    }

    /// Follows an instruction that is no call, and says whether the address is still in sight.
    fn follow(&mut self, instruction: &Instruction) -> bool {
        use Instruction::*;
        let (to, value) = match *instruction {
            Compare(..) | Zero { .. } | Unary(_, crate::Unary::LiveMask, _) => return true,
            Load(to, from) => {
                self.0.extend(self.is_in(from).then_some(Base::Var(to)));
                return true;
            }
            Copy { to, from, .. } => return !self.is_in(from) || self.store(to),
            Store(to, value) => {
                return !self.exposes(value) && (!self.holds(value) || self.store(to));
            }
            Move(to, value) => (to, value),
            Index { to, base, .. } => (to, base.into()),
            _ => {
                let mut is_used = false;
                instruction.inputs(|input| is_used |= self.has_pointer_to(input));
                return !is_used;
            }
        };
        self.0.extend(self.holds(value).then_some(Base::Var(to)));
        !self.exposes(value)
    }

    fn has_pointer_to(&self, value: Operand) -> bool {
        self.holds(value) || self.exposes(value)
    }
}

type Symbols = IndexSet<Symbol, FxBuildHasher>;

fn is_hook(call: &Call, symbols: &Symbols, name: &str) -> bool {
    let Callee::Direct(code) = call.callee else {
        return false;
    };
    matches!(code.base(), Some(Base::Symbol(id)) if matches!(&symbols[id.index()], Symbol::C(own) if **own == *name))
}

/// Whether a call that ends `block` cannot keep the address.
fn is_harmless(
    merged: &Merged,
    block: BlockId,
    call: &Call,
    holders: &Holders,
    symbols: &Symbols,
) -> bool {
    let blocks = &merged.function.blocks;
    let never_returns = match blocks[block.index()].end {
        Terminator::Jump(next) => blocks[next.index()].end == Terminator::Unreachable,
        _ => false,
    };
    let is_library = matches!(call.callee, Callee::Cell(cell) if symbols[cell.index()].unit().is_some_and(UnitKey::is_library));
    let is_failed_check = never_returns && is_library && blocks[block.index()].cold;
    let is_safe = |&(argument, passing): &(Operand, Passing)| {
        !holders.exposes(argument)
            && (!holders.holds(argument) || is_failed_check || passing != Passing::Plain)
    };
    merged.inlined.contains_key(&block)
        || is_hook(call, symbols, hooks::END_LOCAL)
        || call.arguments.iter().all(is_safe)
}

/// The blocks that the fast path can run.
fn fast_blocks(merged: &Merged) -> Vec<BlockId> {
    let may_go_on = merged.frames.iter().any(|frame| frame.record.has_restarts);
    let mut seen = FxHashSet::default();
    let mut waiting = vec![BlockId(0)];
    while let Some(id) = waiting.pop() {
        if !seen.insert(id) {
            continue;
        }
        let block = &merged.function.blocks[id.index()];
        match merged.inlined.get(&id) {
            Some(&start) => waiting.push(start),
            None if may_go_on => block.successors(|next| waiting.push(next)),
            None => block.end.targets(|next| waiting.push(next)),
        }
    }
    let mut blocks = Vec::from_iter(seen);
    blocks.sort_unstable();
    blocks
}

fn stays_in_sight(merged: &Merged, blocks: &[BlockId], pointer: Var, symbols: &Symbols) -> bool {
    let function = &merged.function;
    let mut holders = Holders(FxHashSet::from_iter([Base::Var(pointer)]));
    loop {
        let before = holders.0.len();
        for &id in blocks {
            let block = &function.blocks[id.index()];
            for instruction in &block.instructions {
                let is_in_sight = match instruction {
                    Instruction::Call(call) => is_harmless(merged, id, call, &holders, symbols),
                    // A slot may hold numbers beside it.
                    Instruction::Load(to, _) if function.vars[to.index()] != Scalar::Ptr => true,
                    other => holders.follow(other),
                };
                if !is_in_sight {
                    return false;
                }
            }
            if block
                .end
                .operands()
                .iter()
                .any(|&value| holders.has_pointer_to(value))
            {
                return false;
            }
        }
        if holders.0.len() == before {
            return true;
        }
    }
}

fn use_spare(function: &mut Function, pointer: Var, spare: Address, symbols: &Symbols) {
    let relocate = |address: Address| {
        if address.base == Base::Var(pointer) {
            spare.plus(address.offset)
        } else {
            address
        }
    };
    for block in &mut function.blocks {
        block.instructions.retain_mut(|instruction| {
            match instruction {
                Instruction::Call(call) if call.results == [pointer] => {
                    *instruction = Instruction::Move(pointer, spare.into())
                }
                Instruction::Call(call) if is_hook(call, symbols, hooks::END_LOCAL) => {
                    return call.arguments[1].0 != pointer.into();
                }
                // This asks whether the record has been told of the local yet.
                Instruction::Compare(..) => {}
                _ => instruction.rewrite_inputs(&relocate),
            }
            true
        });
    }
}

pub(super) fn keep_on_stack(merged: &mut Merged, symbols: &Symbols) {
    let mut locals = Vec::new();
    for call in merged.function.calls() {
        if is_hook(call, symbols, hooks::NEW_LOCAL)
            && let (&[pointer], Some(&(Operand::Address(spare), _))) =
                (&call.results[..], call.arguments.last())
        {
            locals.push((pointer, spare));
        }
    }
    let blocks = fast_blocks(merged);
    for (pointer, spare) in locals {
        if stays_in_sight(merged, &blocks, pointer, symbols) {
            use_spare(&mut merged.function, pointer, spare, symbols);
        }
    }
}
