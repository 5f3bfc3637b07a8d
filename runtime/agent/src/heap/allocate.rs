//! Hands out blocks. Each thread has an allocator of its own, with an open chunk for each class that it is using.

use std::sync::atomic::Ordering::Relaxed;

use super::chunk::{self, CHUNK_BYTES, Chunk, MAX_SMALL_BYTES};
use super::space::{Space, space};
use super::sweep::{sweep, sweep_if_due};
use super::{Class, shadow};
use crate::sys::memory;

/// Each time that it has made this many cursors, it closes those that it has not used since the time before. Saves
/// leave them behind.
const CURSORS_PER_CLEARING: usize = 256;
/// The system is asked whether it would give a block of this size to `malloc`.
const HUGE_BYTES: usize = 256 << 20;

/// The rest of an open chunk. Two threads' must not share a cache line.
#[repr(align(64))]
struct Cursor {
    class: Class,
    next: usize,
    end: usize,
    next_when_cleared: usize,
}

#[derive(Default)]
pub struct Allocator {
    /// By site.
    cursors: Vec<Vec<Cursor>>,
    made: usize,
}

impl Cursor {
    fn close(&self) {
        space().close(chunk::index_of(self.end - 1));
    }
}

impl Allocator {
    /// Zeroed room for `count` values.
    #[inline(always)]
    pub fn allocate(&mut self, class: Class, count: usize) -> Option<usize> {
        let bytes = count.checked_mul(class.size as usize)?;
        if bytes >= MAX_SMALL_BYTES {
            return allocate_large(class, bytes);
        }
        let room = shadow::room_for(bytes);
        let own = self.cursors.get_mut(class.site.0 as usize);
        let cursor = own.and_then(|own| own.iter_mut().find(|cursor| cursor.class == class));
        let start = match cursor {
            Some(cursor) if cursor.next + room <= cursor.end => {
                cursor.next += room;
                cursor.next - room
            }
            _ => self.allocate_in_new_chunk(class, room)?,
        };
        shadow::mark_live(start, bytes);
        // Values of no size leave room for their number, which the block's size does not tell.
        if class.size == 0 {
            // SAFETY: the block is new, and at least a granule.
            unsafe { (start as *mut usize).write(count) };
        }
        Some(start)
    }

    #[cold]
    fn allocate_in_new_chunk(&mut self, class: Class, room: usize) -> Option<usize> {
        let site = class.site.0 as usize;
        if self.cursors.len() <= site {
            self.cursors.resize_with(site + 1, Vec::new);
        }
        let own = &mut self.cursors[site];
        let full = own.iter().position(|cursor| cursor.class == class);
        match full {
            Some(index) => own.swap_remove(index).close(),
            None => self.clear_now_and_then(),
        }
        let (index, ahead) = with_room(|space| {
            let index = space.open(class)?;
            Some((index, space.wanted_next(index)))
        })?;
        if let Some(group) = ahead {
            memory::populate_as_huge_page(group);
        }
        let start = chunk::start_of(index);
        // A class's first chunk may only ever hold one value.
        if full.is_some() {
            memory::populate(start, CHUNK_BYTES);
        }
        self.cursors[site].push(Cursor {
            class,
            next: start + room,
            end: start + CHUNK_BYTES,
            next_when_cleared: 0,
        });
        Some(start)
    }

    fn clear_now_and_then(&mut self) {
        self.made += 1;
        if !self.made.is_multiple_of(CURSORS_PER_CLEARING) {
            return;
        }
        for own in &mut self.cursors {
            for idle in own.extract_if(.., |cursor| cursor.next == cursor.next_when_cleared) {
                idle.close();
            }
            for cursor in own {
                cursor.next_when_cleared = cursor.next;
            }
        }
    }
}

impl Drop for Allocator {
    fn drop(&mut self) {
        for cursor in self.cursors.iter().flatten() {
            cursor.close();
        }
    }
}

/// Takes chunks, and if there are none free, again once all that is dead has been given back.
fn with_room<T>(take: impl Fn(&mut Space) -> Option<T>) -> Option<T> {
    let mut locked = space();
    let Some(taken) = take(&mut locked) else {
        sweep(locked);
        return take(&mut space());
    };
    sweep_if_due(locked);
    Some(taken)
}

#[cold]
fn allocate_large(class: Class, bytes: usize) -> Option<usize> {
    if bytes >= HUGE_BYTES && !memory::could_commit(bytes) {
        return None;
    }
    let room = shadow::room_for(bytes);
    let count = room.div_ceil(CHUNK_BYTES);
    let first = with_room(|space| {
        let first = space.take(count, class)?;
        for chunk in (first..first + count).map(Chunk::at) {
            chunk.large_start.store(chunk::start_of(first), Relaxed);
            chunk.large_bytes.store(bytes, Relaxed);
        }
        Some(first)
    })?;
    let start = chunk::start_of(first);
    shadow::mark_live(start, bytes);
    space().mark_dirty(first);
    Some(start)
}
