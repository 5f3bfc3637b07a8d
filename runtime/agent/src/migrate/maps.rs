//! Maps whose keys change, which must stay distinct and be hashed again.

use flan_protocol::Key;
use flan_protocol::tables::Shape;
use rustc_hash::FxHashSet;

use super::plan::Pair;
use super::run::{Obstacle, Run};

impl<'a> Run<'a, '_> {
    /// A map starts with the `Vec` of its entries: their address, their number and the room for them.
    pub fn note_map(&mut self, keys: Pair, rehash: &'a Key, from: usize, to: usize) {
        let (plan, [entries, length, capacity]) = (
            &self.planner.plans[keys],
            self.memory.read::<[usize; 3]>(from),
        );
        if length == 0 || plan.is_identity && !plan.has_pointers {
            return;
        }
        // A stale copy of a header must not be written through, and of two good ones the fuller is the newer.
        let span = self
            .spans
            .containing(self.heap, entries)
            .map(|span| &self.spans.all[span]);
        let is_fuller = self
            .maps
            .get(&entries)
            .is_none_or(|other| self.memory.read::<usize>(other.2 + 8) < length);
        if is_fuller && span.is_some_and(|span| span.start == entries && span.count == capacity) {
            self.maps.insert(entries, (keys, rehash, from, to));
        }
    }

    pub fn check_maps(&mut self) -> Result<(), Obstacle> {
        for (entries, (keys, rehash, from, to)) in std::mem::take(&mut self.maps) {
            self.built.rehashes.push((rehash.clone(), to));
            let plan = &self.planner.plans[keys];
            let Some(span) = self
                .spans
                .containing(self.heap, entries)
                .map(|span| &self.spans.all[span])
                .filter(|_| !plan.is_identity)
            else {
                continue;
            };
            let stride = span
                .pair
                .map_or(0, |pair| self.planner.plans[pair].new.size as usize);
            let mut seen = FxHashSet::default();
            for index in 0..self.memory.read::<usize>(from + 8).min(span.done) {
                let mut contents = Vec::new();
                self.contents(&plan.new.key, span.to + index * stride, &mut contents);
                if !seen.insert(contents) {
                    return Err(Box::new((
                        plan.old.key.clone(),
                        format!(
                            "`{}` cannot change: two keys of a `Map` would become equal",
                            plan.old.name
                        ),
                    )));
                }
            }
        }
        Ok(())
    }

    /// Bytes that are equal for equal keys. What a key views is alive, or the map would be broken already.
    fn contents(&self, ty: &Key, at: usize, out: &mut Vec<u8>) {
        let (memory, ty) = (self.memory, self.planner.new_type(ty));
        let mut run = |element: &Key, [data, length]: [usize; 2]| {
            out.extend(length.to_le_bytes());
            let size = self.planner.new_type(element).size as usize;
            (0..length).for_each(|index| self.contents(element, data + index * size, out));
        };
        match &ty.shape {
            Shape::String => run(&"u8".into(), memory.read(at)),
            Shape::Slice(element) | Shape::Vec(element, _) => run(element, memory.read(at)),
            Shape::Array(element, length) => run(element, [at, *length as usize]),
            Shape::Struct(fields) | Shape::Map(fields, _) => fields
                .iter()
                .for_each(|field| self.contents(&field.ty, at + field.offset as usize, out)),
            Shape::Union(cases) => {
                out.extend(memory.slice::<u8>(at, 4));
                let fields = cases
                    .get(memory.read::<u32>(at) as usize)
                    .into_iter()
                    .flat_map(|case| &case.fields);
                fields.for_each(|field| self.contents(&field.ty, at + field.offset as usize, out));
            }
            // The two zeros are equal.
            Shape::Float if memory.read_bits(at, ty.size as usize) << (65 - 8 * ty.size) == 0 => {
                out.extend(vec![0; ty.size as usize])
            }
            _ => out.extend(memory.slice::<u8>(at, ty.size as usize)),
        }
    }
}
