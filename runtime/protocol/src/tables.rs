//! Descriptions of types and frames, from which the agent prints values, lists locals and migrates state.

use serde::{Deserialize, Serialize};

use crate::{Key, Symbol};

/// A type's layout. Other types are named by key, so a description changes only when its own layout does.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TypeDescription {
    pub key: Key,
    /// As a user writes it.
    pub name: String,
    pub size: u32,
    pub shape: Shape,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Shape {
    Unit,
    Bool,
    Signed,
    Unsigned,
    Float,
    String,
    CString,
    Function,
    /// A value with no parts that the agent may look at.
    Opaque,
    Pointer(Key),
    Slice(Key),
    Array(Key, u32),
    /// A struct whose first two fields are the address and the number of its elements.
    Vec(Key, Vec<Field>),
    /// A struct whose first field is a `Vec` of entries, and the unit that hashes them again.
    Map(Vec<Field>, Key),
    Struct(Vec<Field>),
    /// A 32-bit tag at offset 0 says which case.
    Union(Vec<Case>),
    Enum(Vec<(String, i32)>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field {
    pub name: String,
    pub ty: Key,
    pub offset: u32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub default: Option<Symbol>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Case {
    pub name: String,
    /// As it prints: `Shape.Circle`, or `Some`.
    pub label: String,
    pub fields: Vec<Field>,
}

impl Shape {
    /// The fields of a struct of any sort, or of all a union's cases.
    pub fn fields(&self) -> impl Iterator<Item = &Field> {
        let (fields, cases): (&[Field], &[Case]) = match self {
            Shape::Vec(_, fields) | Shape::Map(fields, _) | Shape::Struct(fields) => (fields, &[]),
            Shape::Union(cases) => (&[], cases),
            _ => (&[], &[]),
        };
        fields
            .iter()
            .chain(cases.iter().flat_map(|case| &case.fields))
    }

    /// The types that this one is made of or points to.
    pub fn mentions(&self) -> impl Iterator<Item = &Key> {
        let element = match self {
            Shape::Pointer(key) | Shape::Slice(key) | Shape::Array(key, _) => Some(key),
            _ => None,
        };
        element
            .into_iter()
            .chain(self.fields().map(|field| &field.ty))
    }
}

/// A set of a unit's [`UnitDescription::uses`]. The last bit stands for all from the 64th on.
pub type UseSet = u64;

/// What the agent needs to know about one compiled function and the parts lifted out of it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct UnitDescription {
    pub key: Key,
    pub fingerprint: u64,
    pub parts: Vec<PartDescription>,
    /// The types whose layout the code depends on, and the globals and functions that it uses.
    pub uses: Vec<Key>,
    /// The types that it casts pointers to or from, or shares with C.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub exposes: Vec<Key>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct PartDescription {
    pub role: Role,
    /// Empty if the part links no frame record.
    pub sites: Vec<SiteDescription>,
    pub locals: Vec<LocalDescription>,
    /// How many of the locals, from the first, are parameters.
    pub parameters: u32,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub loops: Vec<LoopDescription>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Role {
    /// Part 0, which the cell holds.
    #[default]
    Entry,
    /// The body of a function with frame loops. The entry only hands it to the agent.
    Resumable,
    /// A handler clause, or a `fn` that captures. It runs only while its parent's frame lives.
    Lifted,
    /// A `fn`, which has a cell of its own.
    Anonymous { signature: Key, fingerprint: u64 },
}

/// A place where a frame can be suspended. A tuple, because there are many.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct SiteDescription(
    /// 1 plus the innermost local in scope, or 0.
    pub u32,
    /// What the frame may still use before it returns or is resumed.
    pub UseSet,
    /// The bits below.
    pub u8,
    /// 1 plus the innermost frame loop around it, or 0.
    pub u32,
);

impl SiteDescription {
    pub const IN_DEFER: u8 = 1;
    /// An expression is half evaluated, and holds an address that no record shows.
    pub const HOLDS_ADDRESS: u8 = 2;
    /// The frame has been unwound by `retry-call`, and only waits to pass on the new call's result.
    pub const RETRIED: u8 = 4;

    pub fn has(self, flag: u8) -> bool {
        self.2 & flag != 0
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LocalDescription {
    /// Starts with `%` if the user did not write it.
    pub name: String,
    pub ty: Key,
    pub home: Home,
    /// 1 plus the local that was innermost before this one, or 0.
    pub outer: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Home {
    /// At this offset in the record.
    Record(u32),
    /// Wherever the pointer at this offset in the record says.
    Indirect(u32),
    /// In this box of the activation.
    Boxed(u32),
}

/// A frame loop, at which newer code can take over a call in progress.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct LoopDescription {
    /// 1 plus the innermost local in scope, or 0.
    pub scope: u32,
    /// The frame loop around this one.
    pub outer: Option<u32>,
    pub has_boundary: bool,
    /// How many defers are waiting. New code must have as many, or it would undo what was never done.
    pub defers: u32,
    /// Hashes of the loop's test, and of the code that runs before the loop.
    pub test: u64,
    pub before: u64,
}

impl PartDescription {
    /// The indices of the locals in a scope, innermost first.
    pub fn in_scope(&self, scope: u32) -> impl Iterator<Item = usize> {
        let index = |scope: u32| (scope as usize).checked_sub(1);
        std::iter::successors(index(scope), move |&local| index(self.locals[local].outer))
    }
}
