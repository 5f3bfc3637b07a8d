//! Where a dev unit's sites are in the source. Kept apart from its code, so that moving them compiles nothing.

use flan_abi::units::Places;

use super::{Lowered, Mode, Request, lower};
use crate::check::body;
use crate::db::Db;
use crate::diagnostics::locate;
use crate::form::Pos;
use crate::items::{Def, item_ranges, item_syntax};
use crate::keys::Source;
use crate::types::Instance;

/// What a running program calls the top-level form that a definition's places count from.
pub fn form_name(name: &str, duplicate: u32) -> std::borrow::Cow<'_, str> {
    if duplicate == 0 {
        name.into()
    } else {
        format!("{name} {duplicate}").into()
    }
}

/// The places of a unit's sites.
pub fn places(db: &dyn Db, source: Source) -> &Places {
    unit_places(db, Request::new(db, source, Mode::Dev))
}

#[salsa::tracked(returns(copy))]
fn start_column(db: &dyn Db, def: Def) -> u32 {
    locate(db, def, Pos::default())
        .line_column(db)
        .map_or(1, |place| place.column)
}

#[salsa::tracked]
fn unit_places(db: &dyn Db, request: Request) -> Places {
    let source = request.source(db);
    let origin = source.instance().def(db).origin(db);
    let has_sites = |lowered: &&Lowered| lowered.site_forms.iter().any(|forms| !forms.is_empty());
    let Some((lowered, item)) = lower(db, source, Mode::Dev)
        .filter(has_sites)
        .zip(item_syntax(db, origin))
    else {
        return Default::default();
    };
    let (text, ranges) = (
        item.element()
            .as_node()
            .map(ToString::to_string)
            .unwrap_or_default(),
        item_ranges(db, origin),
    );
    // One pass gives the place of every form, since their ranges start in order.
    let (mut place, mut done) = ((0, start_column(db, origin)), 0);
    let advance = |range: &flan_syntax::TextRange| {
        for c in text[std::mem::replace(&mut done, range.start().into())..done].chars() {
            place = if c == '\n' {
                (place.0 + 1, 1)
            } else {
                (place.0, place.1 + 1)
            };
        }
        place
    };
    let all: Vec<(u32, u32)> = ranges.iter().map(advance).collect();
    let parts: Vec<Vec<(u32, u32)>> = lowered
        .site_forms
        .iter()
        .map(|forms| {
            forms
                .iter()
                .map(|&form| all.get(form as usize).copied().unwrap_or((0, 1)))
                .collect()
        })
        .collect();
    let hash = flan_mir::fingerprint(&parts);
    Places { parts, hash }
}

/// The form at which a breakpoint on `line` of `def` stops: the first expression that starts there or later.
pub fn breakpoint_form(db: &dyn Db, def: Def, line: u32) -> Option<(u32, u32)> {
    let tree = def.file(db).tree(db)?;
    let range = locate(db, def, Pos::default()).range;
    if !def.kind(db).is_function()
        || !(tree.line(range.start().into())..=tree.line(range.end().into())).contains(&line)
    {
        return None;
    }
    let name = def.name_pos(db).index;
    let forms = body(db, Instance::template(db, def))
        .exprs
        .iter()
        .map(|expr| expr.at.index)
        .filter(|&index| index > name);
    let placed = forms.map(|index| {
        (
            index,
            tree.line(
                locate(
                    db,
                    def,
                    Pos {
                        index,
                        ..Pos::default()
                    },
                )
                .range
                .start()
                .into(),
            ),
        )
    });
    placed.filter(|&(_, start)| start >= line).min()
}

/// Reads positions only in a file that has breakpoints.
#[salsa::tracked]
pub(super) fn breakpoints(db: &dyn Db, def: Def) -> Vec<u32> {
    def.file(db)
        .input(db)
        .breakpoints(db)
        .iter()
        .filter_map(|&line| Some(breakpoint_form(db, def, line)?.0))
        .collect()
}
