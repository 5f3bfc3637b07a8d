//! Follows pointers, slices and `Vec`s into known memory, and works out where they are to point.

use flan_protocol::Key;
use flan_protocol::tables::{Shape, TypeDescription};

use super::plan::{Op, Pair, Plan, Step};
use super::run::{Forwarding, Obstacle, Run};
use super::spans::{Owner, Span};
use crate::heap::pools::{MAX_CELL_BYTES, Pools};
use crate::heap::{Block, Heap};

/// A pointer or slice at `from` whose new value belongs at `to`.
pub(super) struct Reference {
    pub from: usize,
    pub to: usize,
    /// Of what it points at.
    pub pair: Pair,
    pub length: Option<usize>,
}

impl Run<'_, '_> {
    fn matters(&self, pair: Pair) -> bool {
        self.planner.plans[pair].may_move || self.planner.plans[pair].has_pointers
    }

    #[inline]
    fn point(&mut self, from: usize, to: usize, target: usize) {
        if from != to {
            self.memory.write(to, target);
        } else if self.memory.read::<usize>(from) != target {
            self.built.writes.push((to, target));
        }
    }

    #[inline(always)]
    pub fn pointer(&mut self, pair: Pair, from: usize, to: usize) -> Result<(), Obstacle> {
        let mut target: usize = self.memory.read(from);
        if target != 0 && self.matters(pair) {
            match self
                .heap
                .pools
                .find(target)
                .filter(|found| found.2 == target && self.holds(found.0, &self.planner.plans[pair]))
            {
                Some(found) => target = self.reach_cell(found, pair)?,
                None => self.references.push(Reference {
                    from,
                    to,
                    pair,
                    length: None,
                }),
            }
        }
        self.point(from, to, target);
        Ok(())
    }

    pub fn slice(&mut self, pair: Pair, from: usize, to: usize) {
        let [data, length]: [usize; 2] = self.memory.read(from);
        (from != to).then(|| self.memory.write(to, [data, length]));
        if length > 0 && self.matters(pair) {
            self.references.push(Reference {
                from,
                to,
                pair,
                length: Some(length),
            });
        }
    }

    pub fn vec(&mut self, pair: Pair, from: usize, to: usize) -> Result<(), Obstacle> {
        let (plan, [mut data, length]) = (
            &self.planner.plans[pair],
            self.memory.read::<[usize; 2]>(from),
        );
        if data != 0 && (!plan.is_identity || plan.has_pointers) {
            let is_own = |span: &Span, heap: &mut Heap| {
                span.start == data
                    && heap.identity(&span.ty).0 == plan.kinds.0
                    && matches!(span.owner, Owner::Heap | Owner::Arena(..))
            };
            match self
                .spans
                .containing(self.heap, data)
                .filter(|&span| is_own(&self.spans.all[span], self.heap))
            {
                Some(span) => data = self.reach(span, pair, length)?,
                // A constant's, or a stale header.
                None => self.references.extend((length > 0).then_some(Reference {
                    from,
                    to,
                    pair,
                    length: Some(length),
                })),
            }
        }
        self.point(from, to, data);
        Ok(())
    }

    /// Whether a chunk's cells are old values of a plan's type.
    #[inline]
    fn holds(&self, chunk: usize, plan: &Plan) -> bool {
        !matches!(self.built.chunks.get(chunk), Some(Forwarding::New))
            && self.heap.pools.chunks[chunk].kind == plan.kinds.0
            && self.heap.pools.chunks[chunk].stride == Pools::stride(plan.old.size as usize)
    }

    #[inline(always)]
    fn forwarding(&mut self, chunk: usize) -> &mut Forwarding {
        if self.built.chunks.len() <= chunk {
            self.built
                .chunks
                .resize_with(chunk + 1, Forwarding::default);
        }
        &mut self.built.chunks[chunk]
    }

    /// Where an old cell goes, or 0 if that is still open.
    #[inline(always)]
    fn destination(&mut self, chunk: usize, cell: u32) -> &mut usize {
        let capacity = self.heap.pools.chunks[chunk].capacity as usize;
        let forwarding = self.forwarding(chunk);
        if !matches!(forwarding, Forwarding::Old(_)) {
            *forwarding = Forwarding::Old(vec![0; capacity]);
        }
        let Forwarding::Old(places) = forwarding else {
            unreachable!("it has just been made so")
        };
        &mut places[cell as usize]
    }

