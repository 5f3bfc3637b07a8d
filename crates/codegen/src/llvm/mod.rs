//! The LLVM backend, in this process.

mod atomics;
mod dwarf;
mod function;
mod instructions;
mod liveness;
mod symbols;

use std::ffi::CStr;
use std::sync::Once;

use anyhow::{Context as _, Result, anyhow};
use flan_mir::Unit;
use inkwell::OptimizationLevel;
use inkwell::context::Context;
use inkwell::llvm_sys::support::LLVMParseCommandLineOptions;
use inkwell::module::Module;
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::{
    CodeModel, FileType, InitializationConfig, RelocMode, Target, TargetMachine, TargetTriple,
};

use self::symbols::{Linkage, Symbols};
use crate::image::part_name;
use crate::rare::Rare;
use crate::{Image, Program};

/// About twice C's limits. Flan passes structs and unions by value where C would pass pointers, and their copies go away
/// only once the calls and the short loops around them have.
const TUNING: [&CStr; 3] = [
    c"flan",
    c"-inline-threshold=500",
    c"-unroll-threshold-default=300",
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Output {
    Object,
    Assembly,
    Ir,
}

pub(crate) fn compile_program(
    program: &Program,
    rare: &Rare,
    level: u8,
    output: Output,
) -> Result<Vec<u8>> {
    let context = Context::create();
    let module = context.create_module("program");
    let machine = machine(&module, program.wasm, level)?;
    translate(Symbols::new(
        &context,
        &module,
        &program.units,
        Linkage::Static(program, rare),
    ))?;
    finish(&module, &machine, level, output)
}

pub(crate) fn compile_image(units: &[Unit], level: u8) -> Result<Image> {
    let mut image = Image::default();
    let entries = units.iter().map(|unit| image.import(unit)).collect();
    let context = Context::create();
    let module = context.create_module("patch");
    let machine = machine(&module, false, level)?;
    let symbols = Symbols::new(&context, &module, units, Linkage::Table(entries));
    let parts = units.iter().zip(&symbols.parts).flat_map(|(unit, parts)| {
        parts
            .iter()
            .enumerate()
            .map(move |(index, part)| (unit, index, part))
    });
    let functions = parts
        .filter(|(unit, index, _)| !unit.parts[*index].is_private)
        .map(|(unit, index, part)| {
            (
                part.get_name().to_string_lossy().into_owned(),
                part_name(unit, index),
            )
        })
        .collect();
    translate(symbols)?;
    crate::elf::link_into(
        &mut image,
        &finish(&module, &machine, level, Output::Object)?,
        functions,
    )?;
    Ok(image)
}

/// LLVM's first module in a process takes ten times as long as the rest. This gets that over with.
pub fn warm_up() {
    let mut builder = flan_mir::Builder::default();
    builder.end(flan_mir::Terminator::Return(Vec::new()));
    compile_image(
        &[Unit {
            parts: vec![builder.function],
            ..Unit::default()
        }],
        0,
    )
    .ok();
}

fn translate(mut symbols: Symbols) -> Result<()> {
    for (index, unit) in symbols.units.iter().enumerate() {
        if symbols.elsewhere(unit, 0).is_none() {
            for part in 0..unit.parts.len() {
                function::translate(&mut symbols, index, part)?;
            }
        }
    }
    symbols.define_shared()?;
    if let Some(dwarf) = &symbols.dwarf {
        dwarf.finish();
    }
    Ok(())
}

fn machine(module: &Module, wasm: bool, level: u8) -> Result<TargetMachine> {
    static INITIALISED: Once = Once::new();
    INITIALISED.call_once(|| {
        let config = InitializationConfig {
            asm_parser: false,
            disassembler: false,
            ..InitializationConfig::default()
        };
        Target::initialize_x86(&config);
        Target::initialize_webassembly(&config);
        let options = TUNING.map(CStr::as_ptr);
        // SAFETY: the strings end in NULs, and no other thread uses LLVM until this has returned.
        unsafe {
            LLVMParseCommandLineOptions(options.len() as i32, options.as_ptr(), c"".as_ptr())
        };
    });
    let (triple, cpu, features, relocation) = if wasm {
        (
            "wasm32-unknown-wasi",
            "generic",
            "+nontrapping-fptoint,+bulk-memory",
            RelocMode::Static,
        )
    } else {
        ("x86_64-unknown-linux-gnu", "x86-64", "", RelocMode::PIC)
    };
    let triple = TargetTriple::create(triple);
    let level = [
        OptimizationLevel::None,
        OptimizationLevel::Less,
        OptimizationLevel::Default,
        OptimizationLevel::Aggressive,
    ][usize::from(level)];
    let target = Target::from_triple(&triple).map_err(|error| anyhow!("{error}"))?;
    let machine = target
        .create_target_machine(
            &triple,
            cpu,
            features,
            level,
            relocation,
            CodeModel::Default,
        )
        .context("LLVM has no such target")?;
    module.set_triple(&triple);
    module.set_data_layout(&machine.get_target_data().get_data_layout());
    Ok(machine)
}

fn finish(module: &Module, machine: &TargetMachine, level: u8, output: Output) -> Result<Vec<u8>> {
    if cfg!(debug_assertions) {
        module
            .verify()
            .map_err(|error| anyhow!("the compiler made invalid LLVM IR: {}", error.to_string()))?;
    }
    if level > 0 {
        liveness::test_whole_blocks(module, machine)?;
        let options = PassBuilderOptions::create();
        options.set_loop_vectorization(level > 1);
        options.set_loop_slp_vectorization(level > 1);
        options.set_loop_interleaving(level > 1);
        module
            .run_passes(&format!("default<O{level}>"), machine, options)
            .map_err(|error| anyhow!("{error}"))?;
    }
    liveness::spell_out(module, machine)?;
    let kind = match output {
        Output::Ir => return Ok(module.print_to_string().to_bytes().to_vec()),
        Output::Assembly => FileType::Assembly,
        Output::Object => FileType::Object,
    };
    Ok(machine
        .write_to_memory_buffer(module, kind)
        .map_err(|error| anyhow!("{error}"))?
        .as_slice()
        .to_vec())
}
