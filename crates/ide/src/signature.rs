//! The parameters of the call that the cursor is in.

use std::ops::Range;

use flan_analysis::form::Form;
use flan_analysis::{Db, File};

use crate::occurrences::occurrences;
use crate::top::Top;
use crate::{Role, Symbol, describe};

#[derive(Debug)]
pub struct SignatureHelp {
    /// Such as `(area s Shape) f32`.
    pub label: String,
    /// The bytes of `label` that show each parameter.
    pub parameters: Vec<Range<usize>>,
    pub active: Option<usize>,
    pub docs: Option<String>,
}

pub fn signature_help(db: &dyn Db, file: File, offset: u32) -> Option<SignatureHelp> {
    let top = Top::at(db, file, offset)?;
    let text = file.tree(db)?.text();
    let names = occurrences(db, &top);
    let path = top.path(offset);
    let holds_cursor = |form: &Form| {
        let range = top.range(form.at.index);
        let last = form
            .children()
            .last()
            .map(|last| top.range(last.at.index).end());
        let is_closed = text[range].ends_with(')') && last != Some(range.end());
        range.start() < offset.into() && (range.end() > offset.into() || !is_closed)
    };
    // A definition is no call, and its help would show all through its body.
    let skipped = usize::from(top.def.kind(db).defines_name());
    path.into_iter()
        .skip(skipped)
        .rev()
        .filter(|form| form.call().is_some() && holds_cursor(form))
        .find_map(|call| {
            let (head, arguments) = call.children().split_first()?;
            let name = names
                .iter()
                .rfind(|name| name.index == head.at.index && name.role != Role::Handler)?;
            let passed = arguments
                .iter()
                .filter(|argument| top.range(argument.at.index).end() < offset.into())
                .count();
            help(db, name.symbol, &head.to_string(), passed)
        })
}

fn help(db: &dyn Db, symbol: Symbol, head: &str, passed: usize) -> Option<SignatureHelp> {
    let describe::Callable {
        parameters: mut shown,
        result,
    } = describe::parameters(db, symbol)?;
    // A lone `…` repeats the parameter before it, or in `cond` and `match` the two.
    let repeats = shown.pop_if(|last| last == "…").is_some();
    let period = if repeats && matches!(head, "cond" | "match" | "match-ptr" | "type-case") {
        2
    } else {
        1
    };
    let is_open = repeats
        || shown
            .last()
            .is_some_and(|last| last.starts_with('&') || last.ends_with('…'));
    let active = match passed.checked_sub(shown.len()) {
        None => Some(passed),
        Some(beyond) => is_open.then(|| shown.len() - period + beyond % period),
    };
    let mut label = format!("({head}");
    let mut parameters = Vec::new();
    for parameter in &shown {
        label += &format!(" {parameter}");
        parameters.push(label.len() - parameter.len()..label.len());
    }
    label += if repeats { " …)" } else { ")" };
    label.extend(result.map(|ty| format!(" {}", ty.show(db))));
    Some(SignatureHelp {
        label,
        parameters,
        active,
        docs: describe::docs(db, symbol),
    })
}
