//! What a name means at the top level of a file.

use flan_syntax::MAX_FILE_BYTES;
use indexmap::IndexMap;
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::{Builtin, Def, ItemKind, Operator, View, generated, outline};
use crate::db::{Db, File, Unreadable};
use crate::diagnostics::{Code, Problem};
use crate::form::{Form, Name};
use crate::library::{self, known};

/// A definition, with what can be known without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Item {
    pub def: Def,
    pub kind: ItemKind,
}

/// An `import`, `use` or `export` whose file may or may not exist.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Import {
    pub item: Item,
    pub alias: Option<Name>,
    pub file: Option<File>,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Scope {
    /// Every top-level form in the order of the file, with what a macro call gave straight after the call.
    pub items: Vec<Item>,
    pub names: IndexMap<Name, Item, FxBuildHasher>,
    /// Its `defop`s, which no name leads to.
    pub operators: Vec<Def>,
    pub imports: Vec<Import>,
    /// A `use` or a macro call failed, so an unknown name may be no mistake of its own.
    pub incomplete: bool,
}

/// Changes whenever a definition is added or removed. Bodies depend on [`resolve`] instead.
#[salsa::tracked]
pub fn scope(db: &dyn Db, view: View) -> Scope {
    let generated = generated(db, view);
    let mut scope = Scope {
        incomplete: generated.failed,
        ..Scope::default()
    };
    for header in outline(db, view.file(db)) {
        let given = generated.given_by(header);
        for header in std::iter::once(header).chain(given) {
            let item = Item {
                def: Def::new(db, view, header.name, header.duplicate),
                kind: header.kind,
            };
            scope.items.push(item);
            if header.is_operator() {
                scope
                    .operators
                    .extend((header.duplicate == 0).then_some(item.def));
            } else if header.kind.defines_name() && header.duplicate == 0 {
                scope.names.insert(header.name, item);
            } else if header.kind.is_import() {
                let import = import(db, item.def).0;
                scope.incomplete |= import.file.is_none() && import.alias.is_none();
                scope.imports.push(import);
            }
        }
    }
    scope
}

/// A file's definitions of one operator.
pub fn operators(db: &dyn Db, view: View, operator: Operator) -> &[Def] {
    operators_named(db, Def::named(db, view, operator.name().into()))
}

/// A query for each, so that a new function disturbs no arithmetic.
#[salsa::tracked]
fn operators_named(db: &dyn Db, name: Def) -> Vec<Def> {
    let is_own = |def: &Def| def.name(db).split(' ').next() == Some(name.name(db).as_str());
    let all = scope(db, name.view(db)).operators.iter().copied();
    all.filter(is_own).collect()
}

/// What an `import`, `use` or `export` names, and what is wrong with it.
#[salsa::tracked]
pub fn import(db: &dyn Db, def: Def) -> (Import, Option<Problem>) {
    let kind = def.kind(db);
    let form = def.form(db);
    let arguments = form.children().get(1..).unwrap_or_default();
    let alias = arguments
        .first()
        .and_then(Form::name)
        .filter(|_| kind == ItemKind::Import);
    let file = match (kind, arguments) {
        (ItemKind::Export, _) if !def.is_library(db) => Err(Problem::new(
            Code::Syntax,
            form.at,
            "there is no `export`: every name is public unless defined by `defn-`",
        )),
        (ItemKind::Import, [_, path]) if alias.is_some() && path.string().is_some() => {
            find_file(db, def, path).map_err(|problem| *problem)
        }
        (ItemKind::Use | ItemKind::Export, [path]) if path.string().is_some() => {
            find_file(db, def, path).map_err(|problem| *problem)
        }
        (ItemKind::Import, _) => {
            Err(
                Problem::new(Code::Syntax, form.at, "`import` takes a name and a path")
                    .with_help("write it like `(import math \"core:math\")`"),
            )
        }
        _ => Err(Problem::new(Code::Syntax, form.at, "`use` takes a path")
            .with_help("write it like `(use \"core:math\")`")),
    };
    (
        Import {
            item: Item { def, kind },
            alias,
            file: file.as_ref().ok().copied(),
        },
        file.err(),
    )
}

fn named_by(db: &dyn Db, from: File, text: &str) -> File {
    match from.path(db).parent() {
        Some(folder) if !library::is_library_name(text) => File::reached_by(db, &folder.join(text)),
        _ => File::named(db, text),
    }
}

