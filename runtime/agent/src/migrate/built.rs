//! The new state, beside the old, and swapping it in.

use super::Rehash;
use super::spans::{Owner, Span};
use crate::code::{CellId, GlobalId, Literal, Program, Types};
use crate::heap::{ArenaBlock, Block, Forgotten, Heap, loans};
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
    /// For each chunk of the pools, what becomes of its values.
    pub chunks: Vec<Forwarding>,
    pub old_blocks: Vec<usize>,
    pub new_blocks: Vec<(usize, Block)>,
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

#[derive(Default)]
pub(super) enum Forwarding {
    #[default]
    Unseen,
    /// It holds new values, and no others.
    New,
    /// Where each value goes, or 0 if it has not been reached.
    Old(Vec<usize>),
}

impl Built {
    pub fn has_reached(&self, global: GlobalId) -> bool {
        let is_that = |span: &Span| matches!(span.owner, Owner::Global(id) if id == global);
        self.spans.iter().any(|span| is_that(span) && span.to != 0)
    }

    pub fn undo(&mut self, heap: &mut Heap) {
        for (chunk, forwarding) in self.chunks.drain(..).enumerate() {
            if let Forwarding::New = forwarding {
                heap.pools_mut().release_where(chunk, |_, _| true);
            }
        }
        let blocks = self.new_blocks.drain(..).map(|(address, _)| address);
        drop(Forgotten(blocks.collect()));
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
        let mut heap = Heap::lock();
        let mut garbage = Vec::new();
        for span in std::mem::take(&mut self.spans) {
            garbage.extend(commit_span(thread, program, &mut heap, span));
        }
        program.redirect_globals(thread.memory);
        program.literals.forget_replaced();
        for (chunk, forwarding) in self.chunks.drain(..).enumerate() {
            if let Forwarding::Old(places) = forwarding {
                let has_moved = |slot: usize, address| places[slot] != 0 && places[slot] != address;
                heap.pools_mut().release_where(chunk, has_moved);
            }
        }
        let mut old_blocks = std::mem::take(&mut self.old_blocks);
        old_blocks.retain(|&block| heap.forget(block));
        for (address, block) in self.new_blocks.drain(..) {
            heap.add_block(address, block);
        }
        for &address in &self.ended_loans {
            loans::loans().remove(&address);
        }
        drop(heap);
        if !garbage.is_empty() || !old_blocks.is_empty() {
            dispose((garbage, Forgotten(old_blocks)));
        }
    }
}

/// Gives a span's owner its new memory, and gives back the old.
fn commit_span(
    thread: Thread,
    program: &mut Program,
    heap: &mut Heap,
    span: Span,
) -> Option<Storage> {
    let block = |storage: &Storage, ty| Block {
        ty,
        count: span.count,
        bytes: storage.size,
    };
    match (span.owner, span.moved) {
        (Owner::Global(id), Some((storage, _))) => {
            Some(std::mem::replace(&mut program.globals[id].storage, storage))
        }
        (Owner::Boxed { call, index, of }, moved) if moved.is_some() || span.is_left_behind => {
            let mut boxes = match of.local {
                Some(_) => call.boxes.borrow_mut(),
                None => call.leftovers.borrow_mut(),
            };
            let boxed = &mut boxes[index];
            let (storage, ty) =
                moved.unwrap_or_else(|| (Storage::small(boxed.storage.size), Types::UNIT));
            let old = std::mem::replace(&mut boxed.storage, storage);
            boxed.ty = ty;
            drop(boxes);
            call.publish_boxes(thread);
            Some(old)
        }
        (Owner::Stack { identity, .. }, _) if span.is_left_behind => {
            identity.leave_behind();
            None
        }
        (Owner::Arena(place), Some((storage, ty))) => {
            let chunk = heap.arena_mut(place.chunk)?;
            chunk.blocks[place.index] = ArenaBlock {
                start: storage.address(),
                block: block(&storage, ty),
            };
            chunk.moved.insert(storage.address(), storage);
            chunk.moved.remove(&span.start)
        }
        (Owner::Literal, Some((storage, ty))) => {
            let block = Some(block(&storage, ty));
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
        if !self.chunks.is_empty() || !self.new_blocks.is_empty() {
            self.undo(&mut Heap::lock());
        }
    }
}
