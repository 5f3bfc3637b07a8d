//! Globals in files whose names collide, as they are moved, renamed, edited, added and deleted.

use std::collections::BTreeMap;
use std::sync::Arc;

use fastrand::Rng;
use flan_abi::outline::{Content, Definition, FileOutline, History, Outline, Rename};
use flan_abi::plan::{Ground, Succession};
use flan_abi::{DefPath, Name, TypeKey};
use flan_plan::{Absence, Answer, Planned, Save, plan};
use rustc_hash::FxHashSet;

const NAMES: [&str; 6] = ["hp", "gold", "score", "lives", "speed", "mood"];
const FILE_NAMES: [&str; 3] = ["player", "enemy", "level"];
const FILES: usize = 4;

#[derive(Clone, Debug)]
struct Global {
    /// Which it really is.
    id: u64,
    file: usize,
    name: &'static str,
    text: u64,
}

#[derive(Clone, Debug)]
struct World {
    paths: Vec<Name>,
    globals: Vec<Global>,
}

/// A save, and what is known of how it came about.
#[derive(Debug)]
struct Story {
    before: World,
    after: World,
    renames: Vec<Rename>,
    /// Each has one edit at most, but for an editor's renames.
    touched: FxHashSet<u64>,
}

fn fresh_path(rng: &mut Rng, name: &str) -> Name {
    format!("/{}/{name}.flan", rng.u64(..)).into()
}

impl World {
    fn new(rng: &mut Rng) -> World {
        let mut world = World {
            paths: Vec::new(),
            globals: Vec::new(),
        };
        for file in 0..FILES {
            let name = FILE_NAMES[rng.usize(..FILE_NAMES.len())];
            world.paths.push(fresh_path(rng, name));
            for _ in 0..rng.usize(1..5) {
                world.add(file, rng, None);
            }
        }
        world
    }

    /// One that the file does not have, nor had in `earlier`.
    fn free_name(
        &self,
        file: usize,
        rng: &mut Rng,
        earlier: Option<&World>,
    ) -> Option<&'static str> {
        let is_free =
            |name: &&str| !self.has(file, name) && !earlier.is_some_and(|own| own.has(file, name));
        rng.choice(NAMES.into_iter().filter(is_free).collect::<Vec<_>>())
    }

    fn has(&self, file: usize, name: &str) -> bool {
        let mut globals = self.globals.iter();
        globals.any(|own| own.file == file && own.name == name)
    }

    fn add(&mut self, file: usize, rng: &mut Rng, earlier: Option<&World>) {
        if let Some(name) = self.free_name(file, rng, earlier) {
            let id = rng.u64(..);
            let global = Global {
                id,
                file,
                name,
                text: id,
            };
            self.globals
                .insert(rng.usize(..=self.globals.len()), global);
        }
    }

    fn path(&self, global: &Global) -> DefPath {
        DefPath::new(self.paths[global.file].clone(), global.name)
    }

    fn outline(&self) -> Outline {
        let mut outline = Outline::new();
        for (file, path) in self.paths.iter().enumerate() {
            let definition = |global: &Global| {
                let content = Content::Global {
                    ty: TypeKey::BYTE,
                    literals: global.text,
                };
                (
                    global.name.into(),
                    Definition {
                        text: global.text,
                        content,
                    },
                )
            };
            let own = self.globals.iter().filter(|global| global.file == file);
            let described = FileOutline {
                spelling: path.clone(),
                aliases: vec![format!("p{file}").into()],
                definitions: Arc::new(own.map(definition).collect()),
            };
            outline.insert(path.clone(), described);
        }
        outline
    }
}

impl Story {
    fn new(rng: &mut Rng) -> Story {
        let before = World::new(rng);
        let mut story = Story {
            after: before.clone(),
            before,
            renames: Vec::new(),
            touched: FxHashSet::default(),
        };
        for _ in 0..rng.usize(..4) {
            story.rename_in_editor(rng);
        }
        for _ in 0..rng.usize(..4) {
            story.edit(rng);
        }
        for (path, name) in story.after.paths.iter_mut().zip(FILE_NAMES.iter().cycle()) {
            if rng.u8(..5) == 0 {
                let kept = path.rsplit(['/', '.']).nth(1).filter(|_| rng.bool());
                *path = fresh_path(rng, kept.unwrap_or(name));
            }
        }
        story
    }

    /// The new name may be one that an earlier rename has freed.
    fn rename_in_editor(&mut self, rng: &mut Rng) -> Option<()> {
        let index = rng.usize(..self.after.globals.len());
        let global = self.after.globals[index].clone();
        let name = self.after.free_name(global.file, rng, None)?;
        self.renames.push(Rename {
            path: self.after.path(&global),
            part: None,
            to: name.into(),
        });
        self.after.globals[index].name = name;
        self.touched.insert(global.id);
        Some(())
    }

