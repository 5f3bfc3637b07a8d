//! What the brackets alone decide.

use flan_syntax::{TextRange, Tree, forms};

/// The text of the top-level form at `offset`, or of the one that ends there.
pub fn top_level_form(tree: &Tree, offset: u32) -> Option<&str> {
    let ranges = forms(tree.green()).map(|(start, form)| TextRange::at(start.into(), form.text_len()));
    let range = ranges.take_while(|range| range.start() <= offset.into()).last()?;
    range.contains_inclusive(offset.into()).then(|| &tree.text()[range])
}
