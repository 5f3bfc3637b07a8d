//! Edits to where the files are, and to which are imported.

use fastrand::Rng;

use super::edits::Save;
use super::world::{LEVELS, MAIN, Value, World};
use crate::model::editor::Move;
use crate::model::pick;

const FOLDERS: [&str; 4] = ["", "lib/", "src/", "parts/"];
const FILE_NAMES: [&str; 4] = ["player.flan", "enemy.flan", "state.flan", "world.flan"];

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap()
}

fn has_path(world: &World, start: &str) -> bool {
    let mut modules = world.modules.iter();
    modules.any(|module| module.path.starts_with(start))
}

pub fn move_files(before: World, rng: &mut Rng) -> Option<Vec<Save>> {
    let mut movers: Vec<usize> = before.imported().filter(|&m| m != MAIN).collect();
    rng.shuffle(&mut movers);
    movers.truncate(rng.usize(1..=movers.len()));
    let mut old_names = Vec::new();
    for &module in &movers {
        old_names.push(file_name(&before.modules[module].path));
    }

    let mut save = Save::of(&before);
    for module in movers {
        let from = before.modules[module].path.clone();
        let name = if rng.u8(..3) == 0 {
            // With another mover's name, its name and its text would tell different stories.
            let names = FILE_NAMES.into_iter();
            pick(rng, names.filter(|name| !old_names.contains(name)))?
        } else {
            file_name(&from)
        };
        let paths = FOLDERS.iter().map(|folder| format!("{folder}{name}"));
        let is_free = |path: &String| !has_path(&before, path) && !has_path(&save.world, path);
        let to = pick(rng, paths.filter(is_free))?;
        save.world.modules[module].path = to.clone();
        save.moves.push(Move { from, to });
    }
    Some(vec![save])
}

pub fn move_folder(mut world: World, rng: &mut Rng) -> Option<Vec<Save>> {
    let folders = || FOLDERS[1..].iter().copied();
    let from = pick(rng, folders().filter(|folder| has_path(&world, folder)))?;
    let to = pick(rng, folders().filter(|folder| !has_path(&world, folder)))?;
    for module in &mut world.modules {
        if let Some(name) = module.path.strip_prefix(from) {
            module.path = format!("{to}{name}");
        }
    }
    let mut save = Save::of(&world);
    save.moves.push(Move {
        from: from.trim_end_matches('/').into(),
        to: to.trim_end_matches('/').into(),
    });
    Some(vec![save])
}

pub fn switch_import(mut world: World, _: &mut Rng) -> Option<Vec<Save>> {
    let mut doubtful = Vec::new();
    for definition in &mut world.definitions {
        if LEVELS.contains(&definition.module) {
            definition.value = Value::Fresh;
            if world.modules[definition.module].is_imported {
                doubtful.push(definition.id);
            }
        }
    }
    for level in LEVELS {
        world.modules[level].is_imported ^= true;
    }
    let mut save = Save::of(&world);
    save.doubtful = doubtful;
    Some(vec![save])
}
