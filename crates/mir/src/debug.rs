//! What a debugger and a backtrace are told about a release build.

use flan_abi::types::TypeDescription;
use rustc_hash::FxHashMap;

use crate::{DefPath, Slot, TypeKey};

/// Something that the user has named.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Definition {
    pub name: String,
    pub file: String,
    pub line: u32,
    /// A global's type, or a function's result.
    pub ty: TypeKey,
}

/// The source of a function.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Origin {
    pub definition: Definition,
    /// Its file, as a message names it.
    pub shown_file: String,
    /// Only with `--debug`.
    pub locals: Vec<Local>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Local {
    pub name: String,
    pub ty: TypeKey,
    pub slot: Slot,
    /// Whether the slot only holds its address.
    pub is_indirect: bool,
    pub is_parameter: bool,
    /// Where it is bound, and the scope around it.
    pub at: Line,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Line {
    pub line: u32,
    pub column: u32,
    /// 1 plus the innermost local in scope, or 0.
    pub scope: u32,
}

/// What is not part of any one function.
#[derive(Debug, Default)]
pub struct Tables {
    pub globals: FxHashMap<DefPath, Definition>,
    pub types: FxHashMap<TypeKey, TypeDescription>,
}
