//! Random saves whose true story is known, put to the planner.

mod definitions;
mod fns;

/// `FLAN_SEEDS=A..B` asks for others.
fn seeds() -> std::ops::Range<u64> {
    flan_harness::seeds(3000)
}
