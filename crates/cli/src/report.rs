//! Diagnostics on the command line: drawn under their source, or as JSON.

use std::io::Write;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};
use flan_analysis::diagnostics::{Diagnostic, Span};
use flan_analysis::{Db, Unreadable};
use flan_syntax::Tree;

/// More than a screenful helps nobody. `--json` has them all.
const MAX_DRAWN: usize = 100;

/// As much of a file's text as could be read.
fn tree(db: &dyn Db, span: Span) -> Tree {
    match span.file.contents(db) {
        Ok(tree) => tree.clone(),
        Err(Unreadable::NotUtf8(before)) => Tree::read(format!("{before}\u{fffd}")),
        Err(_) => Tree::read(String::new()),
    }
}

/// The line on which `span` starts. A longer form is marked only on that line.
fn snippet<'a>(
    db: &dyn Db,
    span: Span,
    kind: AnnotationKind,
    label: Option<&'a str>,
) -> Snippet<'a, annotate_snippets::Annotation<'a>> {
    let tree = tree(db, span);
    let range = Range::<usize>::from(span.range);
    let line = tree.line(range.start as u32) as usize;
    let rest = &tree.text()[tree.line_starts()[line - 1] as usize..];
    let rest = rest
        .strip_prefix('\u{feff}')
        .filter(|_| line == 1)
        .unwrap_or(rest);
    let start = tree.text().len() - rest.len();
    let text = rest.lines().next().unwrap_or_default();
    let marked = range.start.saturating_sub(start).min(text.len())
        ..range.end.saturating_sub(start).min(text.len());
    Snippet::source(text.to_string())
        .line_start(line)
        .path(span.file.display(db))
        .annotation(kind.span(marked).label(label))
}

pub fn render(db: &dyn Db, diagnostic: &Diagnostic, renderer: &Renderer) -> String {
    let level = if diagnostic.is_error() {
        Level::ERROR
    } else {
        Level::WARNING
    };
    let title = level
        .primary_title(&diagnostic.message)
        .id(diagnostic.code.name());
    let mut group = Group::with_title(title).element(snippet(
        db,
        diagnostic.span,
        AnnotationKind::Primary,
        None,
    ));
    for (span, note) in &diagnostic.notes {
        group = group.element(snippet(db, *span, AnnotationKind::Context, Some(note)));
    }
    renderer.render(&[group.elements(diagnostic.help.iter().map(|help| Level::HELP.message(help)))])
}

/// Draws diagnostics on stderr.
pub fn draw<'a>(db: &dyn Db, diagnostics: impl IntoIterator<Item = &'a Diagnostic>) {
    let mut diagnostics: Vec<&Diagnostic> = diagnostics.into_iter().collect();
    if diagnostics.len() > MAX_DRAWN {
        diagnostics.sort_by_key(|diagnostic| !diagnostic.is_error());
    }
    let mut out = anstream::stderr().lock();
    for diagnostic in diagnostics.iter().take(MAX_DRAWN) {
        writeln!(out, "{}\n", render(db, diagnostic, &Renderer::styled())).ok();
    }
    if diagnostics.len() > MAX_DRAWN {
        writeln!(out, "and {} more", diagnostics.len() - MAX_DRAWN).ok();
    }
}

pub fn json(db: &dyn Db, diagnostic: &Diagnostic) -> serde_json::Value {
    let place = tree(db, diagnostic.span).line_column(diagnostic.span.range.start().into());
    serde_json::json!({
        "file": diagnostic.span.file.display(db),
        "line": place.line,
        "column": place.column,
        "severity": if diagnostic.is_error() { "error" } else { "warning" },
        "code": diagnostic.code.name(),
        "message": diagnostic.message,
        "help": diagnostic.help,
    })
}
