//! Where in the new values a pointer or slice into the old ones belongs.

use flan_abi::types::Shape;

use super::conversions::{CaseFate, Conversion, Op, Pair, Step};
use super::obstacle::Obstacle;
use super::references::Reference;
use super::run::Run;
use crate::code::Type;
use crate::heap::TypeId;

/// Old values of one type, side by side.
#[derive(Clone, Copy)]
pub(super) struct Values {
    pub pair: Pair,
    pub start: usize,
    pub count: usize,
}

/// A reference's new place, from the start of the new values, and a slice's new length.
pub(super) struct Spot {
    pub offset: usize,
    pub length: Option<usize>,
}

/// What is looked for: a value of the old type of `wanted` at `address`, and `length` of them for a slice.
#[derive(Clone, Copy)]
struct Sought<'c> {
    address: usize,
    wanted: &'c Conversion,
    length: Option<usize>,
}

/// A part of the wanted type.
#[derive(Clone, Copy)]
struct Found {
    offset: usize,
    /// How many stand side by side from there on, before and after.
    run: usize,
    /// A slice that reaches past the run is cut or widened to it: an array has been resized under it.
    is_resized: bool,
}

type Outcome = Result<Option<Found>, Obstacle>;

fn viewed(conversion: &Conversion, wanted: &Conversion) -> Obstacle {
    let changed = if conversion.is_identity {
        wanted
    } else {
        conversion
    };
    changed.cannot_change(&format!(
        "a `cast`, `mem/view` or `mem/bytes-of` has made a view of `{}` as `{}`",
        conversion.old.name, wanted.old.name
    ))
}

fn ambiguous(wanted: &Conversion) -> Obstacle {
    wanted.cannot_change("it has no size, so it is not known which one a pointer or slice leads to")
}

impl<'r> Run<'r, '_, '_> {
    /// Gives `None` if nothing of the reference's type is there, so that it must be dangling.
    pub fn locate(
        &self,
        values: Values,
        address: usize,
        reference: &Reference,
    ) -> Result<Option<Spot>, Obstacle> {
        let conversion = self.conversion(values.pair);
        let wanted = self.conversion(reference.pair);
        let sought = Sought {
            address,
            wanted,
            length: reference.length,
        };
        let found = self.among(values, sought)?;
        let spot = |offset, length| Ok(Some(Spot { offset, length }));
        match (found, reference.length) {
            (Some(found), None) => spot(found.offset, None),
            (Some(found), Some(_)) if found.is_resized => spot(found.offset, Some(found.run)),
            (Some(found), Some(length)) if length <= found.run => spot(found.offset, Some(length)),
            (Some(found), Some(length)) if self.stays_in_a_row(values, sought, found)? => {
                spot(found.offset, Some(length))
            }
            (None, _) if !self.conversions.cast_targets.contains(&wanted.from) => Ok(None),
            (Some(_), _) if !self.conversions.cast_targets.contains(&wanted.from) => {
                let why = "a slice has some of its elements, which would no longer be side by side";
                Err(conversion.cannot_change(why))
            }
            (_, length) => {
                let bytes = length.unwrap_or(1).saturating_mul(wanted.old.size as usize);
                let unchanged = self.unchanged_bytes(values, address, bytes);
                match unchanged.filter(|_| wanted.is_identity) {
                    Some(offset) => spot(offset, length),
                    None => Err(viewed(conversion, wanted)),
                }
            }
        }
    }

    /// Whether a slice that reaches across arrays or fields still has its elements side by side.
    fn stays_in_a_row(
        &self,
        values: Values,
        sought: Sought,
        first: Found,
    ) -> Result<bool, Obstacle> {
        let Sought { wanted, length, .. } = sought;
        if self.conversion(values.pair).is_identity && wanted.is_identity {
            return Ok(true);
        }
        let mut index = first.run;
        while index < length.unwrap_or(0) {
            let next = Sought {
                address: sought.address + index * wanted.old.size as usize,
                wanted,
                length: Some(1),
            };
            match self.among(values, next)? {
                Some(found) if found.offset == first.offset + index * wanted.new.size as usize => {
                    index += found.run
                }
                _ => return Ok(false),
            }
        }
        Ok(true)
    }

    fn among(&self, values: Values, sought: Sought) -> Outcome {
        let conversion = self.conversion(values.pair);
        let size = conversion.old.size as usize;
        let Some(distance) = sought.address.checked_sub(values.start) else {
            return Ok(None);
        };
        let index = distance.checked_div(size).unwrap_or(0);
        let inside = distance - index * size;
        let mut found = None;
        if index < values.count && (size > 0 || distance == 0) {
            found = self.in_element(values, index, sought)?;
        }
        // A part of no size at the end of one value is also at the start of the next.
        if found.is_none()
            && sought.wanted.old.size == 0
            && inside == 0
            && (1..=values.count).contains(&index)
        {
            found = self.in_element(values, index - 1, sought)?;
        }
        let is_whole = conversion.from == sought.wanted.from && sought.length == Some(values.count);
        if found.is_some() && size == 0 && conversion.new.size > 0 && values.count > 1 && !is_whole
        {
            return Err(ambiguous(sought.wanted));
        }
        Ok(found)
    }

