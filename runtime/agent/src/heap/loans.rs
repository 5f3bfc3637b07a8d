//! The addresses that C has been given, and may have kept.

use std::collections::BTreeMap;
use std::ops::Range;

use super::TypeId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loan {
    /// The type of the argument that held the address.
    pub ty: TypeId,
    /// Which call of C it was, as the layer above numbers them.
    pub call: u32,
}

/// Freeing leaves a loan here, where it matters no more: only one into a live block counts, and a new block starts with
/// none.
#[derive(Default)]
pub struct Loans(BTreeMap<usize, Loan>);

impl Loans {
    pub fn add(&mut self, address: usize, loan: Loan) {
        self.0.insert(address, loan);
    }

    #[inline]
    pub fn clear(&mut self, range: Range<usize>) {
        if !self.0.is_empty() {
            self.clear_some(range.start..range.end.max(range.start + 1));
        }
    }

    #[cold]
    fn clear_some(&mut self, range: Range<usize>) {
        while let Some((&address, _)) = self.0.range(range.clone()).next() {
            self.0.remove(&address);
        }
    }

    pub fn any_in(&self, range: Range<usize>) -> bool {
        self.0.range(range).next().is_some()
    }

    pub fn remove(&mut self, address: usize) {
        self.0.remove(&address);
    }

    pub fn all(&self) -> Vec<(usize, Loan)> {
        let loans = self.0.iter();
        loans.map(|(&address, &loan)| (address, loan)).collect()
    }
}
