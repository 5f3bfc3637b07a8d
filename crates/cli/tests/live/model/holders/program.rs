//! The program's source and state, and the edits to them.

use std::collections::BTreeMap;

use fastrand::Rng;

use super::places::{DOOMED, FLIGHTS, GLOBAL, Holder, OTHERS};
use super::types::{Field, FieldType, Number, PERMANENT, Thing, Types};
use crate::model::editor::Files;
use crate::model::{pick, spaced};

/// Its names are those of the types that change, and nothing in it may.
const BYSTANDER: &str = "(defenum Kind [m3 m2 m1 m0])
(defstruct Thing [f3 i32 id i64 f4 Kind])
(defvar lone Thing (Thing 3 4 :m1))
(defvar tally [(count-of Kind) i64] [1 2 3 4])
";
pub const BYSTANDER_VALUES: &str = "(Thing {:f3 3 :id 4 :f4 Kind.m1}) [1 2 3 4]";

const PRELUDE: &str = r#"(import agent "core:agent")
(import mem "core:mem")
(import other "other.flan")
(use "types.flan")
(defvar flight i64 -1)
(defvar is-lingering bool)
(defn linger [] Unit
  (set is-lingering true)
  (println "lingering")
  (while is-lingering (agent/wait 1000)))
(defvar probe (Fn [] i64))
(defstruct Ledger [first u8 counts [(count-of Kind) i64] last u8])
(defvar tally [(count-of Kind) i64])
(defvar ledgers (Vec Ledger))
(defvar walks (Map [Step] i64))
"#;

const ELEMENT_TYPES: [&str; 5] = ["Thing", "other/Thing", "string", "u8", "(Ptr Ai)"];

#[derive(Clone)]
pub struct Held {
    pub holder: &'static Holder,
    pub thing: Thing,
}

#[derive(Clone)]
pub struct Program {
    pub types: Types,
    pub held: Vec<Held>,
    /// What the arrays of `(count-of Kind)` elements have for each member. One that is missing is zero.
    pub tally: BTreeMap<Number, i64>,
    /// Of a `Vec` that is empty at every save.
    pub element_type: &'static str,
    /// Of the struct in two keys that are slices, and that differ only in `y`.
    step_fields: &'static str,
    has_doomed: bool,
    last_number: Number,
}

/// What an edit was, and whether the live values allow it.
pub struct Edit {
    pub name: &'static str,
    pub is_allowed: bool,
}

impl Program {
    /// It has only some of the holders, so that one's refusals or faults do not always hide another's.
    pub fn new(rng: &mut Rng) -> Program {
        let odds = rng.choice([1, 2, 6]).unwrap();
        let mut held = Vec::new();
        let others = OTHERS.iter().filter(|_| rng.u8(..odds) == 0);
        for holder in std::iter::once(&GLOBAL).chain(others) {
            let thing = Thing::default();
            held.push(Held { holder, thing });
        }
        Program {
            types: Types::new(),
            has_doomed: held.iter().any(|one| one.holder.read == "(deref target)"),
            held,
            tally: BTreeMap::new(),
            element_type: ELEMENT_TYPES[0],
            step_fields: "x i32 y i32",
            last_number: 10,
        }
    }

    pub fn files(&self) -> Files {
        let mut main = String::from(PRELUDE);
        main += &format!("(defvar spare (Vec {}))\n", self.element_type);
        main += &format!("(defstruct Step [{}])\n", self.step_fields);
        for held in &self.held {
            main += &format!("{}\n", held.holder.definitions);
        }
        if self.has_doomed {
            main += &format!("{DOOMED}\n");
        }
        for (n, flight) in FLIGHTS.iter().enumerate() {
            main += &flight.definitions(n);
        }
        let flights = spaced(0..FLIGHTS.len(), |n| {
            format!("(when (= flight {n}) (set flight -1) (fly-{n}))")
        });
        main += &format!("(defn main [] Unit (while true {flights} (agent/wait 1000)))\n");
        Files::from([
            ("main.flan".into(), main),
            ("types.flan".into(), self.types.file()),
            ("other.flan".into(), BYSTANDER.into()),
        ])
    }

    /// Gives the holders new values, and gives the code that does the same.
    pub fn scramble(&mut self, rng: &mut Rng) -> String {
        let mut code = String::new();
        if self.has_doomed {
            code += "(set target (haunt)) ";
        }
        for held in &mut self.held {
            if let Some(store) = held.holder.store {
                held.thing = self.types.random_thing(rng);
                code += &store.replace('@', &self.types.text(&held.thing));
                // These keep only a part of the value, or none of it.
                if held.holder.read == "@" {
                    held.thing.fields.clear();
                }
            }
        }
        self.tally.clear();
        for &member in self.types.members.iter().take(3) {
            self.tally.insert(member, rng.i64(1..1000));
        }
        let tally = self.tally_text();
        let element_type = self.element_type;
        code + &format!(
            "(set tally {tally}) (free ledgers) (push ledgers (Ledger 1 tally 2)) \
             (push spare (zeroed {element_type})) (clear spare) \
             (free walks) (dotimes [y (i32 2)] (put walks (mem/new-slice 1 (Step {{:x 5 :y y}})) 7)) \
             (set probe (fn [] i64 (.id lone)))"
        )
    }

