//! Every type that the program has ever had. One that has left the source may still have values.

use std::sync::{Arc, Mutex};

use flan_abi::TypeKey;
use flan_abi::types::{Shape, Table, TypeDescription};

use super::Names;
use crate::heap::{Heap, TypeId};
use crate::sys::lock;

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
    pub(super) fn describe(&mut self, heap: &mut Heap, id: TypeId, ty: Arc<Type>) {
        heap.set_size(id, ty.size);
        heap.set_size(Types::BYTE, 1);
        if id == self.next_id() {
            self.all.push(ty);
        } else {
            self.all[id.index()] = ty;
        }
    }
}

/// What `Symbol::Type` is: the address of the id, which code compares and hands back to the agent.
pub(super) fn identity(id: TypeId) -> usize {
    static IDENTITIES: Mutex<Vec<&'static TypeId>> = Mutex::new(Vec::new());
    let mut identities = lock(&IDENTITIES);
    for next in identities.len()..=id.index() {
        identities.push(Box::leak(Box::new(TypeId(next as u32))));
    }
    std::ptr::from_ref(identities[id.index()]) as usize
}
