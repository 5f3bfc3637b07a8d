//! What `defstruct`, `defunion`, `defenum` and `defalias` declare.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Ty, WrittenTable};
use crate::db::Db;
use crate::diagnostics::{Code, Problem, Report, Target};
use crate::evaluate;
use crate::form::{Form, Group, Name, Pos};
use crate::items::{Def, ItemKind};
use crate::names::Names;

#[derive(Debug, PartialEq, Eq)]
pub struct Declaration {
    pub generics: Vec<Name>,
    pub shape: Shape,
    pub report: Report,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Shape {
    Struct(Vec<Field>),
    Union(Vec<Case>),
    Enum(Vec<(Name, i32, Pos)>),
    Alias(Ty),
    /// Too wrong to use. Nothing more is said about its uses.
    Broken,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Field {
    pub name: Name,
    /// In terms of the declaration's type parameters.
    pub ty: Ty,
    pub at: Pos,
    pub default: Option<Form>,
    pub tables: Vec<WrittenTable>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Case {
    pub name: Name,
    pub fields: Vec<Field>,
    pub at: Pos,
}

impl Declaration {
    pub fn aliased(&self) -> Ty {
        if let Shape::Alias(ty) = self.shape {
            ty
        } else {
            Ty::ERROR
        }
    }
}

impl Shape {
    /// The fields of a struct, or of one case of a union.
    pub fn fields(&self, case: Option<u32>) -> &[Field] {
        match (self, case) {
            (Shape::Struct(fields), _) => fields,
            (Shape::Union(cases), Some(case)) => {
                cases.get(case as usize).map_or(&[], |case| &case.fields)
            }
            _ => &[],
        }
    }

    /// The names of a union's cases or an enum's members.
    pub fn member_names(&self) -> Vec<Name> {
        match self {
            Shape::Union(cases) => cases.iter().map(|case| case.name).collect(),
            Shape::Enum(members) => members.iter().map(|&(member, _, _)| member).collect(),
            _ => Vec::new(),
        }
    }

    /// The index of a union's case or an enum's member.
    pub fn member(&self, name: Name) -> Option<u32> {
        let index = match self {
            Shape::Union(cases) => cases.iter().position(|case| case.name == name),
            Shape::Enum(members) => members.iter().position(|&(member, _, _)| member == name),
            _ => None,
        };
        index.map(|index| index as u32)
    }
}

fn cyclic(db: &dyn Db, _: salsa::Id, def: Def) -> Declaration {
    let problem = Problem::new(
        Code::RecursiveType,
        def.name_pos(db),
        format!("`{}` is defined in terms of itself", def.name(db)),
    )
    .with_help("only a struct or union can refer to itself, and only through a `Ptr`, slice, `Vec`, `Map` or `Fn`");
    Declaration {
        generics: Vec::new(),
        shape: Shape::Broken,
        report: Report::of(problem),
    }
}

#[salsa::tracked(cycle_result = cyclic)]
pub fn declaration(db: &dyn Db, def: Def) -> Declaration {
    let mut names = Names::new(db, def);
    let form = def.form(db);
    for parameter in form
        .children()
        .get(1)
        .and_then(Form::list)
        .map_or(&[][..], |head| &head[1..])
    {
        names.declares_type_variables = true;
        match parameter
            .name()
            .filter(|name| name.starts_with('$') && def.kind(db) != ItemKind::Enum)
        {
            Some(name) if names.type_variables.iter().all(|&(known, _)| known != name) => {
                names.type_variable(parameter, name);
            }
            _ => {
                _ = names.expected(
                    parameter,
                    "a new type parameter, such as `$T`, on a struct, union or alias",
                )
            }
        }
    }
    names.declares_type_variables = false;
    let rest = def.contents(db);
    let shape = match (def.kind(db), rest, rest.first().and_then(Form::vector)) {
        (ItemKind::Alias, [ty], _) => Some(Shape::Alias(names.ty(ty))),
        (ItemKind::Struct, [list, defaults @ ..], Some(_)) if defaults.len() < 2 => {
            fields(&mut names, list).map(|mut fields| {
                for defaults in defaults {
                    add_defaults(&mut names, &mut fields, defaults);
                }
                Shape::Struct(fields)
            })
        }
        (ItemKind::Union, [_], Some(forms @ [_, ..])) => cases(&mut names, forms).map(Shape::Union),
        (ItemKind::Enum, [_], Some(forms @ [_, ..])) => members(&mut names, forms).map(Shape::Enum),
        (kind, ..) => {
            let (what, example) = match kind {
                ItemKind::Alias => ("a name and a type", "(defalias Cell u32)"),
                ItemKind::Struct => (
                    "a name and fields in brackets",
                    "(defstruct Point [x f32 y f32])",
                ),
                ItemKind::Union => (
                    "a name and at least one case in brackets",
                    "(defunion Shape [Empty (Circle [r f32])])",
                ),
                _ => (
                    "a name and at least one member in brackets",
                    "(defenum Key [left right [space 32]])",
                ),
            };
            names
                .expected(form, what)
                .help(format!("write it like `{example}`"));
            None
        }
    };
    let generics = names.type_variables.iter().map(|&(name, _)| name).collect();
    Declaration {
        generics,
        shape: shape.unwrap_or(Shape::Broken),
        report: names.report,
    }
}

/// The name of a field, case or member, which must not be among those `seen`.
fn fresh_name(names: &mut Names, form: &Form, seen: &mut FxHashSet<Name>) -> Option<Name> {
    let Some(name) = form.name() else {
        names.expected(form, "a name");
        return None;
    };
    if !seen.insert(name) && name != "_" {
        names
            .report
            .error(
                Code::DuplicateDefinition,
                form.at,
                format!("`{name}` is listed twice"),
            )
            .help("rename or remove one");
    }
    Some(name)
}

fn fields(names: &mut Names, list: &Form) -> Option<Vec<Field>> {
    let mut seen = FxHashSet::default();
    let pairs = names.typed_pairs(list, list.children(), "field")?;
    let field = |[name, ty]: &[Form; 2]| {
        let earlier = names.report.tables.len();
        Some(Field {
            name: fresh_name(names, name, &mut seen)?,
            ty: names.ty(ty),
            at: name.at,
            default: None,
            tables: names.report.tables.split_off(earlier),
        })
    };
    pairs.iter().map(field).collect()
}

fn add_defaults(names: &mut Names, fields: &mut [Field], defaults: &Form) {
    let Some((pairs, [])) = defaults.items_of(Group::Map).map(<[Form]>::as_chunks) else {
        names
            .expected(defaults, "defaults in braces")
            .help("write them like `{:hp 100}`");
        return;
    };
    for [key, value] in pairs {
        let Some(index) = names.field_index(names.def, fields, key) else {
            continue;
        };
        names
            .report
            .refer(key.at, Target::Field(names.def, None, index as u32));
        if fields[index].default.replace(value.clone()).is_some() {
            names.report.error(
                Code::DuplicateDefinition,
                key.at,
                format!("`{key}` has two defaults"),
            );
        }
    }
}

fn cases(names: &mut Names, forms: &[Form]) -> Option<Vec<Case>> {
    let mut seen = FxHashSet::default();
    let case = |form: &Form| match form.list() {
        None => Some(Case {
            name: fresh_name(names, form, &mut seen)?,
            fields: Vec::new(),
            at: form.at,
        }),
        Some([name, list]) if list.vector().is_some() => Some(Case {
            name: fresh_name(names, name, &mut seen)?,
            fields: fields(names, list)?,
            at: name.at,
        }),
        Some(_) => {
            names
                .expected(form, "a case")
                .help("write it like `Empty` or `(Circle [r f32])`");
            None
        }
    };
    forms.iter().map(case).collect()
}

fn members(names: &mut Names, forms: &[Form]) -> Option<Vec<(Name, i32, Pos)>> {
    let mut seen = FxHashSet::default();
    let mut owners = FxHashMap::default();
    let mut members = Vec::new();
    let mut next = 0;
    for form in forms {
        let (name_form, value) = match form.vector() {
            Some([name, value]) => (name, evaluate::integer(names, value)?),
            _ => (form, next),
        };
        let name = fresh_name(names, name_form, &mut seen)?;
        let Ok(number) = i32::try_from(value) else {
            names.report.error(
                Code::LiteralOutOfRange,
                form.at,
                format!("`{name}` would be {value}, but an enum is an `i32`"),
            );
            return None;
        };
        if let Some(owner) = owners.insert(number, name) {
            let problem = names.report.error(
                Code::DuplicateDefinition,
                form.at,
                format!("`{name}` and `{owner}` are both {number}"),
            );
            problem
                .help("give each member its own value; a second name for one can be a `defconst`");
            return None;
        }
        members.push((name, number, name_form.at));
        next = value + 1;
    }
    Some(members)
}

impl Names<'_> {
    /// Splits `name type name type…`, the contents of `list`, into pairs.
    pub fn typed_pairs<'f>(
        &mut self,
        list: &Form,
        forms: &'f [Form],
        noun: &str,
    ) -> Option<&'f [[Form; 2]]> {
        let (pairs, rest) = forms.as_chunks();
        if !rest.is_empty() {
            self.expected(list, &format!("a type after each {noun}'s name"))
                .help("write them like `[x f32 y f32]`");
        }
        rest.is_empty().then_some(pairs)
    }

    /// Which of `fields` a keyword or a `.field` symbol names.
    pub fn field_index(&mut self, owner: Def, fields: &[Field], key: &Form) -> Option<usize> {
        let dotted = key.name().and_then(|name| name.as_str().strip_prefix('.'));
        let Some((prefix, name)) = key
            .keyword()
            .map(|name| (":", name.as_str()))
            .or(dotted.map(|name| (".", name)))
        else {
            self.expected(key, "a field's name as a keyword, such as `:x`");
            return None;
        };
        let index = fields.iter().position(|field| field.name == name);
        if index.is_none() {
            let all = || fields.iter().map(|field| field.name.as_str());
            let problem = self.report.error(
                Code::UnknownField,
                key.at,
                format!("`{}` has no field `{name}`", owner.name(self.db)),
            );
            if !fields.is_empty() {
                problem.help(format!(
                    "its fields are {}",
                    all().collect::<Vec<_>>().join(", ")
                ));
            }
            problem.suggest(name, prefix, all());
        }
        index
    }
}
