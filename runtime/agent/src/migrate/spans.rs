//! The pieces of memory whose type is known, and finding the one that an address is in.

use std::rc::Rc;

use flan_protocol::Key;
use rustc_hash::FxHashMap;

use super::plan::Pair;
use crate::code::Program;
use crate::code::resume::Call;
use crate::heap::Heap;
use crate::memory::Storage;

pub(super) enum Owner {
    Global(Key),
    /// Whether it is among the call's leftovers, and its index.
    Boxed(Rc<Call>, bool, usize),
    /// A borrowed local is in another frame's memory.
    Stack {
        local: super::LocalIdentity,
        function: String,
        is_borrowed: bool,
    },
    Heap,
    /// The chunk, and its index there.
    Arena(usize, usize),
    Literal,
}

/// Values of one type, side by side. A pool's cells are too many to have one each.
pub(super) struct Span {
    pub start: usize,
    pub count: usize,
    pub bytes: usize,
    pub ty: Key,
    pub owner: Owner,
    pub pair: Option<Pair>,
    /// Whether it counts even if nothing points at it.
    pub is_live: bool,
    /// How many of its values have been converted, or are waiting to be.
    pub done: usize,
    /// Where they go, once that is settled.
    pub to: usize,
    /// The memory for that and its type, if the agent is to own it.
    pub moved: Option<(Storage, Key)>,
    /// It stays in its old layout, so nobody may read it again.
    pub is_outdated: bool,
}

impl Span {
    pub fn new(
        start: usize,
        count: usize,
        bytes: usize,
        ty: Key,
        owner: Owner,
        pair: Option<Pair>,
    ) -> Span {
        Span {
            start,
            count,
            bytes,
            ty,
            owner,
            pair,
            is_live: true,
            done: 0,
            to: 0,
            moved: None,
            is_outdated: false,
        }
    }
}

/// The start and end of a piece of memory that may have no span yet, and its arena's chunk and its index there.
type Extent = (usize, usize, Option<(usize, usize)>);

#[derive(Default)]
pub(super) struct Spans {
    pub all: Vec<Span>,
    by_start: FxHashMap<usize, usize>,
    /// Made only if an address turns up that is not the start of a block.
    extents: Option<Vec<Extent>>,
    literals: Option<Vec<(usize, usize)>>,
}

impl Spans {
    pub fn add(&mut self, span: Span) -> usize {
        if span.bytes > 0 {
            self.by_start.insert(span.start, self.all.len());
        }
        self.extents = self
            .extents
            .take()
            .filter(|_| matches!(span.owner, Owner::Heap | Owner::Arena(..)));
        self.all.push(span);
        self.all.len() - 1
    }

    /// The span that `address` is in, made now if it is a registered block that has not been met before.
    pub fn containing(&mut self, heap: &Heap, address: usize) -> Option<usize> {
        if let Some(&known) = self.by_start.get(&address) {
            return Some(known);
        }
        let whole = heap
            .arrays
            .find(address)
            .or_else(|| Some((address, *heap.blocks.get(&address)?)));
        let (start, _, arena) = whole
            .map(|(start, _)| (start, 0, None))
            .or_else(|| self.extent(heap, address))?;
        self.by_start.get(&start).copied().or_else(|| {
            let (block, owner) = match arena {
                Some((chunk, index)) => (
                    heap.arenas[&chunk].blocks[index].1,
                    Owner::Arena(chunk, index),
                ),
                None => (
                    whole
                        .map(|whole| whole.1)
                        .or_else(|| heap.blocks.get(&start).copied())?,
                    Owner::Heap,
                ),
            };
            let (ty, size) = &heap.kinds[block.kind as usize];
            // One that nothing pointed to during an earlier migration is still in the layout from before it.
            (block.bytes == block.count * size).then(|| {
                self.add(Span::new(
                    start,
                    block.count,
                    block.bytes,
                    ty.clone(),
                    owner,
                    None,
                ))
            })
        })
    }

    fn extent(&mut self, heap: &Heap, address: usize) -> Option<Extent> {
        let extents = self.extents.get_or_insert_with(|| {
            let in_arenas = heap.arenas.iter().flat_map(|(&chunk, arena)| {
                (0..)
                    .zip(&arena.blocks)
                    .map(move |(index, (start, block))| {
                        (*start, start + block.bytes, Some((chunk, index)))
                    })
            });
            let on_heap = heap
                .blocks
                .iter()
                .map(|(&start, block)| (start, start + block.bytes, None));
            let mut extents: Vec<Extent> = self
                .all
                .iter()
                .map(|span| (span.start, span.start + span.bytes, None))
                .chain(on_heap)
                .chain(in_arenas)
                .collect();
            extents.retain(|extent| extent.0 < extent.1);
            extents.sort_unstable();
            extents
        });
        extents[..extents.partition_point(|extent| extent.0 <= address)]
            .last()
            .copied()
            .filter(|extent| address < extent.1)
    }

    /// The constant that holds `address`, as its start and its size.
    pub fn literal(&mut self, program: &Program, address: usize) -> Option<(usize, usize)> {
        let literals = self.literals.get_or_insert_with(|| {
            let mut literals: Vec<_> = program
                .literals
                .values()
                .map(|storage| (storage.address(), storage.size))
                .collect();
            literals.sort_unstable();
            literals
        });
        literals[..literals.partition_point(|literal| literal.0 <= address)]
            .last()
            .copied()
            .filter(|literal| address < literal.0 + literal.1)
    }
}
