//! Runs MIR for macros and constants, with bounded steps, bounded memory and every access checked.

mod arithmetic;
mod libc;
mod memory;

pub use arithmetic::{binary, compare, unary};
use flan_abi::offset;
pub use memory::{Memory, Region};
use rustc_hash::FxHashMap;

use crate::*;

const MAX_CALL_DEPTH: usize = 100_000;
/// How often the host gets a chance to cancel.
const STEPS_BETWEEN_TICKS: u64 = 1 << 16;
/// Copying this many bytes counts as one step.
const BYTES_PER_STEP: usize = 64;
/// Function values are numbered from here, where no block of memory can be.
const FIRST_FUNCTION: u64 = 1 << 63;

/// Why a run ended early.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fault {
    OutOfSteps,
    OutOfMemory,
    TooDeep,
    BadMemory,
    /// A constant was written.
    ReadOnly,
    /// The host stopped it, and knows why.
    Host,
}

/// What the interpreter asks of whoever runs it. Units live for `'u`.
pub trait Host<'u> {
    fn unit(&mut self, key: &UnitKey) -> Result<&'u Unit, Fault>;
    /// The size of a global, if this code may use it.
    fn global(&mut self, path: &DefPath) -> Result<usize, Fault>;
    /// Runs a C function that the interpreter does not know.
    fn call(&mut self, name: &str, arguments: &[u64], memory: &mut Memory) -> Result<u64, Fault>;
    /// Called now and then during a long run.
    fn tick(&mut self);
}

/// A unit, and the addresses of those of its symbols that have been used.
struct Loaded<'u> {
    unit: &'u Unit,
    addresses: Vec<u64>,
}

enum Target<'u> {
    Part(usize, u32),
    /// Not loaded until it is called.
    Unloaded(&'u UnitKey, u32),
    C(&'u Name),
}

#[derive(Clone, Copy)]
struct Frame<'u> {
    unit: usize,
    function: &'u Function,
    block: &'u Block,
    next: usize,
    /// Where its variables start in `Machine::values`. The addresses of its slots follow them.
    values: usize,
    stack: u64,
}

pub struct Machine<'u> {
    pub memory: Memory,
    /// The steps left.
    pub fuel: u64,
    /// The context to pass as a function's first argument.
    pub context: u64,
    units: Vec<Loaded<'u>>,
    unit_indices: FxHashMap<&'u UnitKey, usize>,
    addresses: FxHashMap<&'u Symbol, u64>,
    targets: Vec<(Target<'u>, Option<&'u Symbol>)>,
    parts: FxHashMap<(usize, u32), u64>,
    values: Vec<u64>,
}

