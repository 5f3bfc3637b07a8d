//! The pieces of memory whose type is known, and finding the one that an address is in.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::conversions::Pair;
use crate::code::resume::Call;
use crate::code::{GlobalId, Program, StackLocal};
use crate::heap::{Block, Heap, TypeId};
use crate::sys::memory::Storage;

/// A local of one of the frames that a migration sees.
#[derive(Clone, Copy)]
pub(super) struct LocalOf {
    pub frame: usize,
    /// A box that an earlier version left has none.
    pub local: Option<usize>,
}

pub(super) enum Owner {
    Global(GlobalId),
    /// One of a call's boxes, or with no local one of its leftovers.
    Boxed {
        call: Rc<Call>,
        index: usize,
        of: LocalOf,
    },
    Stack {
        identity: StackLocal,
        of: LocalOf,
        /// It is in another frame's memory.
        is_borrowed: bool,
    },
    /// Of a restart that is waiting for a defer to end.
    Argument,
    Heap,
    Arena(ArenaPlace),
    Literal,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ArenaPlace {
    pub chunk: usize,
    pub index: usize,
}

/// Values of one type, side by side. A pool's are too many to have one each.
pub(super) struct Span {
    pub start: usize,
    pub count: usize,
    /// How far it reaches, for finding it by an address. With 0 it is never found.
    pub bytes: usize,
    pub ty: TypeId,
    pub owner: Owner,
    pub pair: Option<Pair>,
    /// Whether it counts even if nothing points at it.
    pub is_live: bool,
    /// How many of its values have been converted, or are waiting to be.
    pub done: usize,
    /// Where they go, once that is settled.
    pub to: usize,
    /// The memory for that and its type, if the agent is to own it.
    pub moved: Option<(Storage, TypeId)>,
    /// It stays in its old layout, so nobody may read it again.
    pub is_left_behind: bool,
}

impl Span {
    pub fn new(start: usize, block: Block, owner: Owner) -> Span {
        // Even with nothing in it, a block has an address of its own. A place on the stack does not.
        let least = usize::from(!matches!(owner, Owner::Stack { .. } | Owner::Argument));
        Span {
            start,
            count: block.count,
            bytes: block.bytes.max(least),
            ty: block.ty,
            owner,
            pair: None,
            is_live: true,
            done: 0,
            to: 0,
            moved: None,
            is_left_behind: false,
        }
    }
}

/// A piece of memory that may have no span yet.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Extent {
    start: usize,
    end: usize,
    arena: Option<ArenaPlace>,
}

#[derive(Default)]
pub(super) struct Spans {
    pub all: Vec<Span>,
    by_start: FxHashMap<usize, usize>,
    /// Made only if an address turns up that is not the start of a block.
    extents: Option<Vec<Extent>>,
}

impl Spans {
    pub fn add_root(&mut self, span: Span) {
        if span.bytes > 0 {
            self.extents = None;
        }
        self.add(span);
    }

    fn add(&mut self, span: Span) -> usize {
        if span.bytes > 0 {
            self.by_start.insert(span.start, self.all.len());
        }
        self.all.push(span);
        self.all.len() - 1
    }

    /// The span that `address` is in, made now if it is a registered block that has not been met before.
    pub fn containing(&mut self, program: &Program, heap: &Heap, address: usize) -> Option<usize> {
        if let Some(&known) = self.by_start.get(&address) {
            return Some(known);
        }
        let on_heap = |start: usize| Some((start, heap.block(start)?));
        let ((start, block), owner) = if let Some(found) = heap.arrays().find(address) {
            (found, Owner::Heap)
        } else if let Some(found) = on_heap(address) {
            (found, Owner::Heap)
        } else if let Some(found) = program.literals.containing(address) {
            (found, Owner::Literal)
        } else {
            let extent = self.extent(heap, address)?;
            if let Some(&known) = self.by_start.get(&extent.start) {
                return Some(known);
            }
            match extent.arena {
                Some(place) => {
                    let block = heap.arena(place.chunk)?.blocks[place.index].block;
                    ((extent.start, block), Owner::Arena(place))
                }
                None => (on_heap(extent.start)?, Owner::Heap),
            }
        };
        if let Some(&known) = self.by_start.get(&start) {
            return Some(known);
        }
        // One that nothing pointed to during an earlier migration is still in the layout from before it.
        let is_current = block.count * program.types[block.ty].size as usize == block.bytes;
        is_current.then(|| self.add(Span::new(start, block, owner)))
    }

    fn extent(&mut self, heap: &Heap, address: usize) -> Option<Extent> {
        let extents = self.extents.get_or_insert_with(|| {
            let extent = |start: usize, bytes: usize, arena| Extent {
                start,
                end: start + bytes.max(1),
                arena,
            };
            let mut extents = Vec::new();
            for span in self.all.iter().filter(|span| span.bytes > 0) {
                extents.push(extent(span.start, span.bytes, None));
            }
            for (&start, block) in heap.blocks() {
                extents.push(extent(start, block.bytes, None));
            }
            for (&chunk, arena) in heap.arenas() {
                for (index, own) in arena.blocks.iter().enumerate() {
                    let place = ArenaPlace { chunk, index };
                    extents.push(extent(own.start, own.block.bytes, Some(place)));
                }
            }
            extents.sort_unstable();
            extents
        });
        let before = &extents[..extents.partition_point(|extent| extent.start <= address)];
        before.last().copied().filter(|extent| address < extent.end)
    }
}
