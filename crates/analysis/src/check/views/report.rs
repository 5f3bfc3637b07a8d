//! The problems that the walk finds, in words.

use rustc_hash::FxHashSet;

use super::Walk;
use super::facts::{Certainty, Constant, Facts, Origin, View};
use super::stores::Root;
use crate::check::{ExprId, LocalKind, PartKind};
use crate::diagnostics::{Code, Problem, Severity};
use crate::types::Ty;

#[derive(Default)]
pub(super) struct Findings {
    pub problems: Vec<Problem>,
    /// An expression may be walked more than once, and one view may go several ways.
    reported: FxHashSet<ExprId>,
}

impl Findings {
    fn add(&mut self, subject: ExprId, problem: Problem) {
        if self.reported.insert(subject) {
            self.problems.push(problem);
        }
    }
}

impl Walk<'_> {
    fn describe(&self, view: View) -> String {
        let local = &self.body[view.local];
        match local.kind {
            LocalKind::Temporary => "a temporary value".into(),
            _ => format!("the local `{}`", local.name),
        }
    }

    /// Checks a value that the present part returns.
    pub(super) fn check_result(&mut self, result: &Facts) {
        let index = self.present_part();
        let part = &self.body.parts[index as usize];
        if part.result == Ty::UNIT || part.kind == PartKind::Evaluation {
            return;
        }
        let mut facts: Vec<_> = result.0.iter().collect();
        facts.sort_by_key(|fact| fact.certainty == Certainty::Maybe);
        for fact in facts {
            let Origin::Frame(view) = fact.origin else {
                continue;
            };
            if view.part != index {
                continue;
            }
            let (verb, severity) = match fact.certainty {
                Certainty::Maybe => ("may return", Severity::Warning),
                _ => ("returns", Severity::Error),
            };
            let what = self.describe(view);
            let message =
                format!("this {verb} a view of {what}, which is gone once the function returns");
            let help =
                "return the value itself, or keep it in a `Vec`, a global or a `mem/new` cell";
            let at = self.body[view.made_by].at;
            let problem = Problem::new(Code::EscapingLocal, at, message).with_help(help);
            self.findings.add(
                view.made_by,
                Problem {
                    severity,
                    ..problem
                },
            );
        }
    }

    pub(super) fn refuse_store(&mut self, view: View, root: Root) {
        let holder = match root {
            Root::Global(def) => format!("in `{}`", def.name(self.db)),
            Root::Local(local) if self.body[local].written => {
                format!("by way of `{}`", self.body[local].name)
            }
            _ => "for later".into(),
        };
        let what = self.describe(view);
        let message =
            format!("this view is kept {holder}, but {what} is gone once the function returns");
        let help = "keep the value itself, in an array or a `Vec`, or view memory that lasts: a global, or what `mem/new` or `mem/new-slice` gives";
        let at = self.body[view.made_by].at;
        let problem = Problem::new(Code::EscapingLocal, at, message).with_help(help);
        self.findings.add(view.made_by, problem);
    }

    /// Checks a write of `place`, whose bytes are in `memory`.
    pub(super) fn check_write(&mut self, memory: &Facts, place: ExprId) {
        for origin in memory.likely() {
            let what = match origin {
                Origin::Constant(Constant::Named(def)) => {
                    format!("the constant `{}`", def.name(self.db))
                }
                Origin::Constant(Constant::FieldDefault) => {
                    "a field's default, which is a constant".into()
                }
                Origin::Constant(Constant::Text) => "a string literal".into(),
                Origin::Frame(_) | Origin::Outside => continue,
            };
            let message = format!("this would change {what}");
            let help = "a copy of a slice or a pointer shares what it leads to; copy the elements into an array or a `Vec`, or use a `defvar`";
            let problem =
                Problem::new(Code::ReadOnly, self.body[place].at, message).with_help(help);
            self.findings.add(place, problem);
        }
    }
}
