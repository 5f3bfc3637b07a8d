//! The direct x86-64 backend: one pass over MIR, for when code is wanted at once.
//!
//! A variable lives in the frame unless it stays inside one block and crosses no call, when it gets a register. Only
//! the low bits of a narrow integer mean anything, so an operation that could tell extends its operands first.
//! `rax`, `rcx`, `rdx`, `xmm0` and `xmm1` are scratch.

/// Assembles into an [`Emitter`].
macro_rules! asm {
    ($emitter:expr; $($code:tt)*) => {{
        #[allow(unused_imports)]
        use dynasmrt::{DynasmApi, DynasmLabelApi};
        #[allow(clippy::useless_conversion, clippy::unnecessary_cast)]
        { dynasmrt::dynasm!($emitter.out; .arch x64; $($code)*); }
    }};
}

mod atomics;
mod calls;
mod frame;
mod numbers;
mod operands;
pub(crate) mod unwind;

use anyhow::{Result, anyhow};
use dynasmrt::x64::X64Relocation;
use dynasmrt::{DynamicLabel, DynasmApi, VecAssembler};
use flan_mir::{BlockId, Function, Instruction, Operand, Scalar, Terminator, Unit};
use rayon::prelude::*;

use self::frame::Frame;
use self::numbers::Condition;
use crate::Image;
use crate::image::{PlacedFunction, PlacedLine, part_name};

const RAX: u8 = 0;
const RCX: u8 = 1;
const RDX: u8 = 2;
const RSP: u8 = 4;
const RBP: u8 = 5;
const RSI: u8 = 6;
const RDI: u8 = 7;
const R11: u8 = 11;

/// A longer copy or clear is a string instruction, which needs `rsi` and `rdi`.
const MAX_INLINE_BYTES: u32 = 128;

/// Fewer units than this are not worth waking other threads for.
const MIN_PARALLEL_UNITS: usize = 256;

struct Emitter<'a> {
    out: VecAssembler<X64Relocation>,
    /// The table entry of each of the unit's symbols.
    entries: &'a [u32],
    table_references: Vec<(u32, i64)>,
    parts: Vec<DynamicLabel>,
    source: &'a Function,
    frame: Frame,
    blocks: Vec<DynamicLabel>,
    /// Where the function starts in `out`.
    start: u32,
    lines: Vec<PlacedLine>,
}

pub(crate) fn compile(units: &[Unit]) -> Result<Image> {
    let mut image = Image::default();
    let entries: Vec<Vec<u32>> = units.iter().map(|unit| image.import(unit)).collect();
    let pieces: Result<Vec<Image>> = if units.len() < MIN_PARALLEL_UNITS {
        units.iter().zip(&entries).map(compile_unit).collect()
    } else {
        units.par_iter().zip(&entries).map(compile_unit).collect()
    };
    for piece in pieces? {
        let start = image.code.len() as u32;
        image.code.extend(piece.code);
        image.table_references.extend(
            piece
                .table_references
                .into_iter()
                .map(|(at, addend)| (start + at, addend)),
        );
        image
            .functions
            .extend(piece.functions.into_iter().map(|function| PlacedFunction {
                start: start + function.start,
                ..function
            }));
    }
    Ok(image)
}

fn compile_unit((unit, entries): (&Unit, &Vec<u32>)) -> Result<Image> {
    let mut out = VecAssembler::new(0);
    let parts = unit.parts.iter().map(|_| out.new_dynamic_label()).collect();
    let mut emitter = Emitter {
        out,
        entries,
        table_references: Vec::new(),
        parts,
        source: &unit.parts[0],
        frame: Frame::default(),
        blocks: Vec::new(),
        start: 0,
        lines: Vec::new(),
    };
    let mut functions = Vec::new();
    for (index, part) in unit.parts.iter().enumerate() {
        let start = emitter.out.offset().0 as u32;
        emitter.start = start;
        emitter.source = part;
        emitter.frame =
            Frame::new(part).ok_or_else(|| anyhow!("`{}` needs over 1 GB of stack", unit.name))?;
        emitter.function(index);
        functions.push(PlacedFunction {
            name: part_name(unit, index),
            start,
            size: emitter.out.offset().0 as u32 - start,
            lines: std::mem::take(&mut emitter.lines),
        });
        emitter.out.align(16, 0xcc);
    }
    Ok(Image {
        code: emitter.out.finalize()?,
        table_references: emitter.table_references,
        functions,
        ..Image::default()
    })
}