    fn edit(&mut self, rng: &mut Rng) -> Option<()> {
        let index = rng.choice(0..self.after.globals.len())?;
        let Global { id, file, name, .. } = self.after.globals[index];
        self.touched.insert(id).then_some(())?;
        match rng.u8(..5) {
            0 => self.after.add(file, rng, Some(&self.before)),
            1 => _ = self.after.globals.remove(index),
            2 => self.after.globals[index].text = rng.u64(..),
            3 => {
                let is_free = |&to: &usize| !self.before.has(to, name) && !self.after.has(to, name);
                self.after.globals[index].file = Some(rng.usize(..FILES)).filter(is_free)?;
            }
            _ => {
                let name = self.after.free_name(file, rng, Some(&self.before))?;
                self.after.globals[index].name = name;
            }
        }
        Some(())
    }

    fn plan(&self, answers: &[Answer]) -> Planned {
        let gone = self
            .before
            .paths
            .iter()
            .filter(|path| !self.after.paths.contains(path));
        let absences: BTreeMap<Name, Absence> =
            gone.map(|path| (path.clone(), Absence::Gone)).collect();
        plan(Save {
            running: &self.before.outline(),
            history: &History::default(),
            saved: &self.after.outline(),
            absences: &absences,
            renames: &self.renames,
            answers,
            number: 1,
        })
    }

    /// Each global that goes on by a plan, the one that it goes on as, and whether that is only a guess.
    fn heirs(&self, planned: &Planned) -> Vec<Heir> {
        let succession = Succession::new(&planned.plan);
        let mut heirs = Vec::new();
        for old in &self.before.globals {
            let from = self.before.path(old);
            let to = succession.rename(&from);
            let mut all = self.after.globals.iter();
            if let Some(new) = all.find(|new| Some(self.after.path(new)) == to) {
                let passing = succession.passing(&from);
                let is_guess = passing.is_some_and(|own| own.ground.guess().is_some());
                heirs.push(Heir {
                    old: old.id,
                    new: new.id,
                    is_guess,
                });
            }
        }
        heirs
    }
}

#[derive(Debug)]
struct Heir {
    old: u64,
    new: u64,
    is_guess: bool,
}

fn for_each_story(check: impl Fn(&Story, &str)) {
    for seed in crate::seeds() {
        check(
            &Story::new(&mut Rng::with_seed(seed)),
            &format!("seed {seed}"),
        );
    }
}

#[test]
fn a_value_goes_to_another_global_only_by_a_question() {
    for_each_story(|story, at| {
        let heirs = story.heirs(&story.plan(&[]));
        let mut taken = FxHashSet::default();
        for heir in &heirs {
            assert!(
                heir.is_guess || heir.old == heir.new,
                "{at}: {heir:?} in {story:#?}"
            );
            assert!(taken.insert(heir.new), "{at}: two values go to one global");
        }
    });
}

#[test]
fn no_value_is_lost_without_a_question() {
    for_each_story(|story, at| {
        let planned = story.plan(&[]);
        let heirs = story.heirs(&planned);
        let asks = heirs.iter().any(|heir| heir.is_guess);
        for old in &story.before.globals {
            let stays = story.after.globals.iter().any(|new| new.id == old.id);
            let is_kept = heirs.iter().any(|heir| heir.old == old.id);
            assert!(!stays || is_kept || asks, "{at}: {old:?} in {story:#?}");
        }
    });
}

#[test]
fn what_no_edit_has_touched_raises_no_question() {
    for_each_story(|story, at| {
        for heir in story.heirs(&story.plan(&[])) {
            let has_stayed = story.before.paths == story.after.paths;
            let is_untouched = has_stayed && !story.touched.contains(&heir.old);
            assert!(!(is_untouched && heir.is_guess), "{at}: {story:#?}");
        }
    });
}

#[test]
fn the_questions_come_to_an_end_and_a_denied_guess_is_not_acted_on() {
    for_each_story(|story, at| {
        let mut answers: Vec<Answer> = Vec::new();
        for round in 0.. {
            assert!(round < 20, "{at}: {story:#?}");
            let passings = story.plan(&answers).plan.passings;
            assert!(
                passings.iter().all(|own| own.ground != Ground::Answered),
                "{at}"
            );
            let asked = answers.len();
            for guess in passings.iter().filter_map(|own| own.ground.guess()) {
                assert!(
                    answers[..asked].iter().all(|own| own.guess != *guess),
                    "{at}"
                );
                answers.push(Answer {
                    guess: guess.clone(),
                    is_right: false,
                });
            }
            if answers.len() == asked {
                break;
            }
        }
    });
}
