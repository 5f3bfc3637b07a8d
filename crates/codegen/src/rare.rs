//! Gives a release program's rare units to the x86 backend, as a second object.
//!
//! They are most of a small program, and LLVM is slow even when it does not optimise. The second object has its own
//! copy of whatever code they call, so all that the two share is the rare entries, and data.

use anyhow::Result;
use flan_mir::{Symbol, Unit, UnitKey, fingerprint};
use object::{Object, ObjectSymbol};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Program;
use crate::image::part_name;

/// Empty if LLVM compiles everything.
#[derive(Default)]
pub(crate) struct Rare<'p> {
    /// The units that the second object defines for the first.
    entries: FxHashSet<&'p UnitKey>,
    /// The name of each variable, type and piece of data that the first defines for the second.
    shared: FxHashMap<&'p Symbol, String>,
}

fn symbols_of<'p>(units: impl IntoIterator<Item = &'p Unit>) -> FxHashSet<&'p Symbol> {
    let mut symbols = FxHashSet::default();
    let own = units.into_iter().flat_map(|unit| &unit.symbols);
    for symbol in own {
        symbol.walk(&mut |symbol| _ = symbols.insert(symbol));
    }
    symbols
}

/// The units that `is_root` picks, and all that they lead to, in the program's order.
fn closure(program: &Program, is_root: impl Fn(&Unit) -> bool) -> Vec<&Unit> {
    let mut unreached: FxHashMap<&UnitKey, &Unit> =
        program.units.iter().map(|unit| (&unit.key, unit)).collect();
    let mut waiting: Vec<&UnitKey> = program
        .units
        .iter()
        .filter(|unit| is_root(unit))
        .map(|unit| &unit.key)
        .collect();
    while let Some(key) = waiting.pop() {
        for symbol in symbols_of(unreached.remove(key)) {
            if let Symbol::Function(key) | Symbol::Anonymous(key, _) = symbol {
                waiting.push(key);
            }
        }
    }
    program
        .units
        .iter()
        .filter(|unit| !unreached.contains_key(&unit.key))
        .collect()
}

impl<'p> Rare<'p> {
    pub fn of(program: &'p Program) -> Rare<'p> {
        let is_rare = |unit: &Unit| unit.parts[0].is_rare && !program.wasm;
        let usual = symbols_of(program.units.iter().filter(|unit| !is_rare(unit)));
        let shared = symbols_of(closure(program, is_rare))
            .into_iter()
            .filter(|symbol| {
                matches!(
                    symbol,
                    Symbol::Global(_) | Symbol::Type(_) | Symbol::Attention | Symbol::Data(_)
                )
            })
            .filter(|symbol| usual.contains(symbol))
            .zip(0..)
            .map(|(symbol, index)| (symbol, format!("flan.{index}")));
        Rare {
            entries: program
                .units
                .iter()
                .filter(|unit| is_rare(unit))
                .map(|unit| &unit.key)
                .collect(),
            shared: shared.collect(),
        }
    }

    pub fn entry_name(&self, unit: &Unit, part: usize) -> Option<String> {
        self.entries
            .contains(&unit.key)
            .then(|| format!("{}.{:x}", part_name(unit, part), fingerprint(&unit.key)))
    }

    pub fn shared(&self) -> impl Iterator<Item = &'p Symbol> {
        self.shared.keys().copied()
    }

    pub fn shared_name(&self, symbol: &Symbol) -> Option<&str> {
        self.shared.get(symbol).map(String::as_str)
    }

    /// The second object's units: what the first still calls now that LLVM has removed the checks that cannot fail.
    pub fn still_needed(&mut self, program: &'p Program, first: &[u8]) -> Result<Vec<Unit>> {
        let first = object::File::parse(first)?;
        let wanted: FxHashSet<&str> = first
            .symbols()
            .filter(ObjectSymbol::is_undefined)
            .filter_map(|symbol| symbol.name().ok())
            .collect();
        let is_wanted = |unit: &Unit, part| {
            self.entry_name(unit, part)
                .is_some_and(|name| wanted.contains(&*name))
        };
        let entries = program
            .units
            .iter()
            .filter(|unit| (0..unit.parts.len()).any(|part| is_wanted(unit, part)));
        self.entries = entries.map(|unit| &unit.key).collect();
        let units = closure(program, |unit| self.entries.contains(&unit.key));
        Ok(units.into_iter().cloned().collect())
    }
}
