//! Random edits to running programs, each checked against a model that never asks the compiler.
//!
//! After any edits, every value must be the model's, and every stored function must run its own newest text or be
//! reported as stale.

mod code;
mod editor;
mod holders;
mod identity;
mod threads;

use std::panic::{AssertUnwindSafe, catch_unwind};

use fastrand::Rng;
use flan_harness::seeds;

/// What one seed has done so far, which is printed only if it fails.
#[derive(Default)]
struct Log {
    lines: Vec<String>,
}

impl Log {
    fn note(&mut self, line: String) {
        self.lines.push(line);
    }
}

/// Goes on after a failure, so that one long run shows every fault that it can.
fn for_each_seed(count: u64, run: fn(&mut Rng, &mut Log)) {
    let mut failed = Vec::new();
    for seed in seeds(count) {
        let mut log = Log::default();
        let mut rng = Rng::with_seed(seed);
        if catch_unwind(AssertUnwindSafe(|| run(&mut rng, &mut log))).is_err() {
            println!("seed {seed} failed after:\n{}", log.lines.join("\n"));
            println!("FLAN_SEEDS={seed}..{} repeats it\n", seed + 1);
            failed.push(seed);
        }
    }
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}

fn spaced<T>(items: impl IntoIterator<Item = T>, show: impl Fn(T) -> String) -> String {
    let shown: Vec<String> = items.into_iter().map(show).collect();
    shown.join(" ")
}

fn pick<T>(rng: &mut Rng, items: impl IntoIterator<Item = T>) -> Option<T> {
    let items: Vec<T> = items.into_iter().collect();
    rng.choice(items)
}
