//! Turns requests into questions for `flan_ide`, and its answers into the protocol's types.

pub mod actions;
pub mod diagnostics;
