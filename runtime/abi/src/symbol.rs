//! The things that code refers to by address.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{DefPath, Name, TypeKey, UnitKey};

/// An address that the linker, the agent or the interpreter supplies.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Symbol {
    /// A unit's entry, as a value. In a dev program, a stub that jumps through the cell.
    Function(UnitKey),
    /// The word that holds a unit's newest code.
    Cell(UnitKey),
    /// An anonymous function, by its unit and part, as a value. In a dev program, a stub.
    Anonymous(UnitKey, u32),
    /// The site table of a unit's part.
    Sites(UnitKey, u32),
    Global(DefPath),
    /// A type's run-time identity.
    Type(TypeKey),
    Data(Arc<Data>),
    /// A C function.
    C(Name),
    /// The flag that polls read.
    Attention,
    /// The flag that tells optimised code that what it assumed no longer holds.
    Invalidated,
}

/// A literal or a constant's value. Equal data has one address.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Data {
    #[serde(with = "serde_bytes")]
    pub bytes: Vec<u8>,
    /// The offsets that hold addresses, in increasing order.
    pub pointers: Vec<(u32, Symbol)>,
    /// Whether the program may write to it. Any other data that it can point at is in read-only memory.
    pub writable: bool,
    /// Whether the program can never keep its address, so that it may go when the code that uses it does.
    pub transient: bool,
    /// What it holds, if the program can point at that, so that it migrates.
    pub values: Option<Values>,
}

/// Values of one type, side by side.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Values {
    pub ty: TypeKey,
    pub count: usize,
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
            for (_, symbol) in &data.pointers {
                symbol.walk(visit);
            }
        }
    }

    /// The same symbol with each definition changed, unless one has none to change to.
    pub fn map(&self, change: &impl Fn(&DefPath) -> Option<DefPath>) -> Option<Symbol> {
        Some(match self {
            Symbol::Function(key) => Symbol::Function(key.map(change)?),
            Symbol::Cell(key) => Symbol::Cell(key.map(change)?),
            Symbol::Anonymous(key, part) => Symbol::Anonymous(key.map(change)?, *part),
            Symbol::Sites(key, part) => Symbol::Sites(key.map(change)?, *part),
            Symbol::Global(path) => Symbol::Global(change(path)?),
            Symbol::Type(key) => Symbol::Type(key.map(change)?),
            Symbol::Data(data) => {
                let mut data = Data::clone(data);
                for (_, pointee) in &mut data.pointers {
                    *pointee = pointee.map(change)?;
                }
                if let Some(values) = &mut data.values {
                    values.ty = values.ty.map(change)?;
                }
                data.into()
            }
            Symbol::C(_) | Symbol::Attention | Symbol::Invalidated => self.clone(),
        })
    }

    /// The unit that it calls or holds as a value.
    pub fn unit(&self) -> Option<&UnitKey> {
        match self {
            Symbol::Function(key) | Symbol::Cell(key) | Symbol::Anonymous(key, _) => Some(key),
            _ => None,
        }
    }
}