    #[inline(always)]
    fn reach_cell(
        &mut self,
        (chunk, cell, address): (usize, u32, usize),
        pair: Pair,
    ) -> Result<usize, Obstacle> {
        let plan = &self.planner.plans[pair];
        let obstacle = |why: &str| {
            Box::new((
                plan.old.key.clone(),
                format!("`{}` cannot change: {why}", plan.old.name),
            ))
        };
        let is_retyped = plan.kinds.0 != plan.kinds.1;
        let known = *self.destination(chunk, cell);
        if known != 0 {
            let earlier = if self.cell_pairs.is_empty() {
                None
            } else {
                self.cell_pairs.get(&address)
            };
            let agrees = earlier.map_or(!is_retyped, |&earlier| {
                self.planner.plans[earlier].kinds.1 == plan.kinds.1
            });
            return agrees.then_some(known).ok_or_else(|| {
                obstacle("two pointers share a value, and would now have different types for it")
            });
        }
        let (size, mut to) = (plan.new.size as usize, address);
        if !plan.is_identity {
            let room = if size <= MAX_CELL_BYTES {
                self.heap.pools.allocate(plan.kinds.1, Pools::stride(size))
            } else {
                Heap::zeroed(size)
            };
            to = room.ok_or_else(|| obstacle("there is no memory for the new values"))?;
            if size <= MAX_CELL_BYTES {
                // A chunk may have been used before, and an array that has grown is not written to its end.
                self.memory.zero(to, size);
                *self.forwarding(self.heap.pools.chunk_of(to)) = Forwarding::New;
            } else {
                self.built.new_blocks.push((
                    to,
                    Block {
                        kind: plan.kinds.1,
                        count: 1,
                        bytes: size,
                    },
                ));
            }
        }
        if is_retyped {
            self.cell_pairs.insert(address, pair);
        }
        *self.destination(chunk, cell) = to;
        // One that leads nowhere cannot recurse, and is converted while it is in the cache.
        match &plan.fast {
            Some(steps) if !plan.has_pointers && to != address => {
                self.copies(plan, steps, address, to)?
            }
            _ => self.work.push((pair, address, to, 1)),
        }
        Ok(to)
    }

    /// Finds what a reference points into, and points it at the same part of the new value.
    pub fn redirect(&mut self, reference: Reference) -> Result<(), Obstacle> {
        let (plans, address) = (
            &self.planner.plans,
            self.memory.read::<usize>(reference.from),
        );
        let wanted = &plans[reference.pair];
        let (pair, start, count, to) = if let Some(found) = self.heap.pools.find(address) {
            let own = || {
                self.planner
                    .successor(&self.heap.kinds[self.heap.pools.chunks[found.0].kind as usize].0)
            };
            let Some(pair) = self
                .cell_pairs
                .get(&found.2)
                .copied()
                .or_else(own)
                .filter(|&pair| self.holds(found.0, &plans[pair]))
            else {
                return Ok(());
            };
            if self
                .locate(&plans[pair], address - found.2, found.2, 1, &reference)?
                .is_none()
            {
                return Ok(());
            }
            (pair, found.2, 1, self.reach_cell(found, pair)?)
        } else {
            let Some(index) = self
                .spans
                .containing(self.heap, address)
                .or_else(|| self.constant(address, &reference))
            else {
                return Ok(());
            };
            let span = &self.spans.all[index];
            let is_whole = self.heap.identity(&span.ty).0 == wanted.kinds.0;
            let Some(pair) = span
                .pair
                .or(is_whole.then_some(reference.pair))
                .or_else(|| self.planner.successor(&span.ty))
            else {
                return Ok(());
            };
            // If a `Vec` owns it, that has said how many of its values are live, but this may reach past its length.
            let end = address - span.start
                + reference
                    .length
                    .unwrap_or(1)
                    .saturating_mul(wanted.old.size as usize)
                    .min(span.bytes);
            let reached = end.div_ceil((plans[pair].old.size as usize).max(1));
            let (start, count, live) = (
                span.start,
                span.count,
                if span.to == 0 { span.count } else { reached },
            );
            if self
                .locate(&plans[pair], address - start, start, count, &reference)?
                .is_none()
            {
                return Ok(());
            }
            (pair, start, count, self.reach(index, pair, live)?)
        };
        if let Some((offset, length)) =
            self.locate(&plans[pair], address - start, start, count, &reference)?
        {
            self.point(reference.from, reference.to, to + offset);
            length
                .into_iter()
                .for_each(|length| self.point(reference.from + 8, reference.to + 8, length));
        }
        Ok(())
    }

