//! Renames a symbol everywhere, unless that would change what any name means.

use flan_abi::outline::{self, Part};
use flan_analysis::check::LocalKind;
use flan_analysis::diagnostics::Span;
use flan_analysis::form::Name;
use flan_analysis::items::{
    Builtin, Def, ItemKind, Meaning, View, is_control_macro, read_form, resolve, scope,
};
use flan_analysis::keys::def_path;
use flan_analysis::{Db, File};

use crate::hover::package_name;
use crate::occurrences::occurrences;
use crate::placeholders;
use crate::search::{self, Found};
use crate::symbol::parts_of;
use crate::top::{Top, body_of, meaning};
use crate::{Occurrence, Role, Symbol, occurrence_at};

/// Why there can be no such rename, as a sentence for the user.
pub type Refusal = String;

pub struct Rename {
    pub symbol: Symbol,
    /// The name to write in each place.
    pub name: String,
    /// Grouped by file.
    pub places: Vec<Span>,
}

impl Rename {
    /// What a running program must know to keep its values, if anything.
    pub fn hint(&self, db: &dyn Db) -> Option<outline::Rename> {
        let old = self.symbol.name(db);
        let part = |case: Option<Name>| Part {
            case: case.map(|case| case.as_str().into()),
            name: old.as_str().into(),
        };
        let (def, part) = match self.symbol {
            Symbol::Def(def) => (def, None),
            Symbol::Member(def, _) | Symbol::Field(def, None, _) | Symbol::Local(def, _) => {
                (def, Some(part(None)))
            }
            Symbol::Field(def, Some(case), _) => {
                (def, Some(part(Some(Symbol::Member(def, case).name(db)))))
            }
            _ => return None,
        };
        (old != *self.name).then(|| outline::Rename {
            path: def_path(db, def).clone(),
            part,
            to: self.name.as_str().into(),
        })
    }
}

/// The name at `offset`, if it is one that can be renamed.
pub fn prepare(db: &dyn Db, file: File, offset: u32) -> Result<Occurrence, Refusal> {
    let occurrence = occurrence_at(db, file, offset).ok_or("there is no name here to rename")?;
    let symbol = occurrence.symbol;
    let name = occurrence.symbol.name(db);
    match symbol {
        Symbol::Builtin(_) => Err(format!("`{name}` is part of the language")),
        Symbol::Def(def) if def.is_operator(db) => Err("an operator cannot be renamed".into()),
        Symbol::Loose(_) => Err(format!(
            "it is not known here what `{name}` belongs to; rename it where it is declared"
        )),
        _ if file.is_library(db) || symbol.owner().is_some_and(|def| def.is_library(db)) => {
            Err(format!("`{name}` belongs to the library"))
        }
        _ if symbol.declared(db).is_some_and(|(_, at)| at.via.is_some()) => {
            Err(format!("`{name}` is made by a macro; change it there"))
        }
        _ => Ok(occurrence),
    }
}

pub fn rename(
    db: &dyn Db,
    files: &[File],
    file: File,
    offset: u32,
    new: &str,
) -> Result<Rename, Refusal> {
    let symbol = prepare(db, file, offset)?.symbol;
    let old = symbol.name(db);
    let new = valid_name(symbol, new)?;
    let found = search::references(db, files, symbol);
    if new != old {
        check_placeholders(db, new, &found)?;
        match symbol {
            Symbol::Def(def) => check_definition(db, files, def, new, &found)?,
            Symbol::Local(def, _) => check_local(db, def, symbol, new, &found)?,
            Symbol::Member(def, _) | Symbol::Field(def, ..) => {
                check_part(db, files, def, symbol, new, &found)?
            }
            _ => check_other(db, files, symbol, new, &found)?,
        }
    }
    let mut places: Vec<Span> = found
        .iter()
        .map(|own| Span {
            file: own.file,
            range: own.occurrence.range,
        })
        .collect();
    places.dedup();
    Ok(Rename {
        symbol,
        name: new.to_string(),
        places,
    })
}

