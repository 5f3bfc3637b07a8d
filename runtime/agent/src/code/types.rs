//! Every type that the program has ever had. One that has left the source may still have values.

use std::sync::Arc;

use flan_abi::TypeKey;
use flan_abi::types::{Shape, Table, TypeDescription};

use super::Names;
use crate::heap::TypeId;

pub type Type = TypeDescription<TypeId>;

/// The type of a global or a local, as it is written.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Declared {
    pub ty: TypeId,
    pub tables: Vec<Table<TypeId>>,
}

pub struct Types {
    all: Vec<Arc<Type>>,
    pub(super) names: Names<TypeKey, TypeId>,
}

impl Default for Types {
    fn default() -> Types {
        let mut types = Types {
            all: Vec::new(),
            names: Names::default(),
        };
        let known = [
            (TypeKey::UNIT, "Unit", 0, Shape::Unit),
            (TypeKey::BYTE, "u8", 1, Shape::Unsigned),
        ];
        for (key, name, size, shape) in known {
            types.names.insert(key.clone(), types.next_id());
            types.next_id().identity().set_size(size);
            types.all.push(Arc::new(Type {
                key,
                name: name.into(),
                size,
                align: 1,
                shape,
            }));
        }
        types
    }
}

impl std::ops::Index<TypeId> for Types {
    type Output = Arc<Type>;

    fn index(&self, id: TypeId) -> &Arc<Type> {
        &self.all[id.index()]
    }
}

impl Types {
    pub const UNIT: TypeId = TypeId(0);
    pub const BYTE: TypeId = TypeId(1);

    pub fn next_id(&self) -> TypeId {
        TypeId(self.all.len() as u32)
    }

    pub fn ids(&self) -> impl Iterator<Item = TypeId> + use<> {
        (0..self.all.len() as u32).map(TypeId)
    }

    pub fn get(&self, id: TypeId) -> Option<&Arc<Type>> {
        self.all.get(id.index())
    }

    /// The bytes of a place of this type that is given no value, unless they are all zero.
    pub fn blank(&self, id: TypeId) -> Option<Vec<u8>> {
        super::blank::blank(id, |id| &self[id])
    }

    pub fn find(&self, key: &TypeKey) -> Option<TypeId> {
        self.names.get(key)
    }

    /// What a client can call a type, unless its name has gone to another.
    pub fn key(&self, id: TypeId) -> TypeKey {
        let key = &self[id].key;
        if self.find(key) == Some(id) {
            key.clone()
        } else {
            TypeKey::Unknown
        }
    }

    /// `id` is one that it has, or the next.
    pub(super) fn describe(&mut self, id: TypeId, ty: Arc<Type>) {
        id.identity().set_size(ty.size);
        if id == self.next_id() {
            self.all.push(ty);
        } else {
            self.all[id.index()] = ty;
        }
    }
}
