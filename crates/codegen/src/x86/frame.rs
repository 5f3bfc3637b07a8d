//! Where each variable and slot of a function lives.

use flan_mir::{Function, Instruction, Passing, Var};

use super::MAX_INLINE_BYTES;

/// Registers for block-local variables. The last two of each are never a call's arguments, so only those may hold
/// something that a call reads.
const INTEGER_REGISTERS: [u8; 6] = [6, 7, 8, 9, 10, 11];
const FLOAT_REGISTERS: [u8; 6] = [2, 3, 4, 5, 14, 15];

const MAX_BYTES: u64 = 1 << 30;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Location {
    Register(u8),
    /// At this distance from `rbp`.
    Frame(i32),
}

#[derive(Default)]
pub(super) struct Frame {
    pub vars: Vec<Location>,
    pub slots: Vec<i32>,
    /// With the arguments that its calls pass on the stack at the bottom.
    pub size: u32,
    last_uses: Vec<Option<u32>>,
}

fn clobbers_registers(instruction: &Instruction) -> bool {
    match instruction {
        Instruction::Copy { size, .. } | Instruction::Zero { size, .. } => *size > MAX_INLINE_BYTES,
        other => matches!(other, Instruction::Call(_)),
    }
}

impl Frame {
    pub fn new(function: &Function) -> Option<Frame> {
        let last_uses = function.block_locals();
        let mut vars = vec![None; function.vars.len()];
        // Block-local variables that get no register share the first words of the frame.
        let mut shared_words = 0;
        for block in &function.blocks {
            let mut next_clobber = vec![usize::MAX; block.instructions.len() + 1];
            for (index, instruction) in block.instructions.iter().enumerate().rev() {
                next_clobber[index] = if clobbers_registers(instruction) {
                    index
                } else {
                    next_clobber[index + 1]
                };
            }
            let mut busy_until = [[None::<usize>; 6]; 2];
            let mut words = 0;
            for (index, instruction) in block.instructions.iter().enumerate() {
                for var in instruction.results() {
                    let Some(last) = last_uses[var.index()].map(|last| last as usize) else {
                        continue;
                    };
                    let is_float = function.vars[var.index()].is_float();
                    let first = match last.cmp(&next_clobber[index + 1]) {
                        std::cmp::Ordering::Less => 0,
                        std::cmp::Ordering::Equal => 4,
                        std::cmp::Ordering::Greater => 6,
                    };
                    // A register is not reused by the instruction that last reads it, so a result never overwrites an operand.
                    let busy_until = &mut busy_until[usize::from(is_float)];
                    vars[var.index()] = Some(
                        match (first..6)
                            .find(|&choice| busy_until[choice].is_none_or(|until| until < index))
                        {
                            Some(choice) => {
                                busy_until[choice] = Some(last);
                                Location::Register(if is_float {
                                    FLOAT_REGISTERS[choice]
                                } else {
                                    INTEGER_REGISTERS[choice]
                                })
                            }
                            None => {
                                words += 1;
                                Location::Frame(-8 * words)
                            }
                        },
                    );
                }
            }
            shared_words = shared_words.max(words);
        }
        let mut size = 8 * shared_words as u64;
        let mut take = |bytes: u32| {
            size += u64::from(bytes);
            (size as i32).wrapping_neg()
        };
        let unplaced = |(location, last): (Option<Location>, &Option<u32>)| {
            location.unwrap_or_else(|| Location::Frame(take(if last.is_some() { 0 } else { 8 })))
        };
        let vars = vars.into_iter().zip(&last_uses).map(unplaced).collect();
        // The record, which the stack limit is checked against, goes lowest.
        let mut slots: Vec<i32> = function
            .slots
            .iter()
            .rev()
            .map(|&bytes| take(bytes))
            .collect();
        slots.reverse();
        let on_stack = |argument: &(_, Passing)| {
            if let Passing::OnStack(bytes) = argument.1 {
                u64::from(bytes.next_multiple_of(8))
            } else {
                8
            }
        };
        let may_spill = |call: &&flan_mir::Call| {
            call.arguments.len() > 6
                || call
                    .arguments
                    .iter()
                    .any(|&(_, passing)| matches!(passing, Passing::OnStack(_)))
        };
        let outgoing = function
            .calls()
            .filter(may_spill)
            .map(|call| call.arguments.iter().map(on_stack).sum())
            .max()
            .unwrap_or(0);
        let size = (size + outgoing).next_multiple_of(16);
        (size <= MAX_BYTES).then_some(Frame {
            vars,
            slots,
            size: size as u32,
            last_uses,
        })
    }

    pub fn is_block_local(&self, var: Var) -> bool {
        self.last_uses[var.index()].is_some()
    }
}
