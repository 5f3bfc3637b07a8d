//! Shows forms with their macros expanded, as source.

use rustc_hash::FxHashMap;

use crate::db::{Db, File};
use crate::form::{Form, FormKind, Group, Name, Symbol};
use crate::items::{Def, ItemKind, View, scope};

const WIDTH: usize = 100;

/// Each top-level form of a file, or only the definition of `name`.
pub fn expand_file(db: &dyn Db, file: File, name: Option<&str>) -> Vec<String> {
    let items = scope(db, View::whole(db, file))
        .items
        .iter()
        .filter(|item| item.kind != ItemKind::Call);
    let wanted = items.filter(|item| {
        name.is_none_or(|name| item.def.name(db) == name || item.def.test_name(db) == name)
    });
    wanted
        .map(|item| expand_form(db, item.def, item.def.form(db)))
        .collect()
}

/// A form of `def` with every macro call in it expanded, laid out over lines.
pub fn expand_form(db: &dyn Db, def: Def, form: &Form) -> String {
    // Only the checker knows which lists are calls, and which names a local hides.
    let expansions = if def.kind(db).has_body() {
        crate::check::expansions(db, def)
    } else {
        Vec::new()
    };
    let mut by_position: FxHashMap<u32, Vec<&(Form, Form)>> = FxHashMap::default();
    for pair in &expansions {
        by_position.entry(pair.0.at.index).or_default().push(pair);
    }
    show(&substitute(form, &by_position))
}

/// A form as source, laid out over lines.
pub fn show(form: &Form) -> String {
    let mut text = String::new();
    lay_out(&distinguish(form), &mut text);
    let tree = flan_syntax::Tree::read(text + "\n");
    flan_syntax::format(&tree).unwrap_or_else(|| tree.text().into())
}

fn substitute(form: &Form, expansions: &FxHashMap<u32, Vec<&(Form, Form)>>) -> Form {
    match (
        expansions
            .get(&form.at.index)
            .and_then(|pairs| pairs.iter().find(|pair| pair.0 == *form)),
        &form.kind,
    ) {
        (Some((call, expansion)), _) if call != expansion => substitute(expansion, expansions),
        (None, FormKind::Group { kind, items, .. }) => Form::group(
            *kind,
            items
                .iter()
                .map(|item| substitute(item, expansions))
                .collect::<Vec<_>>(),
            form.at,
        ),
        _ => form.clone(),
    }
}

/// Numbers the `gensym`s, and the names that templates bind where they would otherwise read as the caller's.
fn distinguish(form: &Form) -> Form {
    let mut marks: FxHashMap<Name, Vec<u32>> = FxHashMap::default();
    let mut bound: Vec<Symbol> = Vec::new();
    form.walk(&mut |part| {
        if let Some(symbol) = part.symbol() {
            let marks = marks.entry(symbol.name).or_default();
            marks.extend(Some(symbol.mark).filter(|mark| !marks.contains(mark)));
        }
        bound.extend(
            part.vector()
                .unwrap_or_default()
                .iter()
                .filter_map(Form::symbol)
                .filter(|symbol| symbol.mark != 0),
        );
    });
    form.map_symbols(&|symbol| match marks[&symbol.name]
        .iter()
        .position(|&mark| mark == symbol.mark)
    {
        Some(index)
            if bound.contains(&symbol)
                && marks[&symbol.name].len() > 1
                && crate::items::Builtin::named(symbol.name).is_none() =>
        {
            Symbol {
                name: format!("{}#{}", symbol.name.trim_end_matches('#'), index + 1).into(),
                ..symbol
            }
        }
        _ => symbol,
    })
}

/// Breaks a form that is too long for a line. The formatter indents it afterwards.
fn lay_out(form: &Form, out: &mut String) {
    let flat = (form.size() < WIDTH as u32)
        .then(|| form.to_string())
        .filter(|flat| flat.len() <= WIDTH - 30);
    let (None, FormKind::Group { kind, items, .. }) = (&flat, &form.kind) else {
        return out.push_str(&flat.unwrap_or_else(|| form.to_string()));
    };
    let on_first_line = match form.call().map(|(head, _)| head.name.as_str()) {
        Some("defn" | "defn-") => {
            4 + usize::from(items.get(2).is_some_and(|third| third.string().is_some()))
        }
        Some("defmacro" | "fn") => 3,
        Some("do" | "cond") | None => 1,
        Some(_) => 2,
    };
    let in_pairs = matches!(kind, Group::Vector | Group::Map)
        || form
            .call()
            .is_some_and(|(head, _)| head.name == "cond" || head.name == "match");
    out.push_str(kind.delimiters().0);
    for (index, item) in items.iter().enumerate() {
        let ends_pair = in_pairs
            && (index
                + if *kind == Group::List {
                    on_first_line
                } else {
                    0
                })
                % 2
                == 1;
        out.push_str(if index == 0 {
            ""
        } else if index < on_first_line || ends_pair {
            " "
        } else {
            "\n"
        });
        lay_out(item, out);
    }
    out.push_str(kind.delimiters().1);
}
