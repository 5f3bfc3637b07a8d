//! The types whose layouts change, and the values that are made of them.

use std::collections::BTreeMap;

use fastrand::Rng;

use crate::model::spaced;

/// A field, member or case is named after its number, which no other has had.
pub type Number = i64;

/// The member and the case that defaults use, and that are never removed.
pub const PERMANENT: Number = 0;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FieldType {
    Integer {
        bits: u32,
    },
    Kind,
    Shape,
    /// The field `id`, which pointers lead to. It is always there, and always an `i64`.
    Id,
    /// The field `ai`, of a struct that is often empty. It too is always there.
    Ai,
}

impl FieldType {
    pub fn integer(rng: &mut Rng) -> FieldType {
        let bits = 8 << rng.u32(..4);
        FieldType::Integer { bits }
    }
}

#[derive(Clone)]
pub struct Field {
    pub number: Number,
    pub ty: FieldType,
}

impl Field {
    fn name(&self) -> String {
        match self.ty {
            FieldType::Id => "id".into(),
            FieldType::Ai => "ai".into(),
            _ => format!("f{}", self.number),
        }
    }

    fn default(&self) -> i64 {
        match self.ty {
            FieldType::Integer { .. } => self.number % 100,
            _ => PERMANENT,
        }
    }
}

/// A value of the struct `Thing`.
#[derive(Clone, Default)]
pub struct Thing {
    pub id: i64,
    /// An integer, or the number of a member or case, by the field's number. One that is missing has its default.
    pub fields: BTreeMap<Number, i64>,
}

impl Thing {
    pub fn get(&self, field: &Field) -> i64 {
        let value = self.fields.get(&field.number);
        value.copied().unwrap_or(field.default())
    }
}

#[derive(Clone)]
pub struct Types {
    /// Of `Thing`.
    pub fields: Vec<Field>,
    /// Of `Ai`. Each always has its default, which is its number.
    pub ai_fields: Vec<Number>,
    /// Of the enum `Kind`.
    pub members: Vec<Number>,
    /// Of the union `Shape`. Each holds its number.
    pub cases: Vec<Number>,
}

impl Types {
    pub fn new() -> Types {
        let types = [
            FieldType::Id,
            FieldType::Ai,
            FieldType::Integer { bits: 32 },
            FieldType::Kind,
            FieldType::Shape,
        ];
        let mut fields = Vec::new();
        for (number, ty) in (1..).zip(types) {
            fields.push(Field { number, ty });
        }
        Types {
            fields,
            ai_fields: Vec::new(),
            members: vec![PERMANENT, 1, 2, 3],
            cases: vec![PERMANENT, 1, 2, 3],
        }
    }

    pub fn file(&self) -> String {
        let members = spaced(&self.members, |number| format!("m{number}"));
        let cases = spaced(&self.cases, |number| format!("(C{number} [n i32])"));
        let ai_fields = spaced(&self.ai_fields, |number| format!("a{number} i64"));
        let fields = spaced(&self.fields, |field| {
            let ty = match field.ty {
                FieldType::Integer { bits } => format!("i{bits}"),
                FieldType::Id => "i64".into(),
                other => format!("{other:?}"),
            };
            format!("{} {ty}", field.name())
        });
        let ai_defaults = self.ai_values();
        let defaults = self.values(&Thing::default());
        format!(
            "(defenum Kind [{members}])\n\
             (defunion Shape [{cases}])\n\
             (defstruct Ai [{ai_fields}] {{{ai_defaults}}})\n\
             (defstruct Thing [{fields}] {{{defaults}}})\n"
        )
    }

    fn ai_values(&self) -> String {
        spaced(&self.ai_fields, |number| format!(":a{number} {number}"))
    }

    pub fn ai(&self) -> String {
        format!("(Ai {{{}}})", self.ai_values())
    }

    fn values(&self, thing: &Thing) -> String {
        spaced(&self.fields, |field| {
            let number = thing.get(field);
            let value = match field.ty {
                FieldType::Integer { .. } => number.to_string(),
                FieldType::Kind => format!("Kind.m{number}"),
                FieldType::Shape => format!("(Shape.C{number} {number})"),
                FieldType::Id => thing.id.to_string(),
                FieldType::Ai => self.ai(),
            };
            format!(":{} {value}", field.name())
        })
    }

    /// As it is written, and as it is printed.
    pub fn text(&self, thing: &Thing) -> String {
        format!("(Thing {{{}}})", self.values(thing))
    }

    /// Most of its integers are small, and it leaves some members and cases unused, so that edits are often allowed.
    pub fn random_thing(&self, rng: &mut Rng) -> Thing {
        let mut fields = BTreeMap::new();
        for field in &self.fields {
            let value = match field.ty {
                FieldType::Integer { bits } if rng.u8(..12) == 0 => rng.i64(..) >> (64 - bits),
                FieldType::Integer { .. } => rng.i64(-100..100),
                FieldType::Kind => *rng.choice(self.members.iter().take(2)).unwrap(),
                FieldType::Shape => *rng.choice(self.cases.iter().take(2)).unwrap(),
                FieldType::Id | FieldType::Ai => continue,
            };
            fields.insert(field.number, value);
        }
        let id = rng.i64(1..1_000_000);
        Thing { id, fields }
    }
}
