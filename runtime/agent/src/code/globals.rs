//! Every global that the program has ever had. Old code and stored pointers may still use one that has been deleted.

use flan_abi::DefPath;

use super::{Declared, Names, Program, Types};
use crate::heap::Owned;
use crate::sys::memory::Memory;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct GlobalId(pub(super) u32);

pub struct Global {
    pub path: DefPath,
    /// As reports name it.
    pub name: String,
    pub declared: Declared,
    pub has_initialiser: bool,
    pub storage: Owned,
    pub is_deleted: bool,
    /// For a copy of another file's global: a hash of its bytes as they were initialised.
    pub pristine: Option<u64>,
}

impl Global {
    /// Whether anything would be lost if it started afresh.
    pub fn holds_values(&self, memory: Memory, types: &Types) -> bool {
        self.has_initialiser || !self.is_blank(memory, types)
    }

    pub fn is_blank(&self, memory: Memory, types: &Types) -> bool {
        match types.blank(self.declared.ty) {
            Some(bytes) => self.storage.bytes(memory) == bytes,
            None => self.storage.is_zero(memory),
        }
    }

    pub fn hash(&self, memory: Memory) -> u64 {
        xxhash_rust::xxh3::xxh3_64(self.storage.bytes(memory))
    }
}

#[derive(Default)]
pub struct Globals {
    pub(super) all: Vec<Global>,
    pub(super) names: Names<DefPath, GlobalId>,
}

impl std::ops::Index<GlobalId> for Globals {
    type Output = Global;

    fn index(&self, id: GlobalId) -> &Global {
        &self.all[id.0 as usize]
    }
}

impl std::ops::IndexMut<GlobalId> for Globals {
    fn index_mut(&mut self, id: GlobalId) -> &mut Global {
        &mut self.all[id.0 as usize]
    }
}

impl Globals {
    pub fn find(&self, path: &DefPath) -> Option<GlobalId> {
        self.names.get(path)
    }

    pub fn ids(&self) -> impl Iterator<Item = GlobalId> + use<> {
        (0..self.all.len() as u32).map(GlobalId)
    }

    /// Gives up the value of a deleted global, which is for layouts that are gone. C may still have its address.
    pub fn discard(&mut self, id: GlobalId) {
        let global = &mut self.all[id.0 as usize];
        global.declared = Declared {
            ty: Types::UNIT,
            tables: Vec::new(),
        };
        self.names.remove(&global.path, id);
    }
}

impl Program {
    /// Gives all loaded code the addresses that the globals have now.
    pub fn redirect_globals(&self, memory: Memory) {
        for import in self.modules.values().flat_map(|module| &module.globals) {
            memory.write(import.entry, self.globals[import.global].storage.address());
        }
    }
}
