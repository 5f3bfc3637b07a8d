//! Every name in a top-level form, with what it stands for. All navigation starts here.

use flan_analysis::diagnostics::{Target, reports};
use flan_analysis::form::{Form, Group, Name};
use flan_analysis::items::{Builtin, Def, ItemKind, Meaning, import, resolve};
use flan_analysis::{Db, File};
use flan_syntax::{TextRange, TextSize};

use crate::placeholders;
use crate::symbol::{Symbol, parts_of};
use crate::top::{Top, body_of, meaning, whole};

/// A name, or one piece of a name such as `sim/Shape.Circle`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Occurrence {
    pub range: TextRange,
    pub symbol: Symbol,
    pub role: Role,
    /// The index of its form.
    pub(crate) index: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Role {
    /// For a restart, a clause that offers it.
    Declaration,
    /// The type at the head of a handler's clause.
    Handler,
    /// The place that a `set` or its like changes.
    Write,
    Use,
}

/// The name at `offset`, or the one that ends there.
pub fn occurrence_at(db: &dyn Db, file: File, offset: u32) -> Option<Occurrence> {
    let top = Top::at(db, file, offset)?;
    let index = top.path(offset).last()?.at.index;
    let mut pieces = occurrences(db, &top);
    pieces.retain(|piece| piece.index == index);
    if top.is_string(index) {
        pieces.retain(|piece| piece.range.contains_inclusive(offset.into()));
    }
    pieces
        .iter()
        .find(|piece| TextSize::from(offset) <= piece.range.end())
        .or(pieces.last())
        .copied()
}

/// In the order of the text. A macro may give one name several meanings, and then it is listed for each.
pub(crate) fn occurrences(db: &dyn Db, top: &Top) -> Vec<Occurrence> {
    let mut found = Collector {
        db,
        top,
        found: Vec::new(),
        is_known: vec![false; top.forms.len()],
    };
    let mut is_checked = true;
    for def in top.defs(db) {
        found.declarations(def);
        for report in reports(db, def) {
            is_checked &= !report.has_errors();
            for &(index, target) in &report.references {
                found.reference(def, index, target);
            }
        }
    }
    if top.def.kind(db) == ItemKind::Macro || !is_checked {
        found.restarts_by_shape();
    }
    // The checker keeps no record of the names in the library's templates.
    let guesses = !is_checked || top.def.is_library(db) && top.def.kind(db) == ItemKind::Macro;
    for index in 0..top.forms.len() as u32 {
        if !found.is_known[index as usize] {
            found.unrecorded(index, guesses);
        }
    }
    if top.def.kind(db) == ItemKind::Macro || !is_checked {
        found.placeholders_by_shape(guesses);
    }
    let mut found = found.found;
    found.sort_by_key(|own| (own.range.start(), own.role));
    found.dedup_by_key(|own| (own.range, own.symbol));
    found
}

struct Collector<'a> {
    db: &'a dyn Db,
    top: &'a Top<'a>,
    found: Vec<Occurrence>,
    is_known: Vec<bool>,
}

