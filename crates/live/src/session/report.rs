//! What became of a save.

use std::fmt;
use std::time::Duration;

use flan_abi::DefPath;
use flan_analysis::diagnostics::{Code, Diagnostic, Span, locate};
use flan_analysis::keys::def_at;
use flan_analysis::{Db, File, program};
use flan_wire::outcome::{News, Outcome, Passed, Question, Stale, Subject, Verdict, Way};

use crate::build::Failure;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Status {
    Installed,
    #[default]
    Unchanged,
    Errors,
    Refused,
    /// Not the last word: the program has yet to reach a frame boundary.
    Pending,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Status::Installed => "installed",
            Status::Unchanged => "unchanged",
            Status::Errors => "errors",
            Status::Refused => "refused",
            Status::Pending => "pending",
        }
    }

    pub fn is_failure(self) -> bool {
        matches!(self, Status::Errors | Status::Refused)
    }
}

#[derive(Clone, Debug, Default)]
pub struct Report {
    pub status: Status,
    /// The definitions replaced or added.
    pub names: Vec<String>,
    pub removed: Vec<String>,
    pub passed: Vec<Passed>,
    /// All the old code that can still run, whichever save left it.
    pub stale: Vec<StaleCode>,
    /// The globals whose new initial values were not applied.
    pub kept: Vec<String>,
    pub reason: Option<String>,
    pub question: Option<Question>,
    /// What else would get a refused save in.
    pub ways: Vec<Way>,
    /// The definition that a refusal is about.
    pub subject: Option<Span>,
    pub errors: Vec<Diagnostic>,
    /// From the save to this report, and how much of that the program stood still.
    pub took: Duration,
    pub pause: Duration,
}

/// A function whose old code can still run.
#[derive(Clone, Debug)]
pub struct StaleCode {
    pub name: String,
    /// Where it is defined, if it still is.
    pub span: Option<Span>,
}

impl StaleCode {
    pub(super) fn new(db: &dyn Db, stale: &Stale) -> StaleCode {
        StaleCode {
            name: stale.name.clone(),
            span: stale.path.as_ref().and_then(|path| definition(db, path)),
        }
    }
}

pub(super) fn definition(db: &dyn Db, path: &DefPath) -> Option<Span> {
    let def = def_at(db, path);
    (def.kind(db).defines_name()).then(|| locate(db, def, def.name_pos(db)))
}

/// The first few of a list.
fn abridged(items: impl ExactSizeIterator<Item = String>) -> String {
    const SHOWN: usize = 8;
    let more = items.len().saturating_sub(SHOWN);
    let shown = items.take(SHOWN).collect::<Vec<_>>().join(", ");
    if more == 0 {
        shown
    } else {
        format!("{shown} and {more} more")
    }
}

fn quoted<'a>(names: impl IntoIterator<Item = &'a String, IntoIter: ExactSizeIterator>) -> String {
    abridged(names.into_iter().map(|name| format!("`{name}`")))
}

/// What an installed save did to values, in words.
fn notes(news: &News, stale: &[Stale]) -> Option<String> {
    let mut notes = Vec::new();
    if !news.passed.is_empty() {
        let passed = news.passed.iter();
        let list = abridged(passed.map(|Passed { from, to }| format!("`{from}` is now `{to}`")));
        notes.push(list);
    }
    if !news.kept.is_empty() {
        let kept = quoted(&news.kept);
        notes.push(format!(
            "kept the running value of {kept}, not the new initial one"
        ));
    }
    if !news.defaults.is_empty() {
        let fields = quoted(&news.defaults);
        notes.push(format!("only new values get the new default of {fields}"));
    }
    if !news.dropped.is_empty() {
        notes.push(format!("dropped the values of {}", quoted(&news.dropped)));
    }
    let trapped = stale.iter().filter(|stale| stale.is_trapped);
    let trapped: Vec<&String> = trapped.map(|stale| &stale.name).collect();
    if !trapped.is_empty() {
        let names = quoted(trapped);
        notes.push(format!(
            "a stored {names} is for the old layouts, and raises `StaleFunction` if it is called"
        ));
    }
    (!notes.is_empty()).then(|| notes.join("; "))
}