impl<'u> Machine<'u> {
    pub fn new(fuel: u64, memory_limit: usize) -> Result<Machine<'u>, Fault> {
        let mut memory = Memory::new(memory_limit);
        let context = memory.allocate(Region::Static, size_of::<flan_abi::Context>())?;
        Ok(Machine {
            memory,
            fuel,
            context,
            units: Vec::new(),
            unit_indices: FxHashMap::default(),
            addresses: FxHashMap::default(),
            targets: Vec::new(),
            parts: FxHashMap::default(),
            values: Vec::new(),
        })
    }

    /// The symbol that a function value stands for.
    pub fn function_symbol(&self, value: u64) -> Option<&'u Symbol> {
        self.targets
            .get(value.checked_sub(FIRST_FUNCTION)? as usize)?
            .1
    }

    /// Calls a unit's entry. Gives its scalar result, or 0.
    pub fn run(
        &mut self,
        host: &mut impl Host<'u>,
        unit: &'u Unit,
        arguments: &[u64],
    ) -> Result<u64, Fault> {
        let unit = self.load(unit);
        let mut callers: Vec<(Frame, &Call)> = Vec::new();
        let mut frame = self.enter(unit, 0, arguments)?;
        let mut arguments = Vec::new();
        loop {
            self.fuel = self.fuel.checked_sub(1).ok_or(Fault::OutOfSteps)?;
            if self.fuel.is_multiple_of(STEPS_BETWEEN_TICKS) {
                host.tick();
            }
            let instruction = frame.block.instructions.get(frame.next);
            frame.next += 1;
            match instruction {
                Some(Instruction::Call(call)) => {
                    arguments.clear();
                    for argument in &call.arguments {
                        arguments.push(self.value(host, &frame, argument.0)?);
                    }
                    let Callee::Direct(code) = call.callee else {
                        return Err(Fault::BadMemory);
                    };
                    let code = self.value(host, &frame, code)?;
                    match self.target(host, code)? {
                        Ok(_) if callers.len() == MAX_CALL_DEPTH => return Err(Fault::TooDeep),
                        Ok((unit, part)) => {
                            callers.push((frame, call));
                            frame = self.enter(unit, part, &arguments)?;
                        }
                        Err(name) => {
                            let result = self.call_c(host, name, &arguments)?;
                            self.finish_call(host, &mut frame, call, result)?;
                        }
                    }
                }
                Some(instruction) => self.execute(host, &frame, instruction)?,
                None => {
                    let Some(result) = self.end_block(host, &mut frame)? else {
                        continue;
                    };
                    self.values.truncate(frame.values);
                    self.memory.pop_frame(frame.stack);
                    let Some((caller, call)) = callers.pop() else {
                        return Ok(result);
                    };
                    frame = caller;
                    self.finish_call(host, &mut frame, call, result)?;
                }
            }
        }
    }

    fn load(&mut self, unit: &'u Unit) -> usize {
        *self.unit_indices.entry(&unit.key).or_insert_with(|| {
            self.units.push(Loaded {
                unit,
                addresses: vec![0; unit.symbols.len()],
            });
            self.units.len() - 1
        })
    }

    /// The part that a function value calls, or the name of a C function.
    fn target(
        &mut self,
        host: &mut impl Host<'u>,
        code: u64,
    ) -> Result<Result<(usize, u32), &'u Name>, Fault> {
        let index = code.wrapping_sub(FIRST_FUNCTION) as usize;
        Ok(match self.targets.get(index).ok_or(Fault::BadMemory)?.0 {
            Target::Part(unit, part) => Ok((unit, part)),
            Target::C(name) => Err(name),
            Target::Unloaded(key, part) => {
                let unit = self.load(host.unit(key)?);
                self.targets[index].0 = Target::Part(unit, part);
                Ok((unit, part))
            }
        })
    }

    fn enter(&mut self, unit: usize, part: u32, arguments: &[u64]) -> Result<Frame<'u>, Fault> {
        let function = &self.units[unit].unit.parts[part as usize];
        let size = function
            .slots
            .iter()
            .map(|&size| size as usize)
            .sum::<usize>();
        self.charge(size + 8 * function.vars.len())?;
        // Variables count against the limit too.
        let stack = self.memory.push_frame(size + 8 * function.vars.len())?;
        let values = self.values.len();
        self.values.resize(values + function.vars.len(), 0);
        let mut address = stack;
        for &size in &function.slots {
            self.values.push(address);
            address += u64::from(size);
        }
        for (parameter, &argument) in function.parameters.iter().zip(arguments) {
            self.values[values + parameter.0.index()] = argument;
        }
        Ok(Frame {
            unit,
            function,
            block: &function.blocks[0],
            next: 0,
            values,
            stack,
        })
    }

    fn charge(&mut self, bytes: usize) -> Result<(), Fault> {
        self.fuel = self
            .fuel
            .checked_sub((bytes / BYTES_PER_STEP) as u64)
            .ok_or(Fault::OutOfSteps)?;
        Ok(())
    }

    fn call_c(
        &mut self,
        host: &mut impl Host<'u>,
        name: &str,
        arguments: &[u64],
    ) -> Result<u64, Fault> {
        match libc::call(&mut self.memory, name, arguments)? {
            Some((result, bytes)) => self.charge(bytes).map(|()| result),
            None => host.call(name, arguments, &mut self.memory),
        }
    }

    fn finish_call(
        &mut self,
        host: &mut impl Host<'u>,
        frame: &mut Frame<'u>,
        call: &Call,
        result: u64,
    ) -> Result<(), Fault> {
        if let Some(to) = call.results.first() {
            self.values[frame.values + to.index()] =
                frame.function.vars[to.index()].truncate(result);
        }
        let Some(landing) = call.landing else {
            return Ok(());
        };
        let context = self.value(host, frame, call.arguments[0].0)?;
        let target = context + u64::from(offset!(Context.target));
        if self.memory.load(Scalar::Ptr, target)? != 0 {
            frame.block = &frame.function.blocks[landing.index()];
            frame.next = 0;
        }
        Ok(())
    }

    /// Follows the block's terminator. Gives the result if the function returns.
    fn end_block(
        &mut self,
        host: &mut impl Host<'u>,
        frame: &mut Frame<'u>,
    ) -> Result<Option<u64>, Fault> {
        let value = frame
            .block
            .end
            .operands()
            .first()
            .map_or(Ok(0), |&operand| self.value(host, frame, operand))?;
        let to = match &frame.block.end {
            Terminator::Jump(to) => to,
            Terminator::Branch(_, yes, _) if value != 0 => yes,
            Terminator::Branch(_, _, no) => no,
            Terminator::Switch(_, cases, other) => cases
                .iter()
                .find(|&&(number, _)| number == value)
                .map_or(other, |(_, to)| to),
            Terminator::Return(_) | Terminator::Transfer => return Ok(Some(value)),
            Terminator::Unreachable => return Err(Fault::BadMemory),
        };
        frame.block = &frame.function.blocks[to.index()];
        frame.next = 0;
        Ok(None)
    }

    #[inline]
    fn execute(
        &mut self,
        host: &mut impl Host<'u>,
        frame: &Frame<'u>,
        instruction: &Instruction,
    ) -> Result<(), Fault> {
        let scalar = |operand| frame.function.scalar(operand);
        let (to, result) = match *instruction {
            Instruction::Move(to, a) => (to, self.value(host, frame, a)?),
            Instruction::Unary(to, op, a) => (
                to,
                unary(
                    op,
                    scalar(to.into()),
                    scalar(a),
                    self.value(host, frame, a)?,
                ),
            ),
            Instruction::Binary(to, op, a, b) => (
                to,
                binary(
                    op,
                    scalar(a),
                    self.value(host, frame, a)?,
                    self.value(host, frame, b)?,
                ),
            ),
            Instruction::Compare(to, op, a, b) => (
                to,
                compare(
                    op,
                    scalar(a),
                    self.value(host, frame, a)?,
                    self.value(host, frame, b)?,
                )
                .into(),
            ),
            Instruction::Load(to, from) | Instruction::LoadVolatile(to, from) => {
                let from = self.address(host, frame, from)?;
                (to, self.memory.load(scalar(to.into()), from)?)
            }
            Instruction::Index {
                to,
                base,
                index,
                stride,
            } => {
                let distance = self.value(host, frame, index)?.wrapping_mul(stride.into());
                (to, self.address(host, frame, base)?.wrapping_add(distance))
            }
            Instruction::Atomic(ref atomic) => (
                atomic.to,
                self.atomic(host, frame, atomic, scalar(atomic.to.into()))?,
            ),
            // Only a dev build asks.
            Instruction::StackPointer(to) => (to, 0),
            Instruction::Store(to, value) | Instruction::Publish(to, value) => {
                let to = self.address(host, frame, to)?;
                let bits = self.value(host, frame, value)?;
                return self.memory.store(scalar(value), to, bits);
            }
            Instruction::Copy { to, from, size } => {
                let to = self.address(host, frame, to)?;
                let from = self.address(host, frame, from)?;
                self.charge(size as usize)?;
                return self.memory.copy(to, from, size as usize);
            }
            Instruction::Zero { to, size } => {
                let to = self.address(host, frame, to)?;
                self.charge(size as usize)?;
                return self
                    .memory
                    .bytes_mut(to, size as usize)
                    .map(|bytes| bytes.fill(0));
            }
            Instruction::Call(_) | Instruction::Pause | Instruction::Line(..) => return Ok(()),
        };
        self.values[frame.values + to.index()] = result;
        Ok(())
    }

    #[cold]
    fn atomic(
        &mut self,
        host: &mut impl Host<'u>,
        frame: &Frame<'u>,
        atomic: &Atomic,
        scalar: Scalar,
    ) -> Result<u64, Fault> {
        let at = self.address(host, frame, atomic.at)?;
        let old = self.memory.load(scalar, at)?;
        let mut operand = |index: usize| self.value(host, frame, atomic.operands[index]);
        let new = match atomic.op {
            AtomicOp::Add => scalar.truncate(old.wrapping_add(operand(0)?)),
            AtomicOp::Swap => operand(0)?,
            AtomicOp::CompareSwap if operand(0)? == old => operand(1)?,
            AtomicOp::Load | AtomicOp::CompareSwap => return Ok(old),
        };
        self.memory.store(scalar, at, new)?;
        Ok(old)
    }

    #[inline(always)]
    fn value(
        &mut self,
        host: &mut impl Host<'u>,
        frame: &Frame<'u>,
        operand: Operand,
    ) -> Result<u64, Fault> {
        match operand {
            Operand::Var(var) => Ok(self.values[frame.values + var.index()]),
            Operand::Const(_, bits) => Ok(bits),
            Operand::Address(address) => self.address(host, frame, address),
        }
    }

    #[inline]
    fn address(
        &mut self,
        host: &mut impl Host<'u>,
        frame: &Frame<'u>,
        address: Address,
    ) -> Result<u64, Fault> {
        let base = match address.base {
            Base::Var(var) => self.values[frame.values + var.index()],
            Base::Slot(slot) => {
                self.values[frame.values + frame.function.vars.len() + slot.index()]
            }
            Base::Symbol(id) => match self.units[frame.unit].addresses[id.index()] {
                0 => {
                    let found =
                        self.resolve(host, &self.units[frame.unit].unit.symbols[id.index()])?;
                    self.units[frame.unit].addresses[id.index()] = found;
                    found
                }
                known => known,
            },
            Base::Part(part) => *self.parts.entry((frame.unit, part)).or_insert_with(|| {
                self.targets.push((Target::Part(frame.unit, part), None));
                FIRST_FUNCTION + self.targets.len() as u64 - 1
            }),
        };
        Ok(base.wrapping_add(address.offset.into()))
    }

    fn resolve(&mut self, host: &mut impl Host<'u>, symbol: &'u Symbol) -> Result<u64, Fault> {
        if let Some(&address) = self.addresses.get(symbol) {
            return Ok(address);
        }
        let mut function = |target| {
            self.targets.push((target, Some(symbol)));
            FIRST_FUNCTION + self.targets.len() as u64 - 1
        };
        let address = match symbol {
            Symbol::Function(key) => function(Target::Unloaded(key, 0)),
            Symbol::Anonymous(key, part) => function(Target::Unloaded(key, *part)),
            Symbol::C(name) => function(Target::C(name)),
            Symbol::Global(key) => self.memory.allocate(Region::Static, host.global(key)?)?,
            Symbol::Type(_) | Symbol::Attention => self.memory.allocate(Region::Static, 8)?,
            Symbol::Cell(_) | Symbol::Sites(..) | Symbol::Invalidated => {
                return Err(Fault::BadMemory);
            }
            Symbol::Data(data) => {
                let mut bytes = data.bytes.clone();
                for (at, pointee) in &data.pointers {
                    bytes[*at as usize..][..8]
                        .copy_from_slice(&self.resolve(host, pointee)?.to_le_bytes());
                }
                self.memory.place(
                    if data.writable {
                        Region::Static
                    } else {
                        Region::ReadOnly
                    },
                    &bytes,
                )?
            }
        };
        self.addresses.insert(symbol, address);
        Ok(address)
    }
}
