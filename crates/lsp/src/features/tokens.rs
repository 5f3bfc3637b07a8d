//! Semantic tokens.

use flan_ide::SymbolKind as Kind;
use flan_ide::highlighting;
use flan_syntax::{TextRange, TextSize};
use tower_lsp::lsp_types::*;

use crate::snapshot::Snapshot;

/// Each standard type, with the kinds that it shows.
const TYPES: &[(&str, &[Kind])] = &[
    ("variable", &[Kind::Local, Kind::Global, Kind::Constant]),
    ("parameter", &[Kind::Parameter]),
    ("function", &[Kind::Function, Kind::Test]),
    ("macro", &[Kind::Macro]),
    ("keyword", &[Kind::Keyword]),
    ("operator", &[Kind::Operator]),
    ("property", &[Kind::Field]),
    ("type", &[Kind::Type]),
    ("struct", &[Kind::Struct]),
    ("enum", &[Kind::Enum, Kind::Union]),
    ("enumMember", &[Kind::Member]),
    ("typeParameter", &[Kind::TypeParameter]),
    ("namespace", &[Kind::Package]),
    ("event", &[Kind::Restart]),
];

const MODIFIERS: [&str; 4] = ["declaration", "readonly", "static", "defaultLibrary"];

pub fn legend() -> SemanticTokensLegend {
    SemanticTokensLegend {
        token_types: TYPES
            .iter()
            .map(|&(name, _)| SemanticTokenType::new(name))
            .collect(),
        token_modifiers: MODIFIERS.map(SemanticTokenModifier::new).into(),
    }
}

/// Of the whole document if there is no `range`.
pub fn tokens(
    now: &Snapshot,
    document: &TextDocumentIdentifier,
    range: Option<Range>,
) -> Option<SemanticTokens> {
    let (file, lines) = now.document(document)?;
    let range = range.map_or(TextRange::up_to(TextSize::of(lines.text)), |range| {
        lines.offsets(range)
    });
    let mut last = Position::default();
    let data = highlighting::tokens(&now.db, file, range)
        .into_iter()
        .map(|token| {
            let start = lines.position(token.range.start().into());
            let before = std::mem::replace(&mut last, start);
            let modifiers = [
                token.is_declaration,
                token.kind == Kind::Constant,
                token.kind == Kind::Global,
                token.is_library,
            ];
            SemanticToken {
                delta_line: start.line - before.line,
                delta_start: start.character
                    - if start.line == before.line {
                        before.character
                    } else {
                        0
                    },
                length: now.client.encoding.length(&lines.text[token.range]),
                token_type: TYPES
                    .iter()
                    .position(|(_, kinds)| kinds.contains(&token.kind))
                    .unwrap_or(0) as u32,
                token_modifiers_bitset: modifiers
                    .iter()
                    .rev()
                    .fold(0, |bits, &is_set| bits << 1 | u32::from(is_set)),
            }
        });
    Some(SemanticTokens {
        result_id: None,
        data: data.collect(),
    })
}
