//! Checks what the backends assume of a unit:
//!
//! - every slot, symbol, part and block that it names exists, and nothing jumps to the entry block;
//! - an address is based on a pointer, and operands have the types that their instruction needs;
//! - a call with a landing passes the context first, and a return gives the function's results.

use crate::*;

/// Describes the first fault in `unit`, which is always a bug in the compiler.
pub fn verify(unit: &Unit) -> Result<(), String> {
    for function in &unit.parts {
        let fail = |what: &dyn std::fmt::Display| Err(format!("bad MIR at `{what}` in\n{unit}"));
        for block in &function.blocks {
            let mut targets_exist = true;
            block.successors(|to| targets_exist &= to.0 != 0 && to.index() < function.blocks.len());
            if !targets_exist || !ends_well(function, &block.end) {
                return fail(&block.end);
            }
            for instruction in &block.instructions {
                let mut inputs_exist = true;
                instruction.inputs(|input| inputs_exist &= exists(unit, function, input));
                if !inputs_exist || !is_well_typed(function, instruction) {
                    return fail(instruction);
                }
            }
        }
    }
    Ok(())
}

fn exists(unit: &Unit, function: &Function, operand: Operand) -> bool {
    match operand {
        Operand::Var(var) => var.index() < function.vars.len(),
        Operand::Const(scalar, bits) => scalar.truncate(bits) == bits,
        Operand::Address(address) => match address.base {
            Base::Var(var) => function.vars.get(var.index()) == Some(&Scalar::Ptr),
            Base::Slot(slot) => slot.index() < function.slots.len(),
            Base::Symbol(symbol) => symbol.index() < unit.symbols.len(),
            Base::Part(part) => (part as usize) < unit.parts.len(),
        },
    }
}

fn is_well_typed(function: &Function, instruction: &Instruction) -> bool {
    let of = |operand| function.scalar(operand);
    let var = |var| of(Operand::Var(var));
    let is_pointer = |address: Address| of(address.into()) == Scalar::Ptr;
    let is_integer = |scalar: Scalar| !scalar.is_float() && scalar != Scalar::Ptr;
    match *instruction {
        Instruction::Move(to, from) => var(to) == of(from),
        Instruction::Unary(to, op, from) => match op {
            Unary::Negate | Unary::Sqrt | Unary::Abs => var(to) == of(from) && var(to).is_float(),
            Unary::SignExtend | Unary::ZeroExtend => is_integer(var(to)) && is_integer(of(from)),
            Unary::SignedToFloat | Unary::UnsignedToFloat => {
                var(to).is_float() && is_integer(of(from))
            }
            Unary::FloatToSigned | Unary::FloatToUnsigned => {
                is_integer(var(to)) && of(from).is_float()
            }
            Unary::FloatToFloat => var(to).is_float() && of(from).is_float() && var(to) != of(from),
            Unary::LiveMask => var(to) == Scalar::I64 && of(from) == Scalar::Ptr,
            Unary::Reinterpret => var(to).size() == of(from).size(),
        },
        Instruction::Binary(to, op, a, b) => {
            let allows_floats = matches!(
                op,
                Binary::Add | Binary::Subtract | Binary::Multiply | Binary::Divide
            );
            var(to) == of(a)
                && of(a) == of(b)
                && (is_integer(of(a)) || allows_floats && of(a).is_float())
        }
        Instruction::Compare(to, _, a, b) => var(to) == Scalar::I8 && of(a) == of(b),
        Instruction::Load(_, at) | Instruction::LoadVolatile(_, at) => is_pointer(at),
        Instruction::Atomic(ref atomic) => {
            let ty = var(atomic.to);
            is_integer(ty)
                && is_pointer(atomic.at)
                && atomic.operands.iter().all(|&value| of(value) == ty)
        }
        Instruction::StackPointer(to) => var(to) == Scalar::Ptr,
        Instruction::Store(at, _)
        | Instruction::Publish(at, _)
        | Instruction::Zero { to: at, .. } => is_pointer(at),
        Instruction::Index {
            to, base, index, ..
        } => var(to) == Scalar::Ptr && is_pointer(base) && of(index) == Scalar::I64,
        Instruction::Copy { to, from, .. } => is_pointer(to) && is_pointer(from),
        Instruction::Call(ref call) => {
            call.landing.is_none()
                || call.goes_outside
                || call
                    .arguments
                    .first()
                    .is_some_and(|&(operand, _)| of(operand) == Scalar::Ptr)
        }
        Instruction::Pause | Instruction::Line(..) => true,
    }
}

fn ends_well(function: &Function, end: &Terminator) -> bool {
    match end {
        Terminator::Branch(condition, ..) => function.scalar(*condition) == Scalar::I8,
        Terminator::Return(values) => values
            .iter()
            .map(|&value| function.scalar(value))
            .eq(function.results.iter().copied()),
        _ => true,
    }
}
