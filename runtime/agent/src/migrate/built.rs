//! The new state, beside the old, and swapping it in.

use rustc_hash::FxHashMap;

use super::Rehash;
use super::spans::{Moved, Owner, Span};
use crate::code::{CellId, GlobalId, Literal, Program, Types};
use crate::heap::{
    self, Allocator, Block, CHUNK_BYTES, Class, Kind, Owned, Slot, Sweep, ledger, loans,
};
use crate::sys::memory::Storage;
use crate::sys::threads::dispose;
use crate::world::Thread;

/// Dropping it undoes the allocations that a commit has not taken.
#[derive(Default)]
pub(super) struct Built {
    pub spans: Vec<Span>,
    /// Words to change in values that stay where they are.
    pub writes: Vec<Write>,
    pub rewrites: Vec<Rewrite>,
    allocator: Allocator,
    /// Where each of the chunks starts that hold new values, and no others, in order.
    new_chunks: Vec<usize>,
    forwardings: Forwardings,
    /// The blocks that move, but for those.
    pub moves: Vec<Move>,
    pub rehashes: Vec<Rehash>,
    pub dropped: Vec<String>,
    /// The cells whose stubs have been stored.
    pub stored_cells: Vec<CellId>,
    /// The addresses that C has let go of, or that are in no live block.
    pub ended_loans: Vec<usize>,
}

#[derive(Clone, Copy)]
pub(super) struct Write {
    pub at: usize,
    pub value: usize,
}

/// The new copies of a stored function that stays where it is.
pub(super) struct Rewrite {
    pub at: usize,
    pub bytes: Storage,
}

/// Where each of a chunk's values from `mem/new` goes, or 0 if it has not been reached.
struct Forwarding {
    chunk: usize,
    places: Vec<usize>,
}

#[derive(Default)]
struct Forwardings {
    all: Vec<Forwarding>,
    indices: FxHashMap<usize, usize>,
    /// Neighbours are often reached in turn.
    last: usize,
}

pub(super) struct Move {
    pub from: usize,
    pub to: usize,
    pub kind: Kind,
}

fn chunk_of(address: usize) -> usize {
    address - address % CHUNK_BYTES
}

impl Built {
    pub fn has_reached(&self, global: GlobalId) -> bool {
        let is_that = |span: &Span| matches!(span.owner, Owner::Global(id) if id == global);
        self.spans.iter().any(|span| is_that(span) && span.to != 0)
    }

    /// Zeroed memory for new values.
    #[inline(always)]
    pub fn allocate(&mut self, class: Class, count: usize) -> Option<usize> {
        let address = self.allocator.allocate(class, count)?;
        if address == chunk_of(address) {
            let place = self.new_chunks.partition_point(|&chunk| chunk < address);
            self.new_chunks.insert(place, address);
        }
        Some(address)
    }

    /// Once the heap has gone round, a pointer that has long dangled may lead to a new value.
    #[inline(always)]
    pub fn is_new(&self, address: usize) -> bool {
        let (Some(&first), Some(&last)) = (self.new_chunks.first(), self.new_chunks.last()) else {
            return false;
        };
        let chunk = chunk_of(address);
        (first..=last).contains(&chunk) && self.new_chunks.binary_search(&chunk).is_ok()
    }

    /// Where an old value goes, or 0 if that is still open.
    #[inline(always)]
    pub fn destination(&mut self, slot: Slot) -> &mut usize {
        let own = &mut self.forwardings;
        let chunk = chunk_of(slot.start);
        if own.all.get(own.last).is_none_or(|last| last.chunk != chunk) {
            own.last = *own.indices.entry(chunk).or_insert_with(|| {
                let places = vec![0; slot.capacity as usize];
                own.all.push(Forwarding { chunk, places });
                own.all.len() - 1
            });
        }
        &mut own.all[own.last].places[slot.index as usize]
    }

    fn free_old_blocks(&mut self, thread: Thread) {
        let mut in_arenas = FxHashMap::default();
        for Move { from, to, kind } in self.moves.drain(..) {
            heap::free_moved(from);
            if kind == Kind::InArena {
                in_arenas.insert(from, to);
            }
        }
        if !in_arenas.is_empty() {
            ledger::redirect(thread.memory, |block| in_arenas.get(&block).copied());
        }
        for Forwarding { chunk, places } in &self.forwardings.all {
            heap::free_moved_values(*chunk, |index, address| {
                places[index] != 0 && places[index] != address
            });
        }
    }

    pub fn commit(&mut self, thread: Thread, program: &mut Program) {
        if self.spans.is_empty() {
            return;
        }
        for write in &self.writes {
            thread.memory.write(write.at, write.value);
        }
        for Rewrite { at, bytes } in self.rewrites.drain(..) {
            thread.memory.copy(at, bytes.address(), bytes.size);
            for rehash in &mut self.rehashes {
                if bytes.range().contains(&rehash.map) {
                    rehash.map = at + (rehash.map - bytes.address());
                }
            }
        }
        let mut garbage = Vec::new();
        for span in std::mem::take(&mut self.spans) {
            garbage.extend(commit_span(thread, program, span));
        }
        program.redirect_globals(thread.memory);
        program.literals.forget_replaced();
        self.free_old_blocks(thread);
        self.new_chunks.clear();
        for &address in &self.ended_loans {
            loans::loans().remove(&address);
        }
        dispose((garbage, std::mem::take(&mut self.forwardings), Sweep));
    }
}

/// Gives a span's owner its new memory, and gives back the old.
fn commit_span(thread: Thread, program: &mut Program, span: Span) -> Option<Owned> {
    match (span.owner, span.moved) {
        (Owner::Global(id), Some(Moved::State(storage))) => {
            Some(std::mem::replace(&mut program.globals[id].storage, storage))
        }
        (Owner::Boxed { call, index, of }, moved) if moved.is_some() || span.is_left_behind => {
            let mut boxes = match of.local {
                Some(_) => call.boxes.borrow_mut(),
                None => call.leftovers.borrow_mut(),
            };
            let boxed = &mut boxes[index];
            let Class { site, size, .. } = boxed.storage.class;
            let storage = match moved {
                Some(Moved::State(storage)) => storage,
                _ => Owned::boxed(site, Types::UNIT, size),
            };
            boxed.ty = storage.class.ty;
            let old = std::mem::replace(&mut boxed.storage, storage);
            drop(boxes);
            call.publish_boxes(thread);
            Some(old)
        }
        (Owner::Stack { identity, .. }, _) if span.is_left_behind => {
            identity.leave_behind();
            None
        }
        (Owner::Literal, Some(Moved::Literal(storage, ty))) => {
            let block = Some(Block {
                ty,
                count: span.count,
                bytes: storage.size,
            });
            program
                .literals
                .replace(span.start, Literal { storage, block });
            None
        }
        _ => None,
    }
}

impl Drop for Built {
    fn drop(&mut self) {
        for &chunk in &self.new_chunks {
            for live in heap::live_in(chunk) {
                heap::free_moved(live.start);
            }
        }
    }
}
