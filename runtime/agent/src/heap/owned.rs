//! The blocks that the agent owns on the program's behalf: globals, and the boxes of frame loops.

use std::ops::Range;
use std::sync::{LazyLock, Mutex, MutexGuard};

use super::{Allocator, Class, End, Kind, SiteId, TypeId, Way, free};
use crate::sys::lock;
use crate::sys::memory::Memory;

/// One value, zero at first. Dropping it frees it.
pub struct Owned {
    address: usize,
    pub class: Class,
}

pub(super) fn allocator() -> MutexGuard<'static, Allocator> {
    static ALLOCATOR: LazyLock<Mutex<Allocator>> = LazyLock::new(Mutex::default);
    lock(&ALLOCATOR)
}

impl Owned {
    pub fn new(class: Class) -> Option<Owned> {
        let address = allocator().allocate(class, 1)?;
        Some(Owned { address, class })
    }

    pub fn global(ty: TypeId, size: u32) -> Option<Owned> {
        Owned::new(Class {
            site: SiteId::NONE,
            ty,
            size,
            kind: Kind::Global,
        })
    }

    /// `site` is its function's. A program that has no room for it cannot go on.
    pub fn boxed(site: SiteId, ty: TypeId, size: u32) -> Owned {
        let class = Class {
            site,
            ty,
            size,
            kind: Kind::Boxed,
        };
        Owned::new(class).expect("there is no memory for a frame loop's local")
    }

    pub fn address(&self) -> usize {
        self.address
    }

    pub fn size(&self) -> usize {
        self.class.size as usize
    }

    pub fn range(&self) -> Range<usize> {
        self.address..self.address + self.size()
    }

    pub fn bytes(&self, memory: Memory) -> &[u8] {
        memory.slice(self.address, self.size())
    }

    pub fn is_zero(&self, memory: Memory) -> bool {
        self.bytes(memory).iter().all(|&byte| byte == 0)
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        let end = match self.class.kind {
            Kind::Boxed => End {
                way: Way::Returned,
                site: self.class.site,
            },
            _ => End::REPLACED,
        };
        free(self.address, self.class.kind, end);
    }
}
