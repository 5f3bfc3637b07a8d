//! Finds the user's functions that wait on a channel, since a loop around a call of one is a worker's loop.
//!
//! It goes by the name alone, so that checking one body needs no other to be checked. A wrong yes only costs a little speed.

use flan_syntax::Element;

use super::Def;
use crate::db::Db;

fn is_receive(name: &str) -> bool {
    name.rsplit('/').next() == Some("receive")
}

#[salsa::tracked(returns(copy))]
pub fn receives(db: &dyn Db, def: Def) -> bool {
    let mut found = false;
    if !def.is_library(db) {
        def.form(db)
            .walk(&mut |form| found |= form.name().is_some_and(|name| is_receive(&name)));
    }
    found
}

/// The same for a function as it is written.
pub fn mentions_receive(element: Element) -> bool {
    match element {
        Element::Node(node) => node.children().any(mentions_receive),
        Element::Token(token) => is_receive(token.text()),
    }
}
