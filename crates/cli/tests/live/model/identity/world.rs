//! What the program's files define, and what its globals must hold.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::model::pick;

/// What a definition, a part or a `fn` is known by, whatever happens to its name, text and file.
pub type Id = i64;

/// The index of `main.flan` among the modules.
pub const MAIN: usize = 0;
/// Two files, of which one at a time is imported. Nothing else refers to their definitions.
pub const LEVELS: [usize; 2] = [4, 5];

pub const PART_NAMES: [&str; 5] = ["hp", "gold", "left", "right", "size"];
pub const HOOKS: [&str; 4] = ["on-hit", "on-die", "on-win", "on-key"];

#[derive(Clone)]
pub struct Module {
    pub alias: &'static str,
    pub path: String,
    pub is_imported: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Global,
    Struct,
    Enum,
    Union,
    /// A struct that a handler in the running `main` may catch.
    Condition,
    /// It returns its mark, and may be stored.
    Function,
    /// A function that stores `fn`s.
    Maker,
    /// A constant array of `fn`s.
    Table,
}

impl Kind {
    /// There are few, so that they collide across files and are used again.
    pub fn names(self) -> &'static [&'static str] {
        match self {
            Kind::Global => &["hp", "gold", "score", "boss", "mood", "speed", "lives"],
            Kind::Struct | Kind::Enum | Kind::Union => &["P", "State", "Item", "Mode", "Shape"],
            Kind::Condition => &["Alarm", "Lost", "Full"],
            Kind::Function => &["tick", "draw", "think", "spawn"],
            Kind::Maker => &["init", "setup", "wire"],
            Kind::Table => &["moves", "spells", "steps"],
        }
    }

    pub fn has_parts(self) -> bool {
        matches!(self, Kind::Struct | Kind::Enum | Kind::Union)
    }
}

/// A field, a member or a case.
#[derive(Clone)]
pub struct Part {
    pub id: Id,
    pub name: &'static str,
}

/// The form that a `fn` stands in.
#[derive(Clone, Copy, PartialEq)]
pub enum Anchor {
    Hook(&'static str),
    /// A `push`, or a table's vector, which may be the same for several.
    Listed,
}

/// A `fn`, which returns its mark. Twins have the same one.
#[derive(Clone, Copy, PartialEq)]
pub struct Lambda {
    pub id: Id,
    pub anchor: Anchor,
    pub mark: i64,
}

#[derive(Clone, Default)]
pub enum Value {
    /// As the global was initialised.
    #[default]
    Fresh,
    Integer(i64),
    /// A field that is missing is zero.
    Fields(BTreeMap<Id, i64>),
    /// A member, or a case with its number.
    Part {
        id: Id,
        number: i64,
    },
}

#[derive(Clone)]
pub struct Definition {
    pub id: Id,
    pub kind: Kind,
    pub module: usize,
    pub name: &'static str,
    /// A number in its text, which is all that tells it from a namesake in another file.
    pub mark: i64,
    /// Of a global that is not an integer.
    pub ty: Option<Id>,
    pub value: Value,
    /// Whether any code mentions the global.
    pub is_used: bool,
    pub parts: Vec<Part>,
    pub parameters: usize,
    pub lambdas: Vec<Lambda>,
}

/// A definition that has been deleted.
#[derive(Clone)]
pub struct Grave {
    pub definition: Definition,
    /// As it was then, without qualifiers.
    pub text: String,
    /// False once the rules no longer say what its return would mean.
    pub may_return: bool,
}

#[derive(Clone)]
pub struct World {
    pub modules: Vec<Module>,
    /// In the order of the source.
    pub definitions: Vec<Definition>,
    pub graves: Vec<Grave>,
    /// The body of a function that nothing calls, for a save that means nothing.
    pub pulse: i64,
    last_number: i64,
}

impl World {
    pub fn new(rng: &mut Rng) -> World {
        let module = |alias, path: &str| Module {
            alias,
            path: path.into(),
            is_imported: path != "castle.flan",
        };
        let mut world = World {
            modules: vec![
                module("game", "main.flan"),
                module("a", "player.flan"),
                module("b", "lib/enemy.flan"),
                module("c", "lib/player.flan"),
                module("level", "cave.flan"),
                module("level", "castle.flan"),
            ],
            definitions: Vec::new(),
            graves: Vec::new(),
            pulse: 0,
            last_number: 100,
        };
        for module in 0..world.modules.len() {
            world.populate(module, rng);
        }
        world
    }

    fn populate(&mut self, module: usize, rng: &mut Rng) {
        use Kind::*;
        let is_level = LEVELS.contains(&module);
        let mut kinds = vec![Global, Global, Condition, Function, Function];
        if !is_level {
            kinds.extend([Struct, if rng.bool() { Enum } else { Union }, Maker, Table]);
        }
        for kind in kinds {
            let name = self.first_name(module, kind, rng);
            let mut definition = self.define(kind, module, name);
            // Some have just the text of a namesake.
            if rng.bool() {
                definition.mark = if is_level { 2 } else { 1 };
            }
            let id = definition.id;
            self.definitions.push(definition);
            if kind.has_parts() {
                let name = self.first_name(module, Global, rng);
                let mut global = self.define(Global, module, name);
                global.ty = Some(id);
                self.definitions.push(global);
            }
        }
    }

    fn first_name(&self, module: usize, kind: Kind, rng: &mut Rng) -> &'static str {
        let names = kind.names().iter().copied();
        let free = names.filter(|name| !self.is_taken(module, name));
        pick(rng, free.take(2)).unwrap()
    }

