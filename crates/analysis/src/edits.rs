//! Tells an edit that can only affect the functions it touched from one that may affect anything.
//!
//! Asking salsa to revalidate a whole program is linear in its size. This is what lets a save or a keystroke inside
//! a body cost the same in any project.

use flan_syntax::{Element, Kind, Tree, forms, kind_of};

use crate::db::{Db, File, lock};
use crate::items::{Def, View, mentions_receive, written};
use crate::types::signature;

/// The functions whose bodies differ from those in `old`, if nothing else in the program can have been affected.
///
/// That holds when the file has the same top-level forms in the same order, and each one that differs is a function
/// that is not generic, is written the same up to its body, has not gained or lost its calls of `receive`, and has
/// never run at compile time.
pub fn changed_bodies(db: &dyn Db, file: File, old: &Tree) -> Option<Vec<Def>> {
    let new = file.tree(db)?;
    let written = written(db, file);
    if !file.input(db).unsaved(db).is_empty()
        || !written.strays.is_empty()
        || forms(new.green()).count() != written.items.len()
    {
        return None;
    }
    let mut old_forms = forms(old.green());
    let mut changed = Vec::new();
    for (header, _, item) in &written.items {
        let before = old_forms.next()?.1;
        let after = item.element();
        if is_same(before, after) {
            continue;
        }
        let def = Def::new(db, View::whole(db, file), header.name, header.duplicate);
        let is_plain = header.kind.is_function()
            && header.duplicate == 0
            && signature(db, def).generics.is_empty();
        if !is_plain
            || !heading(before)?.eq(heading(after)?)
            || mentions_receive(before) != mentions_receive(after)
            || lock(&db.shared().interpreted).contains(&def)
        {
            return None;
        }
        changed.push(def);
    }
    old_forms.next().is_none().then_some(changed)
}

/// Rowan compares even a shared node token by token.
pub(crate) fn is_same(a: Element, b: Element) -> bool {
    matches!((a.as_node(), b.as_node()), (Some(a), Some(b)) if std::ptr::eq(*a, *b)) || a == b
}

/// A function's forms up to and including its return type, leaving out its docstring.
fn heading(element: Element<'_>) -> Option<impl Iterator<Item = Element<'_>>> {
    let node = element
        .into_node()
        .filter(|_| kind_of(element) == Kind::List)?;
    let has_docstring = forms(node)
        .nth(2)
        .is_some_and(|(_, third)| kind_of(third) == Kind::String);
    Some(
        forms(node)
            .enumerate()
            .filter(move |(index, _)| *index != 2 || !has_docstring)
            .take(4)
            .map(|(_, (_, part))| part),
    )
}
