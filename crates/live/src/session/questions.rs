//! What only the user knows about a save: the renames that an editor made, and the answers to its questions.

use flan_analysis::File;
use flan_plan::Answer;
use flan_wire::messages::{Hint, Request};
use flan_wire::outcome::Question;

use super::{Notice, Report, Session};
use crate::diff::text_hash;

/// The question that the last save was refused with, and the answers to those before it. One may lead to another.
#[derive(Default)]
pub(super) struct Asking {
    question: Option<Question>,
    pub answers: Vec<Answer>,
    pub has_c_let_go: bool,
}

impl Asking {
    /// Takes in what a sync has asked. With no question, the answers have served.
    pub fn hear(&mut self, question: Option<Question>) {
        if question.is_none() {
            *self = Asking::default();
        }
        self.question = question;
    }
}

impl Session {
    /// The question that the last save was refused with, until it is answered.
    pub fn question(&self) -> Option<&Question> {
        self.asking.question.as_ref()
    }

    /// Answers the last save's question, and applies that save if the answer allows.
    pub fn answer(
        &mut self,
        is_yes: bool,
        then: impl FnOnce(&mut Session, Result<Report, String>) + Send + 'static,
    ) {
        let Some(question) = self.asking.question.take() else {
            return then(self, Err("the last save asked no question".into()));
        };
        let tell = |session: &mut Session, report: Report| {
            session.notices.push(Notice::Reloaded(report.clone()));
            then(session, Ok(report));
        };
        match question {
            Question::Rename(guesses) => {
                for guess in guesses {
                    let is_right = is_yes;
                    self.asking.answers.push(Answer { guess, is_right });
                }
            }
            Question::LetGo if is_yes => self.asking.has_c_let_go = true,
            Question::LetGo => {
                let reason = "C still holds a pointer to a value that the save would move";
                return tell(self, Report::refused(reason.into()));
            }
        }
        self.reload(tell);
    }

    /// Tells the program of a rename that an editor has made, which a later save will bring.
    pub fn hint(&mut self, hint: Hint) {
        // So that a save which comes before the program's echo is not taken as having no hint.
        self.hints.list.push(hint.clone());
        self.connection.send(None, &Request::Hint(hint));
    }

    /// These renames have been undone.
    pub fn withdraw_hints(&mut self, ids: Vec<u64>) {
        self.hints.list.retain(|hint| !ids.contains(&hint.id));
        self.connection.send(None, &Request::WithdrawHints { ids });
    }

    /// A file that has the text that it had before a rename has had that rename undone, if it was `just_saved` or has
    /// had another meanwhile.
    pub(super) fn withdraw_undone_hints(&mut self, just_saved: Option<File>) {
        let mut undone = Vec::new();
        let mut made = Vec::new();
        for hint in &self.hints.list {
            let file = File::named(&self.db, hint.rename.path.file());
            if text_hash(&self.db, file) != hint.saved {
                made.push(hint.id);
            } else if just_saved == Some(file) || self.saved_hints.contains(&hint.id) {
                undone.push(hint.id);
            }
        }
        self.saved_hints = made;
        if !undone.is_empty() {
            self.withdraw_hints(undone);
        }
    }
}
