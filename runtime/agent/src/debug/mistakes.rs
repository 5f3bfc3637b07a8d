//! Says where the memory of a use after a free, or of a bad free, came from and where it went.

use std::cell::RefCell;

use flan_wire::memory::Note;

use crate::code::Program;
use crate::heap::{self, End, Fate, Kind, SiteId, Way};

#[derive(Clone)]
pub struct Mistake {
    /// None for memory that is not the heap's.
    fate: Option<Fate>,
    /// It was to be freed by an address in the middle of a live block.
    is_inside: bool,
}

thread_local!(static BEING_RAISED: RefCell<Option<Mistake>> = const { RefCell::new(None) });

impl Mistake {
    pub fn of_use(address: usize) -> Mistake {
        Mistake {
            fate: heap::fate(address),
            is_inside: false,
        }
    }

    pub fn of_free(address: usize) -> Mistake {
        Mistake {
            fate: heap::fate(address),
            is_inside: heap::find(address).is_some_and(|live| live.start != address),
        }
    }

    /// The one whose condition this thread is raising.
    pub fn being_raised() -> Option<Mistake> {
        BEING_RAISED.with_borrow(Clone::clone)
    }

    pub fn set_being_raised(mistake: Option<Mistake>) {
        BEING_RAISED.set(mistake);
    }

    /// As `FILE:LINE:COLUMN`, or empty.
    pub fn allocated(&self, program: &Program) -> String {
        let site = self.fate.as_ref().map(|fate| fate.class.site);
        let place = site.and_then(|site| program.locate_site(site));
        place.map(|place| place.to_string()).unwrap_or_default()
    }

    /// The same. If it is so long ago that only the places are known at which its neighbours went, it has them all.
    pub fn freed(&self, program: &Program) -> String {
        let describe = |end: &End| match program.locate_site(end.site) {
            Some(place) => place.to_string(),
            None if end.way == Way::Replaced => "a save".into(),
            None => "the end of its thread".into(),
        };
        let ends = self.fate.iter().flat_map(|fate| &fate.ends);
        ends.map(describe).collect::<Vec<_>>().join(" or ")
    }

    pub fn notes(&self, program: &Program) -> Vec<Note> {
        let note = |message: String, site: SiteId| {
            let location = program.locate_site(site);
            Note {
                message,
                site: location
                    .as_ref()
                    .map(ToString::to_string)
                    .unwrap_or_default(),
                place: location.and_then(|location| location.place()),
            }
        };
        let Some(Fate { class, ends }) = &self.fate else {
            let message = "Flan did not allocate this memory: it is a local's, a constant's or C's";
            return vec![note(message.into(), SiteId::NONE)];
        };
        let origin = match class.kind {
            Kind::Value => "allocated by `mem/new`",
            Kind::Slice => "allocated as a slice",
            Kind::Container => "allocated for a container",
            Kind::Text => "allocated as a string",
            Kind::InArena => "allocated in an arena",
            Kind::Ledger | Kind::TemporaryLedger => "the arena was first used",
            Kind::Local => "made as a local",
            Kind::Boxed => "a local of the function",
            Kind::Global => "part of a global",
        };
        let part = if self.is_inside {
            "inside what was "
        } else {
            ""
        };
        let mut notes = vec![note(format!("{part}{origin}"), class.site)];
        for end in ends {
            let way = match end.way {
                Way::Freed => "freed",
                Way::Grown => "moved by growth",
                Way::Reset => "freed with its arena",
                Way::Returned => "gone with the return from the function",
                Way::Replaced => "replaced by a save, which could not reach this pointer",
            };
            let doubt = if ends.len() > 1 { "perhaps " } else { "" };
            notes.push(note(format!("{doubt}{way}"), end.site));
        }
        notes
    }
}
