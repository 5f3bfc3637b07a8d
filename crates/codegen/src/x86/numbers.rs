//! Arithmetic, comparisons and conversions.

use dynasmrt::DynamicLabel;
use flan_abi::heap;
use flan_mir::{Binary, Comparison, Operand, Scalar, Unary, Var};

use super::{Emitter, RAX, RCX, RDX};

/// What the flags say after a comparison, in pairs of opposites.
#[derive(Clone, Copy)]
pub(super) enum Condition {
    Equal,
    NotEqual,
    Less,
    GreaterOrEqual,
    LessOrEqual,
    Greater,
    Below,
    AboveOrEqual,
    BelowOrEqual,
    Above,
}

impl Condition {
    pub fn negated(self) -> Condition {
        use Condition::*;
        [
            NotEqual,
            Equal,
            GreaterOrEqual,
            Less,
            Greater,
            LessOrEqual,
            AboveOrEqual,
            Below,
            Above,
            BelowOrEqual,
        ][self as usize]
    }
}

/// An operand that fits an instruction's immediate.
fn immediate(operand: Operand) -> Option<i32> {
    if let Operand::Const(scalar, bits) = operand {
        scalar.sign_extend(bits).try_into().ok()
    } else {
        None
    }
}

impl Emitter<'_> {
    pub fn jump_if(&mut self, condition: Condition, to: DynamicLabel) {
        match condition {
            Condition::Equal => asm!(self; je =>to),
            Condition::NotEqual => asm!(self; jne =>to),
            Condition::Less => asm!(self; jl =>to),
            Condition::GreaterOrEqual => asm!(self; jge =>to),
            Condition::LessOrEqual => asm!(self; jle =>to),
            Condition::Greater => asm!(self; jg =>to),
            Condition::Below => asm!(self; jb =>to),
            Condition::AboveOrEqual => asm!(self; jae =>to),
            Condition::BelowOrEqual => asm!(self; jbe =>to),
            Condition::Above => asm!(self; ja =>to),
        }
    }

    /// Puts the condition in `al`.
    pub fn set_condition(&mut self, condition: Condition) {
        match condition {
            Condition::Equal => asm!(self; sete al),
            Condition::NotEqual => asm!(self; setne al),
            Condition::Less => asm!(self; setl al),
            Condition::GreaterOrEqual => asm!(self; setge al),
            Condition::LessOrEqual => asm!(self; setle al),
            Condition::Greater => asm!(self; setg al),
            Condition::Below => asm!(self; setb al),
            Condition::AboveOrEqual => asm!(self; setae al),
            Condition::BelowOrEqual => asm!(self; setbe al),
            Condition::Above => asm!(self; seta al),
        }
    }

    pub fn compare(&mut self, op: Comparison, a: Operand, b: Operand) -> Condition {
        let scalar = self.source.scalar(a);
        if scalar.is_float() {
            return self.compare_floats(op, scalar, a, b);
        }
        let a = self.integer(a, RAX);
        match (scalar.size(), immediate(b)) {
            (1, Some(b)) => asm!(self; cmp Rb(a), b as i8),
            (4, Some(b)) => asm!(self; cmp Rd(a), b),
            (8, Some(b)) => asm!(self; cmp Rq(a), b),
            (size, _) => match (size, self.integer(b, RCX)) {
                (1, b) => asm!(self; cmp Rb(a), Rb(b)),
                (2, b) => asm!(self; cmp Rw(a), Rw(b)),
                (4, b) => asm!(self; cmp Rd(a), Rd(b)),
                (_, b) => asm!(self; cmp Rq(a), Rq(b)),
            },
        }
        match op {
            Comparison::Equal => Condition::Equal,
            Comparison::NotEqual => Condition::NotEqual,
            Comparison::Less => Condition::Less,
            Comparison::LessOrEqual => Condition::LessOrEqual,
            Comparison::Below => Condition::Below,
            Comparison::BelowOrEqual => Condition::BelowOrEqual,
        }
    }

    fn compare_floats(
        &mut self,
        op: Comparison,
        scalar: Scalar,
        a: Operand,
        b: Operand,
    ) -> Condition {
        let a = self.float(a, 0);
        let b = self.float(b, 1);
        // With the operands swapped, a NaN makes "above" false as it should.
        if scalar == Scalar::F32 {
            asm!(self; ucomiss Rx(b), Rx(a))
        } else {
            asm!(self; ucomisd Rx(b), Rx(a))
        }
        match op {
            Comparison::Less | Comparison::Below => Condition::Above,
            Comparison::LessOrEqual | Comparison::BelowOrEqual => Condition::AboveOrEqual,
            Comparison::Equal | Comparison::NotEqual => {
                asm!(self; setne al; setp cl; or al, cl);
                if op == Comparison::Equal {
                    Condition::Equal
                } else {
                    Condition::NotEqual
                }
            }
        }
    }

    pub fn binary(&mut self, to: Var, op: Binary, a: Operand, b: Operand) {
        let scalar = self.source.scalar(a);
        let target = self.target(to);
        if scalar.is_float() {
            return self.float_binary(to, op, a, b);
        }
        match op {
            Binary::Divide
            | Binary::Remainder
            | Binary::DivideUnsigned
            | Binary::RemainderUnsigned => {
                let signed = matches!(op, Binary::Divide | Binary::Remainder);
                self.extended(a, signed, RAX);
                self.extended(b, signed, RCX);
                match (signed, scalar == Scalar::I64) {
                    (true, true) => asm!(self; cqo; idiv rcx),
                    (true, false) => asm!(self; cdq; idiv ecx),
                    (false, true) => asm!(self; xor edx, edx; div rcx),
                    (false, false) => asm!(self; xor edx, edx; div ecx),
                }
                return self.set(
                    to,
                    if matches!(op, Binary::Divide | Binary::DivideUnsigned) {
                        RAX
                    } else {
                        RDX
                    },
                );
            }
            Binary::ShiftLeft | Binary::ShiftRight | Binary::ShiftRightUnsigned => {
                self.extended(a, op == Binary::ShiftRight, target);
                self.integer_into(b, RCX);
                match op {
                    Binary::ShiftLeft => asm!(self; shl Rq(target), cl),
                    Binary::ShiftRight => asm!(self; sar Rq(target), cl),
                    _ => asm!(self; shr Rq(target), cl),
                }
            }
            _ => {
                self.integer_into(a, target);
                match (op, immediate(b)) {
                    (Binary::Add, Some(b)) => asm!(self; add Rq(target), b),
                    (Binary::Subtract, Some(b)) => asm!(self; sub Rq(target), b),
                    (Binary::And, Some(b)) => asm!(self; and Rq(target), b),
                    _ => match (op, self.integer(b, RCX)) {
                        (Binary::Add, b) => asm!(self; add Rq(target), Rq(b)),
                        (Binary::Subtract, b) => asm!(self; sub Rq(target), Rq(b)),
                        (Binary::Multiply, b) => asm!(self; imul Rq(target), Rq(b)),
                        (Binary::And, b) => asm!(self; and Rq(target), Rq(b)),
                        (Binary::Or, b) => asm!(self; or Rq(target), Rq(b)),
                        (_, b) => asm!(self; xor Rq(target), Rq(b)),
                    },
                }
            }
        }
        self.set(to, target);
    }

    fn float_binary(&mut self, to: Var, op: Binary, a: Operand, b: Operand) {
        let target = self.float_target(to);
        self.float_into(a, target);
        match (op, self.source.scalar(a) == Scalar::F32, self.float(b, 1)) {
            (Binary::Add, true, b) => asm!(self; addss Rx(target), Rx(b)),
            (Binary::Add, false, b) => asm!(self; addsd Rx(target), Rx(b)),
            (Binary::Subtract, true, b) => asm!(self; subss Rx(target), Rx(b)),
            (Binary::Subtract, false, b) => asm!(self; subsd Rx(target), Rx(b)),
            (Binary::Multiply, true, b) => asm!(self; mulss Rx(target), Rx(b)),
            (Binary::Multiply, false, b) => asm!(self; mulsd Rx(target), Rx(b)),
            (_, true, b) => asm!(self; divss Rx(target), Rx(b)),
            (_, false, b) => asm!(self; divsd Rx(target), Rx(b)),
        }
        self.set_float(to, target);
    }

    /// Leaves the result in `rax` or `xmm0`, and then stores it.
    pub fn unary(&mut self, to: Var, op: Unary, value: Operand) {
        let from = self.source.scalar(value);
        let scalar = self.source.vars[to.index()];
        match op {
            _ if from.is_float() => self.float_into(value, 0),
            _ => self.extended(
                value,
                matches!(op, Unary::SignExtend | Unary::SignedToFloat),
                RAX,
            ),
        }
        let is_single = scalar == Scalar::F32;
        let sign = (scalar.bits() - 1) as i8;
        match op {
            Unary::SignExtend | Unary::ZeroExtend => {}
            Unary::LiveMask => {
                let range = (heap::START >> heap::RANGE_BITS) as i32;
                asm!(self; mov rdx, rax; shr rax, heap::GRANULE_BITS as i8; mov ecx, eax; or rax, BYTE -1);
                asm!(self; cmp BYTE [rcx + heap::SHADOW as i32], 0; js BYTE >done);
                asm!(self; shr rdx, heap::RANGE_BITS as i8; cmp edx, range; jne BYTE >done);
                asm!(self; xor eax, eax; done:);
            }
            Unary::Reinterpret if from.is_float() => asm!(self; movq rax, xmm0),
            Unary::Reinterpret => asm!(self; movq xmm0, rax),
            Unary::Negate => asm!(self; movq rax, xmm0; btc rax, BYTE sign; movq xmm0, rax),
            Unary::Abs => asm!(self; movq rax, xmm0; btr rax, BYTE sign; movq xmm0, rax),
            Unary::Sqrt if is_single => asm!(self; sqrtss xmm0, xmm0),
            Unary::Sqrt => asm!(self; sqrtsd xmm0, xmm0),
            Unary::FloatToFloat if is_single => asm!(self; cvtsd2ss xmm0, xmm0),
            Unary::FloatToFloat => asm!(self; cvtss2sd xmm0, xmm0),
            Unary::UnsignedToFloat if from == Scalar::I64 => {
                // One with its top bit set is halved, keeping its lowest bit for the rounding, and then doubled.
                asm!(self; mov rdx, rax; test rax, rax; jns >small);
                asm!(self; shr rax, 1; mov ecx, edx; and ecx, 1; or rax, rcx; small:);
                self.signed_to_float(is_single);
                asm!(self; test rdx, rdx; jns >done);
                if is_single {
                    asm!(self; addss xmm0, xmm0)
                } else {
                    asm!(self; addsd xmm0, xmm0)
                }
                asm!(self; done:);
            }
            Unary::SignedToFloat | Unary::UnsignedToFloat => self.signed_to_float(is_single),
            Unary::FloatToSigned | Unary::FloatToUnsigned => {
                self.saturate(from, scalar, op == Unary::FloatToSigned)
            }
        }
        if scalar.is_float() {
            self.set_float(to, 0)
        } else {
            self.set(to, RAX)
        }
    }

    fn signed_to_float(&mut self, is_single: bool) {
        asm!(self; xorps xmm0, xmm0);
        if is_single {
            asm!(self; cvtsi2ss xmm0, rax)
        } else {
            asm!(self; cvtsi2sd xmm0, rax)
        }
    }

    /// From `xmm0` to `rax`.
    fn saturate(&mut self, from: Scalar, to: Scalar, signed: bool) {
        if from == Scalar::F32 {
            asm!(self; cvtss2sd xmm0, xmm0);
        }
        let bits = to.bits() - u32::from(signed);
        let lowest = if signed { -1i128 << bits } else { 0 };
        let end = 1i128 << bits;
        let bound = |value: i128| (value as f64).to_bits() as i64;
        asm!(self
            ; xor eax, eax; ucomisd xmm0, xmm0; jp >done
            ; mov rax, QWORD lowest as i64; mov rcx, QWORD bound(lowest)
            ; movq xmm1, rcx; ucomisd xmm0, xmm1; jbe >done
            ; mov rax, QWORD (end - 1) as i64; mov rcx, QWORD bound(end)
            ; movq xmm1, rcx; ucomisd xmm0, xmm1; jae >done
            ; cvttsd2si rax, xmm0
        );
        if bits == 64 {
            // From 2^63 up, the same bits are those of the value less 2^64.
            asm!(self; test rax, rax; jns >done; subsd xmm0, xmm1; cvttsd2si rax, xmm0);
        }
        asm!(self; done:);
    }
}