impl Report {
    pub(super) fn refused(reason: String) -> Report {
        Report {
            status: Status::Refused,
            reason: Some(reason),
            ..Report::default()
        }
    }

    pub(super) fn of_failure(db: &dyn Db, failure: Failure) -> Report {
        match failure {
            Failure::Other(reason) => Report::refused(reason),
            Failure::NeedsRestart(def, reason) => Report {
                ways: vec![Way::Restart],
                subject: Some(locate(db, def, Default::default())),
                ..Report::refused(reason)
            },
            Failure::Diagnostics(errors) => {
                let first = errors.first();
                let place = first.and_then(|error| {
                    Some((
                        error.span.file.display(db),
                        error.span.line_column(db)?.line,
                    ))
                });
                let reason = first.map(|error| {
                    format!(
                        "{}{}",
                        place
                            .map(|(file, line)| format!("{file}:{line}: "))
                            .unwrap_or_default(),
                        error.message
                    )
                });
                // Checking alone does not find these, so the editor has no diagnostic of its own for them.
                let is_from_build = first.is_some_and(|error| {
                    matches!(error.code, Code::LinkError | Code::MissingCFunction)
                });
                let (status, subject) = if is_from_build {
                    (Status::Refused, first.map(|error| error.span))
                } else {
                    (Status::Errors, None)
                };
                Report {
                    status,
                    reason,
                    subject,
                    errors,
                    ..Report::default()
                }
            }
        }
    }

    pub(super) fn of_outcome(db: &dyn Db, root: File, outcome: Outcome) -> Report {
        if let Verdict::Refused(refusal) = outcome.verdict {
            let subject = refusal.subject.and_then(|subject| match subject {
                Subject::Definition(path) => definition(db, &path),
                Subject::CFunction(name) => {
                    Some(program::missing_c_function(db, root, &name)?.span)
                }
            });
            return Report {
                subject,
                question: refusal.question,
                ways: refusal.ways,
                ..Report::refused(refusal.reason)
            };
        }
        let news = outcome.news;
        let stale = outcome.stale.iter();
        Report {
            status: if news.is_news() {
                Status::Installed
            } else {
                Status::Unchanged
            },
            stale: stale.map(|stale| StaleCode::new(db, stale)).collect(),
            reason: notes(&news, &outcome.stale),
            names: news.names,
            removed: news.removed,
            passed: news.passed,
            kept: news.kept,
            pause: Duration::from_nanos(outcome.pause_nanos),
            ..Report::default()
        }
    }
}

/// One line for a person.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let reason = self.reason.as_deref().unwrap_or_default();
        let millis = self.took.as_secs_f64() * 1e3;
        match self.status {
            Status::Errors => return write!(f, "not applied, because of errors: {reason}"),
            Status::Refused => return write!(f, "refused: {reason}"),
            Status::Pending => return write!(f, "pending: {reason}"),
            Status::Unchanged => write!(f, "unchanged ({millis:.1} ms)")?,
            Status::Installed if self.names.is_empty() => write!(f, "installed")?,
            Status::Installed => write!(f, "installed {}", quoted(&self.names))?,
        }
        // Only the client that sent a patch knows how long it took.
        if self.status == Status::Installed && !self.took.is_zero() {
            write!(f, " in {millis:.1} ms")?;
        }
        if !self.removed.is_empty() {
            write!(f, "; removed {}", quoted(&self.removed))?;
        }
        if !self.stale.is_empty() {
            let names = quoted(self.stale.iter().map(|stale| &stale.name));
            write!(f, "; stale, still running old code: {names}")?;
        }
        if !reason.is_empty() {
            write!(f, "; {reason}")?;
        }
        Ok(())
    }
}
