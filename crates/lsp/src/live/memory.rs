//! What the client is told of the program's memory: its heap, its leaks, and the story of a mistake.

use std::path::PathBuf;

use flan_live::Session;
use flan_wire::memory::{HeapRow, Leak, Note, Place};
use serde_json::{Value, json};
use tower_lsp::lsp_types::{DiagnosticRelatedInformation, DiagnosticSeverity, Location};

use super::notices::{Placed, diagnostic};
use super::worker::Worker;

impl Worker {
    fn location_of(&self, place: Option<&Place>) -> Option<Location> {
        Some(self.locate_place(self.session.as_ref()?, place?))
    }

    pub(super) fn heap_params(&self, rows: &[HeapRow]) -> Vec<Value> {
        let params = |row: &HeapRow| {
            json!({
                "site": row.site,
                "location": self.location_of(row.place.as_ref()),
                "type": row.ty,
                "blocks": row.blocks,
                "bytes": row.bytes,
                "leakedBytes": row.leaked_bytes,
            })
        };
        rows.iter().map(params).collect()
    }

    pub(super) fn note_params(&self, notes: &[Note]) -> Vec<Value> {
        let params = |note: &Note| json!({"message": note.to_string(), "location": self.location_of(note.place.as_ref())});
        notes.iter().map(params).collect()
    }

    pub(super) fn related_information(
        &self,
        notes: &[Note],
    ) -> Option<Vec<DiagnosticRelatedInformation>> {
        let related = |note: &Note| {
            Some(DiagnosticRelatedInformation {
                location: self.location_of(note.place.as_ref())?,
                message: note.message.clone(),
            })
        };
        (!notes.is_empty()).then(|| notes.iter().filter_map(related).collect())
    }

    pub(super) fn leak_warnings(&self, session: &Session, leaks: &[Leak]) -> Vec<Placed> {
        let warning = |leak: &Leak| {
            let mut shown = diagnostic(
                DiagnosticSeverity::WARNING,
                "leak",
                leak.to_string(),
                Vec::new(),
            );
            shown.range = self.locate_place(session, &leak.place).range;
            (PathBuf::from(&*leak.place.file), shown)
        };
        leaks.iter().map(warning).collect()
    }
}
