//! Pairs definitions on the grounds that are certain: an editor's rename, the same name, and a move.

use std::collections::BTreeMap;

use flan_abi::outline::{Content, Definition, Departure, Duplicate, History, Outline};
use flan_abi::plan::{Ground, Guess, Passing};
use flan_abi::{DefPath, Name};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::files::{self, FileMove};
use crate::renames::Renames;
use crate::{Absence, Planned, Save};

/// How many definitions that have left their files are remembered.
const MAX_DEPARTURES: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Sort {
    // Types come first, since whether two globals can be one depends on theirs.
    Type,
    Global,
    Function,
    Constant,
}

pub fn sort_of(definition: &Definition) -> Sort {
    match definition.content {
        Content::Function => Sort::Function,
        Content::Constant => Sort::Constant,
        Content::Global { .. } => Sort::Global,
        Content::Struct(_) | Content::Union(_) | Content::Enum(_) => Sort::Type,
    }
}

pub struct Old<'a> {
    pub path: DefPath,
    pub definition: &'a Definition,
    /// The earlier save that took it out of its file.
    pub departed: Option<u64>,
    /// Its file still has it, but is no longer imported.
    pub is_unimported: bool,
    pub fate: Fate,
}

#[derive(Clone, PartialEq)]
pub enum Fate {
    Open,
    /// With no ground if it has the same file and name.
    Continued {
        new: usize,
        ground: Option<Ground>,
    },
    /// The user has said that this new definition only replaces it.
    Replaced {
        new: usize,
    },
}

pub struct New<'a> {
    pub path: DefPath,
    pub definition: &'a Definition,
    /// The old definition that it continues or replaces.
    pub old: Option<usize>,
}

pub struct Matching<'a> {
    pub save: Save<'a>,
    pub files: BTreeMap<Name, FileMove>,
    pub renames: Renames,
    /// Each file's are side by side, in the order of the source.
    pub old: Vec<Old<'a>>,
    pub new: Vec<New<'a>>,
    pub old_indices: FxHashMap<DefPath, usize>,
    pub new_indices: FxHashMap<DefPath, usize>,
    pub planned: Planned,
}

/// What a definition that moves keeps.
#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Text<'a> {
    sort: Sort,
    name: &'a str,
    hash: u64,
}

fn text_of<'a>(name: &'a str, definition: &Definition) -> Text<'a> {
    Text {
        sort: sort_of(definition),
        name,
        hash: definition.text,
    }
}

fn all_of(outline: &Outline) -> impl Iterator<Item = (DefPath, &Definition)> {
    outline.iter().flat_map(|(file, outline)| {
        let definitions = outline.definitions.iter();
        definitions.map(|(name, definition)| (DefPath::new(file.clone(), name.clone()), definition))
    })
}

