//! Renames, by the editor and by hand.

use fastrand::Rng;

use super::edits::{Question, Save, Typing};
use super::text::part_name;
use super::world::{Id, Kind, LEVELS, PART_NAMES, Part, Value, World};
use crate::model::pick;

/// A definition, or one of its parts.
#[derive(Clone, Copy, PartialEq)]
struct Symbol {
    definition: Id,
    /// An index into its parts.
    part: Option<usize>,
}

impl Symbol {
    fn choose(world: &World, rng: &mut Rng) -> Option<Symbol> {
        let is_part = rng.u8(..3) == 0;
        let owners = world.live().filter(|d| !is_part || d.kind.has_parts());
        let owner = pick(rng, owners)?;
        Some(Symbol {
            definition: owner.id,
            part: is_part.then(|| rng.usize(..owner.parts.len())),
        })
    }

    /// Another whose name it could take.
    fn sibling(self, world: &World, rng: &mut Rng) -> Option<Symbol> {
        let owner = world.get(self.definition);
        let mut siblings = Vec::new();
        if self.part.is_some() {
            for index in 0..owner.parts.len() {
                let part = Some(index);
                siblings.push(Symbol { part, ..self });
            }
        } else {
            for other in world.live() {
                if other.module == owner.module && other.kind.names() == owner.kind.names() {
                    let definition = other.id;
                    siblings.push(Symbol { definition, ..self });
                }
            }
        }
        pick(rng, siblings.into_iter().filter(|&other| other != self))
    }

    fn name(self, world: &World) -> &'static str {
        let owner = world.get(self.definition);
        match self.part {
            Some(index) => owner.parts[index].name,
            None => owner.name,
        }
    }

    fn free_name(self, world: &World, rng: &mut Rng) -> Option<&'static str> {
        let owner = world.get(self.definition);
        if self.part.is_none() {
            return world.free_name(owner.module, owner.kind, rng);
        }
        let is_free = |name: &&str| owner.parts.iter().all(|part| part.name != *name);
        pick(rng, PART_NAMES.into_iter().filter(is_free))
    }

    fn set_name(self, world: &mut World, name: &'static str) {
        let owner = world.get_mut(self.definition);
        match self.part {
            Some(index) => owner.parts[index].name = name,
            None => {
                owner.name = name;
                let module = owner.module;
                world.cover_grave(module, name);
            }
        }
    }

    fn written(self, world: &World) -> String {
        match self.part {
            Some(_) => part_name(world.get(self.definition).kind, self.name(world)),
            None => self.name(world).into(),
        }
    }
}

fn rename(save: &mut Save, symbol: Symbol, name: &'static str) {
    let world = &mut save.world;
    let cursor = world.cursor(symbol.definition, &symbol.written(world));
    symbol.set_name(world, name);
    save.typing.push(Typing::Rename {
        cursor,
        name: symbol.written(world),
        files: world.files(),
    });
}

/// Those of one save tend to be neighbours, so that one may take the name that another has given up.
pub fn several(world: World, rng: &mut Rng) -> Option<Vec<Save>> {
    let mut save = Save::of(&world);
    let mut symbol = Symbol::choose(&world, rng)?;
    for _ in 0..rng.usize(1..=4) {
        let name = symbol.free_name(&save.world, rng)?;
        rename(&mut save, symbol, name);
        symbol = match symbol.sibling(&world, rng) {
            Some(sibling) if rng.bool() => sibling,
            _ => Symbol::choose(&world, rng)?,
        };
    }
    Some(vec![save])
}

pub fn swap(world: World, rng: &mut Rng) -> Option<Vec<Save>> {
    let first = Symbol::choose(&world, rng)?;
    let second = first.sibling(&world, rng)?;
    let mut save = Save::of(&world);
    rename(&mut save, first, first.free_name(&world, rng)?);
    rename(&mut save, second, first.name(&world));
    rename(&mut save, first, second.name(&world));
    Some(vec![save])
}

/// Something new is given the old name before the save.
pub fn reuse(world: World, rng: &mut Rng) -> Option<Vec<Save>> {
    let symbol = Symbol::choose(&world, rng)?;
    let owner = world.get(symbol.definition);
    let name = symbol.name(&world);
    let mut save = Save::of(&world);
    rename(&mut save, symbol, symbol.free_name(&world, rng)?);
    if symbol.part.is_some() {
        let id = save.world.number();
        let parts = &mut save.world.get_mut(owner.id).parts;
        parts.insert(rng.usize(..=parts.len()), Part { id, name });
    } else if world.is_haunted(owner.module, name) {
        return None;
    } else {
        let definition = save.world.define(owner.kind, owner.module, name);
        save.world.insert(definition, rng);
    }
    save.typing.push(Typing::ByHand(save.world.files()));
    Some(vec![save])
}

/// A rename that has been undone must not answer for the same change when it is made by hand.
pub fn undo(mut world: World, rng: &mut Rng) -> Option<Vec<Save>> {
    let symbol = Symbol::choose(&world, rng)?;
    let name = symbol.free_name(&world, rng)?;
    let mut renamed = Save::of(&world);
    rename(&mut renamed, symbol, name);
    renamed.typing.push(Typing::ByHand(world.files()));
    let mut undone = Save::idle(&mut world);
    undone.typing = renamed.typing;
    undone.typing.push(Typing::ByHand(world.files()));

    let mut batch = Batch::new(world, rng.bool());
    batch.rename(symbol, name)?;
    Some(vec![undone, batch.save()?])
}

