//! Copies a constant's value out of the interpreter, with everything that it points to.

use flan_abi::{COPIES_OFFSET, Values};
use flan_mir::interpreter::{Fault, Machine, Region};
use flan_mir::{Data, Scalar, Symbol};

use super::sandbox::{MEMORY_LIMIT, Sandbox, Stop};
use crate::check::body;
use crate::keys::{source_of, type_key};
use crate::library::known;
use crate::types::{Convention, Shape, Ty, TyKind, extent, layout};

/// How many pointers in a row a constant may have. A cycle has no end of them.
const MAX_CHAIN: usize = 24;

pub(super) fn copy_out(
    sandbox: &mut Sandbox,
    machine: &Machine,
    ty: Ty,
    address: u64,
) -> Result<Data, Fault> {
    Ok(Data {
        transient: true,
        ..Copier {
            sandbox,
            machine,
            chain: 0,
            room: MEMORY_LIMIT,
        }
        .items(ty, address, 1)?
    })
}

struct Copier<'a, 'db, 'u> {
    sandbox: &'a mut Sandbox<'db>,
    machine: &'a Machine<'u>,
    chain: usize,
    room: usize,
}

impl Copier<'_, '_, '_> {
    fn size(&self, ty: Ty) -> usize {
        extent(self.sandbox.db, ty).map_or(0, |(size, _)| size as usize)
    }

    fn refuse(&mut self, why: &str) -> Fault {
        self.sandbox.halt(Stop::Failed(why.into()))
    }

    fn items(&mut self, ty: Ty, address: u64, count: usize) -> Result<Data, Fault> {
        let size = self.size(ty).saturating_mul(count);
        self.room = self
            .room
            .checked_sub(size.saturating_add(64))
            .ok_or(Fault::OutOfMemory)?;
        let mut data = Data::of(vec![0; size]);
        self.run(&mut data, 0, ty, address, count)?;
        Ok(data)
    }

    /// Copies `count` values field by field, so that padding is zero and equal constants have equal bytes.
    fn run(
        &mut self,
        data: &mut Data,
        at: usize,
        ty: Ty,
        address: u64,
        count: usize,
    ) -> Result<(), Fault> {
        let db = self.sandbox.db;
        let memory = &self.machine.memory;
        let size = self.size(ty);
        if size == 0 || ty.is_number() || ty == Ty::BOOL || ty.members(db).is_some() {
            data.bytes[at..][..size * count].copy_from_slice(memory.bytes(address, size * count)?);
            return Ok(());
        }
        for index in 0..count {
            self.one(data, at + index * size, ty, address + (index * size) as u64)?;
        }
        Ok(())
    }

    fn one(&mut self, data: &mut Data, at: usize, ty: Ty, address: u64) -> Result<(), Fault> {
        let db = self.sandbox.db;
        let memory = &self.machine.memory;
        let word = |index: u64| memory.load(Scalar::I64, address + 8 * index);
        match *ty.kind() {
            TyKind::Array(length, element) => {
                self.run(data, at, element, address, length.count as usize)
            }
            TyKind::Form | TyKind::Site | TyKind::Function(Convention::Closure, ..) => {
                Err(self.refuse("holds a `Form`, which exists only while a macro runs"))
            }
            _ if let Some(element) = ty.element(db) => {
                let length = word(1)?;
                data.bytes[at + 8..][..8].copy_from_slice(&length.to_le_bytes());
                self.point(
                    data,
                    at,
                    element,
                    word(0)?,
                    length as usize,
                    ty != Ty::STRING,
                )?;
                if matches!(ty.kind(), TyKind::Named(..)) && length > 0 {
                    // Its elements are not on the heap, so a copy of the header must grow in an arena, and never free them.
                    data.bytes[at + 16..][..8].copy_from_slice(&length.to_le_bytes());
                    let arena = Data {
                        writable: true,
                        ..Data::of(vec![0; self.size(Ty::named(known(db).arena, []))])
                    };
                    data.pointers.push((at as u32 + 24, arena.into()));
                }
                Ok(())
            }
            _ if ty.is_nullable() && word(0)? == 0 => Ok(()),
            TyKind::CString => {
                self.point(data, at, Ty::U8, word(0)?, memory.extent(word(0)?).1, false)
            }
            TyKind::Ptr(target) => {
                // Only the library makes a pointer that stands for a whole block.
                let (region, room) = memory.extent(word(0)?);
                self.point(
                    data,
                    at,
                    target,
                    word(0)?,
                    if region == Region::Heap {
                        (room / self.size(target).max(1)).max(1)
                    } else {
                        1
                    },
                    true,
                )
            }
            TyKind::Function(..) => {
                let symbol = self
                    .machine
                    .function_symbol(word(0)?)
                    .filter(|symbol| match symbol {
                        Symbol::Anonymous(key, _) | Symbol::Function(key) => key.path().is_some(),
                        _ => false,
                    });
                let why = "can hold only a function that a `defn` names";
                let symbol = symbol.ok_or_else(|| self.refuse(why))?;
                data.pointers.push((at as u32, symbol.clone()));
                if let Symbol::Anonymous(key, part) = symbol
                    && let Some(source) = source_of(db, key)
                {
                    let body = body(db, source.instance());
                    for (local, offset) in body.copies(db, *part).offsets {
                        let offset = COPIES_OFFSET + offset;
                        self.run(
                            data,
                            at + offset as usize,
                            body[local].ty,
                            address + u64::from(offset),
                            1,
                        )?;
                    }
                }
                Ok(())
            }
            _ => {
                let mut case = 0;
                if let Some((_, Shape::Union(_), _)) = ty.declared(db) {
                    case = memory.load(Scalar::I32, address)? as usize;
                    data.bytes[at..][..4].copy_from_slice(memory.bytes(address, 4)?);
                }
                let fields = layout(db, ty)
                    .ok()
                    .and_then(|layout| layout.cases.get(case))
                    .ok_or(Fault::BadMemory)?;
                for &(ty, offset) in fields {
                    self.run(
                        data,
                        at + offset as usize,
                        ty,
                        address + u64::from(offset),
                        1,
                    )?;
                }
                Ok(())
            }
        }
    }

    fn point(
        &mut self,
        data: &mut Data,
        at: usize,
        ty: Ty,
        address: u64,
        count: usize,
        is_typed: bool,
    ) -> Result<(), Fault> {
        if count == 0 {
            return Ok(());
        } else if matches!(
            self.machine.memory.extent(address).0,
            Region::Stack | Region::Freed
        ) {
            return Err(self.refuse("points to memory that is gone"));
        } else if self.chain == MAX_CHAIN {
            return Err(self.refuse(&format!(
                "has a cycle of pointers, or a chain of over {MAX_CHAIN}; make it a `defvar`"
            )));
        }
        self.chain += 1;
        let pointee = self.items(ty, address, count)?;
        self.chain -= 1;
        let values = is_typed.then(|| Values {
            ty: type_key(self.sandbox.db, ty),
            count,
        });
        data.pointers
            .push((at as u32, Data { values, ..pointee }.into()));
        Ok(())
    }
}
