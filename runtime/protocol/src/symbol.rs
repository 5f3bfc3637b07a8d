//! The things that code refers to by address.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

/// What a function, global or type is known by in a running program: its file and name, and for a function its
/// signature. Never an index.
pub type Key = Arc<str>;

/// An address that the linker, the agent or the interpreter supplies.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Symbol {
    /// A unit's entry, as a value. In a dev program, a stub that jumps through the cell.
    Function(Key),
    /// The word that holds a unit's newest code.
    Cell(Key),
    /// An anonymous function, by its unit and part, as a value. In a dev program, a stub.
    Anonymous(Key, u32),
    /// The site table of a unit's part.
    Sites(Key, u32),
    Global(Key),
    /// A type's run-time identity.
    Type(Key),
    Data(Arc<Data>),
    /// A C function.
    C(Key),
    /// The flag that polls read.
    Attention,
    /// The flag that tells optimised code that what it assumed no longer holds.
    Invalidated,
}

/// A literal or a constant's value. Equal data has one address.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Data {
    #[serde(with = "crate::bytes")]
    pub bytes: Vec<u8>,
    /// The offsets that hold addresses, in increasing order.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pointers: Vec<(u32, Symbol)>,
    /// Whether a slice may view it, and so write to it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub writable: bool,
    /// Whether the program can never keep its address, so that it may go when the code that uses it does.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub transient: bool,
}

impl Data {
    /// Read-only bytes.
    pub fn of(bytes: impl Into<Vec<u8>>) -> Data {
        Data {
            bytes: bytes.into(),
            ..Data::default()
        }
    }

    pub fn push_word(&mut self, word: u64) {
        self.bytes.extend(word.to_le_bytes());
    }

    pub fn push_pointer(&mut self, symbol: Symbol) {
        self.pointers.push((self.bytes.len() as u32, symbol));
        self.push_word(0);
    }

    /// Appends a `string`.
    pub fn push_text(&mut self, text: &str) {
        self.push_pointer(Data::of(text).into());
        self.push_word(text.len() as u64);
    }
}

impl From<Data> for Symbol {
    fn from(data: Data) -> Symbol {
        Symbol::Data(Arc::new(data))
    }
}

impl Symbol {
    /// Calls `visit` on this symbol and on every symbol that its data points to.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Symbol)) {
        visit(self);
        if let Symbol::Data(data) = self {
            data.pointers
                .iter()
                .for_each(|(_, symbol)| symbol.walk(visit));
        }
    }
}