pub fn by_hand(world: World, rng: &mut Rng) -> Option<Vec<Save>> {
    let mut batch = Batch::new(world, rng.bool());
    let mut symbol = Symbol::choose(&batch.world, rng)?;
    for _ in 0..rng.usize(1..=6) {
        if let Some(name) = symbol.free_name(&batch.world, rng) {
            batch.rename(symbol, name);
        }
        symbol = match symbol.sibling(&batch.world, rng) {
            Some(sibling) if rng.bool() => sibling,
            _ => Symbol::choose(&batch.world, rng)?,
        };
    }
    Some(vec![batch.save()?])
}

/// Renames by hand that go into one save, and get one answer.
struct Batch {
    before: World,
    world: World,
    is_rename: bool,
    symbols: Vec<Symbol>,
}

impl Batch {
    fn new(world: World, is_rename: bool) -> Batch {
        Batch {
            before: world.clone(),
            world,
            is_rename,
            symbols: Vec::new(),
        }
    }

    fn rename(&mut self, symbol: Symbol, name: &'static str) -> Option<()> {
        let owner = self.world.get(symbol.definition);
        let is_allowed = match owner.kind {
            Kind::Global | Kind::Struct => true,
            // Replacing a member that is in use would be refused.
            Kind::Enum | Kind::Union => self.is_rename,
            _ => false,
        };
        let is_haunted = symbol.part.is_none() && self.world.is_haunted(owner.module, name);
        if !is_allowed || is_haunted || LEVELS.contains(&owner.module) {
            return None;
        }
        for &other in &self.symbols {
            let is_same_owner = other.definition == symbol.definition;
            let overlaps = is_same_owner && (other.part.is_none() || symbol.part.is_none());
            // A name that is there before and after would be matched with itself.
            let trades_names = other.name(&self.before) == name
                || other.name(&self.world) == symbol.name(&self.world);
            if other == symbol || overlaps || trades_names {
                return None;
            }
        }
        symbol.set_name(&mut self.world, name);
        self.symbols.push(symbol);
        Some(())
    }

    fn save(mut self) -> Option<Save> {
        let is_rename = self.is_rename;
        let mut question = Question::Maybe { is_rename };
        for &symbol in &self.symbols {
            let owner = self.world.get(symbol.definition);
            let text = self.world.bare_text(owner);
            if self.world.has_twin(owner.id, &text) || self.world.has_dead_twin(owner.id, &text) {
                return None;
            }
            if self.carries_value(symbol) {
                question = Question::Always { is_rename };
            }
        }
        for symbol in self.symbols.clone() {
            self.world.abandon_values(symbol.definition);
            // With no question, the old type may be taken for deleted whatever the answer would have been.
            let is_type = self.world.get(symbol.definition).kind != Kind::Global;
            if symbol.part.is_none() && (is_type || !is_rename) {
                self.before.dig_grave(symbol.definition, false);
                self.world.graves.extend(self.before.graves.pop());
            }
        }
        if !is_rename {
            for symbol in self.symbols.clone() {
                self.replace(symbol);
            }
        }
        (!self.symbols.is_empty()).then(|| Save::asking(&self.world, question))
    }

    fn carries_value(&self, symbol: Symbol) -> bool {
        let owner = self.world.get(symbol.definition);
        let part = symbol.part.map(|index| owner.parts[index].id);
        let mut users = self.world.users(owner.id);
        owner.kind == Kind::Global
            || users.any(|global| match (&global.value, part) {
                (Value::Fields(fields), Some(part)) => fields.contains_key(&part),
                (Value::Part { id, .. }, Some(part)) => *id == part,
                _ => true,
            })
    }

    fn replace(&mut self, symbol: Symbol) {
        let id = self.world.number();
        let owner = self.world.get_mut(symbol.definition);
        if let Some(index) = symbol.part {
            owner.parts[index].id = id;
        } else if owner.kind == Kind::Global {
            owner.id = id;
            owner.value = Value::Fresh;
        } else {
            for global in &mut self.world.definitions {
                if global.ty == Some(symbol.definition) {
                    global.value = Value::Fresh;
                }
            }
        }
    }
}

/// It is another function from then on, though its `fn`s are the same ones.
pub fn function_by_hand(mut world: World, rng: &mut Rng) -> Option<Vec<Save>> {
    let kind = rng.choice([Kind::Function, Kind::Maker, Kind::Table])?;
    let old = pick(rng, world.movable().filter(|found| found.kind == kind))?.clone();
    let name = world.free_name(old.module, kind, rng)?;
    if world.is_haunted(old.module, name) {
        return None;
    }
    world.dig_grave(old.id, kind == Kind::Function);
    let id = world.number();
    let function = world.get_mut(old.id);
    function.id = id;
    function.name = name;
    let text = world.bare_text(world.get(id));
    if world.has_twin(id, &text) || world.has_dead_twin(id, &text) {
        return None;
    }
    Some(vec![Save::of(&world)])
}