    pub fn tally_text(&self) -> String {
        let counts = spaced(&self.types.members, |member| {
            self.tally.get(member).unwrap_or(&0).to_string()
        });
        format!("[{counts}]")
    }

    fn values<'a>(&'a self, field: &'a Field) -> impl Iterator<Item = i64> {
        self.held.iter().map(|held| held.thing.get(field))
    }

    /// Whether any value has this member or case.
    fn is_in_use(&self, ty: FieldType, number: Number) -> bool {
        let mut fields = self.types.fields.iter().filter(|field| field.ty == ty);
        fields.any(|field| self.values(field).any(|value| value == number))
    }

    /// Gives `None`, and changes nothing that shows, if the edit that it chose cannot be made.
    pub fn edit(&mut self, rng: &mut Rng) -> Option<Edit> {
        self.last_number += 1;
        match rng.u8(..11) {
            0..4 => self.edit_thing(rng),
            4..7 => self.edit_alternatives(rng),
            7 => self.edit_step(rng),
            _ => self.edit_others(rng),
        }
    }

    fn edit_thing(&mut self, rng: &mut Rng) -> Option<Edit> {
        let fields = &mut self.types.fields;
        let index = rng.usize(..fields.len());
        let mut is_allowed = true;
        let name = match (rng.u8(..4), fields[index].ty) {
            (0, _) => {
                let ty = [FieldType::integer(rng), FieldType::Kind, FieldType::Shape];
                let field = Field {
                    number: self.last_number,
                    ty: rng.choice(ty)?,
                };
                fields.insert(index, field);
                "add a field"
            }
            (1, _) => {
                rng.shuffle(fields);
                "reorder the fields"
            }
            (_, FieldType::Id | FieldType::Ai) => return None,
            (2, _) => {
                fields.remove(index);
                "remove a field"
            }
            (_, FieldType::Integer { .. }) => {
                let bits = 8 << rng.u32(..4);
                fields[index].ty = FieldType::Integer { bits };
                let mut values = self.values(&self.types.fields[index]);
                is_allowed = values.all(|value| matches!(value >> (bits - 1), 0 | -1));
                "retype a field"
            }
            _ => return None,
        };
        Some(Edit { name, is_allowed })
    }

    fn edit_alternatives(&mut self, rng: &mut Rng) -> Option<Edit> {
        let ty = rng.choice([FieldType::Kind, FieldType::Shape])?;
        let numbers = match ty {
            FieldType::Kind => &mut self.types.members,
            _ => &mut self.types.cases,
        };
        let mut is_allowed = true;
        let name = match rng.u8(..3) {
            0 => {
                numbers.insert(rng.usize(..=numbers.len()), self.last_number);
                "add a member or case"
            }
            1 => {
                rng.shuffle(numbers);
                "reorder the members or cases"
            }
            _ => {
                // The rules do not say whether a member's count may be dropped with it.
                let is_counted = |n: &Number| ty == FieldType::Kind && self.tally.contains_key(n);
                let removable = numbers
                    .iter()
                    .filter(|n| **n != PERMANENT && !is_counted(n));
                let gone = *pick(rng, removable)?;
                numbers.retain(|&number| number != gone);
                is_allowed = !self.is_in_use(ty, gone);
                "remove a member or case"
            }
        };
        Some(Edit { name, is_allowed })
    }

    fn edit_step(&mut self, rng: &mut Rng) -> Option<Edit> {
        self.step_fields = rng.choice(["x i32 y i32", "y i32 z u8 x i64", "x i32"])?;
        Some(Edit {
            name: "change the struct in keys that are slices",
            is_allowed: self.step_fields.contains('y'),
        })
    }

    fn edit_others(&mut self, rng: &mut Rng) -> Option<Edit> {
        let ai_fields = &mut self.types.ai_fields;
        let name = match rng.u8(..3) {
            0 if self.has_doomed => {
                self.has_doomed = false;
                "delete a global that is pointed at"
            }
            0 => {
                self.element_type = rng.choice(ELEMENT_TYPES)?;
                "retype an empty Vec"
            }
            1 if !ai_fields.is_empty() => {
                ai_fields.clear();
                "empty a struct"
            }
            _ => {
                ai_fields.insert(0, self.last_number);
                "add a field to a struct that may be empty"
            }
        };
        Some(Edit {
            name,
            is_allowed: true,
        })
    }
}
