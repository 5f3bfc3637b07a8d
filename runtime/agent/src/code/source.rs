//! The program's source: its texts, and where in them its code and globals are.

use std::fmt;
use std::path::Path;

use flan_abi::{DefPath, Name};
use flan_wire::memory::Place;
use flan_wire::patch::TextChange;
use rustc_hash::FxHashMap;

use super::version::Site;
use super::{Program, Stage};
use crate::sys::lock;

#[derive(Default)]
pub struct Texts {
    files: FxHashMap<Name, String>,
    /// Changing a long text takes longer than the rest of a commit, so that is left to one of the agent's threads.
    pub(super) unapplied: Vec<TextChange>,
}

impl Texts {
    pub fn settle(&mut self) {
        for change in self.unapplied.drain(..) {
            change.apply(self.files.entry(change.file.clone()).or_default());
        }
    }

    /// Most changes are small, and need not be applied unless a client asks for a text.
    pub fn settle_if_many(&mut self) {
        const MANY: usize = 64;
        if self.unapplied.len() > MANY {
            self.settle();
        }
    }

    pub fn get(&self, file: &str) -> Option<&String> {
        self.files.get(file)
    }

    pub(super) fn remove(&mut self, file: &str) {
        self.settle();
        self.files.remove(file);
    }
}

/// A place in a top-level form, wherever that form has got to.
#[derive(Clone)]
pub struct Anchor {
    file: Name,
    form: Name,
    lines: u32,
    column: u32,
}

pub struct Location {
    /// Empty for code that was typed at the prompt.
    pub file: Name,
    /// As messages name the file.
    short_name: String,
    pub line: u32,
    pub column: u32,
}

/// `FILE:LINE:COLUMN`, as a release build would give it.
impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.file.is_empty() {
            return f.write_str("the prompt");
        }
        write!(f, "{}:{}:{}", self.short_name, self.line, self.column)
    }
}

impl Location {
    /// Unless it is at the prompt.
    pub fn place(&self) -> Option<Place> {
        (!self.file.is_empty()).then(|| Place {
            file: self.file.clone(),
            line: self.line,
            column: self.column,
        })
    }
}

impl Site<'_> {
    pub fn anchor(self) -> Anchor {
        let position = lock(&self.version.position);
        let places = position.places.as_ref();
        let places = places.unwrap_or(&self.version.unit.places);
        let place = (places.parts.get(self.part)).and_then(|sites| sites.get(self.index));
        let (lines, column) = place.copied().unwrap_or((0, 1));
        Anchor {
            file: position.file.clone(),
            form: position.form.clone(),
            lines,
            column,
        }
    }
}

impl Program {
    pub fn locate(&self, anchor: &Anchor) -> Location {
        let starts = self.manifest.lines.get(&anchor.file);
        let start = starts.and_then(|starts| starts.get(&anchor.form));
        let folder = Path::new(&self.manifest.origin.folder);
        Location {
            file: anchor.file.clone(),
            short_name: flan_wire::shorten(Path::new(&*anchor.file), folder),
            line: start.unwrap_or(&1) + anchor.lines,
            column: anchor.column,
        }
    }
}

impl Stage<'_> {
    /// Where a place is in the files as they are saved, which is what the user has in front of them.
    pub fn locate(&self, anchor: &Anchor) -> Location {
        let mut location = self.program.locate(anchor);
        let moved = self
            .patch
            .lines
            .iter()
            .filter(|lines| lines.file == anchor.file);
        let mut starts = moved.flat_map(|lines| &lines.starts);
        if let Some((_, start)) = starts.find(|(form, _)| *form == anchor.form) {
            location.line = start + anchor.lines;
        }
        location
    }

    /// Where a definition is written, unless a macro gives it or it has been deleted.
    pub fn locate_definition(&self, path: &DefPath) -> Option<Location> {
        self.program
            .manifest
            .lines
            .get(path.file())?
            .get(path.name())?;
        Some(self.locate(&Anchor {
            file: path.file().clone(),
            form: path.name().clone(),
            lines: 0,
            column: 1,
        }))
    }
}

/// A call that has given C an address.
pub struct CallOfC {
    pub function: String,
    pub anchor: Option<Anchor>,
}

#[derive(Default)]
pub struct CallsOfC {
    all: Vec<CallOfC>,
    /// By the addresses of the site and of the function's name.
    numbers: FxHashMap<(usize, usize), u32>,
}

impl CallsOfC {
    pub fn number(&mut self, site: usize, name: usize, describe: impl FnOnce() -> CallOfC) -> u32 {
        *self.numbers.entry((site, name)).or_insert_with(|| {
            self.all.push(describe());
            self.all.len() as u32 - 1
        })
    }

    pub fn get(&self, number: u32) -> &CallOfC {
        &self.all[number as usize]
    }

    /// A version is going, so the addresses of its sites may be used again.
    pub(super) fn forget_sites(&mut self, is_going: impl Fn(usize) -> bool) {
        self.numbers.retain(|&(site, _), _| !is_going(site));
    }
}
