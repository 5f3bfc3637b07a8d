//! Maps whose keys change, which must stay distinct and be hashed again.

use flan_abi::UnitKey;
use flan_abi::types::{Field, Shape};
use rustc_hash::{FxHashMap, FxHashSet};

use super::Rehash;
use super::conversions::Pair;
use super::obstacle::Obstacle;
use super::run::Run;
use crate::code::{Stage, Types};
use crate::heap::{self, TypeId};
use crate::sys::memory::Memory;

pub(super) struct NotedMap<'r> {
    keys: Pair,
    rehash: &'r UnitKey,
    /// The span of its entries.
    entries: usize,
    length: usize,
    /// Its new address.
    to: usize,
    root: Option<usize>,
}

impl<'r> Run<'r, '_, '_> {
    /// A map starts with the `Vec` of its entries: their address, their number and the room for them.
    pub fn note_map(&mut self, keys: Pair, rehash: &'r UnitKey, from: usize, to: usize) {
        let [data, length, capacity]: [usize; 3] = self.memory.read(from);
        if length == 0 || self.conversion(keys).is_identity && !self.conversion(keys).has_pointers {
            return;
        }
        // A stale copy of a header must not be written through, and of two good ones the fuller is the newer.
        let is_fuller = self
            .maps
            .get(&data)
            .is_none_or(|other| other.length < length);
        if let Some(entries) = self.span_at(data)
            && self.spans.all[entries].start == data
            && self.spans.all[entries].count == capacity
            && is_fuller
        {
            let map = NotedMap {
                keys,
                rehash,
                entries,
                length,
                to,
                root: self.root,
            };
            self.maps.insert(data, map);
        }
    }

    pub fn check_maps(&mut self) -> Result<(), Obstacle> {
        let mut reader = None;
        for map in std::mem::take(&mut self.maps).into_values() {
            self.built.rehashes.push(Rehash {
                unit: map.rehash.clone(),
                map: map.to,
            });
            let keys = self.conversion(map.keys);
            let span = &self.spans.all[map.entries];
            let Some(entry) = span.pair.filter(|_| keys.leads_to_change) else {
                continue;
            };
            let reader = reader.get_or_insert_with(|| NewValues {
                memory: self.memory,
                stage: self.conversions.stage,
                writes: (self
                    .built
                    .writes
                    .iter()
                    .map(|write| (write.at, write.value)))
                .collect(),
            });
            let stride = self.conversion(entry).new.size as usize;
            let mut seen = FxHashSet::default();
            for index in 0..map.length.min(span.done) {
                let mut contents = Vec::new();
                reader.contents(keys.to, span.to + index * stride, &mut contents);
                if !seen.insert(contents) {
                    self.root = map.root;
                    return Err(keys.cannot_change("two keys of a `Map` would become equal"));
                }
            }
        }
        Ok(())
    }
}

/// Reads values as they will be after the commit.
struct NewValues<'s, 'a> {
    memory: Memory,
    stage: &'s Stage<'a>,
    writes: FxHashMap<usize, usize>,
}

impl NewValues<'_, '_> {
    fn word(&self, at: usize) -> usize {
        let pending = self.writes.get(&at).copied();
        pending.unwrap_or_else(|| self.memory.read(at))
    }

    fn elements(&self, element: TypeId, data: usize, length: usize, out: &mut Vec<u8>) {
        out.extend(length.to_le_bytes());
        // A map may keep keys whose memory is gone, as long as it is cleared before its next use.
        if length > 0 && heap::is_dead(data) {
            return out.extend(data.to_le_bytes());
        }
        let size = self.stage.new_type(element).size as usize;
        for index in 0..length {
            self.contents(element, data + index * size, out);
        }
    }

    fn fields(&self, fields: &[Field<TypeId>], at: usize, out: &mut Vec<u8>) {
        for field in fields {
            self.contents(field.ty, at + field.offset as usize, out);
        }
    }

    /// Bytes that are equal for equal keys.
    fn contents(&self, id: TypeId, at: usize, out: &mut Vec<u8>) {
        let ty = self.stage.new_type(id);
        let size = ty.size as usize;
        match &ty.shape {
            Shape::String => self.elements(Types::BYTE, self.word(at), self.word(at + 8), out),
            Shape::Slice(element) | Shape::Vec(element, _) => {
                self.elements(*element, self.word(at), self.word(at + 8), out)
            }
            Shape::Array(element, length) => self.elements(*element, at, *length as usize, out),
            Shape::Pointer(_) => out.extend(self.word(at).to_le_bytes()),
            Shape::Struct(fields) => self.fields(fields, at, out),
            Shape::Map(fields, _) => self.fields(&fields[..1], at, out),
            Shape::Union(cases) => {
                let tag: u32 = self.memory.read(at);
                out.extend(tag.to_le_bytes());
                if let Some(case) = cases.get(tag as usize) {
                    self.fields(&case.fields, at, out);
                }
            }
            // The two zeros are equal.
            Shape::Float if self.memory.read_bits(at, size) << (65 - 8 * size) == 0 => {
                out.extend(vec![0; size])
            }
            _ => out.extend(self.memory.slice::<u8>(at, size)),
        }
    }
}
