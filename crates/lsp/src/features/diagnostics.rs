//! The compiler's diagnostics as the protocol has them.

use flan_analysis::File;
use flan_analysis::diagnostics::{Code, Diagnostic, Span};
use tower_lsp::lsp_types::{self as lsp, DiagnosticSeverity, DiagnosticTag, NumberOrString};

use crate::cache;
use crate::snapshot::Snapshot;

/// More than this in one file only slow the editor down.
const MAX_SHOWN: usize = 1000;

pub fn to_lsp<'a>(
    snapshot: &Snapshot,
    file: File,
    diagnostics: impl IntoIterator<Item = &'a Diagnostic>,
) -> Vec<lsp::Diagnostic> {
    let mut diagnostics = Vec::from_iter(diagnostics);
    if diagnostics.is_empty() {
        return Vec::new();
    } else if diagnostics.len() > MAX_SHOWN {
        diagnostics.sort_by_key(|diagnostic| !diagnostic.is_error());
        diagnostics.truncate(MAX_SHOWN);
    }
    let lines = snapshot.lines(file);
    let related = |(span, note): &(Span, String)| lsp::DiagnosticRelatedInformation {
        location: snapshot.locations(&[*span]).remove(0),
        message: note.clone(),
    };
    let convert = |diagnostic: &Diagnostic| lsp::Diagnostic {
        range: lines
            .as_ref()
            .map(|lines| lines.range(diagnostic.span.range))
            .unwrap_or_default(),
        severity: Some(if diagnostic.is_error() {
            DiagnosticSeverity::ERROR
        } else {
            DiagnosticSeverity::WARNING
        }),
        code: Some(NumberOrString::String(diagnostic.code.name().into())),
        code_description: cache::explanation(diagnostic.code)
            .map(|href| lsp::CodeDescription { href }),
        source: Some("flan".into()),
        message: match &diagnostic.help {
            Some(help) => format!("{}\nhelp: {help}", diagnostic.message),
            None => diagnostic.message.clone(),
        },
        related_information: (!diagnostic.notes.is_empty())
            .then(|| diagnostic.notes.iter().map(related).collect()),
        tags: matches!(
            diagnostic.code,
            Code::UnusedLocal | Code::UnusedImport | Code::UnreachableCode
        )
        .then(|| vec![DiagnosticTag::UNNECESSARY]),
        data: None,
    };
    diagnostics.into_iter().map(convert).collect()
}
