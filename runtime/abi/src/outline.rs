//! What a program defines, in as much detail as it takes to recognise each definition after an edit.
//!
//! A running program keeps this for its clients, and never reads it.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;
use serde::{Deserialize, Serialize};

use crate::types::{Field, Member, Shape, TypeDescription};
use crate::{DefPath, Name, TypeKey, UnitKey};

/// The user's files, by canonical path.
pub type Outline = BTreeMap<Name, FileOutline>;

/// By name, in the order of the source.
pub type Definitions = IndexMap<Name, Definition, FxBuildHasher>;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FileOutline {
    /// Its path from the root file's folder as the imports spell it, with no symbolic link followed.
    pub spelling: Name,
    /// The names that it is imported under.
    pub aliases: Vec<Name>,
    pub definitions: Arc<Definitions>,
}

impl PartialEq for FileOutline {
    fn eq(&self, other: &FileOutline) -> bool {
        // Unlike the map's own comparison, this one minds the order.
        self.spelling == other.spelling
            && self.aliases == other.aliases
            && self.definitions.as_slice() == other.definitions.as_slice()
    }
}

impl Eq for FileOutline {}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Definition {
    /// A hash of its [`word`]s.
    pub text: u64,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    Function,
    Constant,
    Global {
        ty: TypeKey,
        /// A hash of the numbers and strings in its initial value, which no rename changes.
        literals: u64,
    },
    Struct(Vec<FieldOutline>),
    Union(Vec<CaseOutline>),
    Enum(Vec<Member>),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FieldOutline {
    pub name: Name,
    pub ty: TypeKey,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CaseOutline {
    pub name: Name,
    pub fields: Vec<FieldOutline>,
}

/// What earlier saves leave for later ones, since a move may take two.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct History {
    /// Oldest first.
    pub departures: Vec<Departure>,
    pub copies: Vec<Duplicate>,
}

/// A definition that has left its file, and has entered no other yet.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Departure {
    pub path: DefPath,
    pub definition: Definition,
    /// Which save took it out.
    pub save: u64,
}

/// A definition that entered a file while another file still had the same text.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Duplicate {
    pub path: DefPath,
    /// Which save brought it.
    pub save: u64,
    /// Whether code has ever used it, other than what was copied along with it.
    pub is_used: bool,
}

/// An atom or a bracket of the source. A name is taken without its package, its `.` or its `:`.
pub type Word = u32;

pub fn word(text: &str) -> Word {
    hashed_word(text)
}

/// The word for anything but a number. Those have the lowest bit to themselves.
pub fn hashed_word(value: impl Hash) -> Word {
    (FxBuildHasher.hash_one(value) >> 16) as Word & !1
}

pub fn number_word(value: impl Hash) -> Word {
    hashed_word(value) | 1
}

pub fn is_number(word: Word) -> bool {
    word & 1 != 0
}

/// What a stored `fn` is known by for as long as the program runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct FnId(pub u64);

/// A `fn` that a value can hold.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FnOutline {
    /// Which part of its unit it is.
    pub part: u32,
    pub signature: TypeKey,
    pub text: Vec<Word>,
    /// What its value is for, as in `(set on-hit _)`, with the tests that lead there.
    pub anchor: Vec<Word>,
    pub copies: Vec<CopiedLocal>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CopiedLocal {
    pub name: Name,
    pub ty: TypeKey,
    pub offset: u32,
    pub size: u32,
}

impl FnId {
    /// A running program knows a `fn`'s copies as the fields of a struct, which is in no file of the user's.
    pub fn copies_path(self) -> DefPath {
        DefPath::new(format!("core:fn/{}", self.0), "fn")
    }

    pub fn copies_type(self) -> TypeKey {
        TypeKey::named(self.copies_path(), Vec::new())
    }
}

impl StoredFn {
    pub fn describe_copies(&self) -> TypeDescription {
        let copies = &self.outline.copies;
        let field = |copy: &CopiedLocal| Field {
            name: copy.name.clone(),
            ty: copy.ty.clone(),
            offset: copy.offset,
            default: None,
            tables: Vec::new(),
        };
        TypeDescription {
            key: self.id.copies_type(),
            name: "fn".into(),
            size: copies.last().map_or(0, |last| last.offset + last.size),
            align: 8,
            shape: Shape::Struct(copies.iter().map(field).collect()),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StoredFn {
    pub id: FnId,
    pub unit: UnitKey,
    pub outline: FnOutline,
}

/// A rename that an editor has made, and that has yet to be saved.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rename {
    /// The definition that is renamed, or whose part is, under the name that it had just before.
    pub path: DefPath,
    pub part: Option<Part>,
    pub to: Name,
}

/// A field, a case or a member of a type, or a local of a function.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Part {
    /// For a field of a union, its case.
    pub case: Option<Name>,
    pub name: Name,
}

impl std::fmt::Display for Part {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        if let Some(case) = &self.case {
            write!(f, "{case}.")?;
        }
        f.write_str(&self.name)
    }
}
