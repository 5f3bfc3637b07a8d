//! The things that a name can stand for.

use flan_analysis::Db;
use flan_analysis::check::{Local, LocalKind};
use flan_analysis::diagnostics::{Span, locate};
use flan_analysis::form::{Name, Pos};
use flan_analysis::items::{Builtin, Def, ItemKind, Meaning, Special, import};
use flan_analysis::library::known;
use flan_analysis::types::{Field, Shape, Ty, declaration, signature};

use crate::top::{body_of, whole};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Symbol {
    Def(Def),
    /// A union's case or an enum's member.
    Member(Def, u32),
    /// A field of a struct, or of a union's case.
    Field(Def, Option<u32>, u32),
    /// By the definition that it is in, and the index of the form that binds it.
    Local(Def, u32),
    TypeParameter(Def, Name),
    /// The name that an `import` gives a package.
    Import(Def),
    Restart(Name),
    Builtin(Name),
    /// A field, case or member of a type that is not known there: in a template, a generic function or broken code.
    Loose(Name),
}

/// What an editor chooses an icon or a colour by.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SymbolKind {
    Function,
    Macro,
    Constant,
    Global,
    Struct,
    Union,
    Enum,
    /// An alias or a primitive.
    Type,
    TypeParameter,
    Member,
    Field,
    Local,
    Parameter,
    Package,
    Restart,
    Keyword,
    Operator,
    Test,
}

impl Symbol {
    pub(crate) fn of_meaning(db: &dyn Db, name: Name, meaning: Meaning) -> Option<Symbol> {
        Some(match meaning {
            Meaning::Item(item) => Symbol::Def(whole(db, item.def)),
            Meaning::Member(item, member) => {
                let owner = behind_aliases(db, item.def);
                Symbol::Member(owner, declaration(db, owner).shape.member(member)?)
            }
            Meaning::Builtin(Builtin::OptionCase(index)) => Symbol::Member(known(db).option, index),
            Meaning::Builtin(Builtin::ResultCase(index)) => Symbol::Member(known(db).result, index),
            Meaning::Builtin(_) => {
                Symbol::Builtin(name.strip_prefix("core/").map_or(name, Name::from))
            }
        })
    }

    /// The top-level form that declares it.
    pub fn owner(self) -> Option<Def> {
        use Symbol::*;
        match self {
            Def(def)
            | Member(def, _)
            | Field(def, ..)
            | Local(def, _)
            | TypeParameter(def, _)
            | Import(def) => Some(def),
            Restart(_) | Builtin(_) | Loose(_) => None,
        }
    }

    pub(crate) fn local(self, db: &dyn Db) -> Option<&Local> {
        let Symbol::Local(def, index) = self else {
            return None;
        };
        body_of(db, def)?
            .locals
            .iter()
            .find(|local| local.written && local.at.index == index)
    }

    pub(crate) fn field(self, db: &dyn Db) -> Option<&Field> {
        let Symbol::Field(def, case, index) = self else {
            return None;
        };
        declaration(db, def).shape.fields(case).get(index as usize)
    }

    /// Its name, and where in its owner that is declared.
    pub(crate) fn declared(self, db: &dyn Db) -> Option<(Name, Pos)> {
        match self {
            Symbol::Def(def) if def.kind(db) == ItemKind::Test => {
                Some((def.test_name(db).into(), def.name_pos(db)))
            }
            // An operator's full name goes on to its operands' types.
            Symbol::Def(def) if def.is_operator(db) => {
                Some((def.name(db).split(' ').next()?.into(), def.name_pos(db)))
            }
            Symbol::Def(def) => Some((def.name(db), def.name_pos(db))),
            Symbol::Member(def, index) => match &declaration(db, def).shape {
                Shape::Union(cases) => cases.get(index as usize).map(|case| (case.name, case.at)),
                Shape::Enum(members) => members
                    .get(index as usize)
                    .map(|&(member, _, at)| (member, at)),
                _ => None,
            },
            Symbol::Field(..) => self.field(db).map(|field| (field.name, field.at)),
            Symbol::Local(..) => self.local(db).map(|local| (local.name, local.at)),
            Symbol::TypeParameter(def, name) => {
                let mut first = None;
                def.form(db).walk(&mut |form| {
                    first = first.or(Some(form.at).filter(|_| form.name() == Some(name)))
                });
                Some((name, first?))
            }
            Symbol::Import(def) => Some((import(db, def).0.alias?, def.name_pos(db))),
            Symbol::Restart(_) | Symbol::Builtin(_) | Symbol::Loose(_) => None,
        }
    }

