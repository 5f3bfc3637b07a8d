//! A dev build's test of whether memory is live.
//!
//! While LLVM optimises, the test is a call of a function that only reads, and that is tagged as reading
//! what no store writes. So tests of
//! one pointer become one, and leave a loop that calls nothing. Only afterwards does it become a read of the shadow.

use anyhow::{Context, Result, anyhow};
use flan_abi::heap;
use inkwell::attributes::{Attribute, AttributeLoc};
use inkwell::module::{Linkage, Module};
use inkwell::passes::PassBuilderOptions;
use inkwell::targets::TargetMachine;
use inkwell::values::{
    AnyValueEnum, BasicValue, BasicValueEnum, CallSiteValue, FunctionValue, InstructionOpcode,
    InstructionValue, IntValue,
};
use inkwell::{AddressSpace, IntPredicate};

use super::function::Translator;

const NAME: &str = "flan.live_mask";
/// `memory(argmem: read)`, which is the only sort of reading call that LLVM moves out of a loop with stores.
const READS_ARGUMENT: u64 = 1;

fn kind(name: &str) -> u32 {
    Attribute::get_named_enum_kind_id(name)
}

impl<'ctx> Translator<'_, '_, 'ctx> {
    fn declare_live_mask(&self) -> FunctionValue<'ctx> {
        let context = self.symbols.context;
        let pointer = context.ptr_type(AddressSpace::default());
        let ty = context.i64_type().fn_type(&[pointer.into()], false);
        let function = self.symbols.module.add_function(NAME, ty, None);
        let add = |place, name, value| {
            function.add_attribute(place, self.symbols.attribute(name, value));
        };
        add(AttributeLoc::Function, "memory", READS_ARGUMENT);
        for name in ["speculatable", "nounwind", "willreturn", "nosync"] {
            add(AttributeLoc::Function, name, 0);
        }
        add(AttributeLoc::Param(0), "nocapture", 0);
        function
    }

    pub fn live_mask(&self, pointer: BasicValueEnum<'ctx>) -> Result<BasicValueEnum<'ctx>> {
        let declared = self.symbols.module.get_function(NAME);
        let function = declared.unwrap_or_else(|| self.declare_live_mask());
        let call = self.builder.build_call(function, &[pointer.into()], "")?;
        call.try_as_basic_value()
            .basic()
            .context("a mask is a value")
    }
}

fn run(module: &Module, machine: &TargetMachine, passes: &str) -> Result<()> {
    let outcome = module.run_passes(passes, machine, PassBuilderOptions::create());
    outcome.map_err(|error| anyhow!("{error}"))
}

fn calls(function: FunctionValue) -> Vec<InstructionValue> {
    let first = function.as_global_value().as_pointer_value();
    let uses = std::iter::successors(first.get_first_use(), |own| own.get_next_use());
    let instruction = |user| match user {
        AnyValueEnum::IntValue(value) => value.as_instruction(),
        _ => None,
    };
    uses.filter_map(|own| instruction(own.get_user())).collect()
}

fn first_operand(instruction: InstructionValue) -> Option<BasicValueEnum> {
    instruction.get_operand(0)?.value()
}

/// Tells LLVM that only a call or a poll can change what the test reads.
fn set_stores_apart(module: &Module, test: FunctionValue) -> Result<()> {
    let context = module.get_context();
    let root = context.metadata_node(&[context.metadata_string("flan").into()]);
    let tag = |name: &str| {
        let ty = context.metadata_node(&[context.metadata_string(name).into(), root.into()]);
        context.metadata_node(&[ty.into(), ty.into(), context.i64_type().const_zero().into()])
    };
    let (data, shadow) = (tag("data"), tag("shadow"));
    let tbaa = context.get_kind_id("tbaa");
    for block in module
        .get_functions()
        .flat_map(|function| function.get_basic_blocks())
    {
        for instruction in block.get_instructions() {
            let callee = CallSiteValue::try_from(instruction)
                .ok()
                .and_then(CallSiteValue::get_called_fn_value);
            let is_copy =
                callee.is_some_and(|callee| callee.get_name().to_bytes().starts_with(b"llvm.mem"));
            if callee == Some(test) {
                instruction.set_metadata(shadow, tbaa)?;
            } else if is_copy || instruction.get_opcode() == InstructionOpcode::Store {
                instruction.set_metadata(data, tbaa)?;
            }
        }
    }
    Ok(())
}

