//! Finds the locals whose addresses may outlive their calls. It looks at one body alone, so an address that is given to
//! another of the user's functions counts.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::check::{Body, Callee, ExprId, ExprKind, LocalId, PartKind, Pattern};
use crate::db::Db;
use crate::library::known;
use crate::types::{Ty, TyKind, holds_addresses, signature};

/// What may hold an address.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Value(ExprId),
    Contents(LocalId),
    /// Stands for the address of this local.
    AddressOf(LocalId),
}

struct Flows<'a> {
    db: &'a dyn Db,
    body: &'a Body,
    /// For each holder, those that it may get an address from.
    sources: FxHashMap<Holder, Vec<Holder>>,
    /// By expression: whether all that becomes of its value is in `sources`.
    is_followed: Vec<bool>,
    /// Those whose addresses may be kept for any time.
    kept: Vec<Holder>,
}

pub(super) fn locals(db: &dyn Db, body: &Body) -> FxHashSet<LocalId> {
    let mut found = FxHashSet::default();
    if !body.locals.iter().any(|local| local.escapes) {
        return found;
    }
    let mut flows = Flows {
        db,
        body,
        sources: FxHashMap::default(),
        is_followed: vec![false; body.exprs.len()],
        kept: Vec::new(),
    };
    let all = || (0..body.exprs.len() as u32).map(ExprId);
    for id in all() {
        flows.add(id);
    }
    let mut waiting = flows.kept;
    let is_lost =
        |id: &ExprId| !flows.is_followed[id.0 as usize] && holds_addresses(db, body[*id].ty);
    waiting.extend(all().filter(is_lost).map(Holder::Value));
    while let Some(holder) = waiting.pop() {
        if let Holder::AddressOf(local) = holder {
            found.insert(local);
        }
        waiting.extend(flows.sources.remove(&holder).into_iter().flatten());
    }
    found
}

impl Flows<'_> {
    fn flow(&mut self, from: Holder, to: Holder) {
        self.sources.entry(to).or_default().push(from);
    }

    /// Nothing keeps the value of this expression.
    fn follow(&mut self, id: ExprId) {
        self.is_followed[id.0 as usize] = true;
    }

    fn pass(&mut self, from: ExprId, to: Holder) {
        self.follow(from);
        self.flow(Holder::Value(from), to);
    }

    fn assign(&mut self, local: LocalId, value: ExprId) {
        // What is in a local that has a pointer to it could be read through that.
        if !self.body[local].escapes {
            self.pass(value, Holder::Contents(local));
        }
    }

    /// The address of a place goes to `to`.
    fn point(&mut self, place: ExprId, to: Holder) {
        self.follow(place);
        match self.body[self.body.root(place)].kind {
            ExprKind::Local(local) | ExprKind::Temporary(local, _) => {
                self.flow(Holder::AddressOf(local), to)
            }
            ExprKind::Deref(base) | ExprKind::Index { base, .. } => {
                self.flow(Holder::Value(base), to)
            }
            _ => {}
        }
    }

    fn point_from_pattern(&mut self, place: ExprId, pattern: &Pattern) {
        match pattern {
            &Pattern::BindAddress(local) => self.point(place, Holder::Contents(local)),
            Pattern::Parts(parts) => {
                for (_, part) in parts {
                    self.point_from_pattern(place, part);
                }
            }
            Pattern::Case(_, parts) | Pattern::Or(parts) => {
                for part in parts {
                    self.point_from_pattern(place, part);
                }
            }
            _ => {}
        }
    }

    fn add(&mut self, id: ExprId) {
        let body = self.body;
        let own = Holder::Value(id);
        match &body[id].kind {
            &ExprKind::Local(local) => self.flow(Holder::Contents(local), own),
            &ExprKind::Address(place) | &ExprKind::LateAddress(place) => self.point(place, own),
            &ExprKind::Slice { base, .. } => match body[base].ty.kind() {
                TyKind::Array(..) => self.point(base, own),
                _ => self.pass(base, own),
            },
            &ExprKind::Deref(base) | &ExprKind::Index { base, .. } | &ExprKind::Len(base) => {
                self.follow(base)
            }
            &ExprKind::Convert(inner) => self.pass(inner, own),
            &ExprKind::Let(local, value) => self.assign(local, value),
            &ExprKind::Set { place, value } => {
                self.follow(place);
                if let ExprKind::Local(local) = body[place].kind {
                    self.assign(local, value);
                }
            }
            ExprKind::Compare(_, operands) => {
                for &operand in operands {
                    self.follow(operand);
                }
            }
            ExprKind::Block(statements) => {
                if let Some((&last, earlier)) = statements.split_last() {
                    self.pass(last, own);
                    for &statement in earlier {
                        self.follow(statement);
                    }
                }
            }
            ExprKind::If { arms, otherwise } => {
                for arm in arms.iter().map(|&(_, arm)| arm).chain(*otherwise) {
                    self.pass(arm, own);
                }
            }
            ExprKind::Match { value, arms } => {
                for (pattern, arm) in arms {
                    self.point_from_pattern(*value, pattern);
                    self.pass(*arm, own);
                }
            }
            ExprKind::Part(part) if body.parts[*part as usize].kind == PartKind::Anonymous => {
                let copied = body.parts[*part as usize].captures.iter();
                self.kept
                    .extend(copied.map(|&local| Holder::Contents(local)));
            }
            ExprKind::Call(callee, arguments) if self.is_core(callee) => {
                self.call_library(id, callee, arguments)
            }
            ExprKind::CallValue(function, arguments) => {
                if let ExprKind::CFunction(def) = body[*function].kind
                    && signature(self.db, def).borrows
                {
                    for &argument in arguments {
                        self.pass(argument, own);
                    }
                }
            }
            _ => {}
        }
    }

    fn is_core(&self, callee: &Callee) -> bool {
        callee.def.file(self.db).name(self.db).starts_with("core:")
    }

    /// The library keeps only what it is given as a value of any type, as `push` does, and the address of an arena.
    fn call_library(&mut self, call: ExprId, callee: &Callee, arguments: &[ExprId]) {
        let known = known(self.db);
        for (&argument, parameter) in arguments
            .iter()
            .zip(&signature(self.db, callee.def).parameters)
        {
            let ty = self.body[argument].ty;
            let points_at = |def| matches!(*ty.kind(), TyKind::Ptr(target) if target.arguments_of(def).is_some());
            let is_view = matches!(parameter.ty.kind(), TyKind::Ptr(_) | TyKind::Slice(_))
                || parameter.ty == Ty::STRING;
            if !is_view || points_at(known.arena) {
                continue;
            }
            // What a container gives is in its storage, not in its header.
            let is_container = points_at(known.vec) || points_at(known.map);
            if is_container && self.body[call].ty != ty {
                self.follow(argument);
            } else {
                self.pass(argument, Holder::Value(call));
            }
        }
    }
}
