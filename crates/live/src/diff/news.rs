//! What a patch means to the user, in the names of the source.

use flan_abi::outline::{Content, Definition, Outline};
use flan_abi::plan::{Guess, Succession};
use flan_abi::types::{Shape, TypeDescription};
use flan_abi::units::{UnitDescription, Use};
use flan_abi::{DefPath, TypeKey, UnitKey};
use flan_analysis::items::ItemKind;
use flan_analysis::keys::def_at;
use flan_wire::manifest::Global;
use flan_wire::outcome::{News, Passed};
use flan_wire::patch::Patch;
use indexmap::IndexSet;
use rustc_hash::{FxHashMap, FxHashSet};

use super::{Differ, is_users};

fn find<'o>(outline: &'o Outline, path: &DefPath) -> Option<&'o Definition> {
    outline.get(path.file())?.definitions.get(path.name())
}

fn all_of(outline: &Outline) -> impl Iterator<Item = (DefPath, &Definition)> {
    outline.iter().flat_map(|(file, outline)| {
        let definitions = outline.definitions.iter();
        definitions.map(|(name, definition)| (DefPath::new(file.clone(), name.clone()), definition))
    })
}

/// Whether two descriptions differ in more than their fields' defaults.
fn is_relaid(old: &TypeDescription, new: &TypeDescription) -> bool {
    let places = |ty: &TypeDescription| -> Vec<_> {
        let fields = ty.shape.fields();
        fields
            .map(|own| (own.name.clone(), own.ty.clone(), own.offset))
            .collect()
    };
    let has_only_fields = matches!(new.shape, Shape::Struct(_));
    old.size != new.size || places(old) != places(new) || !has_only_fields && old != new
}

/// The fields that have stayed, but with other defaults.
fn changed_defaults(old: &TypeDescription, new: &TypeDescription) -> Vec<String> {
    let (Shape::Struct(old_fields), Shape::Struct(new_fields)) = (&old.shape, &new.shape) else {
        return Vec::new();
    };
    let old_fields: FxHashMap<_, _> = old_fields.iter().map(|own| (&own.name, own)).collect();
    let mut changed = Vec::new();
    for field in new_fields {
        if let Some(before) = old_fields.get(&field.name)
            && before.ty == field.ty
            && field.default.is_some()
            && before.default != field.default
        {
            changed.push(format!("{}.{}", new.name, field.name));
        }
    }
    changed
}

