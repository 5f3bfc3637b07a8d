//! What Flan's tests and benchmarks share. It drives the real binaries, and panics when they misbehave.

mod client;
pub mod editor_bench;
pub mod project;
mod rig;

pub use client::{Client, PATIENCE, path_of, position_of, uri};
pub use rig::{Folder, Rig, Running};
