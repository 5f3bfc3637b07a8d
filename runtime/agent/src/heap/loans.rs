//! The addresses that C has been given, and may have kept.

use std::collections::BTreeMap;
use std::ops::Range;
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

/// Freeing leaves a loan here until its chunk is given back, but only one into a live block counts.
static LOANS: Mutex<BTreeMap<usize, Loan>> = Mutex::new(BTreeMap::new());

pub fn loans() -> MutexGuard<'static, BTreeMap<usize, Loan>> {
    lock(&LOANS)
}

pub fn add(address: usize, loan: Loan) {
    loans().insert(address, loan);
}

pub(super) fn clear(range: Range<usize>) {
    let mut loans = loans();
    while let Some((&address, _)) = loans.range(range.clone()).next() {
        loans.remove(&address);
    }
}

pub fn any_in(range: Range<usize>) -> bool {
    loans().range(range).next().is_some()
}
