//! Every kind of edit, as a change to the model and the way in which it is saved.

use fastrand::Rng;

use super::program::{Counter, Field, INTEGERS, Model, PLACES};

#[derive(Debug)]
pub enum Save {
    /// It must be installed, or change nothing.
    Plain,
    /// The live values do not allow it.
    Refused,
    /// No code changes.
    Cosmetic,
    /// The report must name this among its `kept` or its `stale`.
    Noted(&'static str, String),
    /// The editor's rename of one name to another.
    Renamed(String, String),
    /// It must ask whether it is a rename. With the answer.
    Question(bool),
    /// Of both files. With whether the definitions are pasted before they are cut.
    Moved(bool),
}

fn allowed_if(holds: bool) -> Save {
    if holds { Save::Plain } else { Save::Refused }
}

fn fits(ty: usize, value: &i64) -> bool {
    (-INTEGERS[ty].1 - 1..=INTEGERS[ty].1).contains(value)
}

/// `fresh` is a number that no name has had.
pub fn edit(model: &mut Model, rng: &mut Rng, fresh: i64) -> Save {
    match rng.u8(..8) {
        0..3 => edit_thing(model, rng, fresh),
        3 => edit_other_types(model, rng, fresh),
        4 | 5 => edit_globals(model, rng, fresh),
        _ => edit_code(model, rng, fresh),
    }
}

fn edit_thing(model: &mut Model, rng: &mut Rng, fresh: i64) -> Save {
    let (index, name) = (rng.usize(..model.fields.len()), format!("f{fresh}"));
    let field = &mut model.fields[index];
    match rng.u8(..11) {
        0 | 1 if field.ty.is_some() => {
            let ty = *field.ty.insert(rng.usize(..INTEGERS.len()));
            return allowed_if(field.values.iter().all(|value| fits(ty, value)));
        }
        2 => return Save::Renamed(std::mem::replace(&mut field.name, name.clone()), name),
        3 => {
            let is_rename = rng.bool();
            (field.name, field.values) = (
                name,
                if is_rename {
                    field.values
                } else {
                    [field.default; PLACES]
                },
            );
            return Save::Question(is_rename);
        }
        4 => {
            let old = std::mem::replace(&mut model.thing, format!("Thing{fresh}"));
            return if rng.bool() {
                Save::Renamed(old, model.thing.clone())
            } else {
                Save::Question(true)
            };
        }
        5 => {
            model.is_moved ^= true;
            return Save::Moved(rng.bool());
        }
        6 if model.fields.len() > 1 => drop(model.fields.remove(index)),
        7 => rng.shuffle(&mut model.fields),
        _ => {
            let ty = rng.bool().then(|| rng.usize(..INTEGERS.len()));
            let default = if ty.is_some() {
                rng.i64(-100..100)
            } else {
                model.members[0]
            };
            model.fields.insert(
                index,
                Field {
                    name,
                    ty,
                    default,
                    values: [default; PLACES],
                },
            );
        }
    }
    Save::Plain
}

fn edit_other_types(model: &mut Model, rng: &mut Rng, fresh: i64) -> Save {
    match rng.u8(..7) {
        0 if model.members.len() > 2 => {
            // The first member stays, since it is in every zeroed `Thing`.
            let gone = model.members.remove(rng.usize(1..model.members.len()));
            return allowed_if(
                !model
                    .fields
                    .iter()
                    .any(|field| field.ty.is_none() && field.values.contains(&gone)),
            );
        }
        1 => model.cases.reverse(),
        2 if model.cases.contains(&"Spare") => model.cases.retain(|&case| case != "Spare"),
        2 => model.cases.insert(rng.usize(..=2), "Spare"),
        3 if model.key_fields.len() > 1 => model.key_fields.retain(|name| name == "id"),
        3 | 4 => model
            .key_fields
            .insert(rng.usize(..=model.key_fields.len()), format!("k{fresh}")),
        _ => model
            .members
            .insert(rng.usize(1..=model.members.len()), fresh),
    }
    Save::Plain
}

fn edit_globals(model: &mut Model, rng: &mut Rng, fresh: i64) -> Save {
    let (index, name) = (rng.usize(..model.counters.len()), format!("count{fresh}"));
    let (counter, ty) = (&mut model.counters[index], rng.usize(..INTEGERS.len()));
    match rng.u8(..7) {
        0 => {
            counter.ty = ty;
            return allowed_if(fits(ty, &counter.value));
        }
        1 => {
            counter.initial = (counter.initial + 1) % 100;
            return Save::Noted("kept", counter.name.clone());
        }
        2 => return Save::Renamed(std::mem::replace(&mut counter.name, name.clone()), name),
        3 => {
            let is_rename = rng.bool();
            (counter.name, counter.value) = (
                name,
                if is_rename {
                    counter.value
                } else {
                    counter.initial
                },
            );
            return Save::Question(is_rename);
        }
        4 if model.counters.len() > 1 => drop(model.counters.remove(index)),
        5 => model.row_length = rng.usize(2..6),
        _ => model.counters.push(Counter {
            name,
            ty,
            initial: fresh,
            value: fresh,
        }),
    }
    Save::Plain
}

fn edit_code(model: &mut Model, rng: &mut Rng, fresh: i64) -> Save {
    match rng.u8(..12) {
        0 => {
            model.comment_lines = rng.usize(..5);
            return Save::Cosmetic;
        }
        1 => {
            model.opening_tag = fresh;
            return Save::Noted("stale", "main".into());
        }
        2 => model.constant = fresh,
        3 => model.factor = fresh,
        4 => model.parameters = rng.usize(..8),
        5 => model.picks_first ^= true,
        6 => model.stored_tag = fresh,
        7 => model.links.push(fresh),
        8 => model.spares.push(fresh),
        9 => drop(model.spares.pop()),
        _ => model.loop_tag = fresh,
    }
    Save::Plain
}
