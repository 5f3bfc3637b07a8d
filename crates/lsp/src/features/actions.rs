//! Code actions: what the running program offers.

use tower_lsp::lsp_types::*;

use crate::snapshot::Snapshot;

pub fn code_actions(snapshot: &Snapshot, params: &CodeActionParams) -> Option<CodeActionResponse> {
    let file = snapshot.file(&params.text_document.uri);
    Some(live_actions(snapshot, file, params.range).into_iter().map(CodeActionOrCommand::CodeAction).collect())
}

/// The commands of the running program's diagnostics on these lines.
fn live_actions(snapshot: &Snapshot, file: flan_analysis::File, range: Range) -> Vec<CodeAction> {
    let mut actions = Vec::new();
    for diagnostic in snapshot.outbox.live_diagnostics(file.path(&snapshot.db)) {
        let is_here = diagnostic.range.start.line <= range.end.line && range.start.line <= diagnostic.range.end.line;
        let commands = diagnostic.data.clone().and_then(|data| serde_json::from_value::<Vec<Command>>(data).ok());
        actions.extend(commands.into_iter().flatten().filter(|_| is_here).map(|command| CodeAction {
            title: command.title.clone(),
            kind: Some(CodeActionKind::QUICKFIX),
            diagnostics: Some(vec![diagnostic.clone()]),
            command: Some(command),
            ..Default::default()
        }));
    }
    actions
}
