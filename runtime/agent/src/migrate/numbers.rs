//! Converts a number to another numeric type, if it fits.

use std::fmt;

use flan_abi::types::Shape;

use crate::code::Type;

#[derive(Clone, Copy)]
pub(super) enum Number {
    Integer(i128),
    Float(f64),
}

impl Number {
    pub fn of_bits(ty: &Type, bits: u64) -> Number {
        let unused = 64 - 8 * ty.size;
        match ty.shape {
            Shape::Float if ty.size == 4 => Number::Float(f32::from_bits(bits as u32).into()),
            Shape::Float => Number::Float(f64::from_bits(bits)),
            Shape::Signed => Number::Integer(((bits << unused) as i64 >> unused).into()),
            _ => Number::Integer(bits.into()),
        }
    }

    /// An integer must be kept exactly. A float may be rounded to a narrower float, as a literal would be.
    pub fn bits_as(self, ty: &Type) -> Option<u64> {
        if ty.shape == Shape::Float {
            return self.bits_as_float(ty.size);
        }
        let integer = match self {
            Number::Integer(integer) => integer,
            Number::Float(float) if float.fract() == 0.0 => float as i128,
            Number::Float(_) => return None,
        };
        let width = 8 * ty.size;
        let range = match ty.shape {
            Shape::Signed => -(1 << (width - 1))..1 << (width - 1),
            _ => 0..1 << width,
        };
        range.contains(&integer).then_some(integer as u64)
    }

    fn bits_as_float(self, size: u32) -> Option<u64> {
        let wide = match self {
            Number::Integer(integer) => integer as f64,
            Number::Float(float) => float,
        };
        let (rounded, bits) = if size == 4 {
            (f64::from(wide as f32), (wide as f32).to_bits().into())
        } else {
            (wide, wide.to_bits())
        };
        let fits = match self {
            Number::Integer(integer) => rounded as i128 == integer,
            Number::Float(float) => rounded.is_finite() == float.is_finite(),
        };
        fits.then_some(bits)
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Number::Integer(integer) => write!(f, "{integer}"),
            Number::Float(float) => write!(f, "{float:?}"),
        }
    }
}
