//! Finds the library code that a release program runs only when something has gone wrong.
//!
//! Describing errors is most of a small program's code, and optimising it would be most of the time to build one.

use rustc_hash::FxHashMap;

use crate::*;

/// Marks as rare each unit that the user's code reaches only through a failed check, or an unlikely path of the library.
pub fn mark(units: &mut [Unit], is_library: impl Fn(&UnitKey) -> bool) {
    let index: FxHashMap<&UnitKey, usize> = units
        .iter()
        .enumerate()
        .map(|(at, unit)| (&unit.key, at))
        .collect();
    let in_library: Vec<bool> = units.iter().map(|unit| is_library(&unit.key)).collect();
    let mut waiting: Vec<usize> = (0..units.len()).filter(|&at| !in_library[at]).collect();
    let mut is_rare = vec![true; units.len()];
    while let Some(at) = waiting.pop() {
        if !std::mem::take(&mut is_rare[at]) {
            continue;
        }
        let mut reach = |operand: Operand| {
            if let Operand::Address(Address {
                base: Base::Symbol(id),
                ..
            }) = operand
            {
                units[at].symbols[id.index()].walk(&mut |symbol| {
                    if let Symbol::Function(key) | Symbol::Anonymous(key, _) = symbol {
                        waiting.extend(index.get(key));
                    }
                });
            }
        };
        // The user's own errors and restarts may be everyday events, and so may a library function's only way out.
        let blocks = || units[at].parts.iter().flat_map(|part| &part.blocks);
        let returns = blocks().any(|block| matches!(block.end, Terminator::Return(_)));
        for block in blocks() {
            let fails = block.end == Terminator::Unreachable;
            let is_unlikely = if in_library[at] {
                block.cold || (fails && returns)
            } else {
                block.cold && fails
            };
            if !is_unlikely {
                for instruction in &block.instructions {
                    instruction.inputs(&mut reach);
                }
                for &operand in block.end.operands() {
                    reach(operand);
                }
            }
        }
    }
    for (unit, is_rare) in units.iter_mut().zip(is_rare) {
        for part in &mut unit.parts {
            part.is_rare = is_rare;
        }
    }
}
