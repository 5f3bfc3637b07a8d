//! Translates one part: its storage, blocks, calls and terminators.

use anyhow::{Context, Result};
use flan_abi::offset;
use flan_mir::{
    Address, Base, BlockId, Call, Callee, Function, Operand, Scalar, Symbol, Terminator, Var,
};
use inkwell::IntPredicate;
use inkwell::attributes::AttributeLoc;
use inkwell::basic_block::BasicBlock;
use inkwell::builder::Builder;
use inkwell::debug_info::DIScope;
use inkwell::types::BasicTypeEnum;
use inkwell::values::{
    BasicMetadataValueEnum, BasicValue, BasicValueEnum, FunctionValue, IntValue, PointerValue,
};

use super::symbols::{Found, Symbols};

#[derive(Clone, Copy)]
enum Storage<'ctx> {
    Unassigned,
    /// A variable that is assigned once and does not leave its block.
    Value(BasicValueEnum<'ctx>),
    Stack(PointerValue<'ctx>),
}

pub(super) struct Translator<'s, 'a, 'ctx> {
    pub symbols: &'s mut Symbols<'a, 'ctx>,
    pub builder: Builder<'ctx>,
    pub source: &'a Function,
    unit: usize,
    function: FunctionValue<'ctx>,
    is_twin: bool,
    vars: Vec<Storage<'ctx>>,
    slots: Vec<PointerValue<'ctx>>,
    blocks: Vec<Option<BasicBlock<'ctx>>>,
    pub scopes: Vec<DIScope<'ctx>>,
    is_cold: bool,
    /// Whether the block ends in a call that does not return.
    fails: bool,
}

pub(super) fn translate(symbols: &mut Symbols, unit: usize, part: usize) -> Result<()> {
    let context = symbols.context;
    let source = &symbols.units[unit].parts[part];
    let plain = symbols.parts[unit][part];
    let twin = symbols.twins[unit].filter(|_| part == 0);
    let builder = context.create_builder();
    let function = twin.unwrap_or(plain);
    let mut this = Translator {
        symbols,
        builder,
        source,
        unit,
        function,
        is_twin: twin.is_some(),
        vars: Vec::new(),
        slots: Vec::new(),
        blocks: Vec::new(),
        scopes: Vec::new(),
        is_cold: false,
        fails: false,
    };
    this.blocks = source
        .reachable()
        .into_iter()
        .map(|reached| reached.then(|| context.append_basic_block(function, "")))
        .collect();
    this.builder.position_at_end(this.block(BlockId(0))?);
    this.allocate()?;
    let entry = this.block(BlockId(0))?;
    if let (Some(dwarf), Some(origin)) = (&mut this.symbols.dwarf, &source.origin) {
        this.scopes = dwarf.function(origin, function, &this.slots, entry)?;
    }
    if source.origin.is_none() {
        this.describe_without_lines(function);
    }
    for (index, block) in source.blocks.iter().enumerate() {
        let Some(start) = this.blocks[index] else {
            continue;
        };
        this.builder.position_at_end(start);
        this.is_cold = block.cold;
        this.fails = block.end == Terminator::Unreachable;
        for instruction in &block.instructions {
            this.instruction(instruction)?;
        }
        this.terminator(&block.end)?;
        if source.origin.is_some() {
            this.builder.unset_current_debug_location();
        }
    }
    if let Some(twin) = twin {
        this.builder
            .position_at_end(context.append_basic_block(plain, ""));
        this.describe_without_lines(plain);
        let arguments: Vec<BasicMetadataValueEnum> =
            plain.get_param_iter().map(Into::into).collect();
        let result = this
            .builder
            .build_call(twin, &arguments, "")?
            .try_as_basic_value()
            .basic();
        let results = this.unpack(result, source.results.len() + 1)?;
        this.give_back(&results[..source.results.len()])?;
    }
    Ok(())
}

/// One way out of a branch.
struct Edge<'ctx> {
    to: BasicBlock<'ctx>,
    cold: bool,
}

impl<'ctx> Translator<'_, '_, 'ctx> {
    fn describe_without_lines(&self, function: FunctionValue<'ctx>) {
        if let Some(dwarf) = &self.symbols.dwarf
            && let Some(location) = dwarf.library_function(function)
        {
            self.builder.set_current_debug_location(location);
        }
    }

    fn allocate(&mut self) -> Result<()> {
        for (&scalar, is_local) in self.source.vars.iter().zip(self.source.block_locals()) {
            self.vars.push(match is_local {
                Some(_) => Storage::Unassigned,
                None => Storage::Stack(self.builder.build_alloca(self.symbols.scalar(scalar), "")?),
            });
        }
        for &size in &self.source.slots {
            let slot = self
                .builder
                .build_alloca(self.symbols.context.i8_type().array_type(size), "")?;
            slot.as_instruction()
                .context("an alloca is an instruction")?
                .set_alignment(8)?;
            self.slots.push(slot);
        }
        for (parameter, value) in self
            .source
            .parameters
            .iter()
            .zip(self.function.get_param_iter())
        {
            self.assign(parameter.0, value)?;
        }
        Ok(())
    }

