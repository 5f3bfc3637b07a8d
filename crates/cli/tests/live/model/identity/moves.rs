//! Edits that take definitions from one file to another.

use fastrand::Rng;

use super::edits::{Question, Save};
use super::world::{Definition, Id, Kind, LEVELS, Value, World};
use crate::model::pick;

/// A definition, perhaps with the globals of its type, and where they go.
struct Cargo {
    ids: Vec<Id>,
    to: usize,
}

/// Another file that has room for the definition.
pub fn destination(world: &World, definition: &Definition, rng: &mut Rng) -> Option<usize> {
    let modules = (0..LEVELS[0]).filter(|&module| module != definition.module);
    pick(rng, modules.filter(|&to| has_room(world, to, definition)))
}

fn has_room(world: &World, module: usize, definition: &Definition) -> bool {
    !world.is_taken(module, definition.name) && !world.is_haunted(module, definition.name)
}

impl Cargo {
    fn choose(world: &World, rng: &mut Rng) -> Option<Cargo> {
        let first = pick(rng, world.movable())?;
        let to = destination(world, first, rng)?;
        let mut ids = vec![first.id];
        if rng.bool() {
            let neighbours = world.users(first.id).filter(|g| g.module == first.module);
            ids.extend(neighbours.map(|global| global.id));
        }
        for &id in &ids {
            let definition = world.get(id);
            let text = world.bare_text(definition);
            if !has_room(world, to, definition) || world.has_dead_twin(id, &text) {
                return None;
            }
        }
        Some(Cargo { ids, to })
    }

    fn one_global(world: &World, rng: &mut Rng) -> Option<Cargo> {
        let cargo = Cargo::choose(world, rng)?;
        (world.get(cargo.ids[0]).kind == Kind::Global).then_some(cargo)
    }

    fn moved(&self, world: &World, rng: &mut Rng) -> World {
        let mut world = world.clone();
        for &id in &self.ids {
            let mut definition = world.remove(id);
            definition.module = self.to;
            world.insert(definition, rng);
        }
        world
    }

    /// Adds copies, and gives their ids.
    fn paste(&self, world: &mut World) -> Vec<Id> {
        let mut copies = Vec::new();
        for &id in &self.ids {
            let mut copy = world.get(id).clone();
            copy.id = world.number();
            copy.module = self.to;
            copy.value = Value::Fresh;
            if copy.ty == Some(self.ids[0]) {
                copy.ty = Some(copies[0]);
            }
            for lambda in &mut copy.lambdas {
                lambda.id = world.number();
            }
            copies.push(copy.id);
            world.cover_grave(copy.module, copy.name);
            world.definitions.push(copy);
        }
        copies
    }
}

pub fn in_one_save(world: World, rng: &mut Rng) -> Option<Vec<Save>> {
    let cargo = Cargo::choose(&world, rng)?;
    Some(vec![Save::of(&cargo.moved(&world, rng))])
}

pub fn cut_first(mut world: World, rng: &mut Rng) -> Option<Vec<Save>> {
    let cargo = Cargo::choose(&world, rng)?;
    let mut paste = Save::of(&cargo.moved(&world, rng));
    let first = world.get(cargo.ids[0]);
    if world.users(first.id).any(|g| !cargo.ids.contains(&g.id)) {
        paste.early_file = Some(world.modules[first.module].path.clone());
        return Some(vec![paste]);
    }
    for id in cargo.ids {
        world.remove(id);
    }
    Some(vec![Save::of(&world), paste])
}

pub fn paste_first(mut world: World, rng: &mut Rng) -> Option<Vec<Save>> {
    let cargo = Cargo::choose(&world, rng)?;
    let mut cut = world.clone();
    let copies = cargo.paste(&mut world);
    // The originals take the copies' places, so that the second save only cuts.
    for id in cargo.ids {
        let mut definition = cut.remove(id);
        definition.module = cargo.to;
        cut.cover_grave(definition.module, definition.name);
        cut.definitions.push(definition);
    }
    for copy in copies {
        world.get_mut(copy).is_used = rng.bool();
    }
    Some(vec![Save::of(&world), Save::of(&cut)])
}

/// By then a copy that code has used is a global in its own right, and any other still gives way.
pub fn cut_later(mut world: World, rng: &mut Rng) -> Option<Vec<Save>> {
    let cargo = Cargo::one_global(&world, rng)?;
    let original = cargo.ids[0];
    let copy = cargo.paste(&mut world)[0];
    let is_used = rng.bool();
    world.get_mut(copy).is_used = is_used;
    let paste = Save::of(&world);
    let idle = Save::idle(&mut world);

    let is_rename = !is_used;
    if !is_rename {
        world.dig_grave(original, false);
    }
    let cut = world.remove(original);
    let copy = world.get_mut(copy);
    copy.is_used = true;
    if is_rename {
        copy.id = cut.id;
        copy.value = cut.value;
    }
    Some(vec![paste, idle, Save::of(&world)])
}

pub fn with_other_text(world: World, rng: &mut Rng) -> Option<Vec<Save>> {
    let cargo = Cargo::one_global(&world, rng)?;
    let id = cargo.ids[0];
    if world.get(id).ty.is_some() {
        return None;
    }
    let is_rename = rng.bool();
    let mut world = world;
    if !is_rename {
        world.dig_grave(id, false);
    }
    let mut world = cargo.moved(&world, rng);
    let number = world.number();
    let global = world.get_mut(id);
    global.mark = number;
    if !is_rename {
        global.id = number;
        global.value = Value::Fresh;
    }
    Some(vec![Save::asking(&world, Question::Always { is_rename })])
}
