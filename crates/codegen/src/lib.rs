//! From MIR to machine code, and from machine code to an executable or a patch. There is no salsa here.

mod elf;
mod image;
mod lines;
pub mod link;
mod llvm;
mod rare;
mod x86;

use std::borrow::Cow;

use anyhow::Result;
use flan_mir::{DefPath, Name, Symbol, Unit, UnitKey};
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
    /// The C function that stands in front of the C library's `pthread_create`.
    pub thread_creator: Option<UnitKey>,
}

impl Program {
    /// Compiles it to relocatable objects.
    pub fn objects(&self, backend: Backend) -> Result<Vec<Vec<u8>>> {
        let mut objects = Vec::new();
        let mut lines = lines::Table::new();
        let mut rare = Rare::default();
        let for_x86 = match backend {
            Backend::X86 => Cow::Borrowed(&self.units[..]),
            Backend::Llvm(level) => {
                rare = Rare::of(self);
                let object = llvm::compile_program(self, &rare, level, Output::Object)?;
                if self.wasm {
                    return Ok(vec![object]);
                }
                lines.add_llvm(&self.units, &object)?;
                let units = rare.still_needed(self, &object)?;
                objects.push(object);
                Cow::Owned(units)
            }
        };
        let image = x86::compile(&for_x86)?;
        lines.add_x86(&for_x86, &image);
        objects.push(elf::program_object(self, &for_x86, &rare, &image)?);
        objects.push(lines.object()?);
        Ok(objects)
    }

    /// The name by which C calls a unit, if it does.
    fn c_name(&self, key: &UnitKey) -> Option<&'static str> {
        match key {
            UnitKey::Main if self.wasm => Some("__main_argc_argv"),
            UnitKey::Main => Some("main"),
            _ if self.thread_creator.as_ref() == Some(key) => Some("pthread_create"),
            _ => None,
        }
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
