//! Code actions, code lenses and macro expansion.

use flan_analysis::File;
use flan_analysis::diagnostics::file_diagnostics;
use flan_ide::{SymbolKind as Kind, expansion, fixes, outline};
use serde_json::json;
use tower_lsp::lsp_types::*;

use super::{diagnostics, text_edit};
use crate::positions::Lines;
use crate::snapshot::Snapshot;

/// A selection may hold any number of diagnostics, and each unknown name is a search of the workspace.
const MAX_MENDED: usize = 20;

pub fn code_actions(now: &Snapshot, params: &CodeActionParams) -> Option<CodeActionResponse> {
    let (file, lines) = now.document(&params.text_document)?;
    let mut actions = live_actions(now, file, params.range);
    actions.extend(quick_fixes(now, file, &lines, params));
    // A plug-in has a command of its own for this.
    if !now.client.is_plugin
        && let Some(name) = expansion::macro_at(&now.db, file, lines.offset(params.range.start))
    {
        let title = format!("Show the expansion of `{name}`");
        let at = json!({"textDocument": params.text_document, "position": params.range.start});
        let command = Some(Command::new(
            title.clone(),
            "flan.server.expand".into(),
            Some(vec![at]),
        ));
        actions.push(CodeAction {
            title,
            command,
            ..Default::default()
        });
    }
    let is_wanted = |action: &CodeAction| {
        params
            .context
            .only
            .as_ref()
            .is_none_or(|only| action.kind.as_ref().is_some_and(|kind| only.contains(kind)))
    };
    Some(
        actions
            .into_iter()
            .filter(is_wanted)
            .map(CodeActionOrCommand::CodeAction)
            .collect(),
    )
}

fn quick_fixes(
    now: &Snapshot,
    file: File,
    lines: &Lines,
    params: &CodeActionParams,
) -> Vec<CodeAction> {
    let range = lines.offsets(params.range);
    let mut actions = Vec::new();
    let all = if file.is_library(&now.db) {
        &[][..]
    } else {
        file_diagnostics(&now.db, file)
    };
    for diagnostic in all
        .iter()
        .filter(|diagnostic| diagnostic.span.range.intersect(range).is_some())
        .take(MAX_MENDED)
    {
        for (index, fix) in fixes::quick_fixes(&now.db, || now.files(), diagnostic)
            .into_iter()
            .enumerate()
        {
            let edits = fix
                .edits
                .into_iter()
                .map(|edit| text_edit(lines, edit))
                .collect();
            actions.push(CodeAction {
                title: fix.title,
                kind: Some(CodeActionKind::QUICKFIX),
                diagnostics: Some(diagnostics::to_lsp(now, file, [diagnostic])),
                edit: Some(WorkspaceEdit::new(
                    [(params.text_document.uri.clone(), edits)].into(),
                )),
                is_preferred: Some(index == 0),
                ..Default::default()
            });
        }
    }
    actions
}

/// The commands of the running program's diagnostics on these lines.
fn live_actions(now: &Snapshot, file: File, range: Range) -> Vec<CodeAction> {
    let mut actions = Vec::new();
    for diagnostic in now.outbox.live_diagnostics(file.path(&now.db)) {
        let is_here = diagnostic.range.start.line <= range.end.line
            && range.start.line <= diagnostic.range.end.line;
        let commands = diagnostic
            .data
            .clone()
            .and_then(|data| serde_json::from_value::<Vec<Command>>(data).ok());
        if is_here {
            for command in commands.unwrap_or_default() {
                actions.push(CodeAction {
                    title: command.title.clone(),
                    kind: Some(CodeActionKind::QUICKFIX),
                    diagnostics: Some(vec![diagnostic.clone()]),
                    command: Some(command),
                    ..Default::default()
                });
            }
        }
    }
    actions
}

/// The commands are the plug-ins' own, since they start a program in a terminal.
pub fn code_lenses(now: &Snapshot, params: &CodeLensParams) -> Option<Vec<CodeLens>> {
    if !now.client.is_plugin {
        return None;
    }
    let (file, lines) = now.document(&params.text_document)?;
    let uri = json!(params.text_document.uri);
    let lenses = outline::runnables(&now.db, file).into_iter().map(|entry| {
        let command = match entry.kind {
            Kind::Test => Command::new(
                "Run test".into(),
                "flan.test".into(),
                Some(vec![uri.clone(), entry.name.into()]),
            ),
            _ => Command::new(
                "Run in dev mode".into(),
                "flan.run".into(),
                Some(vec![uri.clone()]),
            ),
        };
        CodeLens {
            range: lines.range(entry.selection),
            command: Some(command),
            data: None,
        }
    });
    Some(lenses.collect())
}

pub fn expand(now: &Snapshot, at: &TextDocumentPositionParams) -> Option<String> {
    let (file, offset, _) = now.place(at)?;
    expansion::expand(&now.db, file, offset)
}