fn valid_name(symbol: Symbol, text: &str) -> Result<Name, Refusal> {
    let is_part = matches!(symbol, Symbol::Field(..) | Symbol::Member(..));
    let text = if is_part {
        text.strip_prefix(['.', ':']).unwrap_or(text)
    } else {
        text
    };
    let is_parameter = matches!(symbol, Symbol::TypeParameter(..));
    let name = read_form(text)
        .and_then(|form| form.name())
        .filter(|name| name == text);
    match name.filter(|_| !text.contains(['.', '/']) && text != "&" && text != "_") {
        None => Err(format!("`{text}` is not a name that can be defined")),
        Some(_) if text.starts_with('$') != is_parameter => {
            Err("a `$` starts a type parameter's name, and no other".into())
        }
        Some(name) if !is_part && is_reserved(name) => {
            Err(format!("`{name}` is part of the language"))
        }
        Some(name) => Ok(name),
    }
}

fn is_reserved(name: Name) -> bool {
    Builtin::named(name).is_some_and(Builtin::is_reserved) || is_control_macro(&name)
}

/// Such as `main.flan:12`.
fn place(db: &dyn Db, file: File, occurrence: &Occurrence) -> String {
    let line = file
        .tree(db)
        .map_or(0, |tree| tree.line(occurrence.range.start().into()));
    format!("{}:{line}", package_name(db, file))
}

/// Whether an occurrence has no prefix, so that any nearer binding of its name would take it.
fn is_bare(db: &dyn Db, top: &Top, occurrence: &Occurrence) -> bool {
    let is_part = matches!(
        occurrence.symbol,
        Symbol::Field(..) | Symbol::Restart(_) | Symbol::Import(_)
    );
    if top.is_string(occurrence.index) {
        let text = top.def.file(db).tree(db).map_or("", |tree| tree.text());
        return !is_part && !text[..occurrence.range.start().into()].ends_with('/');
    }
    !is_part && top.range(occurrence.index).start() == occurrence.range.start()
}

fn check_placeholders(db: &dyn Db, new: Name, found: &[Found]) -> Result<(), Refusal> {
    if placeholders::can_hold(&new) {
        return Ok(());
    }
    for own in found {
        if Top::of(db, own.within).is_some_and(|top| top.is_string(own.occurrence.index)) {
            let place = place(db, own.file, &own.occurrence);
            return Err(format!("the format string at {place} cannot name `{new}`"));
        }
    }
    Ok(())
}

fn check_definition(
    db: &dyn Db,
    files: &[File],
    def: Def,
    new: Name,
    found: &[Found],
) -> Result<(), Refusal> {
    let home = def.file(db);
    let is_test = def.kind(db) == ItemKind::Test;
    let mut neighbours = scope(db, def.view(db)).items.iter().map(|item| item.def);
    if neighbours.any(|other| {
        new == if is_test {
            other.test_name(db)
        } else {
            other.name(db).as_str()
        }
    }) {
        return Err(format!(
            "`{new}` is already defined in {}",
            package_name(db, home)
        ));
    } else if is_test {
        return Ok(());
    }
    for Found {
        file,
        within,
        occurrence,
    } in found
    {
        let Some(top) = Top::of(db, *within).filter(|top| is_bare(db, top, occurrence)) else {
            continue;
        };
        let other = resolve(db, Def::named(db, within.view(db), new)).ok();
        let is_hidden = other.is_some_and(|other| match other.meaning {
            Meaning::Item(item) => {
                *file != home && (other.through.is_some() || item.def.file(db) == *file)
            }
            _ => false,
        });
        if is_hidden || top.sees_local(db, new, occurrence.index, 0) {
            return Err(format!(
                "at {}, `{new}` already means something else",
                place(db, *file, occurrence)
            ));
        }
    }
    let is_public = def.kind(db) != ItemKind::PrivateFunction;
    let uses_home = |file| {
        let mut imports = scope(db, View::whole(db, file)).imports.iter();
        is_public && imports.any(|import| import.alias.is_none() && import.file == Some(home))
    };
    for &file in files
        .iter()
        .filter(|&&file| file == home || uses_home(file))
    {
        for top in Top::mentioning(db, file, &new) {
            let is_captured = |other: &Occurrence| match other.symbol {
                // A pattern cannot bind a constant's name.
                Symbol::Local(..) => {
                    def.kind(db) == ItemKind::Const
                        && other
                            .symbol
                            .local(db)
                            .is_some_and(|local| local.kind == LocalKind::Matched)
                }
                Symbol::Def(other) => other.file(db) != file,
                // Only the likes of `Some` are written without their types.
                Symbol::Member(owner, _) => owner.is_library(db),
                _ => true,
            };
            let mut names = occurrences(db, &top)
                .into_iter()
                .filter(|other| is_bare(db, &top, other));
            if let Some(other) =
                names.find(|other| other.symbol.name(db) == new && is_captured(other))
            {
                return Err(format!(
                    "it would capture the `{new}` at {}",
                    place(db, file, &other)
                ));
            }
        }
    }
    Ok(())
}

