//! What each operation means, on the bits of scalars.

use crate::{Binary, Comparison, Scalar, Unary};

fn float(scalar: Scalar, bits: u64) -> f64 {
    if scalar == Scalar::F32 {
        f32::from_bits(bits as u32).into()
    } else {
        f64::from_bits(bits)
    }
}

/// For `+ - * /` and `sqrt`, rounding the `f64` result gives exactly the `f32` one.
fn bits(scalar: Scalar, value: f64) -> u64 {
    if scalar == Scalar::F32 {
        (value as f32).to_bits().into()
    } else {
        value.to_bits()
    }
}

pub fn unary(op: Unary, to: Scalar, from: Scalar, a: u64) -> u64 {
    let sign = 1 << (to.bits() - 1);
    to.truncate(match op {
        Unary::Negate => a ^ sign,
        Unary::LiveMask => u64::MAX,
        Unary::Abs => a & !sign,
        Unary::Sqrt => bits(to, float(from, a).sqrt()),
        Unary::SignExtend => from.sign_extend(a) as u64,
        Unary::ZeroExtend | Unary::Reinterpret => a,
        Unary::SignedToFloat if to == Scalar::F32 => (from.sign_extend(a) as f32).to_bits().into(),
        Unary::SignedToFloat => (from.sign_extend(a) as f64).to_bits(),
        Unary::UnsignedToFloat if to == Scalar::F32 => (a as f32).to_bits().into(),
        Unary::UnsignedToFloat => (a as f64).to_bits(),
        Unary::FloatToSigned => {
            (float(from, a) as i64).clamp(to.sign_extend(sign), (sign - 1) as i64) as u64
        }
        Unary::FloatToUnsigned => (float(from, a) as u64).min(to.truncate(u64::MAX)),
        Unary::FloatToFloat => bits(to, float(from, a)),
    })
}

pub fn binary(op: Binary, scalar: Scalar, a: u64, b: u64) -> u64 {
    if scalar.is_float() {
        let a = float(scalar, a);
        let b = float(scalar, b);
        let result = match op {
            Binary::Add => a + b,
            Binary::Subtract => a - b,
            Binary::Multiply => a * b,
            _ => a / b,
        };
        return bits(scalar, result);
    }
    let signed_a = scalar.sign_extend(a);
    let signed_b = scalar.sign_extend(b);
    // The builder folds constants in code that a failed check has made unreachable, so a divisor can be 0 here.
    scalar.truncate(match op {
        Binary::Add => a.wrapping_add(b),
        Binary::Subtract => a.wrapping_sub(b),
        Binary::Multiply => a.wrapping_mul(b),
        Binary::Divide => signed_a.checked_div(signed_b).unwrap_or(0) as u64,
        Binary::Remainder => signed_a.checked_rem(signed_b).unwrap_or(0) as u64,
        Binary::DivideUnsigned => a.checked_div(b).unwrap_or(0),
        Binary::RemainderUnsigned => a.checked_rem(b).unwrap_or(0),
        Binary::And => a & b,
        Binary::Or => a | b,
        Binary::Xor => a ^ b,
        Binary::ShiftLeft => a.wrapping_shl(b as u32),
        Binary::ShiftRight => signed_a.wrapping_shr(b as u32) as u64,
        Binary::ShiftRightUnsigned => a.wrapping_shr(b as u32),
    })
}

pub fn compare(op: Comparison, scalar: Scalar, a: u64, b: u64) -> bool {
    let order = match op {
        _ if scalar.is_float() => float(scalar, a).partial_cmp(&float(scalar, b)),
        Comparison::Less | Comparison::LessOrEqual => {
            Some(scalar.sign_extend(a).cmp(&scalar.sign_extend(b)))
        }
        _ => Some(a.cmp(&b)),
    };
    match op {
        Comparison::Equal => order.is_some_and(|order| order.is_eq()),
        Comparison::NotEqual => !order.is_some_and(|order| order.is_eq()),
        Comparison::Less | Comparison::Below => order.is_some_and(|order| order.is_lt()),
        Comparison::LessOrEqual | Comparison::BelowOrEqual => {
            order.is_some_and(|order| order.is_le())
        }
    }
}
