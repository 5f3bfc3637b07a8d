//! What a client and a running dev program say to each other, and the socket that they say it on.

include!(concat!(env!("OUT_DIR"), "/marker.rs"));

pub mod framing;
pub mod links;
pub mod manifest;
pub mod memory;
pub mod messages;
pub mod outcome;
pub mod packed;
pub mod patch;
pub mod socket;

use std::path::Path;

/// The symbol that a patch must find in the program before any of it can run. It changes with what the two ends share.
pub const MARKER: &str = abi_marker!();

/// How messages name a file: from `folder` if it is inside that.
pub fn shorten(path: &Path, folder: &Path) -> String {
    path.strip_prefix(folder)
        .unwrap_or(path)
        .display()
        .to_string()
}
