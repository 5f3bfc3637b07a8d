//! Descriptions of types, from which the agent prints values and migrates them.
//!
//! The compiler names other types by [`TypeKey`], so that a description changes only when its own layout does. The agent
//! puts numbers of its own in their place.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Data, DefPath, Name, TypeKey};

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TypeDescription<T = TypeKey> {
    pub key: TypeKey,
    /// As a user writes it.
    pub name: String,
    pub size: u32,
    pub align: u32,
    pub shape: Shape<T>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Shape<T = TypeKey> {
    Unit,
    Bool,
    Signed,
    Unsigned,
    Float,
    String,
    CString,
    Function,
    /// Its second word may point at an `Fn` of this type.
    Closure(T),
    /// A value with no parts that the agent may look at.
    Opaque,
    Pointer(T),
    Slice(T),
    Array(T, u32),
    /// A struct whose first three fields are the address of its elements, their number and the room for them.
    Vec(T, Vec<Field<T>>),
    /// A struct whose first field is a `Vec` of entries, and the generic function that hashes them again.
    Map(Vec<Field<T>>, DefPath),
    Struct(Vec<Field<T>>),
    /// A 32-bit tag at offset 0 says which case.
    Union(Vec<Case<T>>),
    Enum(Vec<Member>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Field<T = TypeKey> {
    pub name: Name,
    pub ty: T,
    pub offset: u32,
    pub default: Option<Arc<Data>>,
    pub tables: Vec<Table<T>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Case<T = TypeKey> {
    pub name: Name,
    /// As it prints: `Shape.Circle`, or `Some`.
    pub label: String,
    pub fields: Vec<Field<T>>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Member {
    pub name: Name,
    pub value: i32,
}

/// Says that an array inside a field's, a global's or a local's type was written with `(count-of index)` elements, which
/// therefore follow that type's members.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Table<T = TypeKey> {
    pub array: T,
    pub index: T,
}

/// The position in a table of each member of an enum: its number if those count from zero, or else its order.
pub fn positions(numbers: &[i32]) -> Vec<u32> {
    if numbers
        .iter()
        .all(|&number| (number as usize) < numbers.len())
    {
        numbers.iter().map(|&number| number as u32).collect()
    } else {
        (0..numbers.len() as u32).collect()
    }
}

/// The number in a place of an enum's type that is given no value: zero if that is a member, or else the first member.
pub fn blank_member(numbers: impl IntoIterator<Item = i32>) -> i32 {
    let mut first = None;
    for number in numbers {
        if number == 0 {
            return 0;
        }
        first = first.or(Some(number));
    }
    first.unwrap_or(0)
}

impl<T> Table<T> {
    pub fn map<U>(&self, change: &mut impl FnMut(&T) -> U) -> Table<U> {
        Table {
            array: change(&self.array),
            index: change(&self.index),
        }
    }
}

fn map_fields<T, U>(fields: &[Field<T>], change: &mut impl FnMut(&T) -> U) -> Vec<Field<U>> {
    let map_field = |field: &Field<T>| Field {
        name: field.name.clone(),
        ty: change(&field.ty),
        offset: field.offset,
        default: field.default.clone(),
        tables: field.tables.iter().map(|table| table.map(change)).collect(),
    };
    fields.iter().map(map_field).collect()
}

impl<T> Shape<T> {
    /// The fields of a struct of any sort, or of all a union's cases.
    pub fn fields(&self) -> impl Iterator<Item = &Field<T>> {
        let (fields, cases): (&[Field<T>], &[Case<T>]) = match self {
            Shape::Vec(_, fields) | Shape::Map(fields, _) | Shape::Struct(fields) => (fields, &[]),
            Shape::Union(cases) => (&[], cases),
            _ => (&[], &[]),
        };
        fields
            .iter()
            .chain(cases.iter().flat_map(|case| &case.fields))
    }

    /// The types that this one is made of or points to.
    pub fn mentions(&self) -> impl Iterator<Item = &T> {
        let element = match self {
            Shape::Pointer(key)
            | Shape::Slice(key)
            | Shape::Array(key, _)
            | Shape::Closure(key) => Some(key),
            _ => None,
        };
        element
            .into_iter()
            .chain(self.fields().map(|field| &field.ty))
    }

    /// The same shape, with another way of naming types.
    pub fn map<U>(&self, change: &mut impl FnMut(&T) -> U) -> Shape<U> {
        match self {
            Shape::Unit => Shape::Unit,
            Shape::Bool => Shape::Bool,
            Shape::Signed => Shape::Signed,
            Shape::Unsigned => Shape::Unsigned,
            Shape::Float => Shape::Float,
            Shape::String => Shape::String,
            Shape::CString => Shape::CString,
            Shape::Function => Shape::Function,
            Shape::Closure(function) => Shape::Closure(change(function)),
            Shape::Opaque => Shape::Opaque,
            Shape::Pointer(target) => Shape::Pointer(change(target)),
            Shape::Slice(element) => Shape::Slice(change(element)),
            Shape::Array(element, length) => Shape::Array(change(element), *length),
            Shape::Vec(element, fields) => Shape::Vec(change(element), map_fields(fields, change)),
            Shape::Map(fields, rehash) => Shape::Map(map_fields(fields, change), rehash.clone()),
            Shape::Struct(fields) => Shape::Struct(map_fields(fields, change)),
            Shape::Union(cases) => {
                let map_case = |case: &Case<T>| Case {
                    name: case.name.clone(),
                    label: case.label.clone(),
                    fields: map_fields(&case.fields, change),
                };
                Shape::Union(cases.iter().map(map_case).collect())
            }
            Shape::Enum(members) => Shape::Enum(members.clone()),
        }
    }
}
