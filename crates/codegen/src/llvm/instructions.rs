//! Translates instructions.

use anyhow::{Context, Result};
use flan_mir::{Binary, Comparison, Instruction, Scalar, Unary};
use inkwell::intrinsics::Intrinsic;
use inkwell::types::BasicTypeEnum;
use inkwell::values::{BasicMetadataValueEnum, BasicValue, BasicValueEnum, InstructionOpcode};
use inkwell::{FloatPredicate, IntPredicate};

use super::function::Translator;

impl<'ctx> Translator<'_, '_, 'ctx> {
    pub fn instruction(&mut self, instruction: &Instruction) -> Result<()> {
        let (to, value) = match *instruction {
            Instruction::Move(to, value) => (to, self.value(value)?),
            Instruction::Unary(to, op, value) => {
                let value = self.value(value)?;
                (to, self.unary(op, value, self.source.vars[to.index()])?)
            }
            Instruction::Binary(to, op, a, b) => {
                let a = self.value(a)?;
                let b = self.value(b)?;
                (
                    to,
                    self.builder
                        .build_binop(opcode(op, a.is_float_value()), a, b, "")?,
                )
            }
            Instruction::Compare(to, op, a, b) => {
                let a = self.value(a)?;
                let b = self.value(b)?;
                (to, self.compare(op, a, b)?)
            }
            Instruction::Load(to, from) | Instruction::LoadVolatile(to, from) => {
                let from = self.address(from)?;
                let value = self.builder.build_load(
                    self.symbols.scalar(self.source.vars[to.index()]),
                    from,
                    "",
                )?;
                if let Instruction::LoadVolatile(..) = instruction {
                    value
                        .as_instruction_value()
                        .context("a load is an instruction")?
                        .set_volatile(true)?;
                }
                (to, value)
            }
            Instruction::Index {
                to,
                base,
                index,
                stride,
            } => {
                let base = self.address(base)?;
                let index = self.value(index)?.into_int_value();
                (to, self.element(base, index, stride)?.into())
            }
            Instruction::Store(to, value) => {
                let to = self.address(to)?;
                let value = self.value(value)?;
                return Ok(_ = self.builder.build_store(to, value)?);
            }
            Instruction::Publish(to, value) => return self.publish(to, value),
            Instruction::Atomic(ref atomic) => (atomic.to, self.atomic(atomic)?),
            Instruction::Pause => return self.pause(),
            Instruction::StackPointer(to) => (to, self.stack_pointer()?),
            Instruction::Copy { to, from, size } => {
                let to = self.address(to)?;
                let from = self.address(from)?;
                return Ok(_ =
                    self.builder
                        .build_memcpy(to, 1, from, 1, self.word(size.into()))?);
            }
            Instruction::Zero { to, size } => {
                let to = self.address(to)?;
                return Ok(_ = self.builder.build_memset(
                    to,
                    1,
                    self.symbols.context.i8_type().const_zero(),
                    self.word(size.into()),
                )?);
            }
            Instruction::Call(ref call) => return self.call(call),
            Instruction::Line(at) => {
                let dwarf = self
                    .symbols
                    .dwarf
                    .as_ref()
                    .context("a program with lines has debugging tables")?;
                self.builder
                    .set_current_debug_location(dwarf.location(&self.scopes, at));
                return Ok(());
            }
        };
        self.assign(to, value)
    }

