//! What the brackets alone decide.

use flan_syntax::{Element, Kind, TextRange, Tree, forms, kind_of};

/// The text of the top-level form at `offset`, or of the one that ends there.
pub fn top_level_form(tree: &Tree, offset: u32) -> Option<&str> {
    let ranges =
        forms(tree.green()).map(|(start, form)| TextRange::at(start.into(), form.text_len()));
    let range = ranges
        .take_while(|range| range.start() <= offset.into())
        .last()?;
    range
        .contains_inclusive(offset.into())
        .then(|| &tree.text()[range])
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Fold {
    pub range: TextRange,
    pub is_comment: bool,
}

/// The forms and the runs of comments that span lines, each before those inside it.
pub fn folds(tree: &Tree) -> Vec<Fold> {
    let mut folds = Vec::new();
    collect_folds(tree.text(), Element::Node(tree.green()), 0, &mut folds);
    folds.retain(|fold| tree.text()[fold.range].contains('\n'));
    folds
}

fn collect_folds(text: &str, element: Element, mut offset: u32, folds: &mut Vec<Fold>) {
    for child in element
        .into_node()
        .into_iter()
        .flat_map(|node| node.children())
    {
        let range = TextRange::at(offset.into(), child.text_len());
        let starts_line = || {
            text[..offset as usize]
                .bytes()
                .rfind(|byte| !b" \t".contains(byte))
                .is_none_or(|byte| byte == b'\n')
        };
        match kind_of(child) {
            Kind::Comment if starts_line() => {
                let gap = |last: &Fold| &text[TextRange::new(last.range.end(), range.start())];
                match folds.last_mut() {
                    Some(last)
                        if last.is_comment && gap(last).trim_matches([' ', '\t', '\r']) == "\n" =>
                    {
                        last.range = last.range.cover(range);
                    }
                    _ => folds.push(Fold {
                        range,
                        is_comment: true,
                    }),
                }
            }
            // An unclosed form takes in the blank lines after it.
            kind if (kind.is_bracketed() || kind == Kind::String) && text[range].contains('\n') => {
                let range =
                    TextRange::at(range.start(), (text[range].trim_end().len() as u32).into());
                folds.push(Fold {
                    range,
                    is_comment: false,
                });
                collect_folds(text, child, offset, folds);
            }
            Kind::Quoted | Kind::Discarded => collect_folds(text, child, offset, folds),
            _ => {}
        }
        offset = range.end().into();
    }
}

/// Ever larger ranges around `offset`: its token, each form that holds it, and the file.
pub fn selections(tree: &Tree, offset: u32) -> Vec<TextRange> {
    let root = tree.syntax();
    let rank = |kind: Kind| {
        (
            !kind.is_trivia(),
            !matches!(kind, Kind::Open | Kind::Close | Kind::Prefix),
        )
    };
    let Some(token) = root
        .token_at_offset(offset.into())
        .max_by_key(|token| rank(token.kind()))
    else {
        return vec![root.text_range()];
    };
    let is_selectable = !matches!(
        token.kind(),
        Kind::Whitespace | Kind::Open | Kind::Close | Kind::Prefix
    );
    let around = token.parent_ancestors().map(|node| node.text_range());
    let mut ranges: Vec<TextRange> = is_selectable
        .then(|| token.text_range())
        .into_iter()
        .chain(around)
        .collect();
    ranges.dedup();
    ranges
}
