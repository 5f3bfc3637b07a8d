//! Watches where the program's threads are, and tells a client which units to optimise.

use std::time::Duration;

use flan_abi::UnitKey;
use flan_wire::messages::Event;
use rustc_hash::FxHashMap;

use super::clients::{await_client, clients};
use crate::code::program;
use crate::sys::threads;
use crate::world;

const SAMPLE_INTERVAL: Duration = Duration::from_millis(1);
const SAMPLES_PER_REPORT: u32 = 20;
/// A unit is hot once it has been seen running this often.
const HOT_SAMPLES: u32 = 3;

pub fn start() {
    threads::spawn("flan-sampler", || {
        let mut totals = FxHashMap::default();
        loop {
            await_client();
            count_units(&sample_sites(), &mut totals);
            let hot = totals.extract_if(|_, count| *count >= HOT_SAMPLES);
            let mut hot: Vec<(UnitKey, u32)> = hot.collect();
            hot.sort_by_key(|&(_, count)| std::cmp::Reverse(count));
            if !hot.is_empty() {
                let hot = hot.into_iter().map(|(key, _)| key).collect();
                clients().tell_oldest(&Event::Sampled { hot });
            }
        }
    });
}

fn sample_sites() -> FxHashMap<usize, u32> {
    let mut sites = FxHashMap::default();
    let mut is_busy = false;
    for _ in 0..SAMPLES_PER_REPORT {
        // A program that mostly sleeps has nothing to gain, and should not be kept company.
        let slowness = if is_busy { 1 } else { 4 };
        std::thread::sleep(slowness * SAMPLE_INTERVAL);
        is_busy = world::sample(|site| *sites.entry(site).or_default() += 1);
    }
    sites
}

fn count_units(sites: &FxHashMap<usize, u32>, totals: &mut FxHashMap<UnitKey, u32>) {
    if sites.is_empty() {
        return;
    }
    let program = program();
    for (&site, &count) in sites {
        if let Some(key) = program.quick_unit(site) {
            *totals.entry(key.clone()).or_default() += count;
        }
    }
}
