//! What a program says of its memory.

use std::fmt;

use flan_abi::Name;
use serde::{Deserialize, Serialize};

/// In the text that the program is running.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub file: Name,
    /// From 1, in characters.
    pub line: u32,
    pub column: u32,
}

/// One event in the life of the memory that a stop is about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Note {
    /// Such as `moved by growth`.
    pub message: String,
    /// As `FILE:LINE:COLUMN`, `the prompt` or empty.
    pub site: String,
    pub place: Option<Place>,
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let at = if self.site.is_empty() { "" } else { " at " };
        write!(f, "{}{at}{}", self.message, self.site)
    }
}

/// The live blocks of one type that one form has allocated.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HeapRow {
    /// As `FILE:LINE:COLUMN`, `the prompt` or `library`.
    pub site: String,
    pub place: Option<Place>,
    /// Of the values in the blocks.
    #[serde(rename = "type")]
    pub ty: String,
    pub blocks: u64,
    pub bytes: u64,
    /// Those that the program can no longer reach.
    pub leaked_bytes: u64,
}

/// A form that leaks frame after frame.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Leak {
    pub site: String,
    pub place: Place,
    #[serde(rename = "type")]
    pub ty: String,
    /// On average, rounded up.
    pub bytes_per_frame: u64,
}

impl fmt::Display for Leak {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let unit = if self.bytes_per_frame == 1 {
            "byte"
        } else {
            "bytes"
        };
        write!(
            f,
            "this leaks about {} {unit} of `{}` each frame: the program can no longer reach them, and has not freed them",
            self.bytes_per_frame, self.ty
        )
    }
}