    fn block(&self, id: BlockId) -> Result<BasicBlock<'ctx>> {
        self.blocks[id.index()].context("a jump to a block that cannot be reached")
    }

    pub fn assign(&mut self, var: Var, value: impl BasicValue<'ctx>) -> Result<()> {
        match self.vars[var.index()] {
            Storage::Stack(place) => _ = self.builder.build_store(place, value)?,
            _ => self.vars[var.index()] = Storage::Value(value.as_basic_value_enum()),
        }
        Ok(())
    }

    pub fn value(&mut self, operand: Operand) -> Result<BasicValueEnum<'ctx>> {
        let ty = self.symbols.scalar(self.source.scalar(operand));
        Ok(match operand {
            Operand::Address(address) => self.address(address)?.into(),
            Operand::Var(var) => match self.vars[var.index()] {
                Storage::Value(value) => value,
                Storage::Stack(place) => self.builder.build_load(ty, place, "")?,
                Storage::Unassigned => ty.const_zero(),
            },
            Operand::Const(scalar, bits) => match ty {
                BasicTypeEnum::IntType(ty) => ty.const_int(bits, false).into(),
                BasicTypeEnum::PointerType(ty) => self.word(bits).const_to_pointer(ty).into(),
                _ => {
                    let integer = self
                        .symbols
                        .scalar(if scalar == Scalar::F32 {
                            Scalar::I32
                        } else {
                            Scalar::I64
                        })
                        .into_int_type();
                    self.builder
                        .build_bit_cast(integer.const_int(bits, false), ty, "")?
                }
            },
        })
    }

    pub fn word(&self, value: u64) -> IntValue<'ctx> {
        self.symbols.context.i64_type().const_int(value, false)
    }

    /// The address of element `index` of an array at `base` whose elements take `stride` bytes.
    pub fn element(
        &self,
        base: PointerValue<'ctx>,
        index: IntValue<'ctx>,
        stride: u32,
    ) -> Result<PointerValue<'ctx>> {
        let ty = self.symbols.context.i8_type().array_type(stride);
        // SAFETY: building the instruction is sound for any array type and one index. MIR keeps the result in bounds.
        Ok(unsafe { self.builder.build_in_bounds_gep(ty, base, &[index], "") }?)
    }

    pub fn address(&mut self, address: Address) -> Result<PointerValue<'ctx>> {
        let base = match address.base {
            Base::Var(var) => self.value(var.into())?.into_pointer_value(),
            Base::Slot(slot) => self.slots[slot.index()],
            Base::Part(part) => self.symbols.parts[self.unit][part as usize]
                .as_global_value()
                .as_pointer_value(),
            Base::Symbol(id) => match self.symbols.find(self.unit, id)? {
                Found::Address(address) => address,
                Found::InTable { table, offset } => {
                    self.load_pointer(self.element(table, self.word(offset.into()), 1)?)?
                }
            },
        };
        if address.offset == 0 {
            Ok(base)
        } else {
            self.element(base, self.word(address.offset.into()), 1)
        }
    }

    fn load_pointer(&self, from: PointerValue<'ctx>) -> Result<PointerValue<'ctx>> {
        Ok(self
            .builder
            .build_load(self.symbols.scalar(Scalar::Ptr), from, "")?
            .into_pointer_value())
    }

    fn unpack(
        &self,
        result: Option<BasicValueEnum<'ctx>>,
        count: usize,
    ) -> Result<Vec<BasicValueEnum<'ctx>>> {
        match result {
            Some(BasicValueEnum::StructValue(all)) => (0..count as u32)
                .map(|index| Ok(self.builder.build_extract_value(all, index, "")?))
                .collect(),
            other => Ok(other.into_iter().collect()),
        }
    }

    fn give_back(&self, values: &[BasicValueEnum<'ctx>]) -> Result<()> {
        match values {
            [] => self.builder.build_return(None),
            [only] => self.builder.build_return(Some(only)),
            _ => self.builder.build_aggregate_return(values),
        }?;
        Ok(())
    }

    pub fn call(&mut self, call: &Call) -> Result<()> {
        let arguments = call
            .arguments
            .iter()
            .map(|&(operand, _)| Ok(self.value(operand)?.into()))
            .collect::<Result<Vec<BasicMetadataValueEnum>>>()?;
        let twin = match call.symbol(&self.symbols.units[self.unit].symbols) {
            Some(Symbol::Function(key)) => self
                .symbols
                .unit_indices
                .get(key)
                .and_then(|&unit| self.symbols.twins[unit]),
            _ => None,
        };
        let code = match (twin, call.callee) {
            (Some(twin), _) => twin.as_global_value().as_pointer_value(),
            (None, Callee::Direct(code)) => self.value(code)?.into_pointer_value(),
            (None, Callee::Cell(cell)) => {
                let cell = self.address(Base::Symbol(cell).into())?;
                self.load_pointer(cell)?
            }
        };
        let site = self.builder.build_indirect_call(
            self.symbols.call_type(self.source, call, twin.is_some()),
            code,
            &arguments,
            "",
        )?;
        for (position, &(_, passing)) in (0..).zip(&call.arguments) {
            for attribute in self.symbols.passing_attributes(passing) {
                site.add_attribute(AttributeLoc::Param(position), attribute);
            }
        }
        if self.fails && self.symbols.dwarf.is_some() {
            // Two failures that shared a call would have neither's line in a backtrace.
            site.add_attribute(AttributeLoc::Function, self.symbols.attribute("nomerge", 0));
        }
        if self.is_cold {
            for name in ["cold", "noinline"] {
                site.add_attribute(AttributeLoc::Function, self.symbols.attribute(name, 0));
            }
            // A function's checks must not keep it from being inlined, which is often what lets them be removed.
            let free = self
                .symbols
                .context
                .create_string_attribute("call-inline-cost", "-10");
            site.add_attribute(AttributeLoc::Function, free);
        }
        let mut results = self.unpack(
            site.try_as_basic_value().basic(),
            call.results.len() + usize::from(twin.is_some()),
        )?;
        let flag = twin.and_then(|_| results.pop());
        for (&var, value) in call.results.iter().zip(results) {
            self.assign(var, value)?;
        }
        let Some(landing) = call.landing else {
            return Ok(());
        };
        let transferring = match flag {
            Some(flag) => flag.into_int_value(),
            None => {
                let context = arguments[0].into_pointer_value();
                let target = self.load_pointer(self.element(
                    context,
                    self.word(offset!(Context.target).into()),
                    1,
                )?)?;
                self.builder.build_is_not_null(target, "")?
            }
        };
        let next = self.symbols.context.append_basic_block(self.function, "");
        let yes = Edge {
            to: self.block(landing)?,
            cold: true,
        };
        let no = Edge {
            to: next,
            cold: false,
        };
        self.branch(transferring, yes, no)?;
        self.builder.position_at_end(next);
        Ok(())
    }

    /// Each block comes with whether it is cold.
    fn branch(&self, condition: IntValue<'ctx>, yes: Edge<'ctx>, no: Edge<'ctx>) -> Result<()> {
        let context = self.symbols.context;
        let branch = self
            .builder
            .build_conditional_branch(condition, yes.to, no.to)?;
        if yes.cold != no.cold {
            let weight = |cold: bool| {
                context
                    .i32_type()
                    .const_int(if cold { 1 } else { 1 << 20 }, false)
                    .into()
            };
            let weights = context.metadata_node(&[
                context.metadata_string("branch_weights").into(),
                weight(yes.cold),
                weight(no.cold),
            ]);
            branch.set_metadata(weights, context.get_kind_id("prof"))?;
        }
        Ok(())
    }

    fn terminator(&mut self, end: &Terminator) -> Result<()> {
        let mut values = end
            .operands()
            .iter()
            .map(|&operand| self.value(operand))
            .collect::<Result<Vec<_>>>()?;
        match end {
            Terminator::Jump(to) => {
                _ = self.builder.build_unconditional_branch(self.block(*to)?)?
            }
            Terminator::Branch(_, yes, no) => {
                let value = values[0].into_int_value();
                let holds = self.builder.build_int_compare(
                    IntPredicate::NE,
                    value,
                    value.get_type().const_zero(),
                    "",
                )?;
                let side = |id: BlockId| {
                    anyhow::Ok(Edge {
                        to: self.block(id)?,
                        cold: self.source.blocks[id.index()].cold,
                    })
                };
                self.branch(holds, side(*yes)?, side(*no)?)?;
            }
            Terminator::Switch(_, cases, other) => {
                let value = values[0].into_int_value();
                let cases = cases
                    .iter()
                    .map(|&(bits, to)| {
                        Ok((value.get_type().const_int(bits, false), self.block(to)?))
                    })
                    .collect::<Result<Vec<_>>>()?;
                self.builder
                    .build_switch(value, self.block(*other)?, &cases)?;
            }
            Terminator::Return(_) | Terminator::Transfer => {
                if *end == Terminator::Transfer {
                    values.extend(
                        self.source
                            .results
                            .iter()
                            .map(|&scalar| self.symbols.scalar(scalar).const_zero()),
                    );
                }
                if self.is_twin {
                    values.push(
                        self.symbols
                            .context
                            .bool_type()
                            .const_int((*end == Terminator::Transfer).into(), false)
                            .as_basic_value_enum(),
                    );
                }
                self.give_back(&values)?;
            }
            Terminator::Unreachable => _ = self.builder.build_unreachable()?,
        }
        Ok(())
    }
}
