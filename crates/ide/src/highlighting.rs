//! What each name is, for colouring it. Literals and comments are left to the editor's own grammar.

use flan_analysis::{Db, File};
use flan_syntax::TextRange;
use rustc_hash::FxHashMap;

use crate::occurrences::occurrences;
use crate::top::Top;
use crate::{Role, Symbol, SymbolKind};

#[derive(Clone, Copy, Debug)]
pub struct Token {
    pub range: TextRange,
    pub kind: SymbolKind,
    pub is_declaration: bool,
    pub is_library: bool,
}

/// The tokens that touch `range`, in order. None overlap.
pub fn tokens(db: &dyn Db, file: File, range: TextRange) -> Vec<Token> {
    let mut known = FxHashMap::default();
    let mut tokens: Vec<Token> = Vec::new();
    for occurrence in Top::within(db, file, range).flat_map(|top| occurrences(db, &top)) {
        let symbol = occurrence.symbol;
        let overlaps = tokens
            .last()
            .is_some_and(|last| last.range.end() > occurrence.range.start());
        if overlaps
            || matches!(symbol, Symbol::Loose(_))
            || range.intersect(occurrence.range).is_none()
        {
            continue;
        }
        let is_library = || {
            matches!(symbol, Symbol::Builtin(_))
                || symbol.owner().is_some_and(|def| def.is_library(db))
        };
        let (kind, is_library) = *known
            .entry(symbol)
            .or_insert_with(|| (symbol.kind(db), is_library()));
        let is_declaration = occurrence.role == Role::Declaration;
        tokens.push(Token {
            range: occurrence.range,
            kind,
            is_declaration,
            is_library,
        });
    }
    tokens
}
