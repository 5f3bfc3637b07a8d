//! MIR: what the interpreter and both backends translate.
//!
//! It is small, monomorphic and independent of the source. Values are scalars in reassignable variables; aggregates
//! live in memory. Defers, transfers, checks, polls, cells and the C ABI have all been spelled out, and no instruction
//! has an edge case: a divisor is neither 0 nor, if signed, -1, and a shift count is less than the width.

mod builder;
pub mod debug;
pub mod frames;
pub mod interpreter;
mod ir;
mod parts;
pub mod rarity;
mod text;
pub mod transfers;
mod verify;
mod visit;

pub use builder::Builder;
pub use flan_abi::{Data, DefPath, Name, Symbol, TypeKey, UnitKey};
pub use ir::*;
pub use verify::verify;

/// A hash that is the same in every process.
pub fn fingerprint(value: &impl std::hash::Hash) -> u64 {
    let mut hasher = xxhash_rust::xxh3::Xxh3Default::new();
    value.hash(&mut hasher);
    hasher.digest()
}
