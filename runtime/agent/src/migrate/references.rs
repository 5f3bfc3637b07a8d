//! Follows pointers, slices and `Vec`s into known memory, and points them at the new values.

use super::built::Write;
use super::conversions::{Conversion, Pair};
use super::locate::{Spot, Values};
use super::obstacle::Obstacle;
use super::run::{NO_MEMORY, Run, Work};
use super::spans::Owner;
use crate::heap::{self, Slot, TypeId};

/// A pointer or slice at `from` whose new value belongs at `to`.
pub(super) struct Reference {
    pub from: usize,
    pub to: usize,
    /// Of what it points at.
    pub pair: Pair,
    pub length: Option<usize>,
    pub root: Option<usize>,
}

/// Live values that an address is among.
#[derive(Clone, Copy)]
pub(super) enum Target {
    Slot(Slot),
    Span(usize),
}

impl<'r> Run<'r, '_, '_> {
    fn matters(&self, pair: Pair) -> bool {
        self.conversion(pair).may_move || self.conversion(pair).has_pointers
    }

    #[inline]
    fn point(&mut self, from: usize, to: usize, value: usize) {
        if from != to {
            self.memory.write(to, value);
        } else if self.memory.read::<usize>(from) != value {
            self.built.writes.push(Write { at: to, value });
        }
    }

    fn postpone(&mut self, pair: Pair, from: usize, to: usize, length: Option<usize>) {
        self.references.push(Reference {
            from,
            to,
            pair,
            length,
            root: self.root,
        });
    }

    #[inline(always)]
    pub fn pointer(&mut self, pair: Pair, from: usize, to: usize) -> Result<(), Obstacle> {
        let mut target: usize = self.memory.read(from);
        if self.marks.is_some() {
            return self.mark(target, usize::MAX);
        } else if target != 0 && self.matters(pair) {
            let is_whole =
                |slot: &Slot| slot.start == target && self.holds(slot, self.conversion(pair));
            match heap::find_value(target).filter(is_whole) {
                Some(slot) => target = self.reach_slot(slot, pair)?,
                None => self.postpone(pair, from, to, None),
            }
        }
        self.point(from, to, target);
        Ok(())
    }

    pub fn slice(&mut self, pair: Pair, from: usize, to: usize) -> Result<(), Obstacle> {
        let [data, length]: [usize; 2] = self.memory.read(from);
        if self.marks.is_some() {
            return self.mark(data, usize::MAX);
        } else if from != to {
            self.memory.write(to, [data, length]);
        }
        if length > 0 && self.matters(pair) {
            self.postpone(pair, from, to, Some(length));
        }
        Ok(())
    }

    pub fn vec(&mut self, pair: Pair, from: usize, to: usize) -> Result<(), Obstacle> {
        let conversion = self.conversion(pair);
        let [mut data, length]: [usize; 2] = self.memory.read(from);
        if self.marks.is_some() {
            return self.mark(data, length);
        } else if data != 0 && (!conversion.is_identity || conversion.has_pointers) {
            // A stale copy of a header may point at anything.
            let own = self.span_at(data).filter(|&span| {
                let span = &self.spans.all[span];
                let is_block = matches!(span.owner, Owner::Heap(_) | Owner::Literal);
                is_block && span.start == data && span.ty == conversion.from
            });
            if let Some(span) = own {
                data = self.reach(span, pair, length)?;
            }
        }
        self.point(from, to, data);
        Ok(())
    }

    /// Whether a slot holds an old value of a conversion's type.
    #[inline]
    fn holds(&self, slot: &Slot, conversion: &Conversion) -> bool {
        slot.class.ty == conversion.from
            && slot.class.size == conversion.old.size
            && !self.built.is_new(slot.start)
    }

    #[inline(always)]
    fn reach_slot(&mut self, slot: Slot, pair: Pair) -> Result<usize, Obstacle> {
        let conversion = self.conversion(pair);
        let known = *self.built.destination(slot);
        if known != 0 {
            if self.slot_pair(slot, conversion.from).to == conversion.to {
                return Ok(known);
            }
            let why = "two pointers share a value, and would now have different types for it";
            return Err(conversion.cannot_change(why));
        }
        let mut to = slot.start;
        if !conversion.is_identity {
            let room = self.built.allocate(conversion.reclassify(slot.class), 1);
            to = room.ok_or_else(|| conversion.cannot_change(NO_MEMORY))?;
        }
        if pair != self.conversions.own(conversion.from) {
            self.retyped.insert(slot.start, pair);
        }
        *self.built.destination(slot) = to;
        match &conversion.fast {
            // One that leads nowhere cannot recurse, and is converted while it is in the cache.
            Some(steps) if !conversion.has_pointers && to != slot.start => {
                self.copies(conversion, steps, slot.start, to)?
            }
            _ => self.work.push(Work {
                pair,
                from: slot.start,
                to,
                count: 1,
                root: self.root,
            }),
        }
        Ok(to)
    }

