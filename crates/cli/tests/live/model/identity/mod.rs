//! Which definition is which, as files and definitions are moved, renamed, deleted and brought back.
//!
//! The program has six files whose names collide, and often their texts too. It holds a value in every global, stores
//! functions and `fn`s, and runs inside handlers for the condition types that it started with.

mod bodies;
mod edits;
mod files;
mod lives;
mod moves;
mod renames;
mod stored;
mod text;
mod world;

use std::collections::BTreeSet;

use fastrand::Rng;
use serde_json::Value;

use self::edits::{Question, Save, Typing};
use self::stored::Stored;
use self::text::SLOTS;
use self::world::{Id, Kind, MAIN, World};
use super::editor::{Editor, Files, assert_applied};
use super::{Log, for_each_seed, spaced};
use crate::names;

const EDITS_PER_SEED: usize = 40;

#[test]
fn values_and_stored_functions_stay_with_their_definitions() {
    for_each_seed(4, run);
}

fn run(rng: &mut Rng, log: &mut Log) {
    let world = World::new(rng);
    let mut game = Game {
        editor: Editor::start(world.files(), log),
        stored: Vec::new(),
        handled: world.all(Kind::Condition).map(|found| found.id).collect(),
        doubtful: BTreeSet::new(),
        stale: Vec::new(),
        world,
    };
    for step in 0..EDITS_PER_SEED {
        game.play(rng);
        let (name, saves) = edits::choose(&game.world, rng);
        game.editor.log.note(format!("edit {step}: {name}"));
        for save in saves {
            game.save(save);
        }
    }
}

struct Game<'a> {
    editor: Editor<'a>,
    /// As of the last save that was applied.
    world: World,
    stored: Vec<Stored>,
    /// The conditions that `main` has handlers for.
    handled: BTreeSet<Id>,
    /// Those that it may have stopped catching.
    doubtful: BTreeSet<Id>,
    /// From the last save that was applied.
    stale: Vec<String>,
}

impl Game<'_> {
    /// Changes the program's state from the prompt.
    fn play(&mut self, rng: &mut Rng) {
        let mut code = self.world.scramble(rng);
        for slot in 0..SLOTS {
            if slot < self.stored.len() && rng.u8(..12) > 0 {
                continue;
            }
            let (stored, store) = Stored::choose(&self.world, &format!("(at held {slot})"), rng);
            match self.stored.get_mut(slot) {
                Some(old) => *old = stored,
                None => self.stored.push(stored),
            }
            code += &store;
        }
        if !code.is_empty() {
            self.editor.eval(&code);
        }
    }

    fn save(&mut self, save: Save) {
        for typing in &save.typing {
            match typing {
                Typing::ByHand(files) => self.editor.type_in(files),
                Typing::Rename {
                    cursor,
                    name,
                    files,
                } => self.editor.rename(cursor, name, files),
            }
        }
        let files = save.world.files();
        if let Some(path) = &save.early_file {
            let alone = Files::from([(path.clone(), files[path].clone())]);
            assert_eq!(self.editor.save(&[], &alone)["status"], "errors");
        }
        let report = self.editor.save(&save.moves, &files);
        let report = self.settle(report, save.question);
        assert_applied(&report);

        for stored in &mut self.stored {
            stored.follow(&self.world, &save);
        }
        self.doubtful.extend(save.doubtful);
        self.stale = names(&report["stale"])
            .into_iter()
            .map(String::from)
            .collect();
        let before = std::mem::replace(&mut self.world, save.world);
        self.check_program();
        self.check_report(&report, &before);
    }

    /// Answers the report's question if it has one, and gives the last report.
    fn settle(&mut self, report: Value, question: Question) -> Value {
        let is_asked = report["question"].is_object();
        match question {
            Question::Never => assert!(!is_asked, "a needless question: {report}"),
            Question::Maybe { is_rename } | Question::Always { is_rename } if is_asked => {
                // Until it is answered, the program and the prompt are as they were.
                self.check_program();
                return self.editor.answer(is_rename);
            }
            Question::Maybe { .. } => {}
            Question::Always { .. } => panic!("no question was asked: {report}"),
        }
        report
    }

    fn check_program(&mut self) {
        let world = &self.world;
        let rig = &mut self.editor.rig;
        let shows = spaced(world.imported(), |module| {
            format!("({}show)", world.prefix(module, MAIN))
        });
        rig.eval(&format!("{shows} (set is-asked true)"));
        for module in world.imported() {
            let expected = spaced(world.shown(module), |global| world.printed(global));
            let globals = spaced(world.shown(module), |global| world.qualified(global, MAIN));
            assert_eq!(rig.program.line(), expected, "the values of {globals}");
        }

        let stale: Vec<&str> = self.stale.iter().map(String::as_str).collect();
        let results = numbers(&rig.program.line());
        assert_eq!(results.len(), SLOTS);
        for (slot, stored) in self.stored.iter().enumerate() {
            stored.check(slot, results[slot], &stale);
        }

        // Each handler gives the id of the type that it was written for.
        let handlers = numbers(&rig.program.line());
        for (index, condition) in world.all(Kind::Condition).enumerate() {
            let id = condition.id;
            let expected = if self.handled.contains(&id) { id } else { 0 };
            let handler = handlers[index];
            assert!(
                handler == expected || (handler == 0 && self.doubtful.contains(&id)),
                "{} was caught by handler {handler}, not {expected}",
                world.qualified(condition, MAIN)
            );
        }
    }

    fn check_report(&self, report: &Value, before: &World) {
        for label in &self.stale {
            let is_held = self.stored.iter().any(|stored| stored.explains(label));
            assert!(
                is_held || label == "main",
                "`{label}` is called stale, but no old code of it can run"
            );
        }
        let passed = report["passed"].as_array().cloned().unwrap_or_default();
        for global in self.world.all(Kind::Global) {
            let Some(old) = before.find(global.id) else {
                continue;
            };
            let is_named = |passing: &Value| passing["to"].as_str().unwrap().contains(global.name);
            let has_passed = old.module != global.module || old.name != global.name;
            assert!(
                !has_passed || passed.iter().any(is_named),
                "the report does not say that `{}` has been given a value",
                global.name
            );
        }
    }
}

fn numbers(line: &str) -> Vec<i64> {
    let words = line.split_whitespace();
    words.map(|word| word.parse().unwrap()).collect()
}
