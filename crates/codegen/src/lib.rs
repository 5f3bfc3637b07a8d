//! From MIR to machine code, and from machine code to an executable or a patch. There is no salsa here.

mod elf;
mod image;
pub mod link;
mod llvm;
mod x86;

use anyhow::Result;
use flan_mir::{Key, Symbol, Unit};
pub use image::Image;
pub use llvm::{Output, warm_up};
use rustc_hash::FxHashMap;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Backend {
    /// At this level of optimisation, from 0 to 3.
    Llvm(u8),
    X86,
}

/// A whole release program. Its unit `main` is a C function.
#[derive(Debug, Default)]
pub struct Program {
    pub units: Vec<Unit>,
    /// The size of each global.
    pub globals: FxHashMap<Key, u32>,
    pub wasm: bool,
}

impl Program {
    /// Compiles it to a relocatable object.
    pub fn object(&self, backend: Backend) -> Result<Vec<u8>> {
        match backend {
            Backend::Llvm(level) => self.through_llvm(level, Output::Object),
            Backend::X86 => elf::program_object(self, &x86::compile(&self.units)?),
        }
    }

    pub fn through_llvm(&self, level: u8, output: Output) -> Result<Vec<u8>> {
        llvm::compile_program(self, level, output)
    }
}

/// Compiles dev units, whose frame records have been spelled out, to code that reaches all else through a table.
pub fn compile(units: &[Unit], backend: Backend) -> Result<Image> {
    match backend {
        Backend::Llvm(level) => llvm::compile_image(units, level),
        Backend::X86 => x86::compile(units),
    }
}

/// The object that makes the agent a program: `main`, the first patch, and the C functions that the patch imports.
pub fn dev_host_object(first_patch: &[u8], imports: &[Symbol]) -> Result<Vec<u8>> {
    elf::host_object(first_patch, imports)
}
