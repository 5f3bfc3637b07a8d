//! The renames that the editor has been given and has not saved. Each holds only for the text that it made.

use flan_live::disk::hash_of;
use flan_wire::messages::Hint;

use crate::live::Live;

pub struct Made {
    pub hint: Hint,
    /// The text of the definition's file, without the rename and with it.
    before: String,
    after: String,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// The editor has the edits. It may not tell of making them before it saves, so the program has the hint already.
    Offered,
    Applied,
    /// Or never made.
    Undone,
}

pub struct Renames {
    live: Live,
    /// Oldest first.
    made: Vec<Made>,
}

fn has_name(text: &str, name: &str) -> bool {
    let is_separator = |c: char| c.is_whitespace() || "()[]{}".contains(c);
    text.split(is_separator).any(|word| word == name)
}

/// How many bytes two texts share at their starts, and then at their ends.
fn likeness(a: &str, b: &str) -> [usize; 2] {
    let is_same = |(a, b): &(u8, u8)| a == b;
    let starts = a.bytes().zip(b.bytes());
    let ends = a.bytes().rev().zip(b.bytes().rev());
    [
        starts.take_while(is_same).count(),
        ends.take_while(is_same).count(),
    ]
}

impl Made {
    pub fn new(hint: Hint, before: String, after: String) -> Made {
        let state = State::Offered;
        Made {
            hint,
            before,
            after,
            state,
        }
    }

    fn file(&self) -> &str {
        self.hint.rename.path.file()
    }

    /// Whether the newest rename of a file is in a text that has come of other edits too.
    fn is_in(&self, text: &str) -> bool {
        let is_nearer_before = || likeness(&self.before, text) > likeness(&self.after, text);
        has_name(text, &self.hint.rename.to)
            && !(self.state == State::Offered && is_nearer_before())
    }
}

impl Renames {
    pub fn new(live: Live) -> Renames {
        let made = Vec::new();
        Renames { live, made }
    }

    pub fn add(&mut self, new: Made) {
        // As in the editor's own history, a new change leaves nothing to redo.
        let stands = |made: &Made| made.state != State::Undone && made.hint.saved == new.hint.saved;
        self.made
            .retain(|made| made.file() != new.file() || stands(made));
        self.made.push(new);
    }

    /// A file has this text now.
    pub fn follow(&mut self, file: &str, text: &str) {
        let all = self.made.iter_mut();
        let mut own: Vec<&mut Made> = all.filter(|made| made.file() == file).collect();
        let standing = own
            .iter()
            .filter(|made| made.state != State::Undone)
            .count();
        let is_undone = |made: &&mut Made| made.state == State::Applied && made.before == text;
        let wanted = if let Some(last) = own.iter().rposition(|made| made.after == text) {
            last + 1
        } else if let Some(first) = own.iter().position(is_undone) {
            first
        } else {
            match own[..standing].last() {
                // Opening the file is no edit.
                Some(last) if last.before == text => return,
                Some(last) if !last.is_in(text) => standing - 1,
                _ => standing,
            }
        };
        let mut undone = Vec::new();
        for (index, made) in own.iter_mut().enumerate() {
            let state = if index < wanted {
                State::Applied
            } else {
                State::Undone
            };
            match (std::mem::replace(&mut made.state, state), state) {
                (State::Undone, State::Applied) => self.live.hint(made.hint.clone()),
                (State::Offered | State::Applied, State::Undone) => undone.push(made.hint.id),
                _ => {}
            }
        }
        if !undone.is_empty() {
            self.live.withdraw_hints(undone);
        }
    }

    /// A buffer has been closed, and its file has this text. What was made in it and not saved is gone.
    pub fn closed(&mut self, file: &str, text: &str) {
        let own = self.made.extract_if(.., |made| made.file() == file);
        let is_lost =
            |made: &Made| made.state == State::Applied && made.hint.saved == hash_of(Some(text));
        let lost: Vec<u64> = own.filter(is_lost).map(|made| made.hint.id).collect();
        if !lost.is_empty() {
            self.live.withdraw_hints(lost);
        }
    }

    /// From here on the program itself ends the hints, when it takes the text.
    pub fn saved(&mut self, file: &str) {
        self.made.retain(|made| made.file() != file);
    }
}
