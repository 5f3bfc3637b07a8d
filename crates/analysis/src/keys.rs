//! The text by which a running program knows each function, global and type, and the way back from it.

use flan_protocol::Key;

use crate::db::{Db, lock};
use crate::items::{Def, ItemKind};
use crate::types::{Convention, Instance, Ty, TyKind, TypeKey, signature};

/// What a key stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Keyed {
    Unit(Source),
    Global(Def),
    Type(Ty),
}

/// What a unit of code is made from.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// A function, macro or test, a constant's expression or a global's initialiser.
    Body(Instance),
    /// What C calls to reach a function.
    Callback(Instance),
}

impl Source {
    pub fn instance(self) -> Instance {
        let (Source::Body(instance) | Source::Callback(instance)) = self;
        instance
    }
}

/// What `key` stands for, if this database has given it out.
pub fn keyed(db: &dyn Db, key: &str) -> Option<Keyed> {
    lock(&db.shared().keys).get(key).copied()
}

fn register(db: &dyn Db, text: String, keyed: Keyed) -> Key {
    let key = Key::from(text);
    lock(&db.shared().keys).insert(key.clone(), keyed);
    key
}

/// The name and then the file, quoted so that no path can be mistaken for more of a key.
fn qualified(db: &dyn Db, def: Def) -> String {
    let round = def
        .view(db)
        .round(db)
        .map(|round| format!("#{round}"))
        .unwrap_or_default();
    format!(
        "{}@{:?}{round}",
        def.name(db),
        def.file(db).name(db).as_str()
    )
}

fn type_text(db: &dyn Db, ty: Ty) -> String {
    ty.write(&|def| qualified(db, def))
}

pub fn type_key(db: &dyn Db, ty: Ty) -> Key {
    interned_type_key(db, TypeKey::new(db, ty)).clone()
}

#[salsa::tracked]
fn interned_type_key(db: &dyn Db, key: TypeKey) -> Key {
    register(db, type_text(db, key.ty(db)), Keyed::Type(key.ty(db)))
}

#[salsa::tracked]
pub fn global_key(db: &dyn Db, def: Def) -> Key {
    register(
        db,
        format!("global {}", qualified(db, def)),
        Keyed::Global(def),
    )
}

/// A function's key holds its signature, so that a call never meets code with other parameters.
#[salsa::tracked]
pub fn instance_key(db: &dyn Db, instance: Instance) -> Key {
    let (def, arguments) = (instance.def(db), instance.arguments(db));
    let mut text = qualified(db, def);
    arguments
        .iter()
        .for_each(|&argument| text += &format!(" {}", type_text(db, argument)));
    match def.kind(db) {
        ItemKind::Global | ItemKind::Const => text.insert_str(0, "value "),
        // The library's signatures cannot change under a running program.
        _ if def.is_library(db) => {}
        _ => {
            let signature = signature(db, def);
            let parameters = signature
                .parameters
                .iter()
                .map(|parameter| parameter.ty)
                .collect();
            text += &format!(
                " {}",
                type_text(
                    db,
                    Ty::new(TyKind::Function(
                        Convention::Flan,
                        parameters,
                        signature.result()
                    ))
                )
            );
        }
    }
    register(db, text, Keyed::Unit(Source::Body(instance)))
}

pub fn source_key(db: &dyn Db, source: Source) -> Key {
    match source {
        Source::Body(instance) => instance_key(db, instance).clone(),
        Source::Callback(instance) => register(
            db,
            format!("callback {}", instance_key(db, instance)),
            Keyed::Unit(source),
        ),
    }
}
