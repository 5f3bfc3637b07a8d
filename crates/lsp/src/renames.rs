//! The renames that the editor has been given and has not saved. Each holds only for the text that it made.

use flan_live::disk::hash_of;
use flan_wire::messages::Hint;

use crate::live::Live;

struct Made {
    hint: Hint,
    /// Hashes of the text of the definition's file: when the rename was asked for, and once it had been made.
    before: u64,
    after: Option<u64>,
    is_undone: bool,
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

impl Renames {
    pub fn new(live: Live) -> Renames {
        let made = Vec::new();
        Renames { live, made }
    }

    /// `text` is that of the definition's file, before the edits.
    pub fn add(&mut self, hint: Hint, text: &str) {
        let file = hint.rename.path.file();
        // As in the editor's own history, a new change leaves nothing to redo.
        self.made
            .retain(|made| made.hint.rename.path.file() != file || !made.is_undone);
        self.made.push(Made {
            hint,
            before: hash_of(Some(text)),
            after: None,
            is_undone: false,
        });
    }

    /// A file has this text now.
    pub fn follow(&mut self, file: &str, text: &str) {
        let is_own = |made: &&mut Made| &**made.hint.rename.path.file() == file;
        let mut own: Vec<&mut Made> = self.made.iter_mut().filter(is_own).collect();
        if own.is_empty() {
            return;
        }
        let hash = hash_of(Some(text));
        let mut standing = own.iter().take_while(|made| !made.is_undone).count();
        if let Some(redone) = own[standing..]
            .iter()
            .position(|made| made.after == Some(hash))
        {
            for made in &mut own[standing..=standing + redone] {
                made.is_undone = false;
                self.live.hint(made.hint.clone());
            }
            return;
        }
        let is_back_before = |made: &&mut Made| made.after.is_some() && made.before == hash;
        if let Some(first) = own[..standing].iter().position(is_back_before) {
            standing = first;
        } else if let Some(last) = own[..standing]
            .last_mut()
            .filter(|last| last.before != hash)
        {
            if has_name(text, &last.hint.rename.to) {
                last.after.get_or_insert(hash);
            } else if last.after.is_some() {
                standing -= 1;
            }
        }
        let mut undone = Vec::new();
        for made in own[standing..].iter_mut().filter(|made| !made.is_undone) {
            made.is_undone = true;
            undone.push(made.hint.id);
        }
        if !undone.is_empty() {
            self.live.withdraw_hints(undone);
        }
    }

    /// From here on the program itself ends the hints, when it takes the text.
    pub fn saved(&mut self, file: &str) {
        self.made
            .retain(|made| &**made.hint.rename.path.file() != file);
    }
}
