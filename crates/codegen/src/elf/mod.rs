//! Reading and writing x86-64 ELF, so that a save never starts a linker.

mod objects;
mod relocate;
mod shared;

pub(crate) use objects::{X86_CODE, host_object, line_table_object, program_object};
pub(crate) use relocate::link_into;
pub(crate) use shared::shared_object;
