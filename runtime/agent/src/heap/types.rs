//! What the heap knows of a type.

use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering};

use super::{Class, Kind, SiteId};
use crate::sys::lock;

/// A type's identity in the running program, which a rename, a move and a change of layout all keep.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[repr(transparent)]
pub struct TypeId(pub u32);

/// What `Symbol::Type` is the address of, which code compares and hands back to the agent.
#[repr(C)]
pub struct Identity {
    pub id: TypeId,
    size: AtomicU32,
}

impl TypeId {
    pub fn index(self) -> usize {
        self.0 as usize
    }

    pub fn identity(self) -> &'static Identity {
        static IDENTITIES: Mutex<Vec<&'static Identity>> = Mutex::new(Vec::new());
        let mut identities = lock(&IDENTITIES);
        for next in identities.len()..=self.index() {
            identities.push(Box::leak(Box::new(Identity {
                id: TypeId(next as u32),
                size: AtomicU32::new(0),
            })));
        }
        identities[self.index()]
    }
}

impl Identity {
    pub fn set_size(&self, size: u32) {
        self.size.store(size, Ordering::Relaxed);
    }

    /// For blocks in the present layout.
    #[inline]
    pub fn class(&self, site: SiteId, kind: Kind) -> Class {
        Class {
            site,
            ty: self.id,
            size: self.size.load(Ordering::Relaxed),
            kind,
        }
    }
}
