//! Definitions, references, symbols and the call hierarchy.

use flan_analysis::diagnostics::Span;
use flan_ide::outline::{self, Entry};
use flan_ide::{Role, SymbolKind as Kind, calls, navigation, occurrence_at, search};
use tower_lsp::lsp_types::*;

use crate::positions::Lines;
use crate::snapshot::Snapshot;

fn places(now: &Snapshot, spans: &[Span]) -> Option<GotoDefinitionResponse> {
    (!spans.is_empty()).then(|| now.locations(spans).into())
}

pub fn definition(now: &Snapshot, params: &GotoDefinitionParams) -> Option<GotoDefinitionResponse> {
    let (file, offset, _) = now.place(&params.text_document_position_params)?;
    places(
        now,
        &navigation::definitions(&now.db, || now.files(), file, offset),
    )
}

pub fn type_definition(
    now: &Snapshot,
    params: &GotoDefinitionParams,
) -> Option<GotoDefinitionResponse> {
    let (file, offset, _) = now.place(&params.text_document_position_params)?;
    places(now, &navigation::type_definitions(&now.db, file, offset))
}

pub fn implementation(
    now: &Snapshot,
    params: &GotoDefinitionParams,
) -> Option<GotoDefinitionResponse> {
    let (file, offset, _) = now.place(&params.text_document_position_params)?;
    places(
        now,
        &navigation::implementations(&now.db, &now.files(), file, offset),
    )
}

pub fn references(now: &Snapshot, params: &ReferenceParams) -> Option<Vec<Location>> {
    let (file, offset, _) = now.place(&params.text_document_position)?;
    let mut found = search::references(
        &now.db,
        &now.files(),
        occurrence_at(&now.db, file, offset)?.symbol,
    );
    found.retain(|own| {
        params.context.include_declaration || own.occurrence.role != Role::Declaration
    });
    Some(now.locations(&Vec::from_iter(found.iter().map(|own| Span {
        file: own.file,
        range: own.occurrence.range,
    }))))
}

pub fn highlights(
    now: &Snapshot,
    params: &DocumentHighlightParams,
) -> Option<Vec<DocumentHighlight>> {
    let (file, offset, lines) = now.place(&params.text_document_position_params)?;
    let symbol = occurrence_at(&now.db, file, offset)?.symbol;
    if matches!(symbol, flan_ide::Symbol::Builtin(_)) {
        return None;
    }
    let highlights = search::highlights(&now.db, file, symbol)
        .into_iter()
        .map(|occurrence| {
            let is_write = matches!(occurrence.role, Role::Declaration | Role::Write);
            let kind = if is_write {
                DocumentHighlightKind::WRITE
            } else {
                DocumentHighlightKind::READ
            };
            DocumentHighlight {
                range: lines.range(occurrence.range),
                kind: Some(kind),
            }
        });
    Some(highlights.collect())
}

fn symbol_kind(kind: Kind) -> SymbolKind {
    match kind {
        Kind::Constant => SymbolKind::CONSTANT,
        Kind::Global => SymbolKind::VARIABLE,
        Kind::Struct | Kind::Type => SymbolKind::STRUCT,
        Kind::Union | Kind::Enum => SymbolKind::ENUM,
        Kind::Member => SymbolKind::ENUM_MEMBER,
        Kind::Field => SymbolKind::FIELD,
        _ => SymbolKind::FUNCTION,
    }
}

#[expect(
    deprecated,
    reason = "the struct cannot be made without its `deprecated` field"
)]
fn nested(lines: &Lines, entry: Entry) -> DocumentSymbol {
    let children: Vec<DocumentSymbol> = entry
        .children
        .into_iter()
        .map(|child| nested(lines, child))
        .collect();
    DocumentSymbol {
        name: entry.name,
        detail: entry.detail,
        kind: symbol_kind(entry.kind),
        tags: None,
        deprecated: None,
        range: lines.range(entry.range),
        selection_range: lines.range(entry.selection),
        children: Some(children).filter(|children| !children.is_empty()),
    }
}

