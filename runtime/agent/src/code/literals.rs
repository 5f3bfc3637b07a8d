//! Strings and the values of constants. Equal ones have one address, and none is freed, since any value may point at it.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::heap::Block;
use crate::sys::memory::Storage;

/// What makes two literals the same.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Contents {
    /// Of its bytes, with its pointers filled in.
    pub hash: u128,
    pub is_writable: bool,
    pub ty: Option<crate::heap::TypeId>,
}

pub struct Literal {
    pub storage: Storage,
    /// What it holds, unless that is only bytes.
    pub block: Option<Block>,
}

#[derive(Default)]
pub struct Literals {
    addresses: FxHashMap<Contents, usize>,
    typed: BTreeMap<usize, Block>,
}

impl Literals {
    pub fn find(&self, contents: &Contents) -> Option<usize> {
        self.addresses.get(contents).copied()
    }

    pub(super) fn add(&mut self, contents: Contents, literal: Literal) {
        self.addresses.insert(contents, literal.storage.address());
        self.keep(literal);
    }

    fn keep(&mut self, literal: Literal) {
        if let Some(block) = literal.block {
            self.typed.insert(literal.storage.address(), block);
        }
        std::mem::forget(literal.storage);
    }

    /// The values that started at `old` have been migrated. New code gets a constant of its own.
    pub fn replace(&mut self, old: usize, literal: Literal) {
        self.typed.remove(&old);
        self.keep(literal);
    }

    /// Lets no new code share the literals that have been replaced.
    pub fn forget_replaced(&mut self) {
        let typed = &self.typed;
        self.addresses
            .retain(|contents, address| contents.ty.is_none() || typed.contains_key(address));
    }

    /// The values that `address` is among, and where they start.
    pub fn containing(&self, address: usize) -> Option<(usize, Block)> {
        let (&start, &block) = self.typed.range(..=address).next_back()?;
        (address < start + block.bytes.max(1)).then_some((start, block))
    }
}
