//! Getting operands into registers, and values to and from memory.

use dynasmrt::DynasmApi;
use flan_mir::{Address, Base, Operand, Scalar, SymbolId, Var};

use super::frame::Location;
use super::{Emitter, MAX_INLINE_BYTES, RAX, RBP, RCX};

/// A base register and a distance from it.
#[derive(Clone, Copy)]
pub(super) struct Memory {
    pub base: u8,
    pub offset: i32,
}

impl Memory {
    fn plus(self, bytes: u32) -> Memory {
        Memory {
            offset: self.offset + bytes as i32,
            ..self
        }
    }
}

impl Emitter<'_> {
    /// The register in which to compute a variable's value.
    pub fn target(&self, var: Var) -> u8 {
        if let Location::Register(register) = self.frame.vars[var.index()] {
            register
        } else {
            RAX
        }
    }

    /// `xmm0` has the same number as `rax`.
    pub fn float_target(&self, var: Var) -> u8 {
        self.target(var)
    }

    pub fn set(&mut self, var: Var, from: u8) {
        match self.frame.vars[var.index()] {
            Location::Register(to) if to == from => {}
            Location::Register(to) => asm!(self; mov Rq(to), Rq(from)),
            Location::Frame(at) if let Ok(near) = i8::try_from(at) => {
                asm!(self; mov [BYTE rbp + near], Rq(from))
            }
            Location::Frame(at) => asm!(self; mov [rbp + at], Rq(from)),
        }
    }

    pub fn set_float(&mut self, var: Var, from: u8) {
        match self.frame.vars[var.index()] {
            Location::Register(to) if to == from => {}
            Location::Register(to) => asm!(self; movaps Rx(to), Rx(from)),
            Location::Frame(at) => asm!(self; movsd QWORD [rbp + at], Rx(from)),
        }
    }

    pub fn load_import(&mut self, to: u8, symbol: SymbolId) {
        asm!(self; mov Rq(to), [rip + 0]);
        self.table_references.push((
            self.out.offset().0 as u32 - 4,
            8 * i64::from(self.entries[symbol.index()]) - 4,
        ));
    }

    /// An address as a memory operand, using `scratch` if its base is in no register.
    pub fn memory(&mut self, address: Address, scratch: u8) -> Memory {
        let mut offset = address.offset as i32;
        let base = match address.base {
            Base::Slot(slot) => {
                offset += self.frame.slots[slot.index()];
                RBP
            }
            Base::Var(var) => self.integer(var.into(), scratch),
            Base::Symbol(symbol) => {
                self.load_import(scratch, symbol);
                scratch
            }
            Base::Part(part) => {
                let label = self.parts[part as usize];
                asm!(self; lea Rq(scratch), [=>label]);
                scratch
            }
        };
        Memory { base, offset }
    }

    /// The register that holds an integer or pointer: its own, or `scratch`.
    pub fn integer(&mut self, operand: Operand, scratch: u8) -> u8 {
        match operand {
            Operand::Var(var) => match self.frame.vars[var.index()] {
                Location::Register(register) => return register,
                Location::Frame(at) if let Ok(near) = i8::try_from(at) => {
                    asm!(self; mov Rq(scratch), [BYTE rbp + near])
                }
                Location::Frame(at) => asm!(self; mov Rq(scratch), [rbp + at]),
            },
            Operand::Const(_, bits) if bits <= u32::MAX.into() => {
                asm!(self; mov Rd(scratch), bits as i32)
            }
            Operand::Const(_, bits) => asm!(self; mov Rq(scratch), QWORD bits as i64),
            Operand::Address(address) => match self.memory(address, scratch) {
                Memory { base, offset: 0 } if base == scratch => {}
                Memory { base, offset } => asm!(self; lea Rq(scratch), [Rq(base) + offset]),
            },
        }
        scratch
    }

    pub fn integer_into(&mut self, operand: Operand, to: u8) {
        let from = self.integer(operand, to);
        if from != to {
            asm!(self; mov Rq(to), Rq(from));
        }
    }

    /// Puts an integer in `to`, extended to 64 bits.
    pub fn extended(&mut self, operand: Operand, signed: bool, to: u8) {
        let from = self.integer(operand, to);
        match (self.source.scalar(operand), signed) {
            (Scalar::I8, true) => asm!(self; movsx Rq(to), Rb(from)),
            (Scalar::I8, false) => asm!(self; movzx Rd(to), Rb(from)),
            (Scalar::I16, true) => asm!(self; movsx Rq(to), Rw(from)),
            (Scalar::I16, false) => asm!(self; movzx Rd(to), Rw(from)),
            (Scalar::I32, true) => asm!(self; movsxd Rq(to), Rd(from)),
            (Scalar::I32, false) => asm!(self; mov Rd(to), Rd(from)),
            _ if from == to => {}
            _ => asm!(self; mov Rq(to), Rq(from)),
        }
    }

    /// The register that holds a float: its own, or `scratch`. A constant passes through `rax`.
    pub fn float(&mut self, operand: Operand, scratch: u8) -> u8 {
        match operand {
            Operand::Var(var) => match self.frame.vars[var.index()] {
                Location::Register(register) => return register,
                Location::Frame(at) => asm!(self; movsd Rx(scratch), QWORD [rbp + at]),
            },
            _ => {
                self.integer(operand, RAX);
                asm!(self; movq Rx(scratch), rax);
            }
        }
        scratch
    }

    pub fn float_into(&mut self, operand: Operand, to: u8) {
        let from = self.float(operand, to);
        if from != to {
            asm!(self; movaps Rx(to), Rx(from));
        }
    }

    pub fn load(&mut self, to: Var, from: Address) {
        let scalar = self.source.vars[to.index()];
        let register = self.target(to);
        let Memory { base, offset } = self.memory(from, RAX);
        match scalar {
            Scalar::F32 => asm!(self; movss Rx(register), DWORD [Rq(base) + offset]),
            Scalar::F64 => asm!(self; movsd Rx(register), QWORD [Rq(base) + offset]),
            _ => self.load_bytes(scalar.size(), register, Memory { base, offset }),
        }
        if scalar.is_float() {
            self.set_float(to, register)
        } else {
            self.set(to, register)
        }
    }

    fn load_bytes(&mut self, size: u32, to: u8, Memory { base, offset }: Memory) {
        match size {
            1 => asm!(self; movzx Rd(to), BYTE [Rq(base) + offset]),
            2 => asm!(self; movzx Rd(to), WORD [Rq(base) + offset]),
            4 => asm!(self; mov Rd(to), [Rq(base) + offset]),
            _ if let Ok(near) = i8::try_from(offset) => {
                asm!(self; mov Rq(to), [BYTE Rq(base) + near])
            }
            _ => asm!(self; mov Rq(to), [Rq(base) + offset]),
        }
    }

    fn store_bytes(&mut self, size: u32, Memory { base, offset }: Memory, from: u8) {
        match size {
            1 => asm!(self; mov [Rq(base) + offset], Rb(from)),
            2 => asm!(self; mov [Rq(base) + offset], Rw(from)),
            4 => asm!(self; mov [Rq(base) + offset], Rd(from)),
            _ if let Ok(near) = i8::try_from(offset) => {
                asm!(self; mov [BYTE Rq(base) + near], Rq(from))
            }
            _ => asm!(self; mov [Rq(base) + offset], Rq(from)),
        }
    }

    pub fn store(&mut self, to: Address, value: Operand) {
        let to = self.memory(to, RAX);
        self.store_at(to, value);
    }

    pub fn store_at(&mut self, Memory { base, offset }: Memory, value: Operand) {
        match (self.source.scalar(value), value) {
            (scalar @ (Scalar::F32 | Scalar::F64), Operand::Var(_)) => match self.float(value, 0) {
                from if scalar == Scalar::F32 => {
                    asm!(self; movss DWORD [Rq(base) + offset], Rx(from))
                }
                from => asm!(self; movsd QWORD [Rq(base) + offset], Rx(from)),
            },
            (scalar, _) => {
                let from = self.integer(value, RCX);
                self.store_bytes(scalar.size(), Memory { base, offset }, from);
            }
        }
    }

    /// Copies bytes, or with no source clears them. For a long one, neither base may be `rsi` or `rdi`.
    pub fn copy(&mut self, to: Memory, from: Option<Memory>, size: u32) {
        if size > MAX_INLINE_BYTES {
            asm!(self; lea rdi, [Rq(to.base) + to.offset]; mov ecx, size as i32);
            return match from {
                Some(from) => asm!(self; lea rsi, [Rq(from.base) + from.offset]; rep movsb),
                None => asm!(self; xor eax, eax; rep stosb),
            };
        }
        if from.is_none() {
            asm!(self; xor ecx, ecx);
        }
        // Wider moves would often straddle two recent stores, which stalls.
        let mut done = 0;
        while done < size {
            let piece = 1 << (size - done).min(8).ilog2();
            if let Some(from) = from {
                self.load_bytes(piece, RCX, from.plus(done));
            }
            self.store_bytes(piece, to.plus(done), RCX);
            done += piece;
        }
    }
}