/// A block is freed whole, so the test of an element or a field becomes that of what it is part of. One of a stack slot
/// goes, or the slot could not be kept in registers.
pub(super) fn test_whole_blocks(module: &Module, machine: &TargetMachine) -> Result<()> {
    let Some(function) = module.get_function(NAME) else {
        return Ok(());
    };
    run(module, machine, "function(sroa)")?;
    let live = module.get_context().i64_type().const_all_ones();
    for call in calls(function) {
        while let Some(source) =
            first_operand(call).and_then(|own| own.into_pointer_value().as_instruction())
        {
            match source.get_opcode() {
                InstructionOpcode::GetElementPtr => {
                    call.set_operand(0, first_operand(source).context("an element has a base")?);
                }
                InstructionOpcode::Alloca => {
                    let mask = IntValue::try_from(call).ok();
                    mask.context("a mask is an integer")?
                        .replace_all_uses_with(live);
                    call.erase_from_basic_block();
                    break;
                }
                _ => break,
            }
        }
    }
    set_stores_apart(module, function)
}

/// Gives the test its code, and puts that in place of each call.
pub(super) fn spell_out(module: &Module, machine: &TargetMachine) -> Result<()> {
    let Some(function) = module.get_function(NAME) else {
        return Ok(());
    };
    let context = module.get_context();
    let builder = context.create_builder();
    builder.position_at_end(context.append_basic_block(function, ""));
    let word = context.i64_type();
    let number = |value: usize| word.const_int(value as u64, false);
    let pointer = function.get_first_param().context("it takes a pointer")?;
    let pointer = pointer.into_pointer_value();
    let address = builder.build_ptr_to_int(pointer, word, "")?;
    let shifted = |bits: u32| builder.build_right_shift(address, number(bits as usize), false, "");
    let granule = builder.build_and(
        shifted(heap::GRANULE_BITS)?,
        number(heap::SHADOW_BYTES - 1),
        "",
    )?;
    let shadow = builder.build_int_add(granule, number(heap::SHADOW), "")?;
    let shadow = builder.build_int_to_ptr(shadow, pointer.get_type(), "")?;
    let byte = builder
        .build_load(context.i8_type(), shadow, "")?
        .into_int_value();
    let is_marked =
        builder.build_int_compare(IntPredicate::SLT, byte, context.i8_type().const_zero(), "")?;
    let [live, unmarked, dead] = [""; 3].map(|name| context.append_basic_block(function, name));
    let branch = |condition, yes, no| -> Result<()> {
        let weight = |weight| context.i32_type().const_int(weight, false).into();
        let weights = context.metadata_node(&[
            context.metadata_string("branch_weights").into(),
            weight(1000),
            weight(1),
        ]);
        let branch = builder.build_conditional_branch(condition, yes, no)?;
        Ok(branch.set_metadata(weights, context.get_kind_id("prof"))?)
    };
    branch(is_marked, live, unmarked)?;
    builder.position_at_end(unmarked);
    let range = number(heap::START >> heap::RANGE_BITS);
    let is_outside =
        builder.build_int_compare(IntPredicate::NE, shifted(heap::RANGE_BITS)?, range, "")?;
    branch(is_outside, live, dead)?;
    builder.position_at_end(live);
    builder.build_return(Some(&word.const_all_ones()))?;
    builder.position_at_end(dead);
    builder.build_return(Some(&word.const_zero()))?;

    function.remove_enum_attribute(AttributeLoc::Function, kind("memory"));
    function.remove_enum_attribute(AttributeLoc::Param(0), kind("nocapture"));
    let inline = context.create_enum_attribute(kind("alwaysinline"), 0);
    function.add_attribute(AttributeLoc::Function, inline);
    function.set_linkage(Linkage::Internal);
    run(
        module,
        machine,
        "always-inline,function(jump-threading,instsimplify)",
    )
}
