//! Which files have moved, and where to.

use std::collections::BTreeMap;
use std::path::Path;

use flan_abi::Name;
use flan_abi::outline::{FileOutline, Rename};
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
    shares_alias: bool,
    shares_file_name: bool,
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

fn likeness(save: Save, old: File, new: File) -> Likeness {
    let mut aliases = old.outline.aliases.iter();
    let mut likeness = Likeness {
        same_texts: 0,
        same_names: 0,
        shares_alias: aliases.any(|own| new.outline.aliases.contains(own)),
        shares_file_name: Path::new(&**old.path).file_name() == Path::new(&**new.path).file_name(),
    };
    let is_own = |rename: &&Rename| {
        rename.part.is_none() && [old.path, new.path].contains(&rename.path.file())
    };
    let renames: Vec<&Rename> = save.renames.iter().filter(is_own).collect();
    for (mut name, definition) in old.outline.definitions.iter() {
        for rename in &renames {
            if rename.path.name() == name {
                name = &rename.to;
            }
        }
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
            let likeness = likeness(save, old_file, new_file);
            if likeness.same_names > 0 || likeness.shares_file_name || likeness.shares_alias {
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
    // A file that is paired by a guess may yet belong elsewhere, so it is still a rival.
    let mut is_old_certain = is_old_paired.clone();
    let mut is_new_certain = is_new_paired.clone();
    for best in &candidates {
        if is_old_paired[best.old] || is_new_paired[best.new] {
            continue;
        }
        let is_rival = |other: &&Candidate| {
            let is_open = !is_old_certain[other.old] && !is_new_certain[other.new];
            let is_as_good = other.likeness >= best.likeness
                || (other.likeness.shares_alias && !best.likeness.shares_alias);
            !std::ptr::eq(*other, best) && is_open && is_as_good
        };
        let has_rival = by_old[best.old]
            .iter()
            .chain(&by_new[best.new])
            .any(is_rival);
        let (old, new) = (gone[best.old], added[best.new]);
        let is_recognisable = best.likeness.shares_file_name
            || 2 * best.likeness.same_texts >= old.outline.definitions.len();
        let ground = if is_recognisable && !has_rival {
            is_old_certain[best.old] = true;
            is_new_certain[best.new] = true;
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
