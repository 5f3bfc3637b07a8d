//! Describes a type to a running program.

use flan_abi::types::{self as tables, TypeDescription};

use super::{Convention, Instance, InternedTy, Shape, Ty, TyKind, extent, layout, tables_in};
use crate::db::Db;
use crate::evaluate::defaults;
use crate::keys::{def_path, type_key};
use crate::library::known;

pub fn describe(db: &dyn Db, ty: Ty) -> &TypeDescription {
    description(db, InternedTy::new(db, ty))
}

#[salsa::tracked]
fn description(db: &dyn Db, key: InternedTy) -> TypeDescription {
    let ty = key.ty(db);
    let shape = match *ty.kind() {
        TyKind::Unit | TyKind::Never => tables::Shape::Unit,
        TyKind::Bool => tables::Shape::Bool,
        TyKind::Int { signed: true, .. } => tables::Shape::Signed,
        TyKind::Int { signed: false, .. } => tables::Shape::Unsigned,
        TyKind::Float(_) => tables::Shape::Float,
        TyKind::String => tables::Shape::String,
        TyKind::CString => tables::Shape::CString,
        TyKind::Function(Convention::Closure, ref parameters, result) => {
            let function = TyKind::Function(Convention::Flan, parameters.clone(), result);
            tables::Shape::Closure(type_key(db, Ty::new(function)))
        }
        TyKind::Function(..) => tables::Shape::Function,
        TyKind::Ptr(target) => tables::Shape::Pointer(type_key(db, target)),
        TyKind::Slice(element) => tables::Shape::Slice(type_key(db, element)),
        TyKind::Array(length, element) => {
            tables::Shape::Array(type_key(db, element), length.count as u32)
        }
        _ => named_shape(db, ty).unwrap_or(tables::Shape::Opaque),
    };
    let (size, align) = extent(db, ty).unwrap_or((0, 1));
    TypeDescription {
        key: type_key(db, ty),
        name: ty.show(db),
        size,
        align,
        shape,
    }
}

fn named_shape(db: &dyn Db, ty: Ty) -> Option<tables::Shape> {
    let (def, shape, arguments) = ty.declared(db)?;
    let layout = layout(db, ty).ok()?;
    let fields = |case: Option<u32>| -> Vec<tables::Field> {
        let placed = shape
            .fields(case)
            .iter()
            .zip(&layout.cases[case.unwrap_or(0) as usize]);
        let field = |(index, (field, &(ty, offset))): (usize, (&super::Field, &(Ty, u32)))| {
            let default = field.default.as_ref().and_then(|_| {
                defaults(db, Instance::new(db, def, arguments)).values[index].clone()
            });
            tables::Field {
                name: field.name.as_str().into(),
                ty: type_key(db, ty),
                offset,
                default,
                tables: tables_in(db, ty, &field.tables, arguments),
            }
        };
        placed.enumerate().map(field).collect()
    };
    Some(match shape {
        Shape::Struct(_) if def == known(db).vec => {
            tables::Shape::Vec(type_key(db, arguments[0]), fields(None))
        }
        Shape::Struct(_) if def == known(db).map => {
            tables::Shape::Map(fields(None), def_path(db, known(db).rebuild_index).clone())
        }
        Shape::Struct(_) => tables::Shape::Struct(fields(None)),
        Shape::Union(cases) => {
            let case = |index: usize| tables::Case {
                name: cases[index].name.as_str().into(),
                label: ty.case_label(db, index as u32),
                fields: fields(Some(index as u32)),
            };
            tables::Shape::Union((0..cases.len()).map(case).collect())
        }
        Shape::Enum(members) => tables::Shape::Enum(
            members
                .iter()
                .map(|&(name, value, _)| tables::Member {
                    name: name.as_str().into(),
                    value,
                })
                .collect(),
        ),
        Shape::Alias(_) | Shape::Broken => return None,
    })
}

impl Ty {
    /// How a union's case prints: `Shape.Circle`, or `Some`.
    pub fn case_label(self, db: &dyn Db, case: u32) -> String {
        let Some((def, Shape::Union(cases), _)) = self.declared(db) else {
            return String::new();
        };
        let name = cases[case as usize].name;
        if def == known(db).option || def == known(db).result {
            name.to_string()
        } else {
            format!("{}.{name}", def.name(db))
        }
    }
}