impl Collector<'_> {
    /// Adds the piece of a form's text that spells `symbol`, if there is one: a macro can make any name of any form.
    fn add(&mut self, index: u32, symbol: Symbol, role: Role) {
        self.add_named(index, symbol, symbol.name(self.db), role);
    }

    fn add_named(&mut self, index: u32, symbol: Symbol, name: Name, role: Role) {
        let Some(form) = self.top.forms.get(index as usize) else {
            return;
        };
        let range = self.top.range(index);
        if let Some(text) = form.name().or(form.keyword()) {
            self.add_piece(index, &text, range.end(), symbol, name, role);
        }
        for (text, end) in self.placeholders(index) {
            self.add_piece(index, &text, end, symbol, name, role);
        }
    }

    /// If a form is a string, the names that it would have as a format string, and where each ends.
    fn placeholders(&self, index: u32) -> Vec<(Name, TextSize)> {
        let Some(tree) = self
            .top
            .def
            .file(self.db)
            .tree(self.db)
            .filter(|_| self.top.is_string(index))
        else {
            return Vec::new();
        };
        let range = self.top.range(index);
        let token = &tree.text()[range];
        let place = |name: std::ops::Range<usize>| {
            let end = range.start() + TextSize::of(&token[..name.end]);
            (Name::from(&token[name]), end)
        };
        placeholders::names(token).into_iter().map(place).collect()
    }

    /// `text` is a whole name, such as `sim/Shape.Circle`, which stops at `end` in the file.
    fn add_piece(
        &mut self,
        index: u32,
        text: &str,
        end: TextSize,
        symbol: Symbol,
        name: Name,
        role: Role,
    ) {
        let name = name.as_str();
        let after_alias = text
            .split_once('/')
            .filter(|_| text != name)
            .map_or(0, |(alias, _)| alias.len() + 1);
        let start = match symbol {
            Symbol::Import(_) => Some(0).filter(|_| text == name || after_alias == name.len() + 1),
            Symbol::Def(_) => Some(after_alias).filter(|&start| text[start..].starts_with(name)),
            _ => text.strip_suffix(name).map(str::len),
        };
        let Some(start) = start else { return };
        // One string has many names, of which another may start or end like this one.
        let is_string = self.top.is_string(index);
        if is_string && !self.is_meant(index, text, symbol) {
            return;
        }
        let start = end - TextSize::of(&text[start..]);
        let role = if role == Role::Use && !is_string && self.is_written_to(index) {
            Role::Write
        } else {
            role
        };
        self.found.push(Occurrence {
            range: TextRange::at(start, TextSize::of(name)),
            symbol,
            role,
            index,
        });
        // `Type.Case` in a template has its type recorded, but not its case.
        self.is_known[index as usize] |= text.ends_with(name);
    }

    /// Whether a placeholder's name means `symbol`, given that one of its string's does.
    fn is_meant(&self, index: u32, text: &str, symbol: Symbol) -> bool {
        let db = self.db;
        match symbol {
            Symbol::Local(..) => symbol.name(db) == text,
            Symbol::Import(_) => text.contains('/'),
            _ => {
                let is_hidden = self.top.sees_local(db, text.into(), index, 0);
                let found = meaning(db, self.top.def.file(db), text.into());
                !is_hidden
                    && found.and_then(|found| Symbol::of_meaning(db, text.into(), found))
                        == Some(symbol)
            }
        }
    }

    /// For templates and broken forms, in which the library's formatting macros have not been expanded.
    fn placeholders_by_shape(&mut self, guesses: bool) {
        let top = self.top;
        for form in &top.forms {
            let Some(literal) = format_string(self.db, top.def.file(self.db), form) else {
                continue;
            };
            let index = literal.at.index;
            for (name, _) in self.placeholders(index) {
                match self.guess_local(index, name).filter(|_| guesses) {
                    Some(local) => self.add(index, local, Role::Use),
                    None => _ = self.guess_global(index, name),
                }
            }
        }
    }

    fn is_written_to(&self, index: u32) -> bool {
        let place = index
            - u32::from(
                self.top.is_head(index)
                    && self.top.forms[index as usize]
                        .name()
                        .is_some_and(|name| name.starts_with('.')),
            );
        let changes = |head: Name| matches!(head.as_str(), "set" | "inc" | "dec" | "update");
        place > 0
            && self.top.is_head(place - 1)
            && self.top.forms[place as usize - 1]
                .name()
                .is_some_and(changes)
    }

    fn declarations(&mut self, def: Def) {
        let db = self.db;
        let kind = def.kind(self.db);
        let own = match kind {
            ItemKind::Import => Some(Symbol::Import(def)),
            _ => (kind.defines_name() || kind == ItemKind::Test).then_some(Symbol::Def(def)),
        };
        let parts = if kind.is_type() {
            parts_of(db, def)
        } else {
            Vec::new()
        };
        for symbol in own.into_iter().chain(parts) {
            if let Some((name, at)) = symbol.declared(db).filter(|(_, at)| at.via.is_none()) {
                self.add_named(at.index, symbol, name, Role::Declaration);
            }
        }
    }

    fn reference(&mut self, def: Def, index: u32, target: Target) {
        let db = self.db;
        match target {
            Target::Def(def) => self.add(index, Symbol::Def(whole(db, def)), Role::Use),
            Target::Handler(def) => self.add(index, Symbol::Def(whole(db, def)), Role::Handler),
            Target::Import(def) if import(db, def).0.alias.is_none() => {}
            Target::Import(def) => self.add(index, Symbol::Import(whole(db, def)), Role::Use),
            Target::Member(def, member) => {
                self.add(index, Symbol::Member(whole(db, def), member), Role::Use)
            }
            Target::Field(def, case, field) => {
                self.add(index, Symbol::Field(whole(db, def), case, field), Role::Use)
            }
            Target::Restart(name) => self.add(index, Symbol::Restart(name), Role::Use),
            Target::RestartClause(name) => {
                self.add(index, Symbol::Restart(name), Role::Declaration)
            }
            Target::Local(id) => {
                let Some(local) = body_of(db, def).and_then(|body| body.locals.get(id.0 as usize))
                else {
                    return;
                };
                let role = if local.at.index == index {
                    Role::Declaration
                } else {
                    Role::Use
                };
                self.add_named(index, Symbol::Local(def, local.at.index), local.name, role);
            }
        }
    }

    /// For templates and broken forms, which the checker does not follow.
    fn restarts_by_shape(&mut self) {
        for form in &self.top.forms {
            let invoked = match form.call() {
                Some((head, [name, ..]))
                    if head.name == "invoke-restart" || head.name == "find-restart" =>
                {
                    name.items_of(Group::Quote).and_then(<[Form]>::first)
                }
                _ => None,
            };
            let offered =
                restart_clauses(form).map(|clause| (&clause.children()[0], Role::Declaration));
            for (form, role) in offered.chain(invoked.map(|name| (name, Role::Use))) {
                self.found.retain(|other| other.index != form.at.index);
                if let Some(name) = form.name() {
                    self.add(form.at.index, Symbol::Restart(name), role);
                }
            }
        }
    }

    /// A name that the checker has no record of. With `guesses`, it is taken to mean what it would in an expression.
    fn unrecorded(&mut self, index: u32, guesses: bool) {
        let db = self.db;
        let top = self.top;
        let form = self.top.forms[index as usize];
        let Some(name) = form.name() else {
            if let Some(keyword) = form.keyword()
                && keyword != "else"
            {
                self.add(index, Symbol::Loose(keyword), Role::Use);
            }
            return;
        };
        let builtin = Builtin::named(name)
            .filter(|builtin| !builtin.is_library_only() || top.def.is_library(db));
        let symbol = match name.as_str() {
            "import" | "use" | "link" | "export" if index == 1 => Symbol::Builtin(name),
            text if text.starts_with('$') => Symbol::TypeParameter(top.def, name),
            text if text.len() > 1 && text.starts_with('.') => Symbol::Loose(text[1..].into()),
            _ if guesses && let Some(local) = self.guess_local(index, name) => local,
            text if (guesses || text.contains('.')) && self.guess_global(index, name) => return,
            _ if let Some(symbol) =
                builtin.and_then(|own| Symbol::of_meaning(db, name, Meaning::Builtin(own))) =>
            {
                symbol
            }
            text if text.starts_with(char::is_uppercase) => Symbol::Loose(name),
            _ => return,
        };
        self.add(index, symbol, Role::Use);
    }

    fn guess_local(&self, index: u32, name: Name) -> Option<Symbol> {
        let locals = self
            .top
            .bodies(self.db)
            .flat_map(|(def, body)| body.locals.iter().map(move |local| (def, local)));
        // A scope that ends in a form that was given up seems to end early, so the nearest binding will do.
        let earlier = locals
            .filter(|(_, local)| local.written && local.name == name && local.at.index < index);
        let (def, local) =
            earlier.max_by_key(|(_, local)| (self.top.sees(local, index), local.at.index))?;
        Some(Symbol::Local(def, local.at.index))
    }

    fn guess_global(&mut self, index: u32, name: Name) -> bool {
        let db = self.db;
        let def = self.top.def;
        let Ok(resolution) = resolve(db, Def::named(db, def.view(db), name)) else {
            return false;
        };
        if let Some(through) = resolution.through {
            self.reference(def, index, Target::Import(through));
        }
        if let Meaning::Member(item, _) = resolution.meaning {
            self.add(index, Symbol::Def(item.def), Role::Use);
        }
        if let Some(own) = Symbol::of_meaning(db, name, resolution.meaning) {
            self.add(index, own, Role::Use);
        }
        true
    }
}

/// The format string of `form`, if it is a call of `printf` or its like.
fn format_string<'a>(db: &dyn Db, file: File, form: &'a Form) -> Option<&'a Form> {
    let (head, arguments) = form.call()?;
    let position = match head.name.rsplit('/').next()? {
        "printf" | "eprintf" | "format" => 0,
        "appendf" => 1,
        _ => return None,
    };
    match meaning(db, file, head.name)? {
        Meaning::Item(item) if item.def.is_library(db) => arguments.get(position),
        _ => None,
    }
}

/// The clauses of `form`, if it is a `restart-case`. Each starts with a name.
pub(crate) fn restart_clauses(form: &Form) -> impl Iterator<Item = &Form> {
    let arguments = form
        .call()
        .filter(|(head, _)| head.name == "restart-case")
        .map_or(&[][..], |(_, arguments)| arguments);
    arguments
        .iter()
        .skip(1)
        .filter(|clause| clause.call().is_some())
}
