//! Keeps a running program up to date with its saved files, and builds programs in the first place.

pub mod build;
pub mod disk;