    fn in_element(&self, values: Values, index: usize, sought: Sought) -> Outcome {
        let conversion = self.conversion(values.pair);
        let wanted = sought.wanted;
        let start = values.start + index * conversion.old.size as usize;
        let offset = index * conversion.new.size as usize;
        if sought.address == start && conversion.from == wanted.from {
            if conversion.to != wanted.to {
                return Err(conversion.obstacle(format!(
                    "`{}` cannot become `{}` here: a pointer or slice to it would be to `{}`",
                    conversion.old.name, conversion.new.name, wanted.new.name
                )));
            }
            return Ok(Some(Found {
                offset,
                run: values.count - index,
                is_resized: false,
            }));
        }
        // Such a pointer may stand for the whole value, even if the first field has its type.
        let may_be_handle = sought.address == start
            && sought.length.is_none()
            && self.conversions.cast_sources.contains(&conversion.from)
            && self.conversions.cast_targets.contains(&wanted.from);
        if may_be_handle && !conversion.is_identity {
            return Err(viewed(conversion, wanted));
        }
        let found = self.in_value(conversion, start, sought)?;
        Ok(found.map(|found| Found {
            offset: offset + found.offset,
            ..found
        }))
    }

    /// The steps for the parts that the value at `start` has.
    fn part_steps(&self, conversion: &'r Conversion, start: usize) -> &'r [Step] {
        for step in &conversion.steps {
            if let Op::Cases(cases) = &step.op {
                return match cases.get(&self.memory.read(start)) {
                    Some(CaseFate::Kept { steps, .. }) => steps,
                    _ => &[],
                };
            }
        }
        &conversion.steps
    }

    /// The parts of a value that go on, each with its new offset.
    fn parts(
        &self,
        conversion: &'r Conversion,
        start: usize,
    ) -> impl Iterator<Item = (Values, usize)> {
        let steps = self.part_steps(conversion, start).iter();
        steps.filter_map(move |step| match step.op {
            Op::Inner { pair, count, .. } => {
                let values = Values {
                    pair,
                    start: start + step.from as usize,
                    count: count as usize,
                };
                Some((values, step.to as usize))
            }
            _ => None,
        })
    }

    fn in_value(&self, conversion: &'r Conversion, start: usize, sought: Sought) -> Outcome {
        let wanted = sought.wanted;
        let lengths = match (&conversion.old.shape, &conversion.new.shape) {
            (&Shape::Array(element, before), &Shape::Array(_, after)) if element == wanted.from => {
                Some((before as usize, after as usize))
            }
            _ => None,
        };
        if let Some((before, after)) = lengths
            && conversion.is_table
            && sought.address == start
            && sought.length == Some(before)
        {
            return Ok(Some(Found {
                offset: 0,
                run: after,
                is_resized: true,
            }));
        }
        let mut first: Option<Found> = None;
        for (part, offset) in self.parts(conversion, start) {
            let Some(mut found) = self.among(part, sought)? else {
                continue;
            };
            found.offset += offset;
            if let (Some((before, after)), Some(length)) = (lengths, sought.length) {
                let lost = before.saturating_sub(after);
                found.is_resized =
                    !conversion.is_table && (found.run + 1..=found.run + lost).contains(&length);
            }
            if first.replace(found).is_some() {
                return Err(ambiguous(wanted));
            } else if wanted.old.size > 0 || wanted.new.size == 0 {
                break;
            }
        }
        let inside = sought.address - start;
        if first.is_none()
            && !conversion.is_identity
            && self.has_part(&conversion.old, inside, start, wanted.from)
        {
            let fields = conversion.old.shape.fields();
            let field = fields
                .filter(|field| field.offset as usize <= inside)
                .last();
            let part = field.map_or("an element".into(), |field| format!("`{}`", field.name));
            return Err(conversion.obstacle(format!(
                "`{}` cannot lose {part}: a pointer or slice still points at it",
                conversion.old.name
            )));
        }
        Ok(first)
    }

    /// Whether a value of the type `wanted` starts `offset` bytes into the old value at `start`.
    fn has_part(&self, ty: &Type, offset: usize, start: usize, wanted: TypeId) -> bool {
        let is_in = |id: TypeId, at: usize| {
            let inner = &self.program.types[id];
            let offset = offset.checked_sub(at);
            offset.is_some_and(|offset| {
                offset == 0 && id == wanted
                    || offset < inner.size as usize
                        && self.has_part(inner, offset, start + at, wanted)
            })
        };
        match &ty.shape {
            &Shape::Array(element, _) => {
                let size = self.program.types[element].size as usize;
                offset < ty.size as usize && is_in(element, offset - offset % size.max(1))
            }
            Shape::Union(cases) => {
                let case = cases.get(self.memory.read::<u32>(start) as usize);
                let mut fields = case.into_iter().flat_map(|case| &case.fields);
                fields.any(|field| is_in(field.ty, field.offset as usize))
            }
            shape => shape
                .fields()
                .any(|field| is_in(field.ty, field.offset as usize)),
        }
    }

    /// The new offset of some bytes that are viewed as another type, if they are all in a part that stays as it is.
    fn unchanged_bytes(&self, values: Values, address: usize, bytes: usize) -> Option<usize> {
        let conversion = self.conversion(values.pair);
        let size = conversion.old.size as usize;
        let distance = address.checked_sub(values.start)?;
        if distance >= values.count * size {
            return None;
        } else if conversion.is_identity {
            return Some(distance);
        }
        let index = distance / size;
        let start = values.start + index * size;
        let mut parts = self.parts(conversion, start);
        parts.find_map(|(part, offset)| {
            let end = part.start + part.count * self.conversion(part.pair).old.size as usize;
            let inner = self.unchanged_bytes(part, address, bytes)?;
            (bytes <= end - address)
                .then_some(index * conversion.new.size as usize + offset + inner)
        })
    }
}
