//! What could be written at the cursor.

mod context;

use flan_analysis::form::{Form, Group, Name};
use flan_analysis::items::{Builtin, Def, Item, ItemKind, Meaning, View, scope, visible_names};
use flan_analysis::library::hides_fields;
use flan_analysis::types::{Shape, Ty, TyKind, declaration};
use flan_analysis::{Db, File};
use flan_syntax::TextRange;
use rustc_hash::FxHashSet;

use self::context::Context;
use crate::symbol::{behind_aliases, parts_of};
use crate::top::meaning;
use crate::{Symbol, SymbolKind, describe, fixes, hover, search};

/// Describing and sending every name of a large program would take longer than the next keystroke.
const MAX_ITEMS: usize = 100;

#[derive(Debug)]
pub struct Completions {
    /// The likeliest first.
    pub items: Vec<Completion>,
    /// What each replaces.
    pub range: TextRange,
    /// Whether these are all that fit what has been typed.
    pub is_complete: bool,
}

#[derive(Debug)]
pub struct Completion {
    pub text: String,
    pub kind: SymbolKind,
    pub detail: Option<String>,
    pub docs: Option<String>,
}

/// A symbol is described only if it makes the list.
enum Candidate {
    Symbol(String, Symbol),
    Ready(Completion),
}

/// `files` gives the user's files, if they are needed.
pub fn complete(
    db: &dyn Db,
    files: impl FnOnce() -> Vec<File>,
    file: File,
    offset: u32,
) -> Option<Completions> {
    let context = Context::new(db, file, offset)?;
    let mut list = List {
        typed: context.typed.to_lowercase(),
        context: &context,
        found: Vec::new(),
        seen: FxHashSet::default(),
    };
    list.fill(files);
    let mut found = list.found;
    found.sort_by_key(|&(rank, _)| rank);
    let is_complete = found.len() <= MAX_ITEMS;
    let items = found
        .into_iter()
        .take(MAX_ITEMS)
        .map(|(_, candidate)| match candidate {
            Candidate::Ready(completion) => completion,
            Candidate::Symbol(text, symbol) => Completion {
                text,
                kind: symbol.kind(db),
                detail: describe::detail(db, symbol),
                docs: describe::docs(db, symbol),
            },
        });
    Some(Completions {
        items: items.collect(),
        range: context.range,
        is_complete,
    })
}

struct List<'a> {
    context: &'a Context<'a>,
    /// In lower case.
    typed: String,
    /// Each with how badly it fits.
    found: Vec<(u8, Candidate)>,
    seen: FxHashSet<String>,
}

