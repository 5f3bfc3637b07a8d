//! Drives the real `flan-lsp` through the protocol.

mod lifecycle;
mod project;