    /// A span for the part of a constant that a reference views, if its layout has changed.
    fn constant(&mut self, address: usize, reference: &Reference) -> Option<usize> {
        let plan = &self.planner.plans[reference.pair];
        let (start, size) =
            (!plan.is_identity).then(|| self.spans.literal(self.planner.program, address))??;
        let count = (start + size - address)
            .checked_div(plan.old.size as usize)?
            .min(if start == address {
                usize::MAX
            } else {
                reference.length.unwrap_or(1)
            });
        Some(self.spans.add(Span::new(
            address,
            count,
            count * plan.old.size as usize,
            plan.old.key.clone(),
            Owner::Literal,
            None,
        )))
    }

    /// The new offset of what is `offset` bytes into `count` values at `start`, and a slice's new length. `None` if
    /// nothing of the reference's type is there, so that it must be dangling.
    fn locate(
        &self,
        plan: &Plan,
        offset: usize,
        start: usize,
        count: usize,
        reference: &Reference,
    ) -> Result<Option<(usize, Option<usize>)>, Obstacle> {
        let wanted = &self.planner.plans[reference.pair];
        let Some(index) = offset
            .checked_div(plan.old.size as usize)
            .filter(|&index| index < count)
        else {
            return Ok(None);
        };
        let (inside, at) = (
            offset - index * plan.old.size as usize,
            start + index * plan.old.size as usize,
        );
        let found = if inside == 0 && plan.kinds.0 == wanted.kinds.0 {
            if plan.kinds.1 != wanted.kinds.1 {
                let why = format!(
                    "`{}` cannot become `{}` here: a pointer or slice to it would still be to `{}`",
                    plan.old.name, plan.new.name, wanted.new.name
                );
                return Err(Box::new((plan.old.key.clone(), why)));
            }
            Some((0, reference.length.map(|length| length.min(count - index))))
        } else {
            self.locate_inside(plan, &plan.steps, inside, at, reference)?
        };
        Ok(found.map(|(offset, length)| (index * plan.new.size as usize + offset, length)))
    }

    fn locate_inside(
        &self,
        plan: &Plan,
        steps: &[Step],
        offset: usize,
        at: usize,
        reference: &Reference,
    ) -> Result<Option<(usize, Option<usize>)>, Obstacle> {
        for step in steps {
            let found = match &step.op {
                Op::Inner(inner, count, _) if offset >= step.from as usize => self.locate(
                    &self.planner.plans[*inner],
                    offset - step.from as usize,
                    at + step.from as usize,
                    *count as usize,
                    reference,
                )?,
                Op::Cases(cases) if let Some(Ok((_, steps))) = cases.get(&self.memory.read(at)) => {
                    return self.locate_inside(plan, steps, offset, at, reference);
                }
                _ => None,
            };
            if let Some((offset, length)) = found {
                return Ok(Some((step.to as usize + offset, length)));
            }
        }
        if !plan.is_identity
            && self.has_part(
                &plan.old,
                offset,
                at,
                &self.planner.plans[reference.pair].old.key,
            )
        {
            let part = plan
                .old
                .shape
                .fields()
                .filter(|field| field.offset as usize <= offset)
                .last()
                .map_or("an element".into(), |field| format!("`{}`", field.name));
            return Err(Box::new((
                plan.old.key.clone(),
                format!(
                    "`{}` cannot lose {part}: a pointer or slice still points at it",
                    plan.old.name
                ),
            )));
        }
        Ok(None)
    }

    /// Whether a value of the type `wanted` starts `offset` bytes into the old value at `at`.
    fn has_part(&self, ty: &TypeDescription, offset: usize, at: usize, wanted: &Key) -> bool {
        let inner = |key: &Key, start: usize| {
            let inner = self.planner.old_type(key);
            offset
                .checked_sub(start)
                .filter(|&offset| offset < inner.size as usize)
                .is_some_and(|offset| {
                    offset == 0 && key == wanted
                        || self.has_part(&inner, offset, at + start, wanted)
                })
        };
        match &ty.shape {
            Shape::Array(element, _) => inner(
                element,
                offset - offset % (self.planner.old_type(element).size as usize).max(1),
            ),
            Shape::Union(cases) => {
                cases
                    .get(self.memory.read::<u32>(at) as usize)
                    .is_some_and(|case| {
                        case.fields
                            .iter()
                            .any(|field| inner(&field.ty, field.offset as usize))
                    })
            }
            shape => shape
                .fields()
                .any(|field| inner(&field.ty, field.offset as usize)),
        }
    }
}
