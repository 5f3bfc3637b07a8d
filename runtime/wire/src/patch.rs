//! The change from what a program is running to what has been saved.

use std::collections::BTreeMap;
use std::sync::Arc;

use flan_abi::outline::{History, Outline, StoredFn};
use flan_abi::plan::Plan;
use flan_abi::types::TypeDescription;
use flan_abi::units::{Places, UnitDescription};
use flan_abi::{DefPath, Name, Symbol, TypeKey, UnitKey};
use serde::{Deserialize, Serialize};

use crate::links::Relink;
use crate::manifest::{Global, Origin, Overlay, Prompt};
use crate::outcome::News;

/// The parameters of `flan/redefine`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Patch {
    /// Chosen by the sender, to know its outcome by.
    pub id: u64,
    /// The manifest that it was diffed against.
    pub generation: u64,
    /// The version of the editors' hints that it was planned with, if it depends on them.
    pub hints: Option<u64>,
    /// The hints whose files it saves.
    pub spent_hints: Vec<u64>,
    pub origin: Origin,

    pub code: Code,
    pub types: Vec<TypeDescription>,
    pub globals: Vec<Global>,
    pub initialised: Option<Vec<DefPath>>,
    pub removed: Removed,
    pub links: Option<Relink>,
    /// The `fn`s of its units.
    pub fns: Vec<StoredFn>,
    /// Those of its units that do just what they did, and differ only in what things are called.
    pub respelled: Vec<UnitKey>,
    pub plan: Plan,
    /// The user has said that C no longer holds the pointers that stand in the way.
    pub has_c_let_go: bool,
    /// Drop all values instead of migrating them. Only a parked program can.
    pub reset: bool,

    pub moved: Vec<MovedUnit>,
    pub lines: Vec<Lines>,
    pub texts: Vec<TextChange>,
    /// The files whose outlines have changed.
    pub outline: Outline,
    /// The functions whose bodies are all that has changed in their files' outlines.
    pub edited: Vec<EditedBody>,
    pub history: Option<History>,
    pub overlays: Option<BTreeMap<String, Overlay>>,
    pub prompts: Option<Vec<Prompt>>,
    pub news: News,
    /// Its sender found the change on disk, and was not asked to look.
    pub is_unasked: bool,
    /// The saves that it brings in, unless it changes nothing that the user wrote. Its outcome repeats them.
    pub saves: Vec<SavedText>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SavedText {
    pub file: String,
    pub hash: u64,
}

/// A shared object, and what its tables must be filled with.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Code {
    #[serde(with = "serde_bytes")]
    pub object: Vec<u8>,
    pub imports: Vec<Symbol>,
    /// In the order of its exports.
    pub units: Vec<Arc<Unit>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Unit {
    pub description: UnitDescription,
    /// As reports and backtraces name it.
    pub name: String,
    /// Empty for code that is in no file.
    pub file: Name,
    /// The top-level form that its places count from.
    pub form: Name,
    pub places: Places,
}

/// What the saved program no longer has.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Removed {
    pub units: Vec<UnitKey>,
    pub types: Vec<TypeKey>,
    pub globals: Vec<DefPath>,
    pub files: Vec<Name>,
}

/// A unit whose code is the same but whose places are not.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct MovedUnit {
    pub unit: UnitKey,
    pub places: Places,
}

/// The top-level forms of a file that start on other lines than before.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lines {
    pub file: Name,
    pub starts: Vec<(Name, u32)>,
    pub gone: Vec<Name>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EditedBody {
    pub path: DefPath,
    pub text: u64,
}

/// A file's new text. The program keeps the texts, so that a client can compile expressions for it whatever is on disk.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TextChange {
    pub file: Name,
    pub hash: u64,
    /// How many bytes at the start of the old text stay, and how many at its end.
    pub kept_start: usize,
    pub kept_end: usize,
    pub between: String,
}

impl TextChange {
    pub fn new(file: Name, hash: u64, old: &str, new: &str) -> TextChange {
        // Comparing blocks first is many times quicker than comparing bytes.
        const BLOCK: usize = 256;
        let (old_bytes, new_bytes) = (old.as_bytes(), new.as_bytes());
        let starts = old_bytes
            .chunks_exact(BLOCK)
            .zip(new_bytes.chunks_exact(BLOCK));
        let start = new.floor_char_boundary(BLOCK * starts.take_while(|(a, b)| a == b).count());
        let ends = old_bytes[start..]
            .rchunks_exact(BLOCK)
            .zip(new_bytes[start..].rchunks_exact(BLOCK));
        let end =
            new.ceil_char_boundary(new.len() - BLOCK * ends.take_while(|(a, b)| a == b).count());
        TextChange {
            file,
            hash,
            kept_start: start,
            kept_end: new.len() - end,
            between: new[start..end].into(),
        }
    }

    pub fn apply(&self, text: &mut String) {
        let end = text.len().saturating_sub(self.kept_end);
        if text.get(self.kept_start..end).is_some() {
            text.replace_range(self.kept_start..end, &self.between);
        }
    }
}

impl Patch {
    /// Whether it changes what the program does, rather than only where its source is.
    pub fn changes_program(&self) -> bool {
        !(self.code.units.is_empty()
            && self.types.is_empty()
            && self.globals.is_empty()
            && self.removed.units.is_empty()
            && self.removed.types.is_empty()
            && self.removed.globals.is_empty()
            && self.links.is_none())
    }

    pub fn is_empty(&self) -> bool {
        !self.changes_program()
            && self.moved.is_empty()
            && self.lines.is_empty()
            && self.texts.is_empty()
            && self.outline.is_empty()
            && self.removed.files.is_empty()
            && self.spent_hints.is_empty()
            && self.initialised.is_none()
            && self.overlays.is_none()
    }
}
