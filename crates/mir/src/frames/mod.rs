//! Spells out a dev function's frame record, in one way for each tier. Both give the record the same layout.

mod inline;
mod loops;
mod optimised;
mod outside;
mod promote;
mod quick;
mod stack;

use flan_abi::SITE_BYTES;
pub use optimised::optimise;
pub use quick::link_records;

use crate::*;

/// Optimised code may keep a local of up to this size outside its record between calls.
pub const MAX_PROMOTED_BYTES: u32 = 96;

/// How a dev function's locals appear in its frame record.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Record {
    pub slot: Slot,
    /// The function's site table.
    pub sites: SymbolId,
    pub locals: Vec<RecordedLocal>,
    /// For each site, 1 plus the innermost of `locals` that is in scope there, or 0.
    pub scopes: Vec<u32>,
    /// The block that ends by branching on whether the stack is too deep.
    pub stack_check: Option<BlockId>,
    /// The table of the addresses of its boxes, known from the end of the entry block.
    pub boxes: Option<Base>,
    /// Whether a transfer that the program starts can end in it.
    pub has_restarts: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RecordedLocal {
    pub place: Place,
    pub size: u32,
    /// 1 plus the local that was innermost before it, or 0.
    pub outer: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Place {
    /// The slot that the code uses for it, and its offset in the record.
    Own(Slot, u32),
    /// The same for its address, which the code stores there once and never reads.
    Borrowed(Slot, u32),
    /// The same for one that is on the heap.
    OnHeap(Slot, u32),
    /// The offset of its address in the table of boxes.
    Boxed(u32),
}

impl Place {
    pub fn slot(self) -> Option<(Slot, u32)> {
        match self {
            Place::Own(slot, offset)
            | Place::Borrowed(slot, offset)
            | Place::OnHeap(slot, offset) => Some((slot, offset)),
            Place::Boxed(_) => None,
        }
    }
}

impl Record {
    fn start(&self) -> Address {
        Base::Slot(self.slot).into()
    }

    fn in_scope(&self, site: u32) -> impl Iterator<Item = usize> {
        let index = |scope: u32| (scope as usize).checked_sub(1);
        std::iter::successors(index(self.scopes[site as usize]), move |&local| {
            index(self.locals[local].outer)
        })
    }

    /// The instruction that says where the frame has got to.
    fn note(&self, site: u32) -> Instruction {
        Instruction::Store(
            self.start().plus(flan_abi::offset!(FrameRecord.site)),
            site_address(self.sites, site).into(),
        )
    }
}

/// The entry for `site` in a site table.
pub fn site_address(table: SymbolId, site: u32) -> Address {
    Address::from(Base::Symbol(table)).plus((site + 1) * SITE_BYTES)
}