impl Differ<'_> {
    fn name_at(self, path: &DefPath) -> String {
        self.name(def_at(self.db, path))
    }

    fn is_new_code(self, unit: &UnitDescription) -> bool {
        let running = self.manifest.units.get(&unit.key);
        running.is_none_or(|running| running.fingerprint != unit.fingerprint)
    }

    pub(super) fn changed_functions(self, patch: &Patch) -> IndexSet<String> {
        let mut names = IndexSet::new();
        for unit in &patch.code.units {
            let key = &unit.description.key;
            // A constant has code of its own only for its `fn`s.
            let is_global = |path| def_at(self.db, path).kind(self.db) == ItemKind::Global;
            let is_named = match key.path() {
                Some(path) => is_users(path) && !is_global(path),
                None => *key != UnitKey::Entry && !patch.respelled.contains(key),
            };
            if is_named && self.is_new_code(&unit.description) {
                names.insert(unit.name.clone());
            }
        }
        names
    }

    pub(super) fn add_news(self, patch: &mut Patch, saved: &Outline, passed: Vec<Guess>) {
        if self.manifest.generation == 0 {
            return;
        }
        let succession = Succession::new(&patch.plan);
        let mut news = News::default();
        let mut names = self.changed_functions(patch);
        for global in patch.globals.iter().filter(|own| is_users(&own.path)) {
            let old = self.manifest.globals.get(&global.path);
            if old.is_none_or(|old| old.ty != global.ty || old.tables != global.tables)
                || succession.rebinds(&global.path)
            {
                names.insert(global.name.clone());
            }
        }
        for ty in &patch.types {
            let TypeKey::Named(named) = &ty.key else {
                continue;
            };
            let old = self.manifest.types.get(&ty.key);
            // A new instance of a generic type is no news, but a changed one is.
            let is_news = old.map_or(named.arguments.is_empty(), |old| old != ty);
            if is_users(&named.path) && is_news {
                names.insert(self.name_at(&named.path));
                news.defaults
                    .extend(old.into_iter().flat_map(|old| changed_defaults(old, ty)));
            }
        }
        news.kept = self.kept(patch, saved, &succession);
        // A constant or a generic definition shows in the code that uses it, if there is any.
        if names.is_empty() && news.kept.is_empty() {
            names.extend(self.edited_definitions(saved));
        }
        news.names = names.into_iter().collect();
        for (path, _) in all_of(&self.manifest.outline) {
            let heir = succession.rename(&path);
            if find(saved, heir.as_ref().unwrap_or(&path)).is_none() {
                news.removed.push(self.name_at(&path));
            }
        }
        let passed = passed.into_iter();
        news.passed = passed
            .map(|Guess { from, to }| Passed { from, to })
            .collect();
        patch.news = news;
    }

    fn edited_definitions(self, saved: &Outline) -> Vec<String> {
        let mut names = Vec::new();
        for (path, definition) in all_of(saved) {
            let old = find(&self.manifest.outline, &path);
            let is_constant = definition.content == Content::Constant;
            if old.is_none_or(|old| is_constant && old.text != definition.text) {
                names.push(self.name_at(&path));
            }
        }
        names
    }

    /// The globals that go on with their values, though their initial ones have changed.
    fn kept(self, patch: &Patch, saved: &Outline, succession: &Succession) -> Vec<String> {
        let manifest = self.manifest;
        let recompiled = self.recompiled_initialisers(patch);
        let sent: FxHashMap<&DefPath, &Global> =
            patch.globals.iter().map(|own| (&own.path, own)).collect();
        let mut kept = Vec::new();
        for (path, old) in all_of(&manifest.outline) {
            let Content::Global { ty, literals } = &old.content else {
                continue;
            };
            let Some(heir) = succession.rename(&path) else {
                continue;
            };
            let Some(Content::Global {
                ty: new_ty,
                literals: new_literals,
            }) = find(saved, &heir).map(|new| &new.content)
            else {
                continue;
            };
            let has_lost_initialiser = sent.get(&heir).is_some_and(|new| !new.has_initialiser)
                && manifest
                    .globals
                    .get(&path)
                    .is_some_and(|old| old.has_initialiser);
            let is_edited = literals != new_literals
                || has_lost_initialiser
                // Its code also changes with any name that it uses, which is no news.
                || succession.keeps_names() && recompiled.contains(&heir);
            if is_edited && ty.map(&|path| succession.rename(path)).as_ref() == Some(new_ty) {
                kept.push(self.name_at(&heir));
            }
        }
        kept
    }

    /// The values whose code has changed, other than with a layout that it uses.
    fn recompiled_initialisers(self, patch: &Patch) -> FxHashSet<&DefPath> {
        let mut relaid: FxHashSet<&TypeKey> = FxHashSet::default();
        for ty in &patch.types {
            let old = self.manifest.types.get(&ty.key);
            if old.is_some_and(|old| is_relaid(old, ty)) {
                relaid.insert(&ty.key);
            }
        }
        let is_relaid = |used: &Use| matches!(used, Use::Type(key) if relaid.contains(key));
        let mut recompiled = FxHashSet::default();
        for unit in patch.code.units.iter().map(|unit| &unit.description) {
            if let UnitKey::Value(path) = &unit.key
                && self.is_new_code(unit)
                && !unit.uses.iter().any(is_relaid)
            {
                recompiled.insert(path);
            }
        }
        recompiled
    }
}
