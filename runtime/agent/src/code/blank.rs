//! The value of a place that is given none: zeros, but for each enum that has no member numbered 0.

use flan_abi::types::{Field, Shape, blank_member};
use rustc_hash::FxHashMap;

use super::Type;
use crate::heap::TypeId;

/// The bytes of a type's blank value, unless they are all zero.
pub fn blank<'t>(ty: TypeId, describe: impl Fn(TypeId) -> &'t Type) -> Option<Vec<u8>> {
    let mut blanks = Blanks {
        describe,
        known: FxHashMap::default(),
    };
    blanks.of(ty)
}

struct Blanks<D> {
    describe: D,
    known: FxHashMap<TypeId, Option<Vec<u8>>>,
}

impl<'t, D: Fn(TypeId) -> &'t Type> Blanks<D> {
    fn of(&mut self, id: TypeId) -> Option<Vec<u8>> {
        let ty = (self.describe)(id);
        match &ty.shape {
            Shape::Enum(members) => {
                let number = blank_member(members.iter().map(|member| member.value));
                (number != 0).then(|| number.to_le_bytes().to_vec())
            }
            &Shape::Array(element, length @ 1..) => Some(self.of(element)?.repeat(length as usize)),
            Shape::Struct(fields) => self.of_fields(id, fields),
            Shape::Union(cases) => self.of_fields(id, &cases.first()?.fields),
            _ => None,
        }
    }

    fn of_fields(&mut self, owner: TypeId, fields: &[Field<TypeId>]) -> Option<Vec<u8>> {
        if let Some(known) = self.known.get(&owner) {
            return known.clone();
        }
        let size = (self.describe)(owner).size as usize;
        let mut whole = None;
        for field in fields {
            if let Some(part) = self.of(field.ty) {
                let whole = whole.get_or_insert_with(|| vec![0; size]);
                whole[field.offset as usize..][..part.len()].copy_from_slice(&part);
            }
        }
        self.known.insert(owner, whole.clone());
        whole
    }
}