#[expect(
    deprecated,
    reason = "the struct cannot be made without its `deprecated` field"
)]
fn flat(entry: &Entry, location: Location, container_name: Option<String>) -> SymbolInformation {
    let name = entry.name.clone();
    let kind = symbol_kind(entry.kind);
    SymbolInformation {
        name,
        kind,
        tags: None,
        deprecated: None,
        location,
        container_name,
    }
}

pub fn document_symbols(
    now: &Snapshot,
    params: &DocumentSymbolParams,
) -> Option<DocumentSymbolResponse> {
    let (file, lines) = now.document(&params.text_document)?;
    let entries = outline::outline(&now.db, file);
    if now.client.nested_symbols {
        return Some(DocumentSymbolResponse::Nested(
            entries
                .into_iter()
                .map(|entry| nested(&lines, entry))
                .collect(),
        ));
    }
    let location =
        |entry: &Entry| Location::new(params.text_document.uri.clone(), lines.range(entry.range));
    let mut symbols = Vec::new();
    for entry in &entries {
        symbols.push(flat(entry, location(entry), None));
        symbols.extend(
            entry
                .children
                .iter()
                .map(|child| flat(child, location(child), Some(entry.name.clone()))),
        );
    }
    Some(DocumentSymbolResponse::Flat(symbols))
}

pub fn workspace_symbols(
    now: &Snapshot,
    params: &WorkspaceSymbolParams,
) -> Option<Vec<SymbolInformation>> {
    let entries = outline::matching(&now.db, &now.files(), &params.query);
    let spans: Vec<Span> = entries
        .iter()
        .map(|entry| Span {
            file: entry.file,
            range: entry.selection,
        })
        .collect();
    Some(
        entries
            .iter()
            .zip(now.locations(&spans))
            .map(|(entry, location)| flat(entry, location, None))
            .collect(),
    )
}

fn call_item(now: &Snapshot, entry: Entry) -> Option<CallHierarchyItem> {
    let lines = now.lines(entry.file)?;
    Some(CallHierarchyItem {
        name: entry.name,
        kind: symbol_kind(entry.kind),
        tags: None,
        detail: entry.detail,
        uri: now.url(entry.file),
        range: lines.range(entry.range),
        selection_range: lines.range(entry.selection),
        data: None,
    })
}

pub fn prepare_calls(
    now: &Snapshot,
    params: &CallHierarchyPrepareParams,
) -> Option<Vec<CallHierarchyItem>> {
    let (file, offset, _) = now.place(&params.text_document_position_params)?;
    Some(vec![call_item(
        now,
        calls::callable_at(&now.db, file, offset)?,
    )?])
}

fn name_of(item: &CallHierarchyItem) -> TextDocumentPositionParams {
    TextDocumentPositionParams::new(
        TextDocumentIdentifier::new(item.uri.clone()),
        item.selection_range.start,
    )
}

pub fn incoming_calls(
    now: &Snapshot,
    item: &CallHierarchyItem,
) -> Option<Vec<CallHierarchyIncomingCall>> {
    let (file, offset, _) = now.place(&name_of(item))?;
    let calls = calls::incoming(&now.db, &now.files(), file, offset)
        .into_iter()
        .filter_map(|(caller, ranges)| {
            let lines = now.lines(caller.file)?;
            let from_ranges = ranges.into_iter().map(|range| lines.range(range)).collect();
            Some(CallHierarchyIncomingCall {
                from: call_item(now, caller)?,
                from_ranges,
            })
        });
    Some(calls.collect())
}

pub fn outgoing_calls(
    now: &Snapshot,
    item: &CallHierarchyItem,
) -> Option<Vec<CallHierarchyOutgoingCall>> {
    let (file, offset, lines) = now.place(&name_of(item))?;
    let calls = calls::outgoing(&now.db, file, offset)
        .into_iter()
        .filter_map(|(callee, ranges)| {
            let from_ranges = ranges.into_iter().map(|range| lines.range(range)).collect();
            Some(CallHierarchyOutgoingCall {
                to: call_item(now, callee)?,
                from_ranges,
            })
        });
    Some(calls.collect())
}
