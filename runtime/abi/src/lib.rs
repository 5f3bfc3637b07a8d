//! What the compiler and a running dev program must agree on, defined once. There is no I/O here.

pub mod heap;
pub mod hooks;
mod keys;
mod layouts;
pub mod outline;
pub mod plan;
mod symbol;
pub mod testing;
pub mod types;
pub mod units;

pub use keys::{
    Convention, DefPath, FunctionKey, FunctionType, Name, NamedType, Primitive, TypeKey, UnitKey,
    is_library_name,
};
pub use layouts::*;
pub use symbol::{Data, Symbol, Values};
