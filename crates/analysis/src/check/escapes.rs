//! Finds a function that returns the address of its own local.

use rustc_hash::FxHashMap;

use super::{Body, Checker, ExprId, ExprKind, LocalId, LocalKind, PartKind};
use crate::diagnostics::{Code, Severity};
use crate::types::{Ty, TyKind};

struct Search<'b> {
    body: &'b Body,
    /// Each value that a local is given as a whole.
    values: FxHashMap<LocalId, Vec<ExprId>>,
    found: Vec<Escape>,
}

/// A view of a local that may be returned.
struct Escape {
    view: ExprId,
    local: LocalId,
    certain: bool,
}

impl Checker<'_> {
    pub(super) fn check_escapes(&mut self) {
        let body = &self.body;
        let kind = self.names.def.kind(self.db);
        if !body.locals.iter().any(|local| local.escapes) {
            return;
        }
        let mut search = Search {
            body,
            values: FxHashMap::default(),
            found: Vec::new(),
        };
        let mut returned = Vec::new();
        for expr in &body.exprs {
            match expr.kind {
                ExprKind::Let(local, value) => search.values.entry(local).or_default().push(value),
                ExprKind::Set { place, value } if let ExprKind::Local(local) = body[place].kind => {
                    search.values.entry(local).or_default().push(value)
                }
                ExprKind::Return(value) => returned.push(value),
                _ => {}
            }
        }
        let with_results = body
            .parts
            .iter()
            .filter(|part| part.result != Ty::UNIT && part.kind != PartKind::Evaluation);
        for value in returned
            .into_iter()
            .chain(with_results.map(|part| part.body))
        {
            search.follow(value, true);
        }
        for Escape {
            view,
            local,
            certain,
        } in search.found
        {
            let local = &body[local];
            // A closure may give back what its parent owns, and the temporaries of a constant or global are on the heap.
            let is_temporary = local.kind == LocalKind::Temporary;
            if body.parts.iter().any(|part| {
                part.kind != PartKind::Anonymous
                    && part
                        .captures
                        .iter()
                        .any(|&captured| std::ptr::eq(&body[captured], local))
            }) || kind.is_value() && is_temporary
            {
                continue;
            }
            let what = if is_temporary {
                "a temporary value".into()
            } else {
                format!("the local `{}`", local.name)
            };
            let message = format!(
                "this {} {what}, which is gone once the function returns",
                if certain {
                    "returns a view of"
                } else {
                    "may return a view of"
                }
            );
            let problem = self
                .names
                .report
                .error(Code::EscapingLocal, body[view].at, message);
            problem.help(
                "return the value itself, or keep it in a `Vec`, a global or a `mem/new` cell",
            );
            problem.severity = if certain {
                Severity::Error
            } else {
                Severity::Warning
            };
        }
    }
}

impl Search<'_> {
    fn follow_local(&mut self, local: LocalId, certain: bool) {
        let is_fixed = !self.body[local].assigned && !self.body[local].escapes;
        // Taking the values out also stops a cycle of assignments.
        for value in self.values.remove(&local).into_iter().flatten() {
            self.follow(value, certain && is_fixed);
        }
    }

    fn follow(&mut self, id: ExprId, certain: bool) {
        let body = self.body;
        let mut each = |ids: &mut dyn Iterator<Item = ExprId>| {
            for id in ids {
                self.follow(id, certain);
            }
        };
        match &body[id].kind {
            ExprKind::Slice { base, .. }
                if matches!(body[*base].ty.kind(), TyKind::Slice(_) | TyKind::String) =>
            {
                self.follow(*base, certain)
            }
            ExprKind::Slice { base, .. } if !matches!(body[*base].ty.kind(), TyKind::Array(..)) => {
            }
            ExprKind::Address(place) | ExprKind::Slice { base: place, .. } => {
                if let Some(local) = body.root_local(*place) {
                    self.found.push(Escape {
                        view: id,
                        local,
                        certain,
                    });
                }
            }
            ExprKind::Local(local) => self.follow_local(*local, certain),
            ExprKind::Convert(inner) | ExprKind::HandlerBind { body: inner, .. } => {
                self.follow(*inner, certain)
            }
            ExprKind::Block(statements) => each(&mut statements.last().copied().into_iter()),
            ExprKind::If {
                arms,
                otherwise: Some(last),
            } => each(&mut arms.iter().map(|&(_, body)| body).chain([*last])),
            ExprKind::Match { arms, .. } => each(&mut arms.iter().map(|&(_, body)| body)),
            ExprKind::RestartCase { body, clauses } => {
                each(&mut clauses.iter().map(|clause| clause.body).chain([*body]))
            }
            ExprKind::Construct { fields, .. } => each(&mut fields.iter().map(|&(_, value)| value)),
            ExprKind::Part(part) => {
                for &local in &body.parts[*part as usize].captures {
                    self.follow_local(local, certain);
                }
            }
            ExprKind::Array(items) => each(&mut items.iter().copied()),
            _ => {}
        }
    }
}
