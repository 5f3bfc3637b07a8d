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

use std::hash::{Hash, Hasher};

pub use builder::Builder;
pub use flan_abi::{Data, DefPath, Name, Symbol, TypeKey, UnitKey};
pub use ir::*;
pub use verify::verify;

/// A hash that is the same in every process.
pub fn fingerprint(value: &impl Hash) -> u64 {
    let mut bytes = Gathered(Vec::with_capacity(1024));
    value.hash(&mut bytes);
    bytes.finish()
}

/// Hashing the bytes at once is quicker than hashing them a field at a time.
struct Gathered(Vec<u8>);

impl Hasher for Gathered {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        xxhash_rust::xxh3::xxh3_64(&self.0)
    }
}

/// The section in which a wasm32 program has its constants, and the names that the linker gives to its two ends.
pub const CONSTANTS_SECTION: &str = "flan_constants";
pub const CONSTANTS_BOUNDS: [&str; 2] = ["__start_flan_constants", "__stop_flan_constants"];
