//! Hover, completion, signature help and inlay hints.

use std::path::PathBuf;

use flan_ide::{SymbolKind as Kind, completion, hints, hover, signature};
use tower_lsp::lsp_types::*;

use super::markup::Markup;
use crate::snapshot::Snapshot;

/// A hover that may still get a global's value from the running program.
pub struct HoverDraft {
    markup: Markup,
    range: Range,
    /// The global's file and name.
    pub global: Option<(PathBuf, String)>,
}

impl HoverDraft {
    pub fn finish(self, live_value: Option<String>) -> Hover {
        let markup = live_value.iter().fold(self.markup, |markup, value| {
            markup.text("In the running program:").code(value)
        });
        Hover {
            contents: HoverContents::Markup(markup.finish()),
            range: Some(self.range),
        }
    }
}

pub fn hover(now: &Snapshot, params: &HoverParams) -> Option<HoverDraft> {
    let (file, offset, lines) = now.place(&params.text_document_position_params)?;
    let found = hover::hover(&now.db, || now.files(), file, offset)?;
    let markup = Markup::new(now.client.markdown_hovers).code(&found.code);
    let markup = markup
        .text(&found.docs.unwrap_or_default())
        .text(&found.facts.join("; "));
    let global = found.global.map(|def| {
        (
            def.file(&now.db).path(&now.db).into(),
            def.name(&now.db).to_string(),
        )
    });
    Some(HoverDraft {
        markup,
        range: lines.range(found.range),
        global,
    })
}

fn documentation(is_markdown: bool, docs: String) -> Documentation {
    if is_markdown {
        Documentation::MarkupContent(Markup::new(true).text(&docs).finish())
    } else {
        Documentation::String(docs)
    }
}

pub fn completion(now: &Snapshot, params: &CompletionParams) -> Option<CompletionResponse> {
    let (file, offset, lines) = now.place(&params.text_document_position)?;
    let found = completion::complete(&now.db, || now.files(), file, offset)?;
    let range = lines.range(found.range);
    let items = found
        .items
        .into_iter()
        .enumerate()
        .map(|(index, item)| CompletionItem {
            kind: Some(completion_kind(item.kind)),
            detail: item.detail,
            documentation: item
                .docs
                .map(|docs| documentation(now.client.markdown_completions, docs)),
            sort_text: Some(format!("{index:03}")),
            text_edit: Some(TextEdit::new(range, item.text.clone()).into()),
            label: item.text,
            ..Default::default()
        });
    Some(
        CompletionList {
            is_incomplete: !found.is_complete,
            items: items.collect(),
        }
        .into(),
    )
}

fn completion_kind(kind: Kind) -> CompletionItemKind {
    match kind {
        Kind::Function | Kind::Macro | Kind::Test => CompletionItemKind::FUNCTION,
        Kind::Constant => CompletionItemKind::CONSTANT,
        Kind::Global | Kind::Local | Kind::Parameter => CompletionItemKind::VARIABLE,
        Kind::Struct | Kind::Type => CompletionItemKind::STRUCT,
        Kind::Union | Kind::Enum => CompletionItemKind::ENUM,
        Kind::TypeParameter => CompletionItemKind::TYPE_PARAMETER,
        Kind::Member => CompletionItemKind::ENUM_MEMBER,
        Kind::Field => CompletionItemKind::FIELD,
        Kind::Package => CompletionItemKind::MODULE,
        Kind::Restart => CompletionItemKind::EVENT,
        Kind::Keyword => CompletionItemKind::KEYWORD,
        Kind::Operator => CompletionItemKind::OPERATOR,
    }
}

pub fn signature_help(now: &Snapshot, params: &SignatureHelpParams) -> Option<SignatureHelp> {
    let (file, offset, _) = now.place(&params.text_document_position_params)?;
    let help = signature::signature_help(&now.db, file, offset)?;
    // These offsets count UTF-16 whatever the positions do.
    let offset = |end: usize| help.label[..end].encode_utf16().count() as u32;
    let parameters = help.parameters.iter().map(|range| ParameterInformation {
        label: if now.client.label_offsets {
            ParameterLabel::LabelOffsets([offset(range.start), offset(range.end)])
        } else {
            ParameterLabel::Simple(help.label[range.clone()].into())
        },
        documentation: None,
    });
    let active_parameter = Some(help.active.unwrap_or(help.parameters.len()) as u32);
    let signature = SignatureInformation {
        parameters: Some(parameters.collect()),
        documentation: help.docs.map(Documentation::String),
        label: help.label,
        active_parameter,
    };
    Some(SignatureHelp {
        signatures: vec![signature],
        active_signature: Some(0),
        active_parameter,
    })
}

pub fn inlay_hints(now: &Snapshot, params: &InlayHintParams) -> Option<Vec<InlayHint>> {
    let (file, lines) = now.document(&params.text_document)?;
    let hints = hints::type_hints(&now.db, file, lines.offsets(params.range))
        .into_iter()
        .map(|(offset, ty)| InlayHint {
            position: lines.position(offset),
            label: format!(": {ty}").into(),
            kind: Some(InlayHintKind::TYPE),
            text_edits: None,
            tooltip: None,
            padding_left: None,
            padding_right: None,
            data: None,
        });
    Some(hints.collect())
}
