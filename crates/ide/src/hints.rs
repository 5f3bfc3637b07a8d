//! The types of `let` bindings, to show beside their names.

use flan_analysis::check::LocalKind;
use flan_analysis::{Db, File};
use flan_syntax::TextRange;

use crate::top::Top;

/// Each type, with the offset of the end of its name.
pub fn type_hints(db: &dyn Db, file: File, range: TextRange) -> Vec<(u32, String)> {
    let mut hints = Vec::new();
    for top in Top::within(db, file, range) {
        for local in top.bodies(db).flat_map(|(_, body)| &body.locals) {
            let end = top.range(local.at.index).end();
            let is_own =
                local.written && local.at.via.is_none() && local.kind == LocalKind::Variable;
            if is_own && local.name != "_" && !local.ty.has_error() && range.contains_inclusive(end)
            {
                hints.push((end.into(), local.ty.show(db)));
            }
        }
    }
    // A macro may check one binding several times.
    hints.sort_by_key(|&(end, _)| end);
    hints.dedup_by_key(|(end, _)| *end);
    hints
}
