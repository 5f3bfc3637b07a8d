//! The pieces of memory whose type is known, and finding the one that an address is in.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::conversions::Pair;
use crate::code::resume::Call;
use crate::code::{GlobalId, Program, StackLocal};
use crate::heap::{self, Block, Class, Owned, TypeId};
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
    Heap(Class),
    Literal,
}

/// New memory that the agent is to own.
pub(super) enum Moved {
    State(Owned),
    Literal(Storage, TypeId),
}

/// Values of one type, side by side. Those from `mem/new` are too many to have one each.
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
    pub moved: Option<Moved>,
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

/// Where a root is.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Extent {
    start: usize,
    end: usize,
    span: usize,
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

    /// The span that `address` is in, made now if it is a block that has not been met before.
    pub fn containing(&mut self, program: &Program, address: usize) -> Option<usize> {
        if let Some(&known) = self.by_start.get(&address) {
            return Some(known);
        }
        let allocation = heap::find(address).filter(|live| live.class.kind.is_allocation());
        let ((start, block), owner) = if let Some(live) = allocation {
            ((live.start, live.block), Owner::Heap(live.class))
        } else if let Some(found) = program.literals.containing(address) {
            (found, Owner::Literal)
        } else {
            return self.root_containing(address);
        };
        if let Some(&known) = self.by_start.get(&start) {
            return Some(known);
        }
        // One that nothing pointed to during an earlier migration is still in the layout from before it.
        let is_current = block.count * program.types.get(block.ty)?.size as usize == block.bytes;
        is_current.then(|| self.add(Span::new(start, block, owner)))
    }

    fn root_containing(&mut self, address: usize) -> Option<usize> {
        let extents = self.extents.get_or_insert_with(|| {
            let mut extents = Vec::new();
            for (index, span) in self.all.iter().enumerate() {
                if span.bytes > 0 {
                    extents.push(Extent {
                        start: span.start,
                        end: span.start + span.bytes,
                        span: index,
                    });
                }
            }
            extents.sort_unstable();
            extents
        });
        let before = &extents[..extents.partition_point(|extent| extent.start <= address)];
        let extent = before.last().filter(|extent| address < extent.end)?;
        Some(extent.span)
    }
}
