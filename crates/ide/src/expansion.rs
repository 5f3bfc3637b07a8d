//! What the macro call at the cursor expands to.

use flan_analysis::expand::{expand_form, show};
use flan_analysis::form::Form;
use flan_analysis::items::{ItemKind, expansion_of};
use flan_analysis::{Db, File};

use crate::Symbol;
use crate::occurrences::occurrences;
use crate::top::Top;

/// The innermost macro call around `offset`.
fn macro_call<'db>(db: &dyn Db, top: &Top<'db>, offset: u32) -> Option<&'db Form> {
    let names = occurrences(db, top);
    let is_macro = |symbol| matches!(symbol, Symbol::Def(def) if def.kind(db) == ItemKind::Macro);
    let calls = |form: &Form| {
        names
            .iter()
            .any(|name| name.index == form.at.index + 1 && is_macro(name.symbol))
    };
    // A call in a template is not made until that template's macro is.
    let path = top.path(offset).into_iter().take_while(|form| {
        form.items_of(flan_analysis::form::Group::Template)
            .is_none()
    });
    path.filter(|form| form.call().is_some() && calls(form))
        .last()
}

/// The name of the macro that [`expand`] would expand.
pub fn macro_at(db: &dyn Db, file: File, offset: u32) -> Option<String> {
    Some(macro_call(db, &Top::at(db, file, offset)?, offset)?.children()[0].to_string())
}

/// The innermost macro call around `offset`, with the calls in its expansion expanded too.
pub fn expand(db: &dyn Db, file: File, offset: u32) -> Option<String> {
    let top = Top::at(db, file, offset)?;
    let call = macro_call(db, &top, offset)?;
    let defs = top.defs(db);
    if call.at.index == 0 {
        let given: Vec<String> = defs[1..]
            .iter()
            .map(|&def| expand_form(db, def, def.form(db)))
            .collect();
        return expansion_of(db, top.def)
            .filter(|found| !found.report.has_errors())
            .map(|_| given.join("\n"));
    }
    let unexpanded = show(call);
    defs.into_iter()
        .map(|def| expand_form(db, def, call))
        .find(|text| *text != unexpanded)
}
