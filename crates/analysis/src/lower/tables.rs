//! Which arrays in a local are tables. Its type does not say, so this goes back to where its value came from.

use flan_abi::types::Table;
use rustc_hash::FxHashSet;

use super::Lowering;
use crate::check::{ExprId, ExprKind, LocalId, LocalKind};
use crate::keys::type_key;
use crate::types::{Ty, TyKind, WrittenTable, signature, tables_in};

fn has_array(ty: Ty) -> bool {
    matches!(ty.kind(), TyKind::Array(..)) || ty.kind().parts().any(has_array)
}

/// A walk back through the expressions whose values end up in a local.
struct Search {
    /// The local's type.
    ty: Ty,
    waiting: Vec<ExprId>,
    seen_locals: FxHashSet<LocalId>,
    found: Vec<Table>,
}

impl Lowering<'_, '_> {
    pub(super) fn tables_of(&self, id: LocalId) -> Vec<Table> {
        let mut search = Search {
            ty: self.body[id].ty,
            waiting: Vec::new(),
            seen_locals: FxHashSet::default(),
            found: Vec::new(),
        };
        if has_array(search.ty) {
            self.search_local(&mut search, id);
        }
        while let Some(expr) = search.waiting.pop() {
            // An element that is taken out of a table brings nothing of the table along.
            if has_array(self.body[expr].ty) {
                self.search_expr(&mut search, expr);
            }
        }
        search.found
    }

    fn add_tables<'t>(
        &self,
        search: &mut Search,
        tables: impl IntoIterator<Item = &'t WrittenTable>,
        arguments: &[Ty],
    ) {
        for table in tables_in(self.db, search.ty, tables, arguments) {
            if !search.found.contains(&table) {
                search.found.push(table);
            }
        }
    }

    /// Adds the tables that are written from the form `start` to the end of `last`.
    fn add_written(&self, search: &mut Search, start: u32, last: ExprId) {
        let inside = self.body[last].at.index;
        let later = self.body.exprs[last.0 as usize..].iter();
        let end = later
            .map(|expr| expr.at.index)
            .find(|&index| index > inside);
        let forms = start..end.unwrap_or(u32::MAX);
        let written = self.body.report.tables.iter();
        self.add_tables(
            search,
            written.filter(|own| forms.contains(&own.at.index)),
            &[],
        );
    }

    fn search_local(&self, search: &mut Search, id: LocalId) {
        if !search.seen_locals.insert(id) {
            return;
        }
        let local = &self.body[id];
        if local.kind == LocalKind::Parameter {
            let tables = &signature(self.db, self.unit.def).report.tables;
            return self.add_tables(search, tables, &[]);
        }
        for expr in &self.body.exprs {
            match expr.kind {
                ExprKind::Let(own, value) | ExprKind::Temporary(own, value) if own == id => {
                    self.add_written(search, local.at.index, value);
                    search.waiting.push(value);
                }
                ExprKind::Match { value, .. }
                    if local.kind == LocalKind::Matched
                        && type_key(self.db, self.body[value].ty)
                            .contains(&type_key(self.db, local.ty)) =>
                {
                    search.waiting.push(value)
                }
                _ => {}
            }
        }
    }

    fn search_expr(&self, search: &mut Search, id: ExprId) {
        let db = self.db;
        match &self.body[id].kind {
            ExprKind::Local(local) | ExprKind::Temporary(local, _) => {
                self.search_local(search, *local)
            }
            ExprKind::Global(def) | ExprKind::Const(def) => {
                self.add_tables(search, &signature(db, *def).report.tables, &[])
            }
            ExprKind::Field { base, case, index } => {
                if let Some((_, shape, arguments)) = self.body[*base].ty.declared(db) {
                    let field = &shape.fields(*case)[*index as usize];
                    self.add_tables(search, &field.tables, arguments);
                }
                search.waiting.push(*base);
            }
            ExprKind::Call(callee, arguments) => {
                self.add_tables(
                    search,
                    &signature(db, callee.def).report.tables,
                    &callee.types,
                );
                if callee.types.iter().any(|&ty| has_array(ty)) {
                    search.waiting.extend(arguments);
                }
            }
            ExprKind::Index { base, .. } | ExprKind::Slice { base, .. } => {
                search.waiting.push(*base)
            }
            ExprKind::Deref(inner)
            | ExprKind::Address(inner)
            | ExprKind::LateAddress(inner)
            | ExprKind::Convert(inner) => search.waiting.push(*inner),
            ExprKind::Construct { fields, .. } => {
                search.waiting.extend(fields.iter().map(|(_, value)| value))
            }
            ExprKind::Array(elements) => search.waiting.extend(elements),
            ExprKind::Block(statements) => search.waiting.extend(statements.last()),
            ExprKind::If { arms, otherwise } => {
                let values = arms.iter().map(|(_, value)| value);
                search.waiting.extend(values.chain(otherwise))
            }
            ExprKind::Match { arms, .. } => {
                search.waiting.extend(arms.iter().map(|(_, value)| value))
            }
            _ => {}
        }
    }
}
