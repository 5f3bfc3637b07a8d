//! What the compiler and a running dev program must agree on, defined once.

include!(concat!(env!("OUT_DIR"), "/marker.rs"));

pub mod abi;
mod bytes;
pub mod messages;
pub mod patch;
mod symbol;
pub mod tables;
pub mod wire;

pub use symbol::{Data, Key, Symbol};

/// How messages name a file: from `folder` if it is inside that.
pub fn shorten(path: &std::path::Path, folder: &std::path::Path) -> String {
    path.strip_prefix(folder)
        .unwrap_or(path)
        .display()
        .to_string()
}