/// The files that a file's imports name, without reading them.
#[salsa::tracked]
pub fn imported_files(db: &dyn Db, file: File) -> Vec<File> {
    let imports = outline(db, file)
        .iter()
        .filter(|header| header.kind.is_import());
    let forms = imports
        .map(|header| Def::new(db, View::whole(db, file), header.name, header.duplicate).form(db));
    forms
        .filter_map(|form| Some(named_by(db, file, form.children().last()?.string()?)))
        .collect()
}

fn find_file(db: &dyn Db, from: Def, path: &Form) -> Result<File, Box<Problem>> {
    let text = path.string().map_or("", |text| text);
    let file = named_by(db, from.file(db), text);
    let reason = match absence(db, file) {
        _ if library::is_internal_name(text) && !from.is_library(db) => {
            "only the library may import it"
        }
        Some(Unreadable::Missing(reason)) => reason,
        Some(Unreadable::TooLarge) => {
            return Err(Problem::new(
                Code::Limit,
                path.at,
                format!("`{text}` is over {} MB", MAX_FILE_BYTES >> 20),
            )
            .into());
        }
        Some(Unreadable::NotUtf8(_)) | None => return Ok(file),
    };
    let mut problem = Problem::new(
        Code::ImportNotFound,
        path.at,
        format!("cannot import `{text}`: {reason}"),
    );
    let public = library::PACKAGES
        .iter()
        .map(|&(name, _)| name)
        .filter(|name| !library::is_internal_name(name));
    if library::is_library_name(text) {
        problem.help(format!(
            "the library has {}",
            public.collect::<Vec<_>>().join(", ")
        ));
    } else {
        problem.help("a path is relative to the importing file, and includes `.flan`");
    }
    Err(problem.into())
}

/// Keeps an edit of a file from reaching the files that import it. `NotUtf8` is the file's own problem.
#[salsa::tracked(returns(as_ref))]
fn absence(db: &dyn Db, file: File) -> Option<Unreadable> {
    file.contents(db).as_ref().err().cloned()
}

