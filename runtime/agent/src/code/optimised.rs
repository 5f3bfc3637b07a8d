//! Tier-up: finding the quick code that takes the time, and swapping in a client's optimised code for it.

use std::sync::atomic::Ordering;
use std::time::Duration;

use flan_protocol::Key;
use flan_protocol::messages::Event;
use rustc_hash::FxHashMap;

use super::{Loaded, Program, program};
use crate::memory::Memory;
use crate::{server, thread};

const SAMPLE_INTERVAL: Duration = Duration::from_millis(1);
const SAMPLES_PER_REPORT: u32 = 20;
/// A unit is hot once it has been seen running this often.
const HOT_SAMPLES: u32 = 3;

/// Optimised code for one unit, which is the first of `sources`.
pub struct Offer {
    pub loaded: Loaded,
    pub sources: Vec<(Key, u64)>,
    /// The manifest when its imports were resolved.
    pub generation: u64,
}

impl Program {
    /// Takes the code unless anything has been saved since it was loaded, or since it was compiled.
    pub fn accept(&mut self, memory: Memory, offer: Offer) -> Option<Offer> {
        let current = |(key, fingerprint): &(Key, u64)| {
            let version = self.cells.newest(key)?;
            (version.unit.description.fingerprint == *fingerprint)
                .then(|| (key.clone(), version.module))
        };
        let sources = offer
            .sources
            .iter()
            .map(current)
            .collect::<Option<Vec<_>>>()
            .filter(|_| offer.generation == self.manifest.generation);
        let Some((sources, [version])) = sources
            .filter(|sources| !sources.is_empty())
            .map(|sources| (sources, &offer.loaded.module.versions[..]))
        else {
            return Some(offer);
        };
        let (id, code, key) = (offer.loaded.id, version.code.clone(), sources[0].0.clone());
        let mut loaded = offer.loaded;
        sources.iter().for_each(|source| {
            self.modules
                .get_mut(&source.1)
                .into_iter()
                .for_each(|module| module.dependants += 1)
        });
        (loaded.module.sources, loaded.module.versions) = (sources, Vec::new());
        self.adopt(memory, loaded, true);
        self.revert(&key);
        let cell = self.cell_of(&key, 0)?;
        self.point_parts(cell, &code);
        let cell = self.cells.at(cell)?;
        cell.optimised = Some((id, code));
        // A frame loop that is running moves over at its next checkpoint.
        cell.version()?.set_checkpoints(true);
        self.optimised.push(id);
        None
    }

    fn point_parts(&self, cell: usize, code: &[usize]) {
        let anonymous = self.cells[cell]
            .anonymous
            .iter()
            .copied()
            .zip(code)
            .filter(|part| part.0 != 0);
        anonymous
            .chain([(cell, &code[0])])
            .for_each(|(cell, &code)| self.cells.point(cell, code));
    }

    /// Gives a unit's cells their quick code back.
    fn revert(&mut self, key: &Key) {
        let Some(address) = self.cells.get(key).map(|cell| cell.address()) else {
            return;
        };
        let Some((id, _)) = self
            .cells
            .at(address)
            .and_then(|cell| cell.optimised.take())
        else {
            return;
        };
        self.modules[&id].invalidated.store(1, Ordering::Relaxed);
        self.optimised.retain(|&other| other != id);
        self.doubtful.insert(id);
        if let Some(version) = self.cells[address].version() {
            self.point_parts(address, &version.code);
            version.set_checkpoints(true);
        }
    }

    /// Withdraws the optimised code that was made from the unit `changed`, or with `None` all of it. Calls in
    /// progress notice when they next return from a call, and go on from what is in their records.
    pub fn invalidate(&mut self, changed: Option<&Key>) {
        let sources = self.optimised.iter().map(|id| &self.modules[id].sources);
        let affected = sources.filter(|sources| {
            changed.is_none_or(|key| sources.iter().any(|source| source.0 == *key))
        });
        affected
            .map(|sources| sources[0].0.clone())
            .collect::<Vec<_>>()
            .iter()
            .for_each(|key| self.revert(key));
    }

    /// The units among those that own `sites` which run quick code.
    fn quick_units(&self, sites: &FxHashMap<usize, u32>) -> FxHashMap<Key, u32> {
        let mut units = FxHashMap::default();
        for (&site, &count) in sites {
            // A sample is read while the program runs, so it may be anything.
            let owner = self
                .site_tables
                .range(..=site)
                .next_back()
                .and_then(|(_, version)| version.upgrade())
                .filter(|version| version.has_site(site));
            let is_quick = |version: &std::sync::Arc<super::Version>| {
                self.cells
                    .get(version.key())
                    .is_some_and(|cell| !cell.is_retired && cell.optimised.is_none())
            };
            owner
                .filter(is_quick)
                .into_iter()
                .for_each(|version| *units.entry(version.key().clone()).or_default() += count);
        }
        units
    }
}

/// Watches where the program's thread is, and tells a client which units to optimise.
pub fn start_sampling() {
    server::spawn("flan-sampler", || {
        let mut totals: FxHashMap<Key, u32> = FxHashMap::default();
        loop {
            server::await_client();
            let mut sites = FxHashMap::default();
            for _ in 0..SAMPLES_PER_REPORT {
                // A program that mostly sleeps has nothing to gain, and should not be kept company.
                std::thread::sleep(if thread::is_resting() {
                    4 * SAMPLE_INTERVAL
                } else {
                    SAMPLE_INTERVAL
                });
                thread::sample(|site| *sites.entry(site).or_default() += 1);
            }
            if !sites.is_empty() {
                program()
                    .quick_units(&sites)
                    .into_iter()
                    .for_each(|(key, count)| *totals.entry(key).or_default() += count);
            }
            let mut hot: Vec<(Key, u32)> = totals
                .extract_if(|_, count| *count >= HOT_SAMPLES)
                .collect();
            hot.sort_by_key(|unit| std::cmp::Reverse(unit.1));
            if !hot.is_empty() {
                server::tell_oldest(&Event::Sampled {
                    hot: hot.into_iter().map(|unit| unit.0).collect(),
                });
            }
        }
    });
}
