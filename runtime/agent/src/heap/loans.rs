//! The addresses that C has been given, and may have kept.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard};

use super::TypeId;
use crate::sys::lock;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loan {
    /// The type of the argument that held the address.
    pub ty: TypeId,
    /// Which call of C it was, as the layer above numbers them.
    pub call: u32,
}

/// Freeing leaves a loan here, where it matters no more: only one into a live block counts, and a new block starts with
/// none.
static LOANS: Mutex<BTreeMap<usize, Loan>> = Mutex::new(BTreeMap::new());

const REGION_BYTES: usize = 1 << 16;
/// Whether any region with this remainder has had a loan, so that most allocations need not take the lock.
static MAY_BE_LENT: [AtomicBool; 1 << 14] = [const { AtomicBool::new(false) }; 1 << 14];

fn flag(region: usize) -> &'static AtomicBool {
    &MAY_BE_LENT[region % MAY_BE_LENT.len()]
}

pub fn loans() -> MutexGuard<'static, BTreeMap<usize, Loan>> {
    lock(&LOANS)
}

pub fn add(address: usize, loan: Loan) {
    flag(address / REGION_BYTES).store(true, Ordering::Relaxed);
    loans().insert(address, loan);
}

#[inline]
pub fn clear(range: Range<usize>) {
    let first = range.start / REGION_BYTES;
    if first != range.end / REGION_BYTES || flag(first).load(Ordering::Relaxed) {
        clear_some(range.start..range.end.max(range.start + 1));
    }
}

#[cold]
fn clear_some(range: Range<usize>) {
    let mut regions = range.start / REGION_BYTES..=range.end / REGION_BYTES;
    if regions.any(|region| flag(region).load(Ordering::Relaxed)) {
        let mut loans = loans();
        while let Some((&address, _)) = loans.range(range.clone()).next() {
            loans.remove(&address);
        }
    }
}

pub fn any_in(range: Range<usize>) -> bool {
    loans().range(range).next().is_some()
}
