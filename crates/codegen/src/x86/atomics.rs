//! Atomic operations. Every one that writes is locked, so a plain load is sequentially consistent.

use flan_mir::{Atomic, AtomicOp};

use super::operands::Memory;
use super::{Emitter, RAX, RCX, RDX};

/// Assembles an instruction on memory and the part of `rcx` that has this many bytes.
macro_rules! sized {
    ($emitter:expr, $size:expr, $base:expr, $offset:expr; $($operation:ident)*) => {
        match $size {
            1 => asm!($emitter; $($operation)* [Rq($base) + $offset], cl),
            2 => asm!($emitter; $($operation)* [Rq($base) + $offset], cx),
            4 => asm!($emitter; $($operation)* [Rq($base) + $offset], ecx),
            _ => asm!($emitter; $($operation)* [Rq($base) + $offset], rcx),
        }
    };
}

impl Emitter<'_> {
    pub fn atomic(&mut self, atomic: &Atomic) {
        let Some(&new) = atomic.operands.last() else {
            return self.load(atomic.to, atomic.at);
        };
        let size = self.source.vars[atomic.to.index()].size();
        let Memory { base, offset } = self.memory(atomic.at, RDX);
        self.integer_into(new, RCX);
        if atomic.op == AtomicOp::CompareSwap {
            self.integer_into(atomic.operands[0], RAX);
            sized!(self, size, base, offset; lock cmpxchg);
            return self.set(atomic.to, RAX);
        } else if atomic.op == AtomicOp::Add {
            sized!(self, size, base, offset; lock xadd);
        } else {
            sized!(self, size, base, offset; xchg);
        }
        self.set(atomic.to, RCX);
    }
}
