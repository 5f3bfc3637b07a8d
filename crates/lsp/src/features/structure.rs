//! Folding and selection ranges.

use flan_ide::structure;
use tower_lsp::lsp_types::*;

use crate::snapshot::Snapshot;

pub fn folding_ranges(now: &Snapshot, params: &FoldingRangeParams) -> Option<Vec<FoldingRange>> {
    let (file, lines) = now.document(&params.text_document)?;
    let folds = structure::folds(file.tree(&now.db)?)
        .into_iter()
        .map(|fold| {
            let Range { start, end } = lines.range(fold.range);
            let kind = fold.is_comment.then_some(FoldingRangeKind::Comment);
            FoldingRange {
                start_line: start.line,
                end_line: end.line,
                kind,
                ..Default::default()
            }
        });
    // Editors fold by line, and the outermost form is the one that a line stands for.
    let mut folds: Vec<FoldingRange> = folds.collect();
    folds.dedup_by_key(|fold| fold.start_line);
    Some(folds)
}

pub fn selection_ranges(
    now: &Snapshot,
    params: &SelectionRangeParams,
) -> Option<Vec<SelectionRange>> {
    let (file, lines) = now.document(&params.text_document)?;
    let tree = file.tree(&now.db)?;
    let chain = |&position: &Position| {
        // The chain is nested JSON, which parsers take only so deep.
        let ranges = structure::selections(tree, lines.offset(position))
            .into_iter()
            .take(64)
            .rev();
        ranges.fold(None, |parent, range| {
            Some(SelectionRange {
                range: lines.range(range),
                parent: parent.map(Box::new),
            })
        })
    };
    params.positions.iter().map(chain).collect()
}
