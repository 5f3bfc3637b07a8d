//! Edits that add and delete definitions, and bring deleted ones back.

use fastrand::Rng;

use super::edits::{Question, Save};
use super::moves::destination;
use super::world::{Grave, Kind, LEVELS, Value, World};
use crate::model::pick;

const REPLACE_IF_ASKED: Question = Question::Maybe { is_rename: false };

pub fn add(mut world: World, rng: &mut Rng) -> Option<Vec<Save>> {
    let kinds = [Kind::Global, Kind::Function, Kind::Maker, Kind::Table];
    let kind = rng.choice(kinds)?;
    let module = rng.usize(..LEVELS[0]);
    let name = world.free_name(module, kind, rng)?;
    if world.is_haunted(module, name) {
        return None;
    }
    let definition = world.define(kind, module, name);
    world.insert(definition, rng);
    Some(vec![Save::of(&world)])
}

pub fn delete(mut world: World, rng: &mut Rng) -> Option<Vec<Save>> {
    let definition = pick(rng, world.movable())?.clone();
    let id = definition.id;
    if world.users(id).next().is_some() {
        return None;
    }
    // A twin may look like a copy that was pasted long ago.
    let question = if world.has_twin(id, &world.bare_text(&definition)) {
        REPLACE_IF_ASKED
    } else {
        Question::Never
    };
    world.dig_grave(id, true);
    world.abandon_values(id);
    world.remove(id);
    Some(vec![Save::asking(&world, question)])
}

fn exhume(world: &mut World, rng: &mut Rng) -> Option<Grave> {
    let indices = (0..world.graves.len()).filter(|&index| world.graves[index].may_return);
    let index = pick(rng, indices)?;
    Some(world.graves.remove(index))
}

/// Whether the text that it would come back with is, or was, another's too.
fn is_ambiguous(world: &World, grave: &Grave) -> bool {
    let id = grave.definition.id;
    let text = world.bare_text(&grave.definition);
    world.has_twin(id, &text) || world.has_dead_twin(id, &text)
}

/// A global starts afresh, and anything else is the same one.
pub fn bring_back(mut world: World, rng: &mut Rng) -> Option<Vec<Save>> {
    let mut grave = exhume(&mut world, rng)?;
    if !grave.definition.kind.has_parts() && rng.bool() {
        grave.definition.mark = world.number();
    }
    if is_ambiguous(&world, &grave) {
        return None;
    }
    grave.definition.value = Value::Fresh;
    world.insert(grave.definition, rng);
    Some(vec![Save::of(&world)])
}

/// It is too late to be a move without a question.
pub fn bring_back_elsewhere(mut world: World, rng: &mut Rng) -> Option<Vec<Save>> {
    let idle = Save::idle(&mut world);
    let mut grave = exhume(&mut world, rng)?;
    if is_ambiguous(&world, &grave) || world.bare_text(&grave.definition) != grave.text {
        return None;
    }
    let mut definition = grave.definition.clone();
    definition.module = destination(&world, &definition, rng)?;
    let is_global = definition.kind == Kind::Global;
    let is_rename = !is_global || rng.bool();
    if !is_rename {
        definition.id = world.number();
        definition.value = Value::Fresh;
    }
    let id = definition.id;
    world.insert(definition, rng);
    if !is_global || !is_rename {
        grave.may_return = false;
        world.graves.push(grave);
    }
    let mut save = Save::asking(&world, Question::Always { is_rename });
    if !is_global {
        save.question = Question::Maybe { is_rename };
        save.doubtful.push(id);
    }
    Some(vec![idle, save])
}

pub fn reorder(mut world: World, rng: &mut Rng) -> Option<Vec<Save>> {
    let module = pick(rng, world.imported())?;
    let (mut own, others): (Vec<_>, Vec<_>) = std::mem::take(&mut world.definitions)
        .into_iter()
        .partition(|definition| definition.module == module);
    rng.shuffle(&mut own);
    for definition in &mut own {
        rng.shuffle(&mut definition.parts);
    }
    world.definitions = [others, own].concat();
    Some(vec![Save::of(&world)])
}
