//! Compile-time code: macros and constants, run in the MIR interpreter.

mod constants;
mod forms;
mod macros;
mod sandbox;
mod values;

pub use constants::{Constant, Defaults, Value, constant, defaults};
pub(crate) use constants::{array_length, integer};
pub(crate) use forms::is_hole;
pub use macros::Expander;
