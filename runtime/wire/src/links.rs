//! The C code that a program has loaded. None of it is ever unloaded or replaced.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Links {
    pub loaded: Vec<Link>,
    /// The indices of those that the source names, in its order.
    pub named: Vec<usize>,
}

/// A library, as it was when it was loaded.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Link {
    /// A file's path, or a system library's name.
    pub name: String,
    /// The manifest that it was added to: 0 if the executable was linked with it.
    pub generation: u64,
    /// The file and its headers. A system library has none.
    pub sources: Vec<Source>,
    /// A hash of a C file's tokens, once it has been preprocessed.
    pub tokens: Option<u64>,
    /// A hash of a file's code and data.
    pub code: Option<u64>,
    /// `None` if only the linker can tell, as for a system library.
    pub symbols: Option<Arc<Symbols>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Source {
    pub path: String,
    /// A hash of its size, times and inode.
    pub stamp: u64,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Symbols {
    /// A shared library's definitions give way to an object's, wherever its `link` form is.
    pub is_shared: bool,
    pub strong: Vec<String>,
    pub weak: Vec<String>,
    pub needs: Vec<String>,
}

/// A patch's change to what is linked.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Relink {
    pub links: Links,
    /// One shared object with all the new libraries. Empty if there are none, or the executable has them.
    #[serde(with = "serde_bytes")]
    pub object: Vec<u8>,
    /// What it defines in place of the C library's own.
    pub overrides: Vec<String>,
    /// All that is defined only by libraries that the source no longer names. New code may not call it.
    pub withdrawn: Vec<String>,
}

impl Link {
    pub fn has_tokens_of(&self, other: &Link) -> bool {
        self.tokens.is_some() && self.tokens == other.tokens
    }

    /// Whether either would do for the other.
    pub fn has_code_of(&self, other: &Link) -> bool {
        match self.code {
            Some(_) => self.code == other.code || self.has_tokens_of(other),
            None => self.name == other.name,
        }
    }
}
