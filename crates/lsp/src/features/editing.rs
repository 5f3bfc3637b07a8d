//! Rename and formatting.

use std::collections::HashMap;

use flan_analysis::{File, Loader};
use flan_ide::rename::Refusal;
use flan_ide::{formatting, rename};
use flan_live::disk::{Disk, hash_of};
use flan_wire::messages::Hint;
use tower_lsp::lsp_types::*;

use super::text_edit;
use crate::renames::Made;
use crate::snapshot::Snapshot;

const UNREADABLE: &str = "this file cannot be read";

pub fn prepare_rename(
    now: &Snapshot,
    at: &TextDocumentPositionParams,
) -> Result<PrepareRenameResponse, Refusal> {
    let (file, offset, lines) = now.place(at).ok_or(UNREADABLE)?;
    Ok(PrepareRenameResponse::Range(
        lines.range(rename::prepare(&now.db, file, offset)?.range),
    ))
}

pub struct Renamed {
    pub edit: WorkspaceEdit,
    /// For the running program.
    pub made: Option<Made>,
}

pub fn rename(now: &Snapshot, params: &RenameParams) -> Result<Renamed, Refusal> {
    let (file, offset, _) = now
        .place(&params.text_document_position)
        .ok_or(UNREADABLE)?;
    let found = rename::rename(&now.db, &now.files(), file, offset, &params.new_name)?;
    let mut changes: HashMap<Url, Vec<TextEdit>> = HashMap::new();
    for Location { uri, range } in now.locations(&found.places) {
        changes
            .entry(uri)
            .or_default()
            .push(TextEdit::new(range, found.name.clone()));
    }
    let made = found.hint(&now.db).and_then(|rename| {
        let file = File::named(&now.db, rename.path.file());
        let before = file.tree(&now.db)?.text().to_string();
        let mut after = before.clone();
        let mut places: Vec<_> = found.places.iter().filter(|own| own.file == file).collect();
        places.sort_by_key(|place| std::cmp::Reverse(place.range.start()));
        for place in places {
            after.replace_range(std::ops::Range::<usize>::from(place.range), &found.name);
        }
        // The disk is read before the editor has the edits, since it may save them at once.
        let saved = hash_of(Disk.read(file.path(&now.db)).ok().as_deref());
        let id = fastrand::u64(..1 << 53);
        Some(Made::new(Hint { id, rename, saved }, before, after))
    });
    Ok(Renamed {
        edit: WorkspaceEdit::new(changes),
        made,
    })
}

pub fn format(now: &Snapshot, params: &DocumentFormattingParams) -> Option<Vec<TextEdit>> {
    let (file, lines) = now.document(&params.text_document)?;
    Some(
        formatting::format(file.tree(&now.db)?)?
            .into_iter()
            .map(|edit| text_edit(&lines, edit))
            .collect(),
    )
}

pub fn indent_new_line(
    now: &Snapshot,
    params: &DocumentOnTypeFormattingParams,
) -> Option<Vec<TextEdit>> {
    let at = &params.text_document_position;
    if params.ch != "\n" {
        return None;
    }
    let (file, lines) = now.document(&at.text_document)?;
    let start = lines.offset(Position::new(at.position.line, 0));
    let edit = formatting::indent_line(file.tree(&now.db)?, start)
        .filter(|_| lines.position(start).character == 0);
    Some(
        edit.into_iter()
            .map(|edit| text_edit(&lines, edit))
            .collect(),
    )
}
