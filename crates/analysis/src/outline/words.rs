//! Forms as the words that the planner compares.

use flan_abi::outline::{Word, hashed_word, number_word, word};
use flan_mir::fingerprint;

use crate::form::{Form, FormKind};

pub fn add(form: &Form, out: &mut Vec<Word>) {
    if let FormKind::Group { kind, items, .. } = &form.kind {
        let (open, close) = kind.delimiters();
        out.push(word(open));
        for item in items.iter() {
            add(item, out);
        }
        out.push(word(close));
    } else {
        add_atom(form, out);
    }
}

pub fn add_atom(form: &Form, out: &mut Vec<Word>) {
    match &form.kind {
        FormKind::Symbol(symbol) => {
            // A name may gain or lose its package when its definition or its user moves.
            let name = match symbol.name.split_once('/') {
                Some((package, name)) if !package.is_empty() && !name.is_empty() => name,
                _ => &symbol.name,
            };
            out.extend(name.split('.').filter(|piece| !piece.is_empty()).map(word));
        }
        FormKind::Keyword(name) => out.push(word(name)),
        FormKind::Number(literal) => out.push(number_word(fingerprint(literal))),
        FormKind::String(text) => out.push(hashed_word(fingerprint(text))),
        FormKind::Bool(value) => out.push(word(if *value { "true" } else { "false" })),
        FormKind::Nil => out.push(word("nil")),
        FormKind::Error | FormKind::Group { .. } => {}
    }
}
