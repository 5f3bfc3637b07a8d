//! What each `fn` that a value can hold says, and what it is for.

use flan_abi::Convention;
use flan_abi::outline::{CopiedLocal, FnOutline, Word, hashed_word, word};
use flan_mir::fingerprint;

use super::words;
use crate::check::{Body, ExprKind, PartKind, body};
use crate::db::Db;
use crate::form::{Form, FormKind, Group, Literal};
use crate::keys::{Source, type_key};
use crate::types::{Ty, TyKind, extent};

/// A longer anchor ends in a hash of the rest.
const MAX_ANCHOR_WORDS: usize = 64;

pub fn fns_of_source(db: &dyn Db, source: Source) -> Vec<FnOutline> {
    let Source::Body(instance) = source else {
        return Vec::new();
    };
    let written = instance.def(db).origin(db).form(db);
    fns(db, body(db, instance), Some(written))
}

/// An expression from the prompt is never edited, so each of its `fn`s is known by where it stands.
pub fn fns_of_evaluation(db: &dyn Db, body: &Body) -> Vec<FnOutline> {
    fns(db, body, None)
}

fn fns(db: &dyn Db, body: &Body, written: Option<&Form>) -> Vec<FnOutline> {
    let mut all = Vec::new();
    for expr in &body.exprs {
        let ExprKind::Part(index) = expr.kind else {
            continue;
        };
        let part = &body.parts[index as usize];
        if part.kind != PartKind::Anonymous {
            continue;
        }
        let parameters = part.parameters.iter().map(|&local| body[local].ty);
        let kind = TyKind::Function(Convention::Flan, parameters.collect(), part.result);
        let mut outline = FnOutline {
            part: index,
            signature: type_key(db, Ty::new(kind)),
            text: Vec::new(),
            anchor: Vec::new(),
            copies: copies(db, body, index),
        };
        let found = written.map(|written| descend(written, expr.at.index));
        match &found {
            Some((_, form)) if expr.at.via.is_none() => words::add(form, &mut outline.text),
            None => {
                outline.text = vec![hashed_word(expr.at.index)];
                outline.anchor = vec![hashed_word(expr.at.index)];
            }
            // One call of a macro may give several, which only their expansions tell apart.
            Some(_) => outline.text = vec![part.source as Word, (part.source >> 32) as Word],
        }
        if let Some((path, _)) = found {
            outline.anchor = anchor(&path);
        }
        all.push(outline);
    }
    all.sort_by_key(|outline| outline.part);
    all
}

fn copies(db: &dyn Db, body: &Body, part: u32) -> Vec<CopiedLocal> {
    let mut all: Vec<CopiedLocal> = Vec::new();
    for (local, offset) in body.copies(db, part).offsets {
        let local = &body[local];
        let mut name = local.name.to_string();
        // A macro's locals may have the names of others.
        while all.iter().any(|earlier| *earlier.name == name) {
            name.push('\'');
        }
        let (size, _) = extent(db, local.ty).unwrap_or_default();
        all.push(CopiedLocal {
            name: name.into(),
            ty: type_key(db, local.ty),
            offset,
            size,
        });
    }
    all
}

/// A form around a `fn`, and which of its items leads there.
struct Around<'f> {
    form: &'f Form,
    position: usize,
}

/// The form with this index, and those around it from the outermost.
fn descend(top: &Form, index: u32) -> (Vec<Around<'_>>, &Form) {
    let mut path = Vec::new();
    let mut form = top;
    while form.at.index != index {
        let before = form
            .children()
            .partition_point(|item| item.at.index <= index);
        let Some(position) = before.checked_sub(1) else {
            break;
        };
        path.push(Around { form, position });
        form = &form.children()[position];
    }
    (path, form)
}

fn head(form: &Form) -> Option<&'static str> {
    form.call().map(|(head, _)| head.name.as_str())
}

/// Whether a form only runs a body, so that nothing else in it says what a value inside is for.
fn is_body(head: &str) -> bool {
    let bare = head.rsplit('/').next().unwrap_or(head);
    bare.starts_with("with-")
        || matches!(
            head,
            "do" | "let"
                | "fn"
                | "the"
                | "return"
                | "while"
                | "dotimes"
                | "for"
                | "for-ptr"
                | "defer"
                | "errdefer"
                | "restart-case"
                | "handler-case"
                | "handler-bind"
                | "defn"
                | "defn-"
                | "defconst"
                | "defvar"
        )
}

/// The calls that a `fn` is an argument of, the names that it is given, and the tests that lead to it.
fn anchor(path: &[Around]) -> Vec<Word> {
    let mut out = Vec::new();
    for (depth, &Around { form, position }) in path.iter().enumerate().rev() {
        let items = form.children();
        let outer = depth
            .checked_sub(1)
            .and_then(|outer| head(path[outer].form));
        let before = &items[position.saturating_sub(1)];
        match head(form) {
            Some("if" | "when" | "unless" | "if-let" | "when-let") if position > 1 => {
                add_beside(&items[0], &mut out);
                add_beside(&items[1], &mut out);
                if matches!(head(form), Some("if" | "if-let")) {
                    out.push(hashed_word(position));
                }
            }
            Some("cond" | "match") => add_beside(before, &mut out),
            Some("fn") => out.push(word("fn")),
            Some(head) if is_body(head) => {}
            // A restart's or a handler's clause.
            Some(_)
                if matches!(outer, Some("restart-case" | "handler-case"))
                    && path[depth - 1].position > 1 =>
            {
                add_beside(&items[0], &mut out)
            }
            None if form.vector().is_some() => {
                if outer == Some("let") && path[depth - 1].position == 1 {
                    add_beside(before, &mut out);
                }
            }
            None if form.items_of(Group::Map).is_some() => {
                add_beside(before, &mut out);
                for [key, value] in items.as_chunks().0 {
                    if !has_fn(value) {
                        add_beside(key, &mut out);
                        add_beside(value, &mut out);
                    }
                }
            }
            _ => {
                out.push(hashed_word(position));
                for (index, item) in items.iter().enumerate() {
                    if index != position {
                        add_beside(item, &mut out);
                    }
                }
            }
        }
    }
    if out.len() > MAX_ANCHOR_WORDS {
        let rest = fingerprint(&out.split_off(MAX_ANCHOR_WORDS));
        out.push(hashed_word(rest));
    }
    out
}

fn has_fn(form: &Form) -> bool {
    head(form) == Some("fn") || form.children().iter().any(has_fn)
}

/// Adds a form's words, but for those of other `fn`s, and of floats, which are tuned and name nothing.
fn add_beside(form: &Form, out: &mut Vec<Word>) {
    match form.kind {
        FormKind::Number(Literal::Float(..)) => {}
        FormKind::Group { .. } if head(form) == Some("fn") => {}
        FormKind::Group { .. } => {
            for item in form.children() {
                add_beside(item, out);
            }
        }
        _ => words::add_atom(form, out),
    }
}