impl Emitter<'_> {
    fn function(&mut self, part: usize) {
        let source = self.source;
        let label = self.parts[part];
        self.blocks = source
            .blocks
            .iter()
            .map(|_| self.out.new_dynamic_label())
            .collect();
        asm!(self; =>label);
        self.prologue();
        let order = block_order(source);
        for (position, id) in order.iter().enumerate() {
            let block = &source.blocks[id.index()];
            let label = self.blocks[id.index()];
            asm!(self; =>label);
            // A jump cannot fault, so it needs no line to come between it and its comparison.
            let all = match &block.instructions[..] {
                [rest @ .., Instruction::Line(_)] => rest,
                all => all,
            };
            let (instructions, condition) = match (all.split_last(), &block.end) {
                // The flags can be branched on directly.
                (
                    Some((&Instruction::Compare(to, op, a, b), rest)),
                    &Terminator::Branch(Operand::Var(tested), ..),
                ) if to == tested && self.frame.is_block_local(to) => (rest, Some((op, a, b))),
                _ => (all, None),
            };
            for instruction in instructions {
                self.instruction(instruction);
            }
            let condition = condition.map(|(op, a, b)| self.compare(op, a, b));
            self.terminator(&block.end, condition, order.get(position + 1).copied());
        }
    }

    fn instruction(&mut self, instruction: &Instruction) {
        match *instruction {
            Instruction::Move(to, value) if self.source.scalar(value).is_float() => {
                let register = self.float(value, self.float_target(to));
                self.set_float(to, register);
            }
            Instruction::Move(to, value) => {
                let register = self.integer(value, self.target(to));
                self.set(to, register);
            }
            Instruction::Unary(to, op, value) => self.unary(to, op, value),
            Instruction::Binary(to, op, a, b) => self.binary(to, op, a, b),
            Instruction::Compare(to, op, a, b) => {
                let condition = self.compare(op, a, b);
                self.set_condition(condition);
                self.set(to, RAX);
            }
            Instruction::Load(to, from) | Instruction::LoadVolatile(to, from) => {
                self.load(to, from)
            }
            Instruction::Store(to, value) | Instruction::Publish(to, value) => {
                self.store(to, value)
            }
            Instruction::Atomic(ref atomic) => self.atomic(atomic),
            Instruction::Pause => asm!(self; pause),
            Instruction::StackPointer(to) => self.set(to, RSP),
            Instruction::Index {
                to,
                base,
                index,
                stride,
            } => {
                let index = self.integer(index, RCX);
                let target = self.target(to);
                let operands::Memory { base, offset } = self.memory(base, RAX);
                match stride {
                    1 => asm!(self; lea Rq(target), [Rq(base) + Rq(index) * 1 + offset]),
                    4 => asm!(self; lea Rq(target), [Rq(base) + Rq(index) * 4 + offset]),
                    8 => asm!(self; lea Rq(target), [Rq(base) + Rq(index) * 8 + offset]),
                    _ => {
                        asm!(self; mov edx, stride as i32; imul rdx, Rq(index));
                        asm!(self; lea Rq(target), [Rq(base) + rdx * 1 + offset])
                    }
                }
                self.set(to, target);
            }
            Instruction::Copy { to, from, size } => {
                let to = self.memory(to, RAX);
                let from = self.memory(from, RDX);
                self.copy(to, Some(from), size);
            }
            Instruction::Zero { to, size } => {
                let to = self.memory(to, RAX);
                self.copy(to, None, size);
            }
            Instruction::Call(ref call) => self.call(call),
            Instruction::Line(at) => {
                let offset = self.out.offset().0 as u32 - self.start;
                self.lines.push(PlacedLine { offset, at });
            }
        }
    }

    fn jump(&mut self, to: BlockId, next: Option<BlockId>) {
        if Some(to) != next {
            let label = self.blocks[to.index()];
            asm!(self; jmp =>label);
        }
    }

    fn terminator(
        &mut self,
        end: &Terminator,
        condition: Option<Condition>,
        next: Option<BlockId>,
    ) {
        match *end {
            Terminator::Jump(to) => self.jump(to, next),
            Terminator::Branch(value, yes, no) => {
                let condition = condition.unwrap_or_else(|| {
                    self.compare(
                        flan_mir::Comparison::NotEqual,
                        value,
                        Operand::Const(Scalar::I8, 0),
                    )
                });
                let (condition, taken, other) = if Some(yes) == next {
                    (condition.negated(), no, yes)
                } else {
                    (condition, yes, no)
                };
                self.jump_if(condition, self.blocks[taken.index()]);
                self.jump(other, next);
            }
            Terminator::Switch(value, ref cases, other) => {
                for &(bits, to) in cases {
                    let condition = self.compare(
                        flan_mir::Comparison::Equal,
                        value,
                        Operand::Const(self.source.scalar(value), bits),
                    );
                    self.jump_if(condition, self.blocks[to.index()]);
                }
                self.jump(other, next);
            }
            Terminator::Return(ref values) => self.epilogue(values),
            Terminator::Transfer => self.epilogue(&[]),
            Terminator::Unreachable => asm!(self; ud2),
        }
    }
}

/// The blocks that can be reached, each followed where possible by its likely successor, and the cold ones last.
fn block_order(function: &Function) -> Vec<BlockId> {
    let mut seen = vec![false; function.blocks.len()];
    let mut order = Vec::new();
    let mut hot = vec![BlockId(0)];
    let mut cold = Vec::new();
    while let Some(id) = hot.pop().or_else(|| cold.pop()) {
        if !std::mem::replace(&mut seen[id.index()], true) {
            order.push(id);
            let first = hot.len();
            function.blocks[id.index()].successors(|next| {
                if function.blocks[next.index()].cold {
                    cold.push(next)
                } else {
                    hot.push(next)
                }
            });
            hot[first..].reverse();
        }
    }
    order
}