impl List<'_> {
    /// `None` unless it has the typed letters in order, and no nearer candidate is spelt the same.
    fn rank(&mut self, text: &str) -> Option<u8> {
        let mut letters = text.chars().flat_map(char::to_lowercase);
        let fits = self
            .typed
            .chars()
            .all(|wanted| letters.any(|letter| letter == wanted));
        (fits && self.seen.insert(text.into()))
            .then(|| u8::from(!text.starts_with(self.context.typed)))
    }

    fn symbol(&mut self, text: &str, symbol: Symbol) {
        if let Some(rank) = self.rank(text) {
            self.found
                .push((rank, Candidate::Symbol(text.into(), symbol)));
        }
    }

    fn plain(
        &mut self,
        text: &str,
        kind: SymbolKind,
        detail: Option<String>,
        docs: Option<String>,
    ) {
        if let Some(rank) = self.rank(text) {
            self.found.push((
                rank,
                Candidate::Ready(Completion {
                    text: text.into(),
                    kind,
                    detail,
                    docs,
                }),
            ));
        }
    }

    fn fill(&mut self, files: impl FnOnce() -> Vec<File>) {
        let context = self.context;
        let typed = self.context.typed;
        let is_quoted = context
            .around
            .first()
            .is_some_and(|(form, _)| form.items_of(Group::Quote).is_some());
        let probe = context.probe.as_ref();
        if context.is_in_string {
            if matches!(context.call(0), Some(("import", 2) | ("use", 1))) {
                self.paths(&files());
            }
        } else if matches!(
            context.call(usize::from(is_quoted)),
            Some(("invoke-restart" | "find-restart", 1))
        ) {
            for restart in hover::restarts(context.db, &files()) {
                let text = format!("{}{}", if is_quoted { "" } else { "'" }, restart.name);
                self.plain(
                    &text,
                    SymbolKind::Restart,
                    Some(restart.parameters),
                    restart.report,
                );
            }
        } else if self.field_keys().is_some() {
        } else if typed.starts_with('.') {
            self.fields();
        } else if typed.starts_with(':') {
            self.keywords();
        } else if self.qualified().is_some() {
        } else if let Some(probe) = probe.filter(|probe| probe.is_pattern) {
            if let Some(ty) = probe.wanted {
                self.members_of(ty, true);
            }
        } else {
            self.names();
        }
    }

    fn paths(&mut self, files: &[File]) {
        let Context { db, file, .. } = *self.context;
        let others = search::public_packages(db).chain(
            files
                .iter()
                .copied()
                .filter(|&other| other != file && other.tree(db).is_some()),
        );
        for path in others.filter_map(|other| fixes::import_path(db, file, other)) {
            self.plain(&path, SymbolKind::Package, None, None);
        }
    }

    /// The keys that are missing from `(Enemy {…})` or from a struct's defaults, if the cursor is at a key.
    fn field_keys(&mut self) -> Option<()> {
        let Context {
            db, around, def, ..
        } = self.context;
        let [(map, index), (call, _), ..] = &around[..] else {
            return None;
        };
        let given = map.items_of(Group::Map).filter(|_| index % 2 == 0)?;
        let (owner, case) = match self.context.callee(call)? {
            Symbol::Member(def, case) => (def, Some(case)),
            Symbol::Def(def) if def.kind(*db).is_type() => (behind_aliases(*db, def), None),
            _ => (def.filter(|def| def.kind(*db) == ItemKind::Struct)?, None),
        };
        for (index, field) in declaration(*db, owner)
            .shape
            .fields(case)
            .iter()
            .enumerate()
        {
            if !given
                .iter()
                .step_by(2)
                .any(|key| key.keyword() == Some(field.name))
            {
                self.symbol(
                    &format!(":{}", field.name),
                    Symbol::Field(owner, case, index as u32),
                );
            }
        }
        Some(())
    }

    /// Those of the operand, or while there is none, those of the locals and then of every struct in sight.
    fn fields(&mut self) {
        let Context {
            db, file, probe, ..
        } = self.context;
        if let Some(ty) = probe
            .as_ref()
            .and_then(|probe| probe.operand)
            .filter(|ty| !ty.is_silent())
        {
            return self.fields_of(ty);
        }
        for &(_, ty) in probe.iter().flat_map(|probe| &probe.locals) {
            self.fields_of(ty);
        }
        if self.found.is_empty() {
            let structs = in_sight(*db, *file).filter(|item| item.kind == ItemKind::Struct);
            for ty in structs.filter_map(|item| Symbol::Def(item.def).ty(*db)) {
                self.fields_of(ty);
            }
        }
    }

    fn fields_of(&mut self, ty: Ty) {
        let db = self.context.db;
        let ty = if let TyKind::Ptr(target) = ty.kind() {
            *target
        } else {
            ty
        };
        let Some((def, Shape::Struct(fields), arguments)) = ty.declared(db) else {
            return;
        };
        let home = def.file(db).name(db);
        if !hides_fields(&home) {
            for field in fields {
                let detail = field.ty.substitute(arguments).show(db);
                self.plain(
                    &format!(".{}", field.name),
                    SymbolKind::Field,
                    Some(detail),
                    None,
                );
            }
        }
    }

    fn keywords(&mut self) {
        let Context {
            db, file, probe, ..
        } = self.context;
        if matches!(self.context.call(0), Some(("cond", index)) if index % 2 == 1) {
            return self.plain(":else", SymbolKind::Keyword, None, None);
        }
        match probe
            .as_ref()
            .and_then(|probe| probe.wanted)
            .filter(|ty| ty.members(*db).is_some())
        {
            Some(ty) => self.members_of(ty, false),
            None => {
                let enums = in_sight(*db, *file).filter(|item| item.kind == ItemKind::Enum);
                for item in enums {
                    self.members(item.def, ":");
                }
            }
        }
    }

    /// An enum's members as keywords, and in a pattern a union's cases.
    fn members_of(&mut self, ty: Ty, is_pattern: bool) {
        match ty.declared(self.context.db) {
            Some((def, Shape::Enum(_), _)) if !self.context.is_head() => self.members(def, ":"),
            Some((def, Shape::Union(_), _)) if is_pattern => self.members(def, ""),
            _ => {}
        }
    }

    fn members(&mut self, def: Def, prefix: &str) {
        let db = self.context.db;
        for member in parts_of(db, def)
            .into_iter()
            .filter(|part| matches!(part, Symbol::Member(..)))
        {
            self.symbol(&format!("{prefix}{}", member.name(db)), member);
        }
    }

    /// What follows `Type.` or `package/`, if that is what has been typed.
    fn qualified(&mut self) -> Option<()> {
        let Context {
            db, file, typed, ..
        } = *self.context;
        if let Some((owner, _)) = typed.rsplit_once('.')
            && let Some(Meaning::Item(item)) =
                meaning(db, file, owner.into()).filter(|_| !owner.is_empty())
            && item.kind.is_type()
        {
            self.members(behind_aliases(db, item.def), &format!("{owner}."));
            return Some(());
        }
        let alias = typed
            .split_once('/')
            .filter(|(alias, _)| !alias.is_empty())?
            .0;
        let import = scope(db, View::whole(db, file))
            .imports
            .iter()
            .find(|own| own.alias.is_some_and(|own| own == alias));
        let prelude = (alias == "core").then(|| flan_analysis::library::known(db).prelude);
        for package in import.map_or(prelude, |import| import.file).into_iter() {
            for (name, item) in View::whole(db, package).public_items(db) {
                self.item(&format!("{alias}/{name}"), item);
            }
        }
        Some(())
    }

    fn is_top_level(&self) -> bool {
        self.context.around.len() <= 1 && (self.context.is_head() || self.context.around.is_empty())
    }

    /// Whether the cursor is in a declaration or a signature, where only types and the lengths of arrays are named.
    fn wants_type(&self) -> bool {
        let kind = self.context.def.map(|def| def.kind(self.context.db));
        let in_defaults = self
            .context
            .around
            .iter()
            .any(|(form, _)| form.items_of(Group::Map).is_some());
        let declares = |kind: ItemKind| {
            kind.is_type()
                || kind.is_function()
                || matches!(kind, ItemKind::Extern | ItemKind::Global)
        };
        self.context.probe.is_none()
            && !in_defaults
            && kind.is_some_and(declares)
            && !self.is_in_body()
    }

    /// For a function whose signature is too broken to check: whether the cursor is past where its types go.
    fn is_in_body(&self) -> bool {
        self.context.around.last().is_some_and(|(top, index)| {
            top.children()
                .iter()
                .position(|part: &Form| part.vector().is_some())
                .is_some_and(|list| *index > list + 1)
        })
    }

    fn item(&mut self, text: &str, item: Item) {
        let fits = match item.kind {
            kind if self.is_top_level() => {
                kind == ItemKind::Macro && !item.def.is_library(self.context.db)
            }
            kind => !self.wants_type() || kind.is_type() || kind == ItemKind::Const,
        };
        if fits {
            self.symbol(text, Symbol::Def(item.def));
        }
    }

    fn names(&mut self) {
        let context = self.context;
        let db = self.context.db;
        let is_top_level = self.is_top_level();
        let wants_type = self.wants_type();
        if let Some(probe) = &context.probe {
            if let Some(ty) = probe.wanted {
                self.members_of(ty, false);
            }
            for (name, ty) in &probe.locals {
                self.plain(
                    name,
                    SymbolKind::Local,
                    Some(ty.show(db)).filter(|_| !ty.has_error()),
                    None,
                );
            }
        }
        let view = View::whole(db, context.file);
        for import in &scope(db, view).imports {
            if let Some(alias) = import.alias {
                let detail = import.file.map(|file| hover::package_name(db, file));
                self.plain(&format!("{alias}/"), SymbolKind::Package, detail, None);
            }
        }
        for (name, item) in visible_names(db, view) {
            self.item(&name, item);
        }
        let is_macro = context
            .def
            .is_some_and(|def| def.kind(db) == ItemKind::Macro);
        let mut builtins: Vec<(Name, Builtin)> = Builtin::public().collect();
        builtins.sort_by_key(|(name, builtin)| {
            (
                matches!(builtin, Builtin::Form(_)) != is_macro,
                name.as_str(),
            )
        });
        for (name, builtin) in builtins {
            let fits = match builtin {
                Builtin::Definition | Builtin::Defop => is_top_level,
                Builtin::Type(_) | Builtin::TypeWord(_) => !is_top_level,
                Builtin::Special(_) => !is_top_level && !wants_type && context.is_head(),
                _ => !is_top_level && !wants_type,
            };
            if let Some(symbol) =
                Symbol::of_meaning(db, name, Meaning::Builtin(builtin)).filter(|_| fits)
            {
                self.symbol(&name, symbol);
            }
        }
        if is_top_level {
            for word in ["import", "use", "link"] {
                self.symbol(word, Symbol::Builtin(word.into()));
            }
        } else if !wants_type && !context.is_head() {
            for word in ["true", "false", "nil"] {
                self.plain(word, SymbolKind::Keyword, None, None);
            }
        }
    }
}

/// The definitions that a file can name, with or without a prefix.
fn in_sight(db: &dyn Db, file: File) -> impl Iterator<Item = Item> {
    let view = View::whole(db, file);
    let imported = scope(db, view)
        .imports
        .iter()
        .filter(|import| import.alias.is_some())
        .filter_map(|import| import.file);
    let qualified = imported.flat_map(move |file| View::whole(db, file).public_items(db));
    visible_names(db, view)
        .into_iter()
        .chain(qualified)
        .map(|(_, item)| item)
}
