//! Why values cannot be migrated, and how the user is told.

use flan_abi::plan::Guess;
use flan_abi::units::LocalOrigin;
use flan_abi::{DefPath, TypeKey};
use flan_wire::outcome::{Question, Refusal, Subject, Way};

use super::conversions::Conversion;
use super::run::Run;
use super::spans::{LocalOf, Owner};

pub(super) struct Hitch {
    pub why: String,
    /// The user's type that it is about, once one has been named.
    pub subject: Option<Subject>,
}

pub(super) type Obstacle = Box<Hitch>;

/// The first of the user's definitions in a type.
pub(super) fn type_subject(key: &TypeKey) -> Option<Subject> {
    match key.path() {
        Some(path) if !path.is_library() => Some(Subject::Definition(path.clone())),
        _ => key.parts().find_map(type_subject),
    }
}

/// One that the field or the global which holds the value has yet to claim.
pub(super) fn unclaimed(why: String) -> Obstacle {
    Box::new(Hitch { why, subject: None })
}

impl Conversion {
    pub(super) fn obstacle(&self, why: String) -> Obstacle {
        let subject = type_subject(&self.new.key);
        Box::new(Hitch { why, subject })
    }

    pub(super) fn cannot_change(&self, why: &str) -> Obstacle {
        let name = match (&self.old.key, type_subject(&self.old.key)) {
            (TypeKey::Array(..) | TypeKey::Indexed(..), Some(Subject::Definition(element))) => {
                element.name().to_string()
            }
            _ => self.old.name.clone(),
        };
        self.obstacle(format!("`{name}` cannot change: {why}"))
    }
}

/// Asks whether each guess is right. One answer settles them all.
pub(super) fn question(doubts: &[(&Guess, &DefPath)]) -> Option<Box<Refusal>> {
    let (_, subject) = doubts.first()?;
    let mut guesses: Vec<Guess> = Vec::new();
    for &(guess, _) in doubts {
        if !guesses.contains(guess) {
            guesses.push(guess.clone());
        }
    }
    let clauses: Vec<String> = (guesses.iter())
        .map(|Guess { from, to }| format!("`{from}` is gone and `{to}` is new"))
        .collect();
    Some(Box::new(Refusal {
        reason: format!(
            "{}: is that a rename, which keeps the values, or a replacement?",
            clauses.join("; ")
        ),
        subject: Some(Subject::Definition((*subject).clone())),
        question: Some(Question::Rename(guesses)),
        ways: Vec::new(),
    }))
}

impl Run<'_, '_, '_> {
    fn describe_local(&self, of: LocalOf) -> String {
        let frame = &self.moment.frames[of.frame];
        let place = self.conversions.stage.locate(&frame.site().anchor());
        let local = of.local.map(|local| &frame.description().locals[local]);
        let local = match local.filter(|local| local.origin == LocalOrigin::Written) {
            Some(local) => format!("the local `{}`", local.name),
            None => "a temporary value".into(),
        };
        format!(
            "{local} of `{}`, which is running at {place}",
            frame.version.unit.name
        )
    }

    /// What a span is to the user.
    pub(super) fn describe(&self, span: usize) -> String {
        match &self.spans.all[span].owner {
            Owner::Global(id) => {
                let global = &self.program.globals[*id];
                match self.conversions.stage.locate_definition(&global.path) {
                    _ if global.is_deleted => format!("the deleted global `{}`", global.name),
                    Some(place) => format!("`{}` at {place}", global.name),
                    None => format!("`{}`", global.name),
                }
            }
            Owner::Boxed { of, .. } | Owner::Stack { of, .. } => self.describe_local(*of),
            Owner::Argument => "an argument of the restart that is being taken".into(),
            Owner::Heap(_) | Owner::Literal => {
                let ty = self.spans.all[span].ty;
                format!("a block of `{}`", self.program.types[ty].name)
            }
        }
    }

    /// Names the root from which the walk had come.
    pub(super) fn refusal(&self, obstacle: Hitch) -> Box<Refusal> {
        let Hitch {
            mut why,
            mut subject,
        } = obstacle;
        if let Some(root) = self.root {
            why += &format!("; it is held by {}", self.describe(root));
            if let Owner::Global(id) = self.spans.all[root].owner {
                let path = self.program.globals[id].path.clone();
                subject.get_or_insert(Subject::Definition(path));
            }
        }
        Box::new(Refusal {
            reason: why,
            subject,
            question: None,
            ways: vec![Way::ChangeValue],
        })
    }
}
