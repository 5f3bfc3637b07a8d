//! From MIR to machine code, and from machine code to an executable or a patch. There is no salsa here.

mod elf;
mod image;
pub mod link;
mod llvm;
mod rare;
mod x86;

use anyhow::Result;
use flan_mir::{DefPath, Name, Symbol, Unit};
pub use image::Image;
pub use llvm::{Output, warm_up};
use rustc_hash::FxHashMap;

use self::rare::Rare;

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
    pub globals: FxHashMap<DefPath, u32>,
    pub wasm: bool,
    /// With `--debug`.
    pub debug: Option<flan_mir::debug::Tables>,
}

impl Program {
    /// Compiles it to relocatable objects.
    pub fn objects(&self, backend: Backend) -> Result<Vec<Vec<u8>>> {
        let Backend::Llvm(level) = backend else {
            return Ok(vec![elf::program_object(
                self,
                &self.units,
                &Rare::default(),
                &x86::compile(&self.units)?,
            )?]);
        };
        let rare = Rare::of(self);
        let first = llvm::compile_program(self, &rare, level, Output::Object)?;
        let second = rare.object(self, &first)?;
        Ok([first].into_iter().chain(second).collect())
    }

    /// A C function that is called with two different signatures, of which wasm allows only its own.
    pub fn inconsistent_c_function(&self) -> Option<&Name> {
        let mut signatures = FxHashMap::default();
        for (unit, part) in self
            .units
            .iter()
            .flat_map(|unit| unit.parts.iter().map(move |part| (unit, part)))
        {
            for call in part.calls() {
                let Some(Symbol::C(name)) = call.symbol(&unit.symbols) else {
                    continue;
                };
                let arguments: Vec<_> = call
                    .fixed_arguments()
                    .map(|argument| part.scalar(argument))
                    .collect();
                let results: Vec<_> = call
                    .results
                    .iter()
                    .map(|&var| part.scalar(var.into()))
                    .collect();
                let signature = (arguments, results);
                if *signatures.entry(name).or_insert_with(|| signature.clone()) != signature {
                    return Some(name);
                }
            }
        }
        None
    }

    /// The part of it that LLVM compiles.
    pub fn through_llvm(&self, level: u8, output: Output) -> Result<Vec<u8>> {
        llvm::compile_program(self, &Rare::of(self), level, output)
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