    /// One that nothing has had.
    pub fn number(&mut self) -> i64 {
        self.last_number += 1;
        self.last_number
    }

    /// Makes a definition, and does not add it.
    pub fn define(&mut self, kind: Kind, module: usize, name: &'static str) -> Definition {
        let mut parts = Vec::new();
        if kind.has_parts() {
            for name in &PART_NAMES[..3] {
                let id = self.number();
                parts.push(Part { id, name });
            }
        }
        let anchors = match kind {
            Kind::Maker => vec![Anchor::Hook(HOOKS[0]), Anchor::Hook(HOOKS[1])],
            Kind::Table => vec![Anchor::Listed; 2],
            _ => Vec::new(),
        };
        let mut lambdas = Vec::new();
        for anchor in anchors {
            lambdas.push(self.lambda(anchor));
        }
        let id = self.number();
        Definition {
            id,
            kind,
            module,
            name,
            mark: id,
            ty: None,
            value: Value::Fresh,
            is_used: true,
            parts,
            parameters: 0,
            lambdas,
        }
    }

    pub fn lambda(&mut self, anchor: Anchor) -> Lambda {
        let id = self.number();
        Lambda {
            id,
            anchor,
            mark: id,
        }
    }

    /// Those of the files that are imported.
    pub fn live(&self) -> impl Iterator<Item = &Definition> {
        let all = self.definitions.iter();
        all.filter(|definition| self.modules[definition.module].is_imported)
    }

    pub fn all(&self, kind: Kind) -> impl Iterator<Item = &Definition> {
        self.live().filter(move |found| found.kind == kind)
    }

    /// Those that may be deleted or moved.
    pub fn movable(&self) -> impl Iterator<Item = &Definition> {
        self.live().filter(|found| !LEVELS.contains(&found.module))
    }

    pub fn users(&self, ty: Id) -> impl Iterator<Item = &Definition> {
        self.live().filter(move |found| found.ty == Some(ty))
    }

    pub fn find(&self, id: Id) -> Option<&Definition> {
        self.definitions.iter().find(|found| found.id == id)
    }

    pub fn get(&self, id: Id) -> &Definition {
        self.find(id).unwrap()
    }

    pub fn get_mut(&mut self, id: Id) -> &mut Definition {
        let mut all = self.definitions.iter_mut();
        all.find(|found| found.id == id).unwrap()
    }

    pub fn is_taken(&self, module: usize, name: &str) -> bool {
        let mut all = self.definitions.iter();
        all.any(|found| found.module == module && found.name == name)
    }

    pub fn free_name(&self, module: usize, kind: Kind, rng: &mut Rng) -> Option<&'static str> {
        let names = kind.names().iter().copied();
        pick(rng, names.filter(|name| !self.is_taken(module, name)))
    }

    /// Whether a function or type of this name would be one that comes back. A global never is.
    pub fn is_haunted(&self, module: usize, name: &str) -> bool {
        let mut dead = self.graves.iter().map(|grave| &grave.definition);
        dead.any(|dead| dead.kind != Kind::Global && dead.module == module && dead.name == name)
    }

    /// Whether another definition has this text.
    pub fn has_twin(&self, id: Id, text: &str) -> bool {
        let mut others = self.live().filter(|other| other.id != id);
        others.any(|other| self.bare_text(other) == text)
    }

    /// Whether another definition had this text when it was deleted.
    pub fn has_dead_twin(&self, id: Id, text: &str) -> bool {
        let mut graves = self.graves.iter();
        graves.any(|grave| grave.definition.id != id && grave.text == text)
    }

    pub fn insert(&mut self, definition: Definition, rng: &mut Rng) {
        self.cover_grave(definition.module, definition.name);
        let index = rng.usize(..=self.definitions.len());
        self.definitions.insert(index, definition);
    }

    pub fn remove(&mut self, id: Id) -> Definition {
        let definition = self.get(id).clone();
        self.definitions.retain(|other| other.id != id);
        definition
    }

    /// Keeps a record of the definition as it is now, which is about to be deleted or replaced.
    pub fn dig_grave(&mut self, id: Id, may_return: bool) {
        let definition = self.get(id).clone();
        self.graves.push(Grave {
            text: self.bare_text(&definition),
            definition,
            may_return,
        });
    }

    /// Another definition takes this name.
    pub fn cover_grave(&mut self, module: usize, name: &str) {
        for grave in &mut self.graves {
            if grave.definition.module == module && grave.definition.name == name {
                grave.may_return = false;
            }
        }
    }

    /// Keeps the deleted globals of a type from coming back.
    pub fn abandon_values(&mut self, ty: Id) {
        for grave in &mut self.graves {
            if grave.definition.ty == Some(ty) {
                grave.may_return = false;
            }
        }
    }

    /// Gives each fresh global a value of its own that is not zero, and gives the code that does the same.
    pub fn scramble(&mut self, rng: &mut Rng) -> String {
        let mut code = String::new();
        let globals: Vec<Definition> = self.all(Kind::Global).cloned().collect();
        for global in globals {
            if !matches!(global.value, Value::Fresh) {
                continue;
            }
            let value = match global.ty.map(|ty| self.get(ty).clone()) {
                None => Value::Integer(self.number()),
                Some(ty) if ty.kind == Kind::Struct => {
                    let fields = ty.parts.iter().map(|part| (part.id, self.number()));
                    Value::Fields(fields.collect())
                }
                Some(ty) => Value::Part {
                    id: rng.choice(&ty.parts).unwrap().id,
                    number: self.number(),
                },
            };
            self.get_mut(global.id).value = value;
            code += &self.assignment(self.get(global.id));
        }
        code
    }
}