    pub fn name(self, db: &dyn Db) -> Name {
        match self {
            Symbol::Restart(name)
            | Symbol::Builtin(name)
            | Symbol::Loose(name)
            | Symbol::TypeParameter(_, name) => name,
            _ => self.declared(db).map(|(name, _)| name).unwrap_or_default(),
        }
    }

    /// Its name where it is declared, or the macro call that makes the name.
    pub fn declaration(self, db: &dyn Db) -> Option<Span> {
        Some(locate(db, self.owner()?, self.declared(db)?.1))
    }

    pub fn kind(self, db: &dyn Db) -> SymbolKind {
        match self {
            Symbol::Def(def) => SymbolKind::of_item(def.kind(db)),
            Symbol::Member(..) => SymbolKind::Member,
            Symbol::Field(..) | Symbol::Loose(_) => SymbolKind::Field,
            Symbol::Local(..) => match self.local(db).map(|local| local.kind) {
                Some(LocalKind::Parameter) => SymbolKind::Parameter,
                _ => SymbolKind::Local,
            },
            Symbol::TypeParameter(..) => SymbolKind::TypeParameter,
            Symbol::Import(_) => SymbolKind::Package,
            Symbol::Restart(_) => SymbolKind::Restart,
            Symbol::Builtin(name) => match Builtin::named(name) {
                Some(Builtin::Type(_) | Builtin::TypeWord(_)) => SymbolKind::Type,
                Some(Builtin::Operator(_)) => SymbolKind::Operator,
                Some(Builtin::Form(_) | Builtin::Intrinsic(_)) => SymbolKind::Function,
                Some(Builtin::Special(Special::At | Special::Len | Special::Slice)) => {
                    SymbolKind::Function
                }
                _ => SymbolKind::Keyword,
            },
        }
    }

    /// The type of the value that it is, gives or describes.
    pub(crate) fn ty(self, db: &dyn Db) -> Option<Ty> {
        let declared = |def| match declaration(db, def) {
            found if matches!(found.shape, Shape::Alias(_)) => found.aliased(),
            found => Ty::named(def, vec![Ty::ERROR; found.generics.len()]),
        };
        match self {
            Symbol::Def(def) | Symbol::Member(def, _) if def.kind(db).is_type() => {
                Some(declared(def))
            }
            Symbol::Def(def) => {
                let value = || {
                    flan_analysis::evaluate::constant(db, def)
                        .value
                        .as_ref()
                        .map(|value| value.ty)
                };
                signature(db, def).result.or_else(value)
            }
            Symbol::Field(..) => self.field(db).map(|field| field.ty),
            Symbol::Local(def, index) => {
                // A generic body is checked without its type parameters, which its signature still has.
                let parameter = signature(db, def)
                    .parameters
                    .iter()
                    .find(|parameter| parameter.at.index == index);
                parameter
                    .map(|parameter| parameter.ty)
                    .or_else(|| self.local(db).map(|local| local.ty))
            }
            Symbol::Builtin(name) => Ty::PRIMITIVES
                .iter()
                .find(|&&(parameter, _)| name == parameter)
                .map(|&(_, ty)| ty),
            _ => None,
        }
    }
}

impl SymbolKind {
    pub(crate) fn of_item(kind: ItemKind) -> SymbolKind {
        match kind {
            ItemKind::Macro => SymbolKind::Macro,
            ItemKind::Const => SymbolKind::Constant,
            ItemKind::Global => SymbolKind::Global,
            ItemKind::Struct => SymbolKind::Struct,
            ItemKind::Union => SymbolKind::Union,
            ItemKind::Enum => SymbolKind::Enum,
            ItemKind::Alias => SymbolKind::Type,
            ItemKind::Test => SymbolKind::Test,
            _ => SymbolKind::Function,
        }
    }
}

/// The struct, union or enum that a type's name stands for.
pub(crate) fn behind_aliases(db: &dyn Db, def: Def) -> Def {
    whole(
        db,
        declaration(db, def)
            .aliased()
            .declared(db)
            .map_or(def, |(def, _, _)| def),
    )
}

/// The fields, cases and members that a type declares.
pub(crate) fn parts_of(db: &dyn Db, def: Def) -> Vec<Symbol> {
    let shape = &declaration(db, def).shape;
    let fields = |case| {
        (0..shape.fields(case).len() as u32).map(move |index| Symbol::Field(def, case, index))
    };
    let members = 0..shape.member_names().len() as u32;
    let members = members
        .flat_map(|index| std::iter::once(Symbol::Member(def, index)).chain(fields(Some(index))));
    fields(None).chain(members).collect()
}