    pub fn call_intrinsic(
        &self,
        name: &str,
        types: &[BasicTypeEnum<'ctx>],
        arguments: &[BasicMetadataValueEnum<'ctx>],
    ) -> Result<Option<BasicValueEnum<'ctx>>> {
        let function = Intrinsic::find(name)
            .and_then(|found| found.get_declaration(self.symbols.module, types))
            .context("LLVM lacks an intrinsic")?;
        let call = self.builder.build_call(function, arguments, "")?;
        Ok(call.try_as_basic_value().basic())
    }

    /// The same for one that has a result.
    pub fn intrinsic(
        &self,
        name: &str,
        types: &[BasicTypeEnum<'ctx>],
        arguments: &[BasicMetadataValueEnum<'ctx>],
    ) -> Result<BasicValueEnum<'ctx>> {
        self.call_intrinsic(name, types, arguments)?
            .context("an intrinsic has no result")
    }

    fn unary(
        &self,
        op: Unary,
        value: BasicValueEnum<'ctx>,
        to: Scalar,
    ) -> Result<BasicValueEnum<'ctx>> {
        let builder = &self.builder;
        let ty = self.symbols.scalar(to);
        let cast = |opcode| Ok(builder.build_cast(opcode, value, ty, "")?);
        match op {
            Unary::Negate => Ok(builder
                .build_float_neg(value.into_float_value(), "")?
                .into()),
            Unary::LiveMask => self.live_mask(value),
            Unary::Sqrt => self.intrinsic("llvm.sqrt", &[ty], &[value.into()]),
            Unary::Abs => self.intrinsic("llvm.fabs", &[ty], &[value.into()]),
            Unary::SignExtend | Unary::ZeroExtend => Ok(builder
                .build_int_cast_sign_flag(
                    value.into_int_value(),
                    ty.into_int_type(),
                    op == Unary::SignExtend,
                    "",
                )?
                .into()),
            Unary::SignedToFloat => cast(InstructionOpcode::SIToFP),
            Unary::UnsignedToFloat => cast(InstructionOpcode::UIToFP),
            Unary::FloatToSigned => {
                self.intrinsic("llvm.fptosi.sat", &[ty, value.get_type()], &[value.into()])
            }
            Unary::FloatToUnsigned => {
                self.intrinsic("llvm.fptoui.sat", &[ty, value.get_type()], &[value.into()])
            }
            Unary::FloatToFloat => Ok(builder
                .build_float_cast(value.into_float_value(), ty.into_float_type(), "")?
                .into()),
            Unary::Reinterpret if value.is_pointer_value() => cast(InstructionOpcode::PtrToInt),
            Unary::Reinterpret if to == Scalar::Ptr => cast(InstructionOpcode::IntToPtr),
            Unary::Reinterpret => cast(InstructionOpcode::BitCast),
        }
    }

    fn compare(
        &self,
        op: Comparison,
        a: BasicValueEnum<'ctx>,
        b: BasicValueEnum<'ctx>,
    ) -> Result<BasicValueEnum<'ctx>> {
        let (integers, floats) = match op {
            Comparison::Equal => (IntPredicate::EQ, FloatPredicate::OEQ),
            Comparison::NotEqual => (IntPredicate::NE, FloatPredicate::UNE),
            Comparison::Less => (IntPredicate::SLT, FloatPredicate::OLT),
            Comparison::LessOrEqual => (IntPredicate::SLE, FloatPredicate::OLE),
            Comparison::Below => (IntPredicate::ULT, FloatPredicate::OLT),
            Comparison::BelowOrEqual => (IntPredicate::ULE, FloatPredicate::OLE),
        };
        let holds = match (a, b) {
            (BasicValueEnum::FloatValue(a), BasicValueEnum::FloatValue(b)) => {
                self.builder.build_float_compare(floats, a, b, "")
            }
            (BasicValueEnum::PointerValue(a), BasicValueEnum::PointerValue(b)) => {
                self.builder.build_int_compare(integers, a, b, "")
            }
            _ => {
                self.builder
                    .build_int_compare(integers, a.into_int_value(), b.into_int_value(), "")
            }
        }?;
        Ok(self
            .builder
            .build_int_z_extend(holds, self.symbols.context.i8_type(), "")?
            .into())
    }
}

fn opcode(op: Binary, is_float: bool) -> InstructionOpcode {
    use InstructionOpcode::*;
    match (op, is_float) {
        (Binary::Add, true) => FAdd,
        (Binary::Subtract, true) => FSub,
        (Binary::Multiply, true) => FMul,
        (Binary::Divide, true) => FDiv,
        (Binary::Add, _) => Add,
        (Binary::Subtract, _) => Sub,
        (Binary::Multiply, _) => Mul,
        (Binary::Divide, _) => SDiv,
        (Binary::Remainder, _) => SRem,
        (Binary::DivideUnsigned, _) => UDiv,
        (Binary::RemainderUnsigned, _) => URem,
        (Binary::And, _) => And,
        (Binary::Or, _) => Or,
        (Binary::Xor, _) => Xor,
        (Binary::ShiftLeft, _) => Shl,
        (Binary::ShiftRight, _) => AShr,
        (Binary::ShiftRightUnsigned, _) => LShr,
    }
}
