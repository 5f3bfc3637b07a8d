//! What became of a save.

use std::fmt;
use std::time::Duration;

use flan_analysis::diagnostics::{Code, Diagnostic, Span, locate};
use flan_analysis::keys::{Keyed, keyed};
use flan_analysis::{Db, File, program};
use flan_protocol::messages::{Outcome, Question, Verdict};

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
        ["installed", "unchanged", "errors", "refused", "pending"][self as usize]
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
    /// The functions whose old code is still to run, and where each is defined.
    pub stale: Vec<(String, Option<Span>)>,
    /// The globals whose new initial values were not applied.
    pub kept: Vec<String>,
    pub reason: Option<String>,
    pub question: Option<Question>,
    /// The definition that a refusal is about.
    pub subject: Option<Span>,
    pub errors: Vec<Diagnostic>,
    /// From the save to this report, and how much of that the program stood still.
    pub took: Duration,
    pub pause: Duration,
}

/// Where the thing that has this key, or failing that its name, is defined.
pub(super) fn definition(db: &dyn Db, root: File, key: &str) -> Option<Span> {
    let def = match keyed(db, key) {
        Some(Keyed::Unit(source)) => Some(source.instance().def(db)),
        Some(Keyed::Global(def)) => Some(def),
        Some(Keyed::Type(ty)) => std::iter::successors(Some(ty), |ty| ty.kind().parts().last())
            .filter_map(|ty| ty.declared(db))
            .map(|declared| declared.0)
            .find(|def| !def.is_library(db)),
        None => None,
    };
    let by_name = || {
        let name = flan_protocol::patch::split_key(key)?.0;
        program::user_items(db, root)
            .map(|item| item.def)
            .find(|def| def.name(db) == name)
    };
    let def = def
        .filter(|def| def.kind(db).defines_name())
        .or_else(by_name);
    def.map(|def| locate(db, def, def.name_pos(db)))
        .or_else(|| Some(program::missing_c_function(db, root, key)?.span))
}

fn quoted(names: &[String]) -> String {
    const SHOWN: usize = 8;
    let list: Vec<String> = names
        .iter()
        .take(SHOWN)
        .map(|name| format!("`{name}`"))
        .collect();
    list.join(", ")
        + &names
            .len()
            .checked_sub(SHOWN)
            .filter(|&more| more > 0)
            .map(|more| format!(" and {more} more"))
            .unwrap_or_default()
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
            Failure::Refused(def, reason) => Report {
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

    /// `changes_program` is false for a patch that only moves locations.
    pub(super) fn of_outcome(
        db: &dyn Db,
        root: File,
        outcome: Outcome,
        changes_program: bool,
    ) -> Report {
        if let Verdict::Refused(refusal) = outcome.verdict {
            let subject = refusal.subject.and_then(|key| definition(db, root, &key));
            return Report {
                subject,
                question: refusal.question,
                ..Report::refused(refusal.reason)
            };
        }
        let mut notes = Vec::new();
        notes.extend((!outcome.kept.is_empty()).then(|| {
            format!(
                "kept the running value of {}, not the new initial one",
                quoted(&outcome.kept)
            )
        }));
        notes.extend(
            (!outcome.dropped.is_empty())
                .then(|| format!("dropped the values of {}", quoted(&outcome.dropped))),
        );
        Report {
            status: if changes_program {
                Status::Installed
            } else {
                Status::Unchanged
            },
            stale: outcome
                .stale
                .into_iter()
                .map(|(name, key)| (name, definition(db, root, &key)))
                .collect(),
            reason: Some(notes.join("; ")).filter(|notes| !notes.is_empty()),
            names: outcome.names,
            kept: outcome.kept,
            pause: Duration::from_nanos(outcome.pause_nanos),
            ..Report::default()
        }
    }
}

/// One line for a person.
impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (reason, millis) = (
            self.reason.as_deref().unwrap_or_default(),
            self.took.as_secs_f64() * 1e3,
        );
        match self.status {
            Status::Errors => return write!(f, "not applied, because of errors: {reason}"),
            Status::Refused => return write!(f, "refused: {reason}"),
            Status::Pending => return write!(f, "pending: {reason}"),
            Status::Unchanged => write!(f, "unchanged ({millis:.1} ms)")?,
            Status::Installed => write!(
                f,
                "{}",
                format!("installed {}", quoted(&self.names)).trim_end()
            )?,
        }
        // Only the client that sent a patch knows how long it took.
        if self.status == Status::Installed && !self.took.is_zero() {
            write!(f, " in {millis:.1} ms")?;
        }
        if !self.stale.is_empty() {
            write!(
                f,
                "; stale, still running old code: {}",
                quoted(
                    &self
                        .stale
                        .iter()
                        .map(|stale| stale.0.clone())
                        .collect::<Vec<_>>()
                )
            )?;
        }
        if reason.is_empty() {
            Ok(())
        } else {
            write!(f, "; {reason}")
        }
    }
}
