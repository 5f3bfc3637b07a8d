//! Which files have moved, and where to.

use std::collections::BTreeMap;
use std::path::Path;

use flan_abi::Name;
use flan_abi::outline::FileOutline;
use flan_abi::plan::{Ground, Guess};

use crate::{Absence, Save};

pub struct FileMove {
    pub to: Name,
    pub ground: Ground,
}

#[derive(Clone, Copy)]
struct File<'a> {
    path: &'a Name,
    outline: &'a FileOutline,
}

/// How alike two files are. What they hold counts for more than what they are called.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Likeness {
    same_texts: usize,
    same_names: usize,
    /// One for the file's own name, and one for a name that it is imported under.
    naming: usize,
}

struct Candidate {
    old: usize,
    new: usize,
    likeness: Likeness,
}

/// By old path.
pub fn moves(save: Save) -> BTreeMap<Name, FileMove> {
    let mut added: Vec<File> = Vec::new();
    for (path, outline) in save.saved {
        if !save.running.contains_key(path) {
            added.push(File { path, outline });
        }
    }
    let mut moves = BTreeMap::new();
    let mut gone = Vec::new();
    for (path, absence) in save.absences {
        let Some(outline) = save.running.get(path) else {
            continue;
        };
        // A symbolic link leads elsewhere now, or has been saved over. To the imports it is the same file.
        let is_same = |new: &File| new.outline.spelling == outline.spelling;
        if let Some(index) = added.iter().position(is_same) {
            let to = added.remove(index).path.clone();
            let ground = Ground::FileMoved;
            moves.insert(path.clone(), FileMove { to, ground });
        } else if *absence == Absence::Gone {
            gone.push(File { path, outline });
        }
    }
    pair(save, &gone, &added, &mut moves);
    moves
}

fn has_same_file_name(old: File, new: File) -> bool {
    Path::new(&**old.path).file_name() == Path::new(&**new.path).file_name()
}

fn likeness(old: File, new: File) -> Likeness {
    let shares_alias = (old.outline.aliases.iter()).any(|own| new.outline.aliases.contains(own));
    let mut likeness = Likeness {
        same_texts: 0,
        same_names: 0,
        naming: usize::from(shares_alias) + usize::from(has_same_file_name(old, new)),
    };
    for (name, definition) in old.outline.definitions.iter() {
        if let Some(other) = new.outline.definitions.get(name) {
            likeness.same_names += 1;
            likeness.same_texts += usize::from(other.text == definition.text);
        }
    }
    likeness
}

fn pair(save: Save, gone: &[File], added: &[File], moves: &mut BTreeMap<Name, FileMove>) {
    let mut candidates = Vec::new();
    for (old, &old_file) in gone.iter().enumerate() {
        for (new, &new_file) in added.iter().enumerate() {
            let likeness = likeness(old_file, new_file);
            if likeness.same_names > 0 || has_same_file_name(old_file, new_file) {
                candidates.push(Candidate { old, new, likeness });
            }
        }
    }
    candidates.sort_by_key(|candidate| std::cmp::Reverse(candidate.likeness));
    let mut by_old = vec![Vec::new(); gone.len()];
    let mut by_new = vec![Vec::new(); added.len()];
    for candidate in &candidates {
        by_old[candidate.old].push(candidate);
        by_new[candidate.new].push(candidate);
    }
    let mut is_old_paired = vec![false; gone.len()];
    let mut is_new_paired = vec![false; added.len()];
    for best in &candidates {
        if is_old_paired[best.old] || is_new_paired[best.new] {
            continue;
        }
        let is_rival = |other: &&Candidate| {
            let is_open = !is_old_paired[other.old] && !is_new_paired[other.new];
            let is_as_good =
                other.likeness == best.likeness || other.likeness.naming > best.likeness.naming;
            !std::ptr::eq(*other, best) && is_open && is_as_good
        };
        let has_rival = by_old[best.old]
            .iter()
            .chain(&by_new[best.new])
            .any(is_rival);
        let (old, new) = (gone[best.old], added[best.new]);
        let is_recognisable = has_same_file_name(old, new)
            || 2 * best.likeness.same_texts >= old.outline.definitions.len();
        let ground = if is_recognisable && !has_rival {
            Some(Ground::FileMoved)
        } else {
            save.judge(Guess {
                from: old.outline.spelling.to_string(),
                to: new.outline.spelling.to_string(),
            })
        };
        is_old_paired[best.old] = true;
        is_new_paired[best.new] = true;
        if let Some(ground) = ground {
            let to = new.path.clone();
            moves.insert(old.path.clone(), FileMove { to, ground });
        }
    }
}
