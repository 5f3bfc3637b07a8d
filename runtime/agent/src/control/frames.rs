//! Counts the main thread's frames. One may pass several boundaries, so only one of those is counted.

use std::cell::Cell;

use crate::code::sites;
use crate::heap::SiteId;
use crate::world::Thread;

/// The boundary that is counted gives way to another when so many have gone by without it.
const MAX_OTHERS: u32 = 8;

#[derive(Clone, Copy)]
struct Count {
    frames: u64,
    site: SiteId,
    others: u32,
}

thread_local! {
    static COUNT: Cell<Count> = const {
        Cell::new(Count {
            frames: 0,
            site: SiteId::NONE,
            others: MAX_OTHERS,
        })
    };
}

/// At a frame boundary: gives the number of the frame that starts here, if one does.
#[inline]
pub fn count(thread: Thread) -> Option<u64> {
    let before = COUNT.get();
    let site = sites::current(thread);
    if site != before.site && before.others < MAX_OTHERS {
        let others = before.others + 1;
        COUNT.set(Count { others, ..before });
        return None;
    }
    let frames = before.frames + 1;
    COUNT.set(Count {
        frames,
        site,
        others: 0,
    });
    Some(frames)
}
