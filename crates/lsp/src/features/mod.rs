//! Turns requests into questions for `flan_ide`, and its answers into the protocol's types.

pub mod actions;
pub mod diagnostics;
pub mod editing;
pub mod information;
mod markup;
pub mod navigation;
pub mod structure;
pub mod tokens;

use tower_lsp::lsp_types::TextEdit;

use crate::positions::Lines;

fn text_edit(lines: &Lines, edit: flan_ide::Edit) -> TextEdit {
    TextEdit::new(lines.range(edit.range), edit.text)
}