impl<'a> Matching<'a> {
    pub fn new(save: Save<'a>) -> Matching<'a> {
        let files = files::moves(save);
        let mut old = Vec::new();
        for (path, definition) in all_of(save.running) {
            let is_unimported = match save.absences.get(path.file()) {
                Some(Absence::Unimported(names)) => names.contains(path.name()),
                Some(Absence::Gone) | None => false,
            };
            old.push(Old {
                is_unimported: is_unimported && !files.contains_key(path.file()),
                path,
                definition,
                departed: None,
                fate: Fate::Open,
            });
        }
        old.extend(save.history.departures.iter().map(|departure| Old {
            path: departure.path.clone(),
            definition: &departure.definition,
            departed: Some(departure.save),
            is_unimported: false,
            fate: Fate::Open,
        }));
        let new: Vec<New> = all_of(save.saved)
            .map(|(path, definition)| New {
                path,
                definition,
                old: None,
            })
            .collect();
        Matching {
            save,
            renames: Renames::new(save.renames, &files),
            files,
            old_indices: old.iter().map(|old| old.path.clone()).zip(0..).collect(),
            new_indices: new.iter().map(|new| new.path.clone()).zip(0..).collect(),
            old,
            new,
            planned: Planned::default(),
        }
    }

    pub fn open_old(&self) -> Vec<usize> {
        let all = 0..self.old.len();
        all.filter(|&old| self.old[old].fate == Fate::Open)
            .collect()
    }

    pub fn open_new(&self) -> Vec<usize> {
        let all = 0..self.new.len();
        all.filter(|&new| self.new[new].old.is_none()).collect()
    }

    pub fn join(&mut self, old: usize, new: usize, ground: Option<Ground>) {
        self.old[old].fate = Fate::Continued { new, ground };
        self.new[new].old = Some(old);
    }

    /// Pairs two definitions unless the user has said that they are not one.
    pub fn join_on_guess(&mut self, old: usize, new: usize) {
        match self.save.judge(self.labels(old, new)) {
            Some(ground) => self.join(old, new, Some(ground)),
            None => {
                self.old[old].fate = Fate::Replaced { new };
                self.new[new].old.get_or_insert(old);
            }
        }
    }

    /// The file that an old definition's own has become.
    pub fn home(&self, old: usize) -> &Name {
        let file = self.old[old].path.file();
        self.files.get(file).map_or(file, |moved| &moved.to)
    }

    /// What an old definition is called now, as far as is known.
    pub fn present_name(&self, old: usize) -> &Name {
        let path = &self.old[old].path;
        self.renames.definition(path).unwrap_or(path.name())
    }

    /// The new definition of this name in an old one's file, if it is free and of the same sort.
    fn at_home(&self, old: usize, name: &Name) -> Option<usize> {
        let own = &self.old[old].path;
        let new = if self.home(old) == own.file() && name == own.name() {
            self.new_indices.get(own)
        } else {
            let path = DefPath::new(self.home(old).clone(), name.clone());
            self.new_indices.get(&path)
        };
        new.copied().filter(|&new| {
            let is_same_sort =
                sort_of(self.new[new].definition) == sort_of(self.old[old].definition);
            self.new[new].old.is_none() && is_same_sort
        })
    }

    fn file_ground(&self, old: usize) -> Option<Ground> {
        let moved = self.files.get(self.old[old].path.file());
        moved.map(|moved| moved.ground.clone())
    }

    pub fn follow_renames(&mut self) {
        for old in 0..self.old.len() {
            if let Some(name) = self.renames.definition(&self.old[old].path)
                && name != self.old[old].path.name()
                && self.old[old].departed.is_none()
                && let Some(new) = self.at_home(old, name)
            {
                let doubt = self.file_ground(old).filter(|file| file.guess().is_some());
                self.join(old, new, doubt.or(Some(Ground::Renamed)));
            }
        }
    }

    /// A name that stays with other text is no certain heir if the old text has entered another file.
    pub fn doubt_names(&mut self) {
        let mut comers: FxHashMap<Text, Vec<usize>> = FxHashMap::default();
        let homes: FxHashSet<&Name> = self.files.values().map(|moved| &moved.to).collect();
        for (index, new) in self.new.iter().enumerate() {
            // A type stays with its holders, unless they have all left for a file of their own.
            let may_have_come = sort_of(new.definition) != Sort::Type
                || !self.save.running.contains_key(new.path.file());
            if may_have_come
                && !self.old_indices.contains_key(&new.path)
                && !homes.contains(new.path.file())
            {
                let text = text_of(new.path.name(), new.definition);
                comers.entry(text).or_default().push(index);
            }
        }
        let mut doubts = Vec::new();
        for (index, old) in self.old.iter().enumerate() {
            if let Some(&[new]) = comers
                .get(&text_of(old.path.name(), old.definition))
                .map(Vec::as_slice)
                && old.departed.is_none()
                && old.fate == Fate::Open
                && let Some(namesake) = self.at_home(index, old.path.name())
                && self.new[namesake].definition.text != old.definition.text
                && !self.holds_another_type(index, new)
            {
                doubts.push((index, new));
            }
        }
        for (old, new) in doubts {
            if self.new[new].old.is_none()
                && let Some(ground) = self.save.judge(self.labels(old, new))
            {
                self.join(old, new, Some(ground));
            }
        }
    }

    /// Whether a new global has a type that the program already knows, and that an old one does not have. The same
    /// words may name another type in another file.
    fn holds_another_type(&self, old: usize, new: usize) -> bool {
        let (Content::Global { ty: old, .. }, Content::Global { ty: new, .. }) = (
            &self.old[old].definition.content,
            &self.new[new].definition.content,
        ) else {
            return false;
        };
        new.mentions(&|path| {
            self.old_indices.contains_key(path) && !old.mentions(&|own| own == path)
        })
    }

    pub fn follow_names(&mut self) {
        for old in self.open_old() {
            let Old {
                path,
                definition,
                departed,
                ..
            } = &self.old[old];
            // A global that comes back is a new one. A function or a type has no values of its own to bring.
            let starts_afresh = departed.is_some() && sort_of(definition) == Sort::Global;
            if !starts_afresh && let Some(new) = self.at_home(old, path.name()) {
                self.join(old, new, self.file_ground(old));
            }
        }
    }

    /// Pairs the definitions whose text has left one file and entered another, in this save or over several.
    pub fn follow_moves(&mut self) {
        let mut leavers: BTreeMap<Text, Vec<usize>> = BTreeMap::new();
        let open = self.open_old();
        let names: Vec<Name> = (open.iter().map(|&old| self.present_name(old).clone())).collect();
        for (&old, name) in open.iter().zip(&names) {
            if !self.old[old].is_unimported {
                let text = text_of(name, self.old[old].definition);
                leavers.entry(text).or_default().push(old);
            }
        }
        let mut comers: FxHashMap<u64, Vec<usize>> = FxHashMap::default();
        for new in self.open_new() {
            let hash = self.new[new].definition.text;
            comers.entry(hash).or_default().push(new);
        }
        for (text, mut old) in leavers {
            let mut new = comers.get(&text.hash).cloned().unwrap_or_default();
            new.retain(|&new| text_of(self.new[new].path.name(), self.new[new].definition) == text);
            // What has only just left comes before what left long ago.
            let latest = old.iter().map(|&old| self.left_in(old)).max();
            old.retain(|&old| Some(self.left_in(old)) == latest);
            if new.is_empty() {
                self.move_onto_copies(&text, &old);
            } else {
                self.move_all(&old, &new);
            }
        }
    }

    fn left_in(&self, old: usize) -> u64 {
        self.old[old].departed.unwrap_or(self.save.number)
    }

    fn is_recent(&self, save: u64) -> bool {
        save + 1 >= self.save.number
    }

    fn may_move(&self, old: usize, new: usize) -> bool {
        self.old[old].path.file() != self.new[new].path.file() && self.holds_alike(old, new)
    }

    fn move_all(&mut self, leavers: &[usize], comers: &[usize]) {
        let mut pairs = Vec::new();
        for &old in leavers {
            let fitting = comers.iter().filter(|&&new| self.may_move(old, new));
            pairs.extend(fitting.map(|&new| (old, new)));
        }
        for &(old, new) in &pairs {
            if self.old[old].fate != Fate::Open || self.new[new].old.is_some() {
                continue;
            }
            let ways = pairs.iter().filter(|&&(from, to)| from == old || to == new);
            if ways.count() == 1 && self.is_recent(self.left_in(old)) {
                self.join(old, new, Some(Ground::Moved));
            } else {
                self.join_on_guess(old, new);
            }
        }
    }

    /// The text was pasted into its new file and saved before it was cut from the old one.
    fn move_onto_copies(&mut self, text: &Text, leavers: &[usize]) {
        let copies = &self.save.history.copies;
        for &old in leavers {
            let own = copies.iter().find(|copy| copy.path == self.old[old].path);
            let is_waiting = |copy: &&Duplicate| {
                (self.is_recent(copy.save) || !copy.is_used)
                    && own.is_none_or(|own| own.save < copy.save)
            };
            let fits = |&new: &usize| {
                let New {
                    path,
                    definition,
                    old: earlier,
                } = &self.new[new];
                text_of(path.name(), definition) == *text
                    && earlier.is_some_and(|earlier| self.old[earlier].path == *path)
                    && self.may_move(old, new)
            };
            let waiting: Vec<usize> = (copies.iter().filter(is_waiting))
                .filter_map(|copy| self.new_indices.get(&copy.path).copied())
                .filter(fits)
                .collect();
            let (Some(&new), None) = (waiting.first(), self.old[old].departed) else {
                continue;
            };
            let ground = match self.save.judge(self.labels(old, new)) {
                Some(Ground::Guessed(guess)) if waiting.len() == 1 && leavers.len() == 1 => {
                    Ground::MovedOntoCopy(guess)
                }
                Some(ground) => ground,
                None => continue,
            };
            self.join(old, new, Some(ground));
        }
    }

    /// How a report or a question names two definitions.
    pub fn labels(&self, old: usize, new: usize) -> Guess {
        let (from, to) = (&self.old[old].path, &self.new[new].path);
        let names_file = from.file() != to.file();
        Guess {
            from: label(self.save.running, from, names_file),
            to: label(self.save.saved, to, names_file),
        }
    }

    pub fn finish(mut self) -> Planned {
        let mut planned = std::mem::take(&mut self.planned);
        let mut passed = Vec::new();
        for (from, moved) in &self.files {
            let [old, new] = [&self.save.running[from], &self.save.saved[&moved.to]];
            if moved.ground.guess().is_none() && old.spelling != new.spelling {
                passed.push(Guess {
                    from: old.spelling.to_string(),
                    to: new.spelling.to_string(),
                });
            }
            planned.files.insert(from.clone(), moved.to.clone());
        }
        for (index, old) in self.old.iter().enumerate() {
            let Fate::Continued {
                new,
                ground: Some(ground),
            } = &old.fate
            else {
                continue;
            };
            let labels = self.labels(index, *new);
            // Of all that a file takes along, its globals are what the user will ask after.
            let is_told = match sort_of(old.definition) {
                Sort::Global => true,
                Sort::Type | Sort::Function => *ground != Ground::FileMoved,
                Sort::Constant => false,
            };
            if is_told && ground.guess().is_none() && labels.from != labels.to {
                passed.push(labels);
            }
            planned.plan.passings.push(Passing {
                from: old.path.clone(),
                to: self.new[*new].path.clone(),
                ground: ground.clone(),
            });
        }
        passed.append(&mut planned.passed);
        planned.passed = passed;
        planned.history = History {
            departures: self.departures(&mut planned.plan.passings),
            copies: self.copies(),
        };
        planned
    }

    /// What has left a file goes along when that moves, so that it is still known if it comes back.
    fn departures(&self, passings: &mut Vec<Passing>) -> Vec<Departure> {
        let mut departures = Vec::new();
        for old in self.open_old() {
            let Old {
                path, definition, ..
            } = &self.old[old];
            let ground = self.file_ground(old).filter(|own| own.guess().is_none());
            let last_path = match ground {
                Some(_) => DefPath::new(self.home(old).clone(), path.name().clone()),
                None => path.clone(),
            };
            if self.old[old].is_unimported || self.new_indices.contains_key(&last_path) {
                continue;
            }
            passings.extend(ground.map(|ground| Passing {
                from: path.clone(),
                to: last_path.clone(),
                ground,
            }));
            departures.push(Departure {
                path: last_path,
                definition: (*definition).clone(),
                save: self.left_in(old),
            });
        }
        // So does the type of a global that has left, or it would no longer be like itself.
        let heirs: FxHashMap<&DefPath, &DefPath> =
            (passings.iter().map(|own| (&own.from, &own.to))).collect();
        let heir = |path: &DefPath| Some(heirs.get(path).copied().unwrap_or(path).clone());
        for departure in &mut departures {
            if let Content::Global { ty, .. } = &mut departure.definition.content
                && let Some(followed) = ty.map(&heir)
            {
                *ty = followed;
            }
        }
        departures.sort_by_key(|departure| departure.save);
        departures.drain(..departures.len().saturating_sub(MAX_DEPARTURES));
        departures
    }

    fn copies(&self) -> Vec<Duplicate> {
        let stays = |path: &DefPath| {
            let old = self
                .new_indices
                .get(path)
                .and_then(|&new| self.new[new].old);
            old.is_some_and(|old| self.old[old].path == *path)
        };
        let earlier = self.save.history.copies.iter();
        let mut copies: Vec<Duplicate> =
            earlier.filter(|copy| stays(&copy.path)).cloned().collect();
        let open = self.open_new();
        if open.is_empty() {
            return copies;
        }
        let continued: FxHashSet<Text> = (self.new.iter())
            .filter(|new| new.old.is_some())
            .map(|new| text_of(new.path.name(), new.definition))
            .collect();
        for new in open.into_iter().map(|new| &self.new[new]) {
            if continued.contains(&text_of(new.path.name(), new.definition)) {
                copies.push(Duplicate {
                    path: new.path.clone(),
                    save: self.save.number,
                    is_used: false,
                });
            }
        }
        copies
    }
}

fn label(outline: &Outline, path: &DefPath, names_file: bool) -> String {
    let name = path.name();
    let Some(file) = outline.get(path.file()) else {
        let file = path.file().rsplit('/').next().unwrap_or_default();
        return format!("{name} ({file})");
    };
    match file.aliases.first() {
        _ if names_file => format!("{name} ({})", file.spelling),
        Some(alias) => format!("{alias}/{name}"),
        None => name.to_string(),
    }
}
