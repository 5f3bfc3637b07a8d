//! Declares a module's functions, and gives each symbol its address.

use anyhow::{Result, bail};
use flan_abi::{UnitKey, module};
use flan_mir::{Call, Data, Function, Passing, Scalar, Symbol, SymbolId, Terminator, Unit};
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::context::Context;
use inkwell::module::{Linkage as LlvmLinkage, Module};
use inkwell::types::{AnyType, BasicMetadataTypeEnum, BasicType, BasicTypeEnum, FunctionType};
use inkwell::values::{BasicValueEnum, FunctionValue, GlobalValue, PointerValue};
use inkwell::{AddressSpace, GlobalVisibility};
use rustc_hash::FxHashMap;

use super::dwarf::Dwarf;
use crate::Program;
use crate::image::part_name;
use crate::rare::Rare;

/// The functions of libm whose only effect is their result. Flan has no `errno` or floating-point flags to watch.
const PURE: &[&str] = &[
    "sin", "cos", "tan", "asin", "acos", "atan", "atan2", "exp", "log", "floor", "ceil", "round",
    "trunc", "fmod",
];

/// What the library declares as functions, only for their addresses. In wasm, code and data are told apart.
const VARIABLES: &[&str] = &[
    "stdout",
    "stderr",
    "errno",
    flan_mir::CONSTANTS_BOUNDS[0],
    flan_mir::CONSTANTS_BOUNDS[1],
];

pub(super) enum Found<'ctx> {
    Address(PointerValue<'ctx>),
    InTable {
        table: PointerValue<'ctx>,
        offset: u32,
    },
}

pub(super) enum Linkage<'a> {
    Static(&'a Program, &'a Rare<'a>),
    /// For each unit, the table entry of each of its symbols.
    Table(Vec<Vec<u32>>),
}

pub(super) struct Symbols<'a, 'ctx> {
    pub context: &'ctx Context,
    pub module: &'a Module<'ctx>,
    pub units: &'a [Unit],
    pub linkage: Linkage<'a>,
    pub parts: Vec<Vec<FunctionValue<'ctx>>>,
    /// In a whole program, an entry that can transfer has a twin that returns whether it did, and direct calls use that.
    /// Once the twin is inlined, LLVM can see that the normal path needs no check.
    pub twins: Vec<Option<FunctionValue<'ctx>>>,
    pub unit_indices: FxHashMap<&'a UnitKey, usize>,
    pub dwarf: Option<Dwarf<'a, 'ctx>>,
    addresses: FxHashMap<&'a Symbol, PointerValue<'ctx>>,
}

impl<'a, 'ctx> Symbols<'a, 'ctx> {
    pub fn new(
        context: &'ctx Context,
        module: &'a Module<'ctx>,
        units: &'a [Unit],
        linkage: Linkage<'a>,
    ) -> Self {
        let unit_indices = units
            .iter()
            .enumerate()
            .map(|(index, unit)| (&unit.key, index))
            .collect();
        let dwarf = match linkage {
            Linkage::Static(program, _) if !program.wasm => {
                Some(Dwarf::new(context, module, program.debug.as_ref()))
            }
            _ => None,
        };
        let mut symbols = Symbols {
            dwarf,
            context,
            module,
            units,
            linkage,
            parts: Vec::new(),
            twins: Vec::new(),
            unit_indices,
            addresses: FxHashMap::default(),
        };
        let is_static = matches!(symbols.linkage, Linkage::Static(..));
        for unit in units {
            let parts = unit
                .parts
                .iter()
                .enumerate()
                .map(|(index, part)| symbols.declare(unit, index, part, false))
                .collect();
            let entry = &unit.parts[0];
            let transfers = is_static
                && symbols.elsewhere(unit, 0).is_none()
                && entry
                    .blocks
                    .iter()
                    .zip(entry.reachable())
                    .any(|(block, reached)| reached && block.end == Terminator::Transfer);
            symbols
                .twins
                .push(transfers.then(|| symbols.declare(unit, 0, entry, true)));
            symbols.parts.push(parts);
            if is_static {
                for part in &unit.parts {
                    for call in part.calls() {
                        symbols.declare_c_function(unit, part, call);
                    }
                }
            }
        }
        symbols
    }

