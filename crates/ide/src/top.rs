//! A top-level form as it is written: its forms, and where each stands in the file.

use flan_analysis::check::{Body, body};
use flan_analysis::form::{Form, Name};
use flan_analysis::items::{Def, ItemKind, Meaning, View, item_ranges, resolve, scope, written};
use flan_analysis::types::Instance;
use flan_analysis::{Db, File};
use flan_syntax::{TextRange, TextSize};

pub struct Top<'db> {
    pub def: Def,
    /// By [`flan_analysis::form::Pos::index`].
    pub forms: Vec<&'db Form>,
    start: TextSize,
    ranges: &'db [TextRange],
}

impl<'db> Top<'db> {
    /// The file's top-level form with this index.
    pub fn nth(db: &'db dyn Db, file: File, index: usize) -> Top<'db> {
        let (header, start, _) = &written(db, file).items[index];
        let def = Def::new(db, View::whole(db, file), header.name, header.duplicate);
        let mut forms = Vec::with_capacity(def.form(db).size() as usize);
        def.form(db).walk(&mut |form| forms.push(form));
        Top {
            def,
            forms,
            start: (*start).into(),
            ranges: item_ranges(db, def),
        }
    }

    /// The one that holds `offset` or ends there.
    pub fn at(db: &'db dyn Db, file: File, offset: u32) -> Option<Top<'db>> {
        let top = Top::nth(db, file, written(db, file).index_at(offset)?);
        top.range(0)
            .contains_inclusive(offset.into())
            .then_some(top)
    }

    /// The one that is `def`, or is the macro call that gave it.
    pub fn of(db: &'db dyn Db, def: Def) -> Option<Top<'db>> {
        let file = def.file(db);
        Top::at(db, file, written(db, file).get(db, def.origin(db))?.1)
    }

    /// Those that may have a part in `range`.
    pub fn within(db: &'db dyn Db, file: File, range: TextRange) -> impl Iterator<Item = Top<'db>> {
        let index = |offset: TextSize| written(db, file).index_at(offset.into());
        let indices =
            index(range.start()).unwrap_or(0)..index(range.end()).map_or(0, |last| last + 1);
        indices.map(move |index| Top::nth(db, file, index))
    }

    /// Those whose text has `word` in it. The others are not even checked.
    pub fn mentioning(
        db: &'db dyn Db,
        file: File,
        word: &str,
    ) -> impl Iterator<Item = Top<'db>> + use<'db> {
        let text = file.tree(db).map_or("", |tree| tree.text());
        let found = memchr::memmem::find_iter(text.as_bytes(), word);
        let mut indices: Vec<usize> = found
            .filter_map(|offset| written(db, file).index_at(offset as u32))
            .collect();
        indices.dedup();
        indices
            .into_iter()
            .map(move |index| Top::nth(db, file, index))
    }

    pub fn range(&self, index: u32) -> TextRange {
        self.ranges.get(index as usize).copied().unwrap_or_default() + self.start
    }

    /// The forms that hold `offset` or end there, outermost first. Of two that meet there, a name wins.
    pub fn path(&self, offset: u32) -> Vec<&'db Form> {
        let innermost = |form: &&'db Form| {
            let touching = form
                .children()
                .iter()
                .filter(|part| self.range(part.at.index).contains_inclusive(offset.into()));
            touching.max_by_key(|part| part.children().is_empty())
        };
        std::iter::successors(Some(self.forms[0]), innermost).collect()
    }

    pub fn is_string(&self, index: u32) -> bool {
        self.forms[index as usize].string().is_some()
    }

    /// Whether a form is the first of a list.
    pub fn is_head(&self, index: u32) -> bool {
        index > 0
            && self.forms[index as usize - 1]
                .list()
                .is_some_and(|items| !items.is_empty())
    }

    /// Itself, and the definitions that it gives if it is a macro call.
    pub fn defs(&self, db: &dyn Db) -> Vec<Def> {
        if self.def.kind(db) != ItemKind::Call {
            return vec![self.def];
        }
        let items = scope(db, self.def.view(db))
            .items
            .iter()
            .map(|item| item.def);
        items
            .skip_while(|&def| def != self.def)
            .take_while(|def| def.origin(db) == self.def)
            .collect()
    }

    pub fn bodies(&self, db: &'db dyn Db) -> impl Iterator<Item = (Def, &'db Body)> + use<'db> {
        self.defs(db)
            .into_iter()
            .filter_map(move |def| Some((def, body_of(db, def)?)))
    }

    /// Whether a local of this name, bound after the form `since`, can be seen from the form `index`.
    pub fn sees_local(&self, db: &dyn Db, name: Name, index: u32, since: u32) -> bool {
        let mut locals = self.bodies(db).flat_map(|(_, body)| &body.locals);
        locals.any(|local| {
            local.written && local.name == name && local.at.index > since && self.sees(local, index)
        })
    }

    pub fn sees(&self, local: &flan_analysis::check::Local, index: u32) -> bool {
        // Only expressions are counted, and the head of a call is none.
        local
            .visible
            .contains(&(index - u32::from(self.is_head(index))))
    }
}

pub fn body_of(db: &dyn Db, def: Def) -> Option<&Body> {
    def.kind(db)
        .has_body()
        .then(|| body(db, Instance::template(db, def)))
}

/// What a name means at the top level of a file.
pub fn meaning(db: &dyn Db, file: File, name: Name) -> Option<Meaning> {
    resolve(db, Def::named(db, View::whole(db, file), name))
        .ok()
        .map(|resolution| resolution.meaning)
}

/// The same definition as the whole of its file has it. A top-level macro call sees an earlier view.
pub fn whole(db: &dyn Db, def: Def) -> Def {
    match def.view(db).round(db) {
        Some(_) => Def::new(
            db,
            View::whole(db, def.file(db)),
            def.name(db),
            def.duplicate(db),
        ),
        None => def,
    }
}