fn check_local(
    db: &dyn Db,
    def: Def,
    symbol: Symbol,
    new: Name,
    found: &[Found],
) -> Result<(), Refusal> {
    let (Some(top), Some(local), Some(body)) =
        (Top::of(db, def), symbol.local(db), body_of(db, def))
    else {
        return Ok(());
    };
    let file = def.file(db);
    let is_constant =
        matches!(meaning(db, file, new), Some(Meaning::Item(item)) if item.kind == ItemKind::Const);
    if local.kind == LocalKind::Matched && (is_constant || new.starts_with(char::is_uppercase)) {
        return Err(format!("in a pattern, `{new}` would not bind a value"));
    }
    // The parameters of one function, or the names in one pattern.
    let mut siblings = body
        .locals
        .iter()
        .filter(|other| other.kind == local.kind && other.visible.end == local.visible.end);
    if local.kind != LocalKind::Variable
        && siblings.any(|other| other.written && other.name == new && other.part == local.part)
    {
        return Err(format!("`{new}` is already bound there"));
    }
    let mut uses = found
        .iter()
        .map(|found| &found.occurrence)
        .filter(|own| own.role != Role::Declaration);
    if let Some(hidden) = uses.find(|own| top.sees_local(db, new, own.index, local.at.index)) {
        return Err(format!(
            "at {}, `{new}` already means something else",
            place(db, file, hidden)
        ));
    }
    let is_outer = |other: &Occurrence| match other.symbol {
        Symbol::Local(_, binder) => binder <= local.at.index,
        _ => true,
    };
    let mut inside = occurrences(db, &top)
        .into_iter()
        .filter(|other| top.sees(local, other.index) && is_bare(db, &top, other));
    match inside.find(|other| other.symbol.name(db) == new && is_outer(other)) {
        Some(other) => Err(format!(
            "it would capture the `{new}` at {}",
            place(db, file, &other)
        )),
        None => Ok(()),
    }
}

fn check_part(
    db: &dyn Db,
    files: &[File],
    def: Def,
    symbol: Symbol,
    new: Name,
    found: &[Found],
) -> Result<(), Refusal> {
    let group = |symbol| {
        if let Symbol::Field(_, case, _) = symbol {
            Some(case)
        } else {
            None
        }
    };
    if parts_of(db, def)
        .into_iter()
        .any(|other| group(other) == group(symbol) && other.name(db) == new)
    {
        return Err(format!("`{}` already has a `{new}`", def.name(db)));
    }
    let old = symbol.name(db);
    let loose = Symbol::Loose(symbol.name(db));
    let is_renamed = |other: &Found| {
        found
            .iter()
            .any(|own| own.file == other.file && own.occurrence == other.occurrence)
    };
    // Only where the type can be named, or be passed in by a file that can name it.
    let can_see = |file: File| crate::reach(db, [file]).contains(&def.file(db));
    let related = crate::reach(db, files.iter().copied().filter(|&file| can_see(file)));
    match search::find(db, &related, loose, |other| other == loose)
        .into_iter()
        .find(|other| !is_renamed(other))
    {
        Some(other) => Err(format!(
            "the `{old}` at {} may belong to `{}` or to another type",
            place(db, other.file, &other.occurrence),
            def.name(db)
        )),
        None => Ok(()),
    }
}

/// An import's name, a type parameter or a restart.
fn check_other(
    db: &dyn Db,
    files: &[File],
    symbol: Symbol,
    new: Name,
    found: &[Found],
) -> Result<(), Refusal> {
    if found.iter().any(|own| own.file.is_library(db)) {
        return Err(format!("the library offers `{}` too", symbol.name(db)));
    }
    let is_taken = match symbol {
        Symbol::Import(def) => {
            let mut imports = scope(db, def.view(db)).imports.iter();
            new == "core" || imports.any(|import| import.alias == Some(new))
        }
        Symbol::TypeParameter(def, _) => Symbol::TypeParameter(def, new).declared(db).is_some(),
        _ => !search::references(db, files, Symbol::Restart(new)).is_empty(),
    };
    if is_taken {
        Err(format!("`{new}` is already in use"))
    } else {
        Ok(())
    }
}
