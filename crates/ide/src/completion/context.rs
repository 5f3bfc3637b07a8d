//! Finds out what is being typed, by checking a copy of the top-level form with a marker at the cursor.

use flan_analysis::check::{CURSOR, Probe, probe};
use flan_analysis::form::{Form, FormKind, Group};
use flan_analysis::items::{Def, read_form};
use flan_analysis::{Db, File};
use flan_syntax::{Kind, TextRange, TextSize};

use crate::top::{Top, body_of, meaning};
use crate::{Symbol, describe};

pub struct Context<'db> {
    pub db: &'db dyn Db,
    pub file: File,
    /// What has been typed of the name or path, up to the cursor.
    pub typed: &'db str,
    /// What a completion replaces.
    pub range: TextRange,
    pub is_in_string: bool,
    pub def: Option<Def>,
    /// The forms around the cursor, innermost first, each with the index of the part that leads to it.
    pub around: Vec<(Form, usize)>,
    /// `None` outside any body.
    pub probe: Option<Probe>,
}

impl<'db> Context<'db> {
    /// `None` where nothing can be completed, as in a comment.
    pub fn new(db: &'db dyn Db, file: File, offset: u32) -> Option<Context<'db>> {
        let tree = file.tree(db)?;
        let cursor = TextSize::from(offset);
        let before = tree
            .syntax()
            .token_at_offset(cursor)
            .left_biased()
            .filter(|_| offset > 0);
        let (token, start) = match before.map(|token| (token.kind(), token.text_range())) {
            Some((Kind::Symbol | Kind::Keyword, range)) => (range, range.start()),
            Some((Kind::UnclosedString, range)) => (range, range.start() + TextSize::of('"')),
            Some((Kind::String, range)) if cursor < range.end() => {
                (range, range.start() + TextSize::of('"'))
            }
            Some((
                Kind::Comment | Kind::Number | Kind::Character | Kind::String | Kind::Close,
                _,
            )) => return None,
            _ => (TextRange::empty(cursor), cursor),
        };
        let text = tree.text();
        let is_in_string = start != token.start();
        let is_closed = is_in_string && token.len() > 1.into() && text[token].ends_with('"');
        let end = if is_closed {
            (token.end() - TextSize::of('"')).max(cursor)
        } else {
            cursor
        };
        let typed = &text[TextRange::new(start, cursor)];
        let range = TextRange::new(start, end);
        let mut context = Context {
            db,
            file,
            typed,
            range,
            is_in_string,
            def: None,
            around: Vec::new(),
            probe: None,
        };
        let Some(top) =
            Top::at(db, file, offset).filter(|top| top.range(0).start() < token.start())
        else {
            return Some(context);
        };
        let before = &text[top.range(0).start().into()..token.start().into()];
        let after = &text[token.end().into()..top.range(0).end().into()];
        let form = read_form(&format!("{before}{CURSOR} {after}"))?;
        // The cursor may be in a form that `#_` drops.
        let form = context.mend(&form)?;
        context.def = Some(top.def);
        if !is_in_string && body_of(db, top.def).is_some() {
            context.probe = probe(db, top.def, &form);
        }
        Some(context)
    }

    /// Notes the forms around the cursor, and fills each up to a shape that the checker looks into.
    fn mend(&mut self, form: &Form) -> Option<Form> {
        let FormKind::Group { kind, items, .. } = &form.kind else {
            return form.is_named(CURSOR).then(|| form.clone());
        };
        let (index, part) = items
            .iter()
            .enumerate()
            .find_map(|(index, part)| Some((index, self.mend(part)?)))?;
        self.around.push((form.clone(), index));
        let mut items = items.to_vec();
        items[index] = part;
        let filler = Form {
            kind: FormKind::Error,
            at: form.at,
        };
        let head = form.call().map_or("", |(head, _)| head.name.as_str());
        match (head, items.get(1).and_then(Form::vector)) {
            ("let", Some(bindings)) if bindings.len() % 2 == 1 => {
                items[1] = Form::group(Group::Vector, [bindings, &[filler]].concat(), items[1].at);
            }
            ("match" | "match-ptr" | "type-case", _) if items.len() % 2 == 1 => {
                items.insert(index + 1, filler)
            }
            ("cond", _) if items.len() % 2 == 0 => items.insert(index + 1, filler),
            _ if *kind == Group::Map && items.len() % 2 == 1 => items.insert(index + 1, filler),
            _ if items
                .get(1)
                .is_some_and(|only| only.items_of(Group::Map).is_some()) => {}
            _ => items.resize(items.len().max(1 + self.arity(form).unwrap_or(0)), filler),
        }
        Some(Form::group(*kind, items, form.at))
    }

    /// How many arguments the head of a call needs.
    fn arity(&self, call: &Form) -> Option<usize> {
        match self.callee(call)? {
            Symbol::Builtin(name) => {
                matches!(name.as_str(), "=" | "!=" | "set" | "if").then_some(2)
            }
            symbol => Some(
                describe::parameters(self.db, symbol)?
                    .parameters
                    .iter()
                    .filter(|own| !own.starts_with('&'))
                    .count(),
            ),
        }
    }

    pub fn callee(&self, call: &Form) -> Option<Symbol> {
        let name = call.call()?.0.name;
        Symbol::of_meaning(self.db, name, meaning(self.db, self.file, name)?)
    }

    /// The head of the form that is `level` levels out, and which of its parts leads to the cursor.
    pub fn call(&self, level: usize) -> Option<(&'static str, usize)> {
        let (form, index) = self.around.get(level)?;
        Some((form.call()?.0.name.as_str(), *index))
    }

    pub fn is_head(&self) -> bool {
        self.around
            .first()
            .is_some_and(|(form, index)| form.list().is_some() && *index == 0)
    }
}