    /// The name of a part that another object defines.
    pub fn elsewhere(&self, unit: &Unit, part: usize) -> Option<String> {
        if let Linkage::Static(_, rare) = self.linkage {
            rare.entry_name(unit, part)
        } else {
            None
        }
    }

    /// Defines what the other object needs, even if only code that cannot be reached names it here.
    pub fn define_shared(&mut self) -> Result<()> {
        let Linkage::Static(_, rare) = self.linkage else {
            return Ok(());
        };
        for symbol in rare.shared() {
            self.address(symbol).map(drop)?;
        }
        Ok(())
    }

    pub fn is_wasm(&self) -> bool {
        matches!(self.linkage, Linkage::Static(program, _) if program.wasm)
    }

    pub fn scalar(&self, scalar: Scalar) -> BasicTypeEnum<'ctx> {
        match scalar {
            Scalar::I8 => self.context.i8_type().into(),
            Scalar::I16 => self.context.i16_type().into(),
            Scalar::I32 => self.context.i32_type().into(),
            Scalar::I64 => self.context.i64_type().into(),
            Scalar::F32 => self.context.f32_type().into(),
            Scalar::F64 => self.context.f64_type().into(),
            Scalar::Ptr => self.context.ptr_type(AddressSpace::default()).into(),
        }
    }

    /// Several results are a struct. With `flag`, one more says whether a transfer is in progress.
    pub fn function_type(
        &self,
        parameters: impl Iterator<Item = Scalar>,
        results: impl Iterator<Item = Scalar>,
        flag: bool,
        variadic: bool,
    ) -> FunctionType<'ctx> {
        let parameters: Vec<BasicMetadataTypeEnum> = parameters
            .map(|scalar| self.scalar(scalar).into())
            .collect();
        let results: Vec<_> = results
            .map(|scalar| self.scalar(scalar))
            .chain(flag.then(|| self.context.bool_type().into()))
            .collect();
        match results[..] {
            [] => self.context.void_type().fn_type(&parameters, variadic),
            [only] => only.fn_type(&parameters, variadic),
            _ => self
                .context
                .struct_type(&results, false)
                .fn_type(&parameters, variadic),
        }
    }

    pub fn call_type(&self, caller: &Function, call: &Call, flag: bool) -> FunctionType<'ctx> {
        self.function_type(
            call.fixed_arguments()
                .map(|argument| caller.scalar(argument)),
            call.results.iter().map(|&var| caller.scalar(var.into())),
            flag,
            call.fixed.is_some(),
        )
    }

    pub fn attribute(&self, name: &str, value: u64) -> Attribute {
        self.context
            .create_enum_attribute(Attribute::get_named_enum_kind_id(name), value)
    }

    pub fn passing_attributes(&self, passing: Passing) -> Vec<Attribute> {
        let exclusive = |size: u32| {
            vec![
                self.attribute("noalias", 0),
                self.attribute("nocapture", 0),
                self.attribute("dereferenceable", size.into()),
            ]
        };
        match passing {
            Passing::Plain | Passing::Borrowed(0) | Passing::Result(0) => Vec::new(),
            // In a dev program the agent can reach any frame's memory.
            Passing::Borrowed(_) | Passing::Result(_)
                if matches!(self.linkage, Linkage::Table(_)) =>
            {
                Vec::new()
            }
            Passing::SignExtended => vec![self.attribute("signext", 0)],
            Passing::ZeroExtended => vec![self.attribute("zeroext", 0)],
            Passing::Result(size) => exclusive(size),
            Passing::Borrowed(size) => {
                [exclusive(size), vec![self.attribute("readonly", 0)]].concat()
            }
            Passing::OnStack(size) => {
                let bytes = self.context.i8_type().array_type(size).as_any_type_enum();
                vec![
                    self.context
                        .create_type_attribute(Attribute::get_named_enum_kind_id("byval"), bytes),
                    self.attribute("align", 8),
                ]
            }
        }
    }

    fn declare(
        &self,
        unit: &Unit,
        index: usize,
        part: &Function,
        flag: bool,
    ) -> FunctionValue<'ctx> {
        let ty = self.function_type(
            part.parameters
                .iter()
                .map(|&(var, _)| part.scalar(var.into())),
            part.results.iter().copied(),
            flag,
            false,
        );
        let function = match self.linkage {
            Linkage::Static(program, _) if let Some(name) = program.c_name(&unit.key) => {
                self.module.add_function(name, ty, None)
            }
            Linkage::Static(..) if let Some(name) = self.elsewhere(unit, index) => {
                let function = self.module.add_function(&name, ty, None);
                function
                    .as_global_value()
                    .set_visibility(GlobalVisibility::Hidden);
                function
            }
            Linkage::Static(..) => {
                self.module
                    .add_function(&part_name(unit, index), ty, Some(LlvmLinkage::Internal))
            }
            Linkage::Table(_) if part.is_private => {
                self.module
                    .add_function("", ty, Some(LlvmLinkage::Internal))
            }
            Linkage::Table(_) => {
                let function = self.module.add_function(
                    &format!("part{}.{index}", self.parts.len()),
                    ty,
                    None,
                );
                function
                    .as_global_value()
                    .set_visibility(GlobalVisibility::Hidden);
                // A patch has no unwind tables, so debuggers and profilers follow the frame pointer.
                function.add_attribute(
                    AttributeLoc::Function,
                    self.context
                        .create_string_attribute("frame-pointer", "non-leaf"),
                );
                function
            }
        };
        function.add_attribute(AttributeLoc::Function, self.attribute("nounwind", 0));
        // LLVM would make `malloc` and zeroing into `calloc`, which glibc serves without its per-thread cache.
        function.add_attribute(
            AttributeLoc::Function,
            self.context
                .create_string_attribute("no-builtin-calloc", ""),
        );
        if self.dwarf.is_some() && self.elsewhere(unit, index).is_none() {
            const ASYNCHRONOUS: u64 = 2;
            let tables = self.attribute("uwtable", ASYNCHRONOUS);
            function.add_attribute(AttributeLoc::Function, tables);
            // The line table has one region for all of LLVM's code.
            function.set_section(Some(".text"));
        }
        if self.dwarf.as_ref().is_some_and(Dwarf::is_for_debugger) {
            function.add_attribute(
                AttributeLoc::Function,
                self.context.create_string_attribute("frame-pointer", "all"),
            );
        }
        if part.is_rare {
            function.add_attribute(AttributeLoc::Function, self.attribute("optnone", 0));
        } else if part.is_compact {
            function.add_attribute(AttributeLoc::Function, self.attribute("optsize", 0));
        }
        if part.out_of_line || part.is_rare {
            function.add_attribute(AttributeLoc::Function, self.attribute("noinline", 0));
        }
        if !self.is_wasm() {
            // A large frame must not step over the guard page.
            function.add_attribute(
                AttributeLoc::Function,
                self.context
                    .create_string_attribute("probe-stack", "inline-asm"),
            );
        }
        for (position, &(_, passing)) in (0..).zip(&part.parameters) {
            for attribute in self.passing_attributes(passing) {
                function.add_attribute(AttributeLoc::Param(position), attribute);
            }
        }
        function
    }

    /// Declaring it with the type of its first call lets LLVM recognise the C library's functions.
    fn declare_c_function(&self, unit: &'a Unit, caller: &Function, call: &Call) {
        let Some(Symbol::C(name)) = call.symbol(&unit.symbols) else {
            return;
        };
        if self.module.get_function(name).is_none() {
            let function =
                self.module
                    .add_function(name, self.call_type(caller, call, false), None);
            function.add_attribute(AttributeLoc::Function, self.attribute("nounwind", 0));
            if PURE.contains(&name.strip_suffix('f').unwrap_or(name)) {
                function.add_attribute(AttributeLoc::Function, self.attribute("memory", 0));
            }
        }
    }

    /// A symbol's address, or else the place in the import table that holds it.
    pub fn find(&mut self, unit: usize, id: SymbolId) -> Result<Found<'ctx>> {
        let Linkage::Table(entries) = &self.linkage else {
            return self
                .address(&self.units[unit].symbols[id.index()])
                .map(Found::Address);
        };
        let table = self.module.get_global(module::IMPORTS).unwrap_or_else(|| {
            let length = entries.iter().flatten().max().map_or(0, |last| last + 1);
            let table = self.module.add_global(
                self.scalar(Scalar::Ptr).array_type(length),
                None,
                module::IMPORTS,
            );
            table.set_visibility(GlobalVisibility::Hidden);
            table.set_constant(true);
            table
        });
        Ok(Found::InTable {
            table: table.as_pointer_value(),
            offset: 8 * entries[unit][id.index()],
        })
    }

    fn address(&mut self, symbol: &'a Symbol) -> Result<PointerValue<'ctx>> {
        if let Some(&address) = self.addresses.get(symbol) {
            return Ok(address);
        }
        let zeros = |name: &str, size: u32| {
            self.define(
                name,
                self.context
                    .i8_type()
                    .array_type(size.max(1))
                    .const_zero()
                    .into(),
            )
        };
        let global = match (symbol, &self.linkage) {
            (Symbol::Function(key), _) => self.parts[self.unit_indices[key]][0].as_global_value(),
            (Symbol::Anonymous(key, part), _) => {
                self.parts[self.unit_indices[key]][*part as usize].as_global_value()
            }
            (Symbol::C(name), _) => match self.module.get_function(name) {
                Some(function) => function.as_global_value(),
                None if self.is_wasm() && !VARIABLES.contains(&&**name) => self
                    .module
                    .add_function(name, self.context.void_type().fn_type(&[], false), None)
                    .as_global_value(),
                None => self.module.add_global(self.context.i8_type(), None, name),
            },
            (Symbol::Global(key), Linkage::Static(program, _)) => zeros(
                &format!("flan::{}", key.name()).replace('\0', ""),
                program.globals[key],
            ),
            (Symbol::Type(_) | Symbol::Attention, _) => zeros("", 4),
            (Symbol::Data(data), _) => {
                let value = self.data(data)?;
                let global = self.define("", value);
                global.set_constant(!data.writable);
                global.set_linkage(LlvmLinkage::Private);
                if !data.writable {
                    self.guard_constant(global, data);
                }
                global
            }
            _ => bail!("a release program cannot use {symbol:?}"),
        };
        if let Linkage::Static(_, rare) = self.linkage
            && let Some(name) = rare.shared_name(symbol)
        {
            global.set_name(name);
            global.set_linkage(LlvmLinkage::External);
            global.set_visibility(GlobalVisibility::Hidden);
        }
        if let (Symbol::Global(key), Some(dwarf)) = (symbol, &mut self.dwarf) {
            dwarf.global(key, global)?;
        }
        Ok(*self
            .addresses
            .entry(symbol)
            .or_insert(global.as_pointer_value()))
    }

    /// Sees that a write to a constant is an error.
    fn guard_constant(&self, global: GlobalValue<'ctx>, data: &Data) {
        if self.is_wasm() {
            global.set_section(Some(flan_mir::CONSTANTS_SECTION));
        } else if data.values.is_some() {
            // LLVM drops a store to what it knows to be constant, or to be read by nobody. The loader protects this section.
            global.set_constant(false);
            global.set_section(Some(".data.rel.ro"));
            global.set_name("flan.constant");
            global.set_linkage(LlvmLinkage::External);
            global.set_visibility(GlobalVisibility::Hidden);
        }
    }

    fn define(&self, name: &str, value: BasicValueEnum<'ctx>) -> GlobalValue<'ctx> {
        let global = self.module.add_global(value.get_type(), None, name);
        global.set_initializer(&value);
        global.set_linkage(LlvmLinkage::Internal);
        global.set_alignment(8);
        global
    }

    fn data(&mut self, data: &'a Data) -> Result<BasicValueEnum<'ctx>> {
        let mut pieces = Vec::new();
        let mut done = 0;
        for (at, pointee) in &data.pointers {
            pieces.push(
                self.context
                    .const_string(&data.bytes[done..*at as usize], false)
                    .into(),
            );
            pieces.push(self.address(pointee)?.into());
            done = *at as usize + if self.is_wasm() { 4 } else { 8 };
        }
        // Even empty data has an address of its own.
        pieces.push(
            self.context
                .const_string(&data.bytes[done..], data.bytes.is_empty())
                .into(),
        );
        Ok(self.context.const_struct(&pieces, true).into())
    }
}
