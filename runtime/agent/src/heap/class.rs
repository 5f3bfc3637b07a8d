//! Where a block came from, and where it went.

use super::TypeId;

/// A place in the user's code, as the layer above numbers them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SiteId(pub u32);

impl SiteId {
    /// For what the library or the agent does with none of the user's code running.
    pub const NONE: SiteId = SiteId(0);
}

/// How a block was allocated, which is how it must be freed. `core:internal/agent` declares the first seven too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u32)]
pub enum Kind {
    /// By `mem/new`.
    Value,
    /// By `mem/new-slice`.
    Slice,
    /// A `Vec`'s or a `Map`'s.
    Container,
    /// By `strings/clone`.
    Text,
    InArena,
    /// The list of an arena's blocks.
    Ledger,
    /// The same for a thread's temporary arena.
    TemporaryLedger,
    /// A local whose address may outlive its call.
    Local,
    /// A local of a function with frame loops.
    Boxed,
    Global,
}

impl Kind {
    pub(super) const ALL: [Kind; 10] = [
        Kind::Value,
        Kind::Slice,
        Kind::Container,
        Kind::Text,
        Kind::InArena,
        Kind::Ledger,
        Kind::TemporaryLedger,
        Kind::Local,
        Kind::Boxed,
        Kind::Global,
    ];

    /// Whether it holds values that the program has asked for, and must free.
    pub fn is_allocation(self) -> bool {
        matches!(
            self,
            Kind::Value | Kind::Slice | Kind::Container | Kind::Text | Kind::InArena
        )
    }

    pub fn is_ledger(self) -> bool {
        matches!(self, Kind::Ledger | Kind::TemporaryLedger)
    }
}

/// What the blocks of one chunk have in common.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Class {
    pub site: SiteId,
    pub ty: TypeId,
    /// Of one value, in the layout that its type had then.
    pub size: u32,
    pub kind: Kind,
}

/// `core:internal/agent` declares the first three too.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(u32)]
pub enum Way {
    Freed,
    Grown,
    /// With its arena.
    Reset,
    Returned,
    /// By a migration or a reset of the globals.
    Replaced,
}

/// How and where a block died.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct End {
    pub way: Way,
    pub site: SiteId,
}

impl End {
    pub const REPLACED: End = End {
        way: Way::Replaced,
        site: SiteId::NONE,
    };
    const WAY_BITS: u32 = 3;

    /// Never 0.
    #[inline]
    pub(super) fn pack(self) -> u32 {
        self.site.0 << End::WAY_BITS | (self.way as u32 + 1)
    }

    pub(super) fn unpack(packed: u32) -> Option<End> {
        use Way::*;
        let index = (packed % (1 << End::WAY_BITS)).checked_sub(1)?;
        Some(End {
            way: *[Freed, Grown, Reset, Returned, Replaced].get(index as usize)?,
            site: SiteId(packed >> End::WAY_BITS),
        })
    }
}
