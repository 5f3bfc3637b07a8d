//! The System V calling convention, from both sides.

use flan_abi::offset;
use flan_mir::{Call, Callee, Operand, Passing, Scalar};

use super::operands::Memory;
use super::{Emitter, R11, RAX, RBP, RCX, RDI, RDX, RSI, RSP};

const ARGUMENT_REGISTERS: [u8; 6] = [RDI, RSI, RDX, RCX, 8, 9];
const FLOAT_ARGUMENTS: u8 = 8;
const PAGE: u32 = 4096;

#[derive(Clone, Copy)]
enum Passed {
    Integer(u8),
    Float(u8),
    /// At this distance from the first argument on the stack.
    Stack(i32),
}

fn assign(arguments: impl Iterator<Item = (Scalar, Passing)>) -> Vec<Passed> {
    let mut integers = ARGUMENT_REGISTERS.into_iter();
    let mut floats = 0..FLOAT_ARGUMENTS;
    let mut stack = 0;
    let place = |(scalar, passing): (Scalar, Passing)| {
        let (register, size) = match passing {
            Passing::OnStack(size) => (None, size.next_multiple_of(8)),
            _ if scalar.is_float() => (floats.next().map(Passed::Float), 8),
            _ => (integers.next().map(Passed::Integer), 8),
        };
        register.unwrap_or_else(|| {
            stack += size as i32;
            Passed::Stack(stack - size as i32)
        })
    };
    arguments.map(place).collect()
}

/// The register of each result.
fn assign_results(results: impl Iterator<Item = Scalar>) -> impl Iterator<Item = Passed> {
    let mut integers = [RAX, RDX].into_iter();
    let mut floats = 0..2;
    results.filter_map(move |scalar| {
        if scalar.is_float() {
            floats.next().map(Passed::Float)
        } else {
            integers.next().map(Passed::Integer)
        }
    })
}

impl Emitter<'_> {
    pub fn prologue(&mut self) {
        asm!(self; push rbp; mov rbp, rsp);
        // A large frame is touched a page at a time, so that it cannot step over the guard page.
        let pages = (self.frame.size / PAGE) as i32;
        let rest = (self.frame.size % PAGE) as i32;
        if pages > 0 {
            asm!(self; mov eax, pages);
            asm!(self; probe:; sub rsp, PAGE as i32; mov [rsp], eax; dec eax; jnz <probe);
        }
        asm!(self; sub rsp, rest);
        let source = self.source;
        let places = assign(
            source
                .parameters
                .iter()
                .map(|&(var, passing)| (source.vars[var.index()], passing)),
        );
        for (&(var, passing), place) in source.parameters.iter().zip(places) {
            match place {
                Passed::Integer(register) => self.set(var, register),
                Passed::Float(register) => self.set_float(var, register),
                Passed::Stack(at) => {
                    if let Passing::OnStack(_) = passing {
                        asm!(self; lea rax, [Rq(RBP) + 16 + at])
                    } else {
                        asm!(self; mov rax, [Rq(RBP) + 16 + at])
                    }
                    // A parameter is always in the frame, so a float can go by way of `rax` too.
                    self.set(var, RAX);
                }
            }
        }
    }

    pub fn epilogue(&mut self, values: &[Operand]) {
        let source = self.source;
        let results: Vec<_> = values
            .iter()
            .zip(assign_results(
                values.iter().map(|&value| source.scalar(value)),
            ))
            .collect();
        self.pass_in_registers(
            results
                .into_iter()
                .map(|(&value, place)| (value, Passing::Plain, place)),
        );
        asm!(self; leave; ret);
    }

    /// No value is in a register that another is passed in. Floats go first, since a constant one needs `rax`.
    fn pass_in_registers(
        &mut self,
        values: impl Iterator<Item = (Operand, Passing, Passed)> + Clone,
    ) {
        for (value, _, place) in values.clone() {
            if let Passed::Float(register) = place {
                self.float_into(value, register);
            }
        }
        for (value, passing, place) in values {
            if let Passed::Integer(register) = place {
                self.pass_integer(value, passing, register);
            }
        }
    }

    fn pass_integer(&mut self, value: Operand, passing: Passing, register: u8) {
        match passing {
            Passing::SignExtended | Passing::ZeroExtended => {
                self.extended(value, passing == Passing::SignExtended, register)
            }
            _ => self.integer_into(value, register),
        }
    }

    pub fn call(&mut self, call: &Call) {
        let source = self.source;
        let places = assign(
            call.arguments
                .iter()
                .map(|&(value, passing)| (source.scalar(value), passing)),
        );
        let arguments = call
            .arguments
            .iter()
            .zip(&places)
            .map(|(&(value, passing), &place)| (value, passing, place));
        for (value, passing, place) in arguments.clone() {
            match (place, passing) {
                (Passed::Stack(at), Passing::OnStack(size)) => {
                    let from = self.integer(value, RDX);
                    let to = Memory {
                        base: RSP,
                        offset: at,
                    };
                    let from = Memory {
                        base: from,
                        offset: 0,
                    };
                    self.copy(to, Some(from), size);
                }
                (Passed::Stack(at), _) if source.scalar(value).is_float() => {
                    let to = Memory {
                        base: RSP,
                        offset: at,
                    };
                    self.store_at(to, value);
                }
                (Passed::Stack(at), _) => {
                    self.pass_integer(value, passing, RAX);
                    asm!(self; mov [rsp + at], rax);
                }
                _ => {}
            }
        }
        self.pass_in_registers(arguments);
        let code = match call.callee {
            Callee::Direct(code) => self.integer(code, R11),
            Callee::Cell(cell) => {
                self.load_import(R11, cell);
                asm!(self; mov r11, [r11]);
                R11
            }
        };
        if call.fixed.is_some() {
            let floats = places
                .iter()
                .filter(|place| matches!(place, Passed::Float(_)));
            asm!(self; mov eax, floats.count() as i32);
        }
        asm!(self; call Rq(code));
        for (&var, place) in call.results.iter().zip(assign_results(
            call.results.iter().map(|var| source.vars[var.index()]),
        )) {
            match place {
                Passed::Float(register) => self.set_float(var, register),
                Passed::Integer(register) => self.set(var, register),
                Passed::Stack(_) => {}
            }
        }
        if let Some(landing) = call.landing {
            let context = self.integer(call.arguments[0].0, RCX);
            let landing = self.blocks[landing.index()];
            asm!(self; cmp QWORD [Rq(context) + offset!(Context.target) as i32], 0; jne =>landing);
        }
    }
}
