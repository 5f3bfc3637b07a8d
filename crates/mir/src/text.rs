//! MIR as text, for `flan emit` and for reading.

use std::fmt::{Display, Formatter, Result};

use crate::*;

fn list<T: Display>(items: impl IntoIterator<Item = T>) -> String {
    items
        .into_iter()
        .map(|item| item.to_string())
        .collect::<Vec<_>>()
        .join(", ")
}

fn passed(value: impl Display, passing: Passing) -> String {
    if passing == Passing::Plain {
        value.to_string()
    } else {
        format!("{value} {passing:?}")
    }
}

impl Display for Unit {
    fn fmt(&self, f: &mut Formatter) -> Result {
        writeln!(f, "unit {}", self.name)?;
        for (index, symbol) in self.symbols.iter().enumerate() {
            match symbol {
                Symbol::Data(data) => {
                    writeln!(f, "  @{index} = \"{}\"", data.bytes.escape_ascii())?
                }
                other => writeln!(f, "  @{index} = {other:?}")?,
            }
        }
        for (index, part) in self.parts.iter().enumerate() {
            write!(f, "part{index}{part}")?;
        }
        Ok(())
    }
}

impl Display for Function {
    fn fmt(&self, f: &mut Formatter) -> Result {
        let typed = |var: Var| format!("{var}: {:?}", self.vars[var.index()]);
        let parameters = list(
            self.parameters
                .iter()
                .map(|&(var, passing)| passed(typed(var), passing)),
        );
        writeln!(
            f,
            "({parameters}) -> {:?}, slots {:?}",
            self.results, self.slots
        )?;
        let reachable = self.reachable();
        for (index, block) in self.blocks.iter().enumerate() {
            if !reachable[index] {
                continue;
            }
            writeln!(f, "  b{index}:{}", if block.cold { " cold" } else { "" })?;
            for instruction in &block.instructions {
                match instruction.results() {
                    [] => writeln!(f, "    {instruction}")?,
                    results => writeln!(
                        f,
                        "    {} = {instruction}",
                        list(results.iter().copied().map(typed))
                    )?,
                }
            }
            writeln!(f, "    {}", block.end)?;
        }
        Ok(())
    }
}

impl Display for Instruction {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Instruction::Move(_, value) => write!(f, "{value}"),
            Instruction::Unary(_, op, a) => write!(f, "{op:?} {a}"),
            Instruction::Binary(_, op, a, b) => write!(f, "{op:?} {a}, {b}"),
            Instruction::Compare(_, op, a, b) => write!(f, "{op:?} {a}, {b}"),
            Instruction::Load(_, from) => write!(f, "[{from}]"),
            Instruction::LoadVolatile(_, from) => write!(f, "volatile [{from}]"),
            Instruction::Store(to, value) => write!(f, "[{to}] = {value}"),
            Instruction::Publish(to, value) => write!(f, "publish [{to}] = {value}"),
            Instruction::Atomic(atomic) => {
                let operands = list(atomic.operands.iter());
                write!(f, "atomic {:?} [{}] {operands}", atomic.op, atomic.at)
            }
            Instruction::Pause => write!(f, "pause"),
            Instruction::StackPointer(_) => write!(f, "stack pointer"),
            Instruction::Index {
                base,
                index,
                stride,
                ..
            } => write!(f, "{base} + {index} * {stride}"),
            Instruction::Copy { to, from, size } => write!(f, "copy {size} to {to} from {from}"),
            Instruction::Zero { to, size } => write!(f, "zero {size} at {to}"),
            Instruction::Line(at) => write!(f, "line {}:{}", at.line, at.column),
            Instruction::Call(call) => {
                match call.callee {
                    Callee::Direct(code) => write!(f, "call {code}")?,
                    Callee::Cell(cell) => write!(f, "call [@{}]", cell.0)?,
                }
                write!(
                    f,
                    "({})",
                    list(
                        call.arguments
                            .iter()
                            .map(|&(value, passing)| passed(value, passing))
                    )
                )?;
                call.landing
                    .map_or(Ok(()), |landing| write!(f, " landing {landing}"))
            }
        }
    }
}

impl Display for Terminator {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self {
            Terminator::Jump(to) => write!(f, "jump {to}"),
            Terminator::Branch(condition, yes, no) => {
                write!(f, "if {condition} then {yes} else {no}")
            }
            Terminator::Switch(value, cases, other) => {
                write!(
                    f,
                    "switch {value} [{}] else {other}",
                    list(cases.iter().map(|(n, to)| format!("{n}: {to}")))
                )
            }
            Terminator::Return(values) => write!(f, "return {}", list(values)),
            Terminator::Transfer => write!(f, "transfer"),
            Terminator::Unreachable => write!(f, "unreachable"),
        }
    }
}

impl Display for Operand {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match *self {
            Operand::Var(var) => write!(f, "{var}"),
            Operand::Const(Scalar::F32, bits) => write!(f, "{:?}", f32::from_bits(bits as u32)),
            Operand::Const(Scalar::F64, bits) => write!(f, "{:?}", f64::from_bits(bits)),
            Operand::Const(scalar, bits) => write!(f, "{}", scalar.sign_extend(bits)),
            Operand::Address(address) => write!(f, "{address}"),
        }
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut Formatter) -> Result {
        match self.base {
            Base::Var(var) => write!(f, "{var}")?,
            Base::Slot(slot) => write!(f, "s{}", slot.0)?,
            Base::Symbol(symbol) => write!(f, "@{}", symbol.0)?,
            Base::Part(part) => write!(f, "part{part}")?,
        }
        if self.offset == 0 {
            Ok(())
        } else {
            write!(f, "+{}", self.offset)
        }
    }
}

impl Display for Var {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, "v{}", self.0)
    }
}

impl Display for BlockId {
    fn fmt(&self, f: &mut Formatter) -> Result {
        write!(f, "b{}", self.0)
    }
}
