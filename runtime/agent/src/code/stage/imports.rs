//! The addresses that a new module needs, and the data that it brings.

use std::borrow::Cow;
use std::sync::Arc;

use flan_abi::{Data, DefPath, Symbol, UnitKey};
use flan_wire::outcome::Refusal;

use super::Stage;
use crate::code::literals::{Contents, Literal};
use crate::code::load::Opened;
use crate::code::{GlobalImport, Version};
use crate::heap::Block;
use crate::sys::memory::Storage;
use crate::world;

fn missing(path: Option<&DefPath>) -> Box<Refusal> {
    let name = path.map_or("function", |path| path.name());
    Refusal::new(format!(
        "the program has no `{name}` of the type that the new code expects"
    ))
}

fn malformed() -> Box<Refusal> {
    Refusal::new("this is not a Flan patch")
}

impl Stage<'_> {
    /// The entries for globals wait for the commit, since a migration may move those.
    pub fn fill_imports(&mut self, module: &Opened) -> Result<(), Box<Refusal>> {
        for (index, import) in self.patch.code.imports.iter().enumerate() {
            let entry = module.imports + 8 * index;
            match import {
                Symbol::C(_) => {}
                Symbol::Global(path) => {
                    let global = self.global_id(path).ok_or_else(|| missing(Some(path)))?;
                    let import = GlobalImport { entry, global };
                    self.changes.global_imports.push(import);
                }
                _ => self.memory.write(entry, self.resolve(import)?),
            }
        }
        Ok(())
    }

    fn version(&self, key: &UnitKey) -> Result<&Arc<Version>, Box<Refusal>> {
        let version = self.unit_cell(key).and_then(|id| self.newest(id));
        version.ok_or_else(|| missing(key.path()))
    }

    fn resolve(&mut self, symbol: &Symbol) -> Result<usize, Box<Refusal>> {
        let stored = match symbol {
            Symbol::Function(key) => self.version(key)?.cell,
            Symbol::Anonymous(key, part) => {
                let cell = self.version(key)?.links.cells.get(*part as usize);
                cell.copied().flatten().ok_or_else(malformed)?
            }
            Symbol::Cell(key) => {
                let cell = self.version(key)?.cell;
                self.changes.called_cells.push(cell);
                return Ok(cell.address());
            }
            Symbol::Sites(key, part) => {
                let table = self.version(key)?.site_table(*part as usize);
                return table.ok_or_else(malformed);
            }
            Symbol::Type(key) => {
                return Ok(std::ptr::from_ref(self.type_id(key).identity()) as usize);
            }
            Symbol::Data(data) => return self.data(data),
            Symbol::Attention => return Ok(world::attention_address()),
            Symbol::Invalidated => return Ok(self.changes.invalidated.as_ptr() as usize),
            Symbol::Global(_) | Symbol::C(_) => return Err(malformed()),
        };
        self.changes.stored_cells.push(stored);
        Ok(stored.stub())
    }

    /// The bytes of some data, with its pointers filled in.
    pub fn bytes_of<'d>(&mut self, data: &'d Data) -> Result<Cow<'d, [u8]>, Box<Refusal>> {
        let mut bytes = Cow::Borrowed(&data.bytes[..]);
        for (at, pointee) in &data.pointers {
            let address = self.resolve(pointee)?;
            let place = bytes.to_mut().get_mut(*at as usize..*at as usize + 8);
            place
                .ok_or_else(malformed)?
                .copy_from_slice(&address.to_le_bytes());
        }
        Ok(bytes)
    }

    fn data(&mut self, data: &Data) -> Result<usize, Box<Refusal>> {
        let bytes = self.bytes_of(data)?;
        if data.transient {
            let storage = self.changes.data.push_mut(Storage::holding(&bytes));
            return Ok(storage.address());
        }
        let block = data.values.as_ref().map(|values| Block {
            ty: self.type_id(&values.ty),
            count: values.count,
            bytes: bytes.len(),
        });
        let contents = Contents {
            hash: xxhash_rust::xxh3::xxh3_128_with_seed(
                &bytes,
                block.map_or(0, |b| b.count as u64),
            ),
            is_writable: data.writable,
            ty: block.map(|block| block.ty),
        };
        if let Some(address) = self.program.literals.find(&contents) {
            return Ok(address);
        }
        if let Some(literal) = self.changes.literals.get(&contents) {
            return Ok(literal.storage.address());
        }
        let storage = if data.writable {
            Storage::new(bytes.len())
        } else {
            Storage::read_only(bytes.len(), &self.writer)
        };
        let storage =
            storage.ok_or_else(|| Refusal::new("there is no memory for the constants"))?;
        let address = storage.address();
        self.memory
            .copy(address, bytes.as_ptr() as usize, bytes.len());
        self.changes
            .literals
            .insert(contents, Literal { storage, block });
        Ok(address)
    }
}