    #[inline(always)]
    fn pair_of_slot(&self, slot: Slot, ty: TypeId) -> Pair {
        let own = self.conversions.own(ty);
        if self.retyped.is_empty() {
            return own;
        }
        self.retyped.get(&slot.start).copied().unwrap_or(own)
    }

    #[inline(always)]
    fn slot_pair(&self, slot: Slot, ty: TypeId) -> &'r Conversion {
        self.conversion(self.pair_of_slot(slot, ty))
    }

    /// The live values that an address is among. If nothing has settled what they become, `wanted` may.
    pub fn target(&mut self, address: usize, wanted: Option<Pair>) -> Option<(Target, Values)> {
        if let Some(slot) = heap::find_value(address) {
            let ty = slot.class.ty;
            self.program.types.get(ty)?;
            let values = Values {
                pair: self.pair_of_slot(slot, ty),
                start: slot.start,
                count: 1,
            };
            let is_old = self.holds(&slot, self.conversion(values.pair));
            return is_old.then_some((Target::Slot(slot), values));
        }
        let index = self.span_at(address)?;
        let span = &self.spans.all[index];
        let wanted = wanted.filter(|&wanted| self.conversion(wanted).from == span.ty);
        let pair = (span.pair.or(wanted)).unwrap_or(self.conversions.own(span.ty));
        // Values of no size are told apart only by how many there are.
        let is_counted = self.conversion(pair).old.size == 0 && span.to != 0;
        let values = Values {
            pair,
            start: span.start,
            count: if is_counted { span.done } else { span.count },
        };
        Some((Target::Span(index), values))
    }

    /// Sees to a target's values up to the address `end`, and gives where they go.
    pub fn reach_target(
        &mut self,
        target: Target,
        values: Values,
        end: usize,
    ) -> Result<usize, Obstacle> {
        let index = match target {
            Target::Slot(slot) => return self.reach_slot(slot, values.pair),
            Target::Span(index) => index,
        };
        // If a `Vec` owns it, that has said how many of its values are live, but this may reach past its length.
        let size = self.conversion(values.pair).old.size as usize;
        let count = if self.spans.all[index].to == 0 || size == 0 {
            values.count
        } else {
            (end - values.start).div_ceil(size)
        };
        self.reach(index, values.pair, count)
    }

    /// Finds what a reference points into, and points it at the same part of the new value.
    pub fn redirect(&mut self, reference: &Reference) -> Result<(), Obstacle> {
        let address: usize = self.memory.read(reference.from);
        let wanted = self.conversion(reference.pair);
        // A part of no size may be at the very end of what it is in.
        let probes = [
            Some(address),
            (wanted.old.size == 0).then(|| address.wrapping_sub(1)),
        ];
        let mut is_known = false;
        for probe in probes.into_iter().flatten() {
            let Some((target, values)) = self.target(probe, Some(reference.pair)) else {
                continue;
            };
            is_known = true;
            let Some(Spot { offset, length }) = self.locate(values, address, reference)? else {
                continue;
            };
            let bytes = (reference.length.unwrap_or(1)).saturating_mul(wanted.old.size as usize);
            let to = self.reach_target(target, values, address.saturating_add(bytes))?;
            self.point(reference.from, reference.to, to + offset);
            if let Some(length) = length {
                self.point(reference.from + 8, reference.to + 8, length);
            }
            return Ok(());
        }
        let is_on_stack = || {
            self.moment
                .threads
                .iter()
                .any(|thread| thread.member.has_on_stack(address))
        };
        let is_foreign = !is_known && !heap::contains(address) && !is_on_stack();
        if is_foreign && !wanted.is_identity && self.conversions.cast_targets.contains(&wanted.from)
        {
            let why = "a pointer from C or from a `cast` leads to one in memory that is not Flan's";
            return Err(wanted.cannot_change(why));
        }
        Ok(())
    }
}
