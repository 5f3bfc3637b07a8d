//! The editor's questions, asked of small programs in memory.

mod completion;
mod editing;
mod explanations;
mod fixture;
mod information;
mod navigation;
mod rename;
mod robustness;