/// Whether `from` is `to` or imports it, however indirectly.
#[salsa::tracked(returns(copy))]
pub(super) fn reaches(db: &dyn Db, from: File, to: File) -> bool {
    let mut waiting = vec![from];
    let mut seen = FxHashSet::default();
    while let Some(file) = waiting.pop() {
        if !file.is_library(db) && seen.insert(file) {
            waiting.extend(imported_files(db, file));
        }
    }
    seen.contains(&to)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Meaning {
    Item(Item),
    /// `Shape.Circle`: a type, and a name to look for in it.
    Member(Item, Name),
    Builtin(Builtin),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Resolution {
    pub meaning: Meaning,
    /// The `import` or `use` that it came through.
    pub through: Option<Def>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unresolved {
    Unknown,
    /// The package exists but has no such name.
    NotIn(View),
    Private(Def),
    /// Some other error may be why.
    Hidden,
}

/// Looks `name.name` up in `name.view`. A query for each name, so a new definition disturbs only its own users.
#[salsa::tracked(returns(copy))]
pub fn resolve(db: &dyn Db, name: Def) -> Result<Resolution, Unresolved> {
    let view = name.view(db);
    let name = name.name(db);
    let scope = scope(db, view);
    let Some((alias, rest)) = name
        .as_str()
        .split_once('/')
        .filter(|(alias, rest)| !alias.is_empty() && !rest.is_empty())
    else {
        return with_member(name, |name| unqualified(db, view, name));
    };
    match scope
        .imports
        .iter()
        .find(|import| import.alias.is_some_and(|own| own == alias))
    {
        Some(import) => {
            let package = view.of(db, import.file.ok_or(Unresolved::Hidden)?);
            with_member(rest.into(), |name| match exported(db, package, name) {
                Some(item) if item.kind == ItemKind::PrivateFunction && package != view => {
                    Err(Unresolved::Private(item.def))
                }
                Some(item) => Ok(Resolution {
                    meaning: Meaning::Item(item),
                    through: Some(import.item.def),
                }),
                None if is_incomplete(db, package) => Err(Unresolved::Hidden),
                None => Err(Unresolved::NotIn(package)),
            })
        }
        None if alias == "core" => with_member(rest.into(), |name| {
            in_prelude(db, view, name).ok_or(Unresolved::Unknown)
        }),
        None => unqualified(db, view, name),
    }
}

fn is_incomplete(db: &dyn Db, view: View) -> bool {
    scope(db, view).incomplete || absence(db, view.file(db)).is_some()
}

/// Tries the whole name, and then the part before its last dot as a type.
fn with_member(
    name: Name,
    find: impl Fn(Name) -> Result<Resolution, Unresolved>,
) -> Result<Resolution, Unresolved> {
    find(name).or_else(|why| {
        let (owner, member) = name.as_str().rsplit_once('.').ok_or(why)?;
        match find(owner.into())? {
            Resolution {
                meaning: Meaning::Item(item),
                through,
            } if item.kind.is_type() => Ok(Resolution {
                meaning: Meaning::Member(item, member.into()),
                through,
            }),
            _ => Err(why),
        }
    })
}

fn unqualified(db: &dyn Db, view: View, name: Name) -> Result<Resolution, Unresolved> {
    let scope = scope(db, view);
    if let Some(&item) = scope.names.get(&name) {
        return Ok(Resolution {
            meaning: Meaning::Item(item),
            through: None,
        });
    }
    let mut why = if scope.incomplete {
        Unresolved::Hidden
    } else {
        Unresolved::Unknown
    };
    for import in uses(db, scope) {
        let Some(package) = import.file.map(|file| view.of(db, file)) else {
            continue;
        };
        match exported(db, package, name) {
            Some(item) if item.kind == ItemKind::PrivateFunction => {
                why = Unresolved::Private(item.def)
            }
            Some(item) => {
                return Ok(Resolution {
                    meaning: Meaning::Item(item),
                    through: Some(import.item.def),
                });
            }
            None if is_incomplete(db, package) => why = Unresolved::Hidden,
            None => {}
        }
    }
    in_prelude(db, view, name).ok_or(why)
}

fn in_prelude(db: &dyn Db, view: View, name: Name) -> Option<Resolution> {
    let builtin = Builtin::named(name)
        .filter(|builtin| !builtin.is_library_only() || view.file(db).is_library(db));
    let meaning = builtin.map(Meaning::Builtin).or_else(|| {
        let item = exported(db, View::whole(db, known(db).prelude), name)?;
        Some(Meaning::Item(item))
    })?;
    Some(Resolution {
        meaning,
        through: None,
    })
}

fn exports(db: &dyn Db, view: View) -> impl Iterator<Item = View> {
    let exports = scope(db, view)
        .imports
        .iter()
        .filter(|import| import.item.kind == ItemKind::Export);
    exports.filter_map(|import| Some(View::whole(db, import.file?)))
}

/// A package's own definition of `name`, private or not, or a public one that it exports.
fn exported(db: &dyn Db, view: View, name: Name) -> Option<Item> {
    scope(db, view).names.get(&name).copied().or_else(|| {
        exports(db, view).find_map(|inner| {
            exported(db, inner, name).filter(|item| item.kind != ItemKind::PrivateFunction)
        })
    })
}

impl View {
    /// The definitions that other files can reach through this one.
    pub fn public_items(self, db: &dyn Db) -> Vec<(Name, Item)> {
        let own = scope(db, self)
            .names
            .iter()
            .filter(|(_, item)| item.kind != ItemKind::PrivateFunction);
        own.map(|(&name, &item)| (name, item))
            .chain(exports(db, self).flat_map(|inner| inner.public_items(db)))
            .collect()
    }
}

/// A file's `use`s, the one that wins first. The library's come last, so that a name which it gains hides no user's.
fn uses<'a>(db: &'a dyn Db, scope: &'a Scope) -> impl Iterator<Item = &'a Import> {
    let of = move |is_library: bool| {
        scope.imports.iter().rev().filter(move |import| {
            import.item.kind != ItemKind::Import
                && import
                    .file
                    .is_some_and(|file| file.is_library(db) == is_library)
        })
    };
    of(false).chain(of(true))
}

/// The definitions that a file can name without qualification, nearest first. A shadowed name appears again.
pub fn visible_names(db: &dyn Db, view: View) -> Vec<(Name, Item)> {
    let scope = scope(db, view);
    let used = uses(db, scope).filter_map(|import| import.file);
    let others = used
        .chain([known(db).prelude])
        .flat_map(|file| view.of(db, file).public_items(db));
    scope
        .names
        .iter()
        .map(|(&name, &item)| (name, item))
        .chain(others)
        .collect()
}
