//! What checking has to say, first relative to a definition and then placed in a file.

mod code;
mod file;
mod item;

pub use code::Code;
pub use file::{Sound, diagnostics_knowing, file_diagnostics, locate};
use flan_syntax::{LineColumn, TextRange};
pub use item::{has_errors, item_problems, reports};

use crate::check::LocalId;
use crate::db::{Db, File};
use crate::form::{Name, Pos};
use crate::items::Def;
use crate::types::Ty;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Severity {
    Error,
    Warning,
    /// An error that is probably caused by another, and so is shown only when there is no other.
    Consequence,
}

/// A diagnostic inside one top-level form. It holds no offsets, so it survives edits elsewhere.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Problem {
    pub code: Code,
    pub severity: Severity,
    pub at: Pos,
    pub message: String,
    /// What to write instead.
    pub help: Option<String>,
    pub notes: Vec<(Def, Pos, String)>,
    pub fix: Option<Fix>,
}

/// A mechanical way to mend a problem, which an editor can offer.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fix {
    /// Write this instead of the form.
    Replace(String),
    /// Wrap the form in a conversion to this type.
    Convert(String),
    /// Add an arm for each of these patterns.
    AddArms(Vec<String>),
}

impl Problem {
    pub fn new(code: Code, at: Pos, message: impl Into<String>) -> Problem {
        Problem {
            code,
            severity: Severity::Error,
            at,
            message: message.into(),
            help: None,
            notes: Vec::new(),
            fix: None,
        }
    }

    /// Stands for an error that has been reported elsewhere.
    pub(crate) fn consequence(code: Code, at: Pos, message: impl Into<String>) -> Problem {
        Problem {
            severity: Severity::Consequence,
            ..Problem::new(code, at, message)
        }
    }

    pub fn help(&mut self, help: impl Into<String>) -> &mut Problem {
        self.help = Some(help.into());
        self
    }

    pub fn with_help(mut self, help: impl Into<String>) -> Problem {
        self.help(help);
        self
    }

    pub fn note(&mut self, def: Def, at: Pos, note: impl Into<String>) -> &mut Problem {
        self.notes.push((def, at, note.into()));
        self
    }

    /// Offers the closest of `candidates` to a misspelt `name`, each shown after `prefix`.
    pub(crate) fn suggest<'a>(
        &mut self,
        name: &str,
        prefix: &str,
        candidates: impl IntoIterator<Item = &'a str>,
    ) {
        let limit = name.chars().count().div_ceil(3);
        let near = candidates.into_iter().filter(|candidate| {
            *candidate != name && candidate.len().abs_diff(name.len()) <= limit
        });
        let scored = near.map(|candidate| (strsim::osa_distance(name, candidate), candidate));
        if let Some((_, best)) = scored
            .filter(|&(distance, _)| distance <= limit && distance < name.len())
            .min()
        {
            self.help(format!("did you mean `{prefix}{best}`?"));
            self.fix = Some(Fix::Replace(format!("{prefix}{best}")));
        }
    }
}

/// What a name that the user wrote refers to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Target {
    Def(Def),
    /// The `import` or `use` that it was found through.
    Import(Def),
    /// A union's case or an enum's member.
    Member(Def, u32),
    /// A field of a struct, or of a union's case.
    Field(Def, Option<u32>, u32),
    Local(LocalId),
    /// The name in an `invoke-restart` or `find-restart`.
    Restart(Name),
    RestartClause(Name),
    /// The type at the head of a handler clause.
    Handler(Def),
}

/// What was learned about a top-level form besides the result that was asked for.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Report {
    pub problems: Vec<Problem>,
    /// By the index of the form. A qualified name has an entry for each of its pieces.
    pub references: Vec<(u32, Target)>,
    /// Types whose size is still to be checked. It cannot be done while their fields are being resolved.
    pub(crate) sized: Vec<(Pos, Ty)>,
    pub tables: Vec<crate::types::WrittenTable>,
}

impl Report {
    pub(crate) fn add(&mut self, problem: Problem) -> &mut Problem {
        self.problems.push_mut(problem)
    }

    pub(crate) fn error(
        &mut self,
        code: Code,
        at: Pos,
        message: impl Into<String>,
    ) -> &mut Problem {
        self.add(Problem::new(code, at, message))
    }

    pub(crate) fn warn(&mut self, code: Code, at: Pos, message: impl Into<String>) -> &mut Problem {
        self.add(Problem {
            severity: Severity::Warning,
            ..Problem::new(code, at, message)
        })
    }

    pub(crate) fn refer(&mut self, at: Pos, target: Target) {
        if at.is_written() {
            self.references.push((at.index, target));
        }
    }

    pub fn errors(&self) -> impl Iterator<Item = &Problem> {
        self.problems
            .iter()
            .filter(|problem| problem.severity != Severity::Warning)
    }

    pub fn has_errors(&self) -> bool {
        self.errors().next().is_some()
    }

    pub(crate) fn of(problem: Problem) -> Report {
        Report {
            problems: vec![problem],
            ..Report::default()
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Span {
    pub file: File,
    pub range: TextRange,
}

impl Span {
    /// Where it starts, unless its file cannot be read.
    pub fn line_column(self, db: &dyn Db) -> Option<LineColumn> {
        Some(self.file.tree(db)?.line_column(self.range.start().into()))
    }
}

/// A problem, placed in the present text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnostic {
    pub code: Code,
    pub severity: Severity,
    pub span: Span,
    pub message: String,
    pub help: Option<String>,
    pub notes: Vec<(Span, String)>,
    pub fix: Option<Fix>,
}

impl Diagnostic {
    /// An error that belongs to no definition.
    pub fn error(code: Code, span: Span, message: String) -> Diagnostic {
        Diagnostic {
            code,
            severity: Severity::Error,
            span,
            message,
            help: None,
            notes: Vec::new(),
            fix: None,
        }
    }

    pub fn is_error(&self) -> bool {
        self.severity != Severity::Warning
    }
}

/// `1 argument`, `2 arguments`.
pub(crate) fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}
