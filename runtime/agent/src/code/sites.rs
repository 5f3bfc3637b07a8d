//! Numbers the places at which memory is allocated and freed. A block outlives the code that made it, so a number
//! outlives its version.

use std::sync::{LazyLock, Mutex, MutexGuard};

use flan_abi::{UnitKey, offset};
use rustc_hash::FxHashMap;

use super::source::{Anchor, Location};
use super::version::Site;
use super::{Program, Version};
use crate::heap::SiteId;
use crate::sys::lock;
use crate::world::Thread;

/// Versions of a function that have as many sites share their numbers, as after an edit to a number or a string.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Place {
    unit: UnitKey,
    part: usize,
    index: usize,
    site_count: usize,
}

#[derive(Default)]
pub struct Sites {
    numbers: FxHashMap<Place, SiteId>,
    /// By number, from 1.
    all: Vec<(Place, Anchor)>,
}

pub fn all() -> MutexGuard<'static, Sites> {
    static SITES: LazyLock<Mutex<Sites>> = LazyLock::new(Mutex::default);
    lock(&SITES)
}

#[cold]
pub(super) fn number(site: Site) -> SiteId {
    let mut place = Place {
        unit: site.version.unit.description.key.clone(),
        part: site.part,
        index: site.index,
        site_count: site.version.part(site.part).sites.len(),
    };
    // Each evaluation is a new unit, and a watch makes them for ever.
    if let UnitKey::Evaluation(_) = place.unit {
        place.unit = UnitKey::Expression;
    }
    let anchor = site.anchor();
    let sites = &mut *all();
    let id = *sites.numbers.entry(place).or_insert_with_key(|place| {
        sites.all.push((place.clone(), anchor.clone()));
        SiteId(sites.all.len() as u32)
    });
    sites.all[id.0 as usize - 1].1 = anchor;
    id
}

/// Where the innermost of the user's frames is, on a thread that is in a hook.
#[inline(always)]
pub fn current(thread: Thread) -> SiteId {
    match thread.top() {
        0 => SiteId::NONE,
        record => {
            let site = record + offset!(FrameRecord.site) as usize;
            Version::site_id(thread.memory, thread.memory.read(site))
        }
    }
}

impl Program {
    /// Where a site is now.
    pub fn locate_site(&self, id: SiteId) -> Option<Location> {
        let (place, mut anchor) = all().all.get(id.0.checked_sub(1)? as usize)?.clone();
        let cell = self.cells.find(&place.unit);
        if let Some(version) = cell.and_then(|cell| self.cells.newest(cell))
            && let Some(part) = version.unit.description.parts.get(place.part)
            && part.sites.len() == place.site_count
        {
            let site = Site {
                version,
                part: place.part,
                index: place.index,
            };
            anchor = site.anchor();
        }
        Some(self.locate(&anchor))
    }
}
