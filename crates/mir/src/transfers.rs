//! Drops the checks for a transfer that cannot happen. Only a release build can: a cell may come to hold anything.

use rustc_hash::FxHashMap;

use crate::*;

/// Removes the landing of every call that cannot return with a transfer in progress.
///
/// `source` is the unit that starts all transfers. With `None` the program has nowhere to transfer to.
pub fn drop_dead_checks(units: &mut [Unit], source: Option<&UnitKey>) {
    let index: FxHashMap<UnitKey, usize> = units
        .iter()
        .enumerate()
        .map(|(at, unit)| (unit.key.clone(), at))
        .collect();
    let callee = |symbols: &[Symbol], call: &Call| match call.symbol(symbols)? {
        Symbol::Function(key) => index.get(key).copied(),
        _ => None,
    };
    let mut transfers = vec![false; units.len()];
    if let Some(source) = source {
        let mut callers = vec![Vec::new(); units.len()];
        let mut waiting: Vec<usize> = index.get(source).copied().into_iter().collect();
        for (at, unit) in units.iter().enumerate() {
            for call in unit.parts[0].calls().filter(|call| call.landing.is_some()) {
                match callee(&unit.symbols, call) {
                    Some(callee) => callers[callee].push(at),
                    None => waiting.push(at),
                }
            }
        }
        while let Some(at) = waiting.pop() {
            if !std::mem::replace(&mut transfers[at], true) {
                waiting.append(&mut callers[at]);
            }
        }
    }
    for Unit { parts, symbols, .. } in units {
        for instruction in parts
            .iter_mut()
            .flat_map(|part| &mut part.blocks)
            .flat_map(|b| &mut b.instructions)
        {
            if let Instruction::Call(call) = instruction
                && !callee(symbols, call).map_or(source.is_some(), |callee| transfers[callee])
            {
                call.landing = None;
            }
        }
    }
}
