//! The keys by which a running program knows each function, global and type, and the way back from them.

use std::sync::Arc;

use flan_abi::{Convention, DefPath, FunctionKey, FunctionType, Name, Primitive, TypeKey, UnitKey};

use crate::db::{Db, File};
use crate::items::{Def, ItemKind, View};
use crate::types::{Instance, InternedTy, Length, Ty, TyKind, signature};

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

const PRIMITIVES: [(Ty, Primitive); 17] = [
    (Ty::I8, Primitive::I8),
    (Ty::I16, Primitive::I16),
    (Ty::I32, Primitive::I32),
    (Ty::I64, Primitive::I64),
    (Ty::U8, Primitive::U8),
    (Ty::U16, Primitive::U16),
    (Ty::U32, Primitive::U32),
    (Ty::U64, Primitive::U64),
    (Ty::F32, Primitive::F32),
    (Ty::F64, Primitive::F64),
    (Ty::BOOL, Primitive::Bool),
    (Ty::UNIT, Primitive::Unit),
    (Ty::NEVER, Primitive::Never),
    (Ty::STRING, Primitive::String),
    (Ty::CSTRING, Primitive::CString),
    (Ty::FORM, Primitive::Form),
    (Ty::SITE, Primitive::Site),
];

/// All of a file's keys share it.
#[salsa::tracked]
pub fn file_key(db: &dyn Db, file: File) -> Name {
    file.name(db).as_str().into()
}

#[salsa::tracked]
pub fn def_path(db: &dyn Db, def: Def) -> DefPath {
    let file = file_key(db, def.file(db)).clone();
    DefPath::in_round(file, def.name(db).as_str(), def.view(db).round(db))
}

/// The definition that a path names, whether or not the source has one.
pub fn def_at(db: &dyn Db, path: &DefPath) -> Def {
    let view = View::new(db, File::named(db, path.file()), path.round());
    Def::named(db, view, (**path.name()).into())
}

pub fn type_key(db: &dyn Db, ty: Ty) -> TypeKey {
    match PRIMITIVES.iter().find(|(own, _)| *own == ty) {
        Some(&(_, primitive)) => TypeKey::Primitive(primitive),
        None => compound_key(db, InternedTy::new(db, ty)).clone(),
    }
}

fn type_keys(db: &dyn Db, types: &[Ty]) -> Vec<TypeKey> {
    types.iter().map(|&ty| type_key(db, ty)).collect()
}

#[salsa::tracked]
fn compound_key(db: &dyn Db, interned: InternedTy) -> TypeKey {
    let ty = interned.ty(db);
    match ty.kind() {
        _ if ty.is_too_long_to_write() => TypeKey::Unknown,
        &TyKind::Array(
            Length {
                count,
                index: Some(index),
            },
            element,
        ) => TypeKey::Indexed(count, Arc::new([index, element].map(|ty| type_key(db, ty)))),
        TyKind::Array(length, element) => {
            TypeKey::Array(length.count, type_key(db, *element).into())
        }
        TyKind::Slice(element) => TypeKey::Slice(type_key(db, *element).into()),
        TyKind::Ptr(target) => TypeKey::Pointer(type_key(db, *target).into()),
        TyKind::Function(convention, parameters, result) => {
            TypeKey::Function(Arc::new(FunctionType {
                convention: *convention,
                parameters: type_keys(db, parameters),
                result: type_key(db, *result),
            }))
        }
        TyKind::Named(def, arguments) => {
            TypeKey::named(def_path(db, *def).clone(), type_keys(db, arguments))
        }
        TyKind::Parameter(index, _) => TypeKey::Parameter(*index),
        _ => TypeKey::Unknown,
    }
}

fn types_of(db: &dyn Db, keys: &[TypeKey]) -> Option<Vec<Ty>> {
    keys.iter().map(|key| type_of(db, key)).collect()
}

/// The type that a key names, whether or not the source has its definitions.
pub fn type_of(db: &dyn Db, key: &TypeKey) -> Option<Ty> {
    Some(match key {
        TypeKey::Primitive(primitive) => PRIMITIVES.iter().find(|(_, own)| own == primitive)?.0,
        TypeKey::Array(length, element) => Ty::array(*length, type_of(db, element)?),
        TypeKey::Indexed(count, types) => {
            let [index, element] = &**types;
            let length = Length {
                count: *count,
                index: Some(type_of(db, index)?),
            };
            Ty::new(TyKind::Array(length, type_of(db, element)?))
        }
        TypeKey::Slice(element) => type_of(db, element)?.slice(),
        TypeKey::Pointer(target) => type_of(db, target)?.pointer(),
        TypeKey::Function(function) => Ty::new(TyKind::Function(
            function.convention,
            types_of(db, &function.parameters)?,
            type_of(db, &function.result)?,
        )),
        TypeKey::Named(named) => {
            Ty::named(def_at(db, &named.path), types_of(db, &named.arguments)?)
        }
        TypeKey::Parameter(_) | TypeKey::Unknown => return None,
    })
}

/// The same, if the source still has that type.
pub fn existing_type(db: &dyn Db, key: &TypeKey) -> Option<Ty> {
    let is_gone = |path: &DefPath| {
        let kind = def_at(db, path).kind(db);
        !kind.is_type() || kind == ItemKind::Alias
    };
    type_of(db, key).filter(|_| !key.mentions(&is_gone))
}

#[salsa::tracked]
pub fn instance_key(db: &dyn Db, instance: Instance) -> UnitKey {
    let def = instance.def(db);
    let path = def_path(db, def).clone();
    let arguments = type_keys(db, instance.arguments(db));
    if def.kind(db).is_value() {
        return UnitKey::Value(path);
    } else if def.is_library(db) {
        return UnitKey::library_function(path, arguments);
    }
    let signature = signature(db, def);
    let parameters = signature.parameters.iter().map(|parameter| parameter.ty);
    let kind = TyKind::Function(Convention::Flan, parameters.collect(), signature.result());
    UnitKey::Function(Arc::new(FunctionKey {
        path,
        arguments,
        signature: Some(type_key(db, Ty::new(kind))),
    }))
}

pub fn source_key(db: &dyn Db, source: Source) -> UnitKey {
    match (source, instance_key(db, source.instance())) {
        (Source::Callback(_), UnitKey::Function(function)) => UnitKey::Callback(function.clone()),
        (_, key) => key.clone(),
    }
}

/// What a unit is made from, unless no definition stands for it.
pub fn source_of(db: &dyn Db, key: &UnitKey) -> Option<Source> {
    let arguments = types_of(db, key.arguments())?;
    let instance = Instance::new(db, def_at(db, key.path()?), arguments);
    Some(match key {
        UnitKey::Callback(_) => Source::Callback(instance),
        _ => Source::Body(instance),
    })
}
