//! Edits to functions and to the `fn`s in them.
//!
//! No save both removes a `fn` and adds one, which would read as an edit.

use fastrand::Rng;

use super::edits::Save;
use super::world::{Anchor, Definition, HOOKS, Id, Kind, World};
use crate::model::pick;

fn owner(world: &World, rng: &mut Rng) -> Option<Id> {
    let owners = world.live().filter(|found| !found.lambdas.is_empty());
    Some(pick(rng, owners)?.id)
}

fn free_anchor(owner: &Definition, rng: &mut Rng) -> Anchor {
    if owner.kind == Kind::Table || rng.u8(..3) == 0 {
        return Anchor::Listed;
    }
    let is_free = |anchor: &Anchor| owner.lambdas.iter().all(|other| other.anchor != *anchor);
    let hooks = HOOKS.into_iter().map(Anchor::Hook);
    pick(rng, hooks.filter(is_free)).unwrap_or(Anchor::Listed)
}

/// Gives new text to each of its `fn`s, with a chance of one in `odds`.
fn edit_some(world: &mut World, owner: Id, odds: u8, rng: &mut Rng) {
    for index in 0..world.get(owner).lambdas.len() {
        if rng.u8(..odds) == 0 {
            world.get_mut(owner).lambdas[index].mark = world.number();
        }
    }
}

/// This is what shows which function each stored value has been following.
pub fn edit_all(mut world: World, rng: &mut Rng) -> Option<Vec<Save>> {
    let definitions: Vec<Definition> = world.live().cloned().collect();
    for definition in definitions {
        if definition.kind == Kind::Function {
            world.get_mut(definition.id).mark = world.number();
        } else if definition.kind == Kind::Maker {
            edit_some(&mut world, definition.id, 1, rng);
        } else if definition.kind == Kind::Table {
            let index = rng.usize(..definition.lambdas.len());
            world.get_mut(definition.id).lambdas[index].mark = world.number();
        }
    }
    Some(vec![Save::of(&world)])
}

pub fn change_signature(mut world: World, rng: &mut Rng) -> Option<Vec<Save>> {
    let kind = rng.choice([Kind::Function, Kind::Maker])?;
    let id = pick(rng, world.all(kind))?.id;
    let number = world.number();
    let function = world.get_mut(id);
    function.parameters = 1 - function.parameters;
    function.mark = number;
    edit_some(&mut world, id, 2, rng);
    Some(vec![Save::of(&world)])
}

pub fn edit_lambdas(mut world: World, rng: &mut Rng) -> Option<Vec<Save>> {
    let owner = owner(&world, rng)?;
    if rng.u8(..4) == 0 {
        // One becomes the twin of another.
        let lambdas = &mut world.get_mut(owner).lambdas;
        let mark = rng.choice(lambdas.iter())?.mark;
        rng.choice(lambdas.iter_mut())?.mark = mark;
    } else {
        edit_some(&mut world, owner, 2, rng);
    }
    Some(vec![Save::of(&world)])
}

pub fn add_lambda(mut world: World, rng: &mut Rng) -> Option<Vec<Save>> {
    let owner = owner(&world, rng)?;
    edit_some(&mut world, owner, 4, rng);
    let mut lambda = world.lambda(free_anchor(world.get(owner), rng));
    let lambdas = &mut world.get_mut(owner).lambdas;
    if rng.bool() {
        lambda.mark = rng.choice(lambdas.iter())?.mark;
    }
    lambdas.insert(rng.usize(..=lambdas.len()), lambda);
    Some(vec![Save::of(&world)])
}

pub fn remove_lambda(mut world: World, rng: &mut Rng) -> Option<Vec<Save>> {
    let owner = owner(&world, rng)?;
    let lambdas = &mut world.get_mut(owner).lambdas;
    if lambdas.len() == 1 {
        return None;
    }
    lambdas.remove(rng.usize(..lambdas.len()));
    edit_some(&mut world, owner, 4, rng);
    Some(vec![Save::of(&world)])
}

pub fn reorder_lambdas(mut world: World, rng: &mut Rng) -> Option<Vec<Save>> {
    let owner = owner(&world, rng)?;
    let lambdas = &mut world.get_mut(owner).lambdas;
    for (index, lambda) in lambdas.iter().enumerate() {
        // Twins in like forms could change places without a trace in the text.
        let mut earlier = lambdas[..index].iter();
        if earlier.any(|other| other.mark == lambda.mark && other.anchor == lambda.anchor) {
            return None;
        }
    }
    rng.shuffle(lambdas);
    edit_some(&mut world, owner, 3, rng);
    Some(vec![Save::of(&world)])
}

pub fn move_lambda(mut world: World, rng: &mut Rng) -> Option<Vec<Save>> {
    let from = owner(&world, rng)?;
    let lambdas = world.get(from).lambdas.clone();
    let index = rng.usize(..lambdas.len());
    let mut lambda = lambdas[index];
    let is_unique = |mark| lambdas.iter().filter(|other| other.mark == mark).count() == 1;

    if rng.u8(..3) == 0 {
        // Two trade their forms.
        let other = rng.usize(..lambdas.len());
        if !is_unique(lambda.mark) || !is_unique(lambdas[other].mark) {
            return None;
        }
        let traded = &mut world.get_mut(from).lambdas;
        traded[index].anchor = lambdas[other].anchor;
        traded[other].anchor = lambda.anchor;
        return Some(vec![Save::of(&world)]);
    }

    let to = if rng.bool() {
        from
    } else {
        owner(&world, rng)?
    };
    let anchor = free_anchor(world.get(to), rng);
    if lambdas.len() == 1 || (to == from && anchor == lambda.anchor) {
        return None;
    }
    lambda.anchor = anchor;
    if rng.u8(..4) == 0 {
        lambda.mark = world.number();
    }
    world.get_mut(from).lambdas.remove(index);
    let lambdas = &mut world.get_mut(to).lambdas;
    lambdas.insert(rng.usize(..=lambdas.len()), lambda);
    Some(vec![Save::of(&world)])
}
