//! Drives the real `flan-lsp` through the protocol.

mod diagnostics;
mod features;
mod generated;
mod lifecycle;
mod project;
mod robustness;
