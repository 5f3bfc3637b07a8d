//! Follows pointers and slices through a body, to refuse a view that outlives its local and a write to a constant.
//!
//! It sees into no other function. Whatever it cannot be sure of is left to the checks of the running program.

mod calls;
mod facts;
mod flow;
mod places;
mod report;
mod stores;

use rustc_hash::{FxHashMap, FxHashSet};

use self::facts::{Certainty, Constant, Fact, Facts, Origin, Step};
use self::report::Findings;
use self::stores::Stores;
use super::{Body, Checker, ExprId, ExprKind, LocalId, PartKind};
use crate::db::Db;
use crate::items::ItemKind;
use crate::types::{Ty, TyKind, holds_addresses};

/// What is known at one point of a part.
#[derive(Clone, Default)]
struct State {
    locals: FxHashMap<LocalId, Facts>,
    /// The stores that may have been made on the way here, by their indices.
    stores: Vec<usize>,
    has_returned: bool,
}

struct Walk<'a> {
    db: &'a dyn Db,
    body: &'a Body,
    kind: ItemKind,
    is_main: bool,
    /// The locals that can change where the walk does not see it: through a pointer, in a closure or in a defer.
    lent: FxHashSet<LocalId>,
    /// The parts around this point, innermost last.
    parts: Vec<u32>,
    state: State,
    stores: Stores,
    findings: Findings,
}

impl Checker<'_> {
    pub(super) fn check_views(&mut self) {
        let body = &self.body;
        let has_views = body.exprs.iter().any(|expr| {
            matches!(expr.ty.kind(), TyKind::Ptr(_) | TyKind::Slice(_))
                || matches!(expr.kind, ExprKind::Const(_) | ExprKind::Slice { .. })
        });
        if !has_views || body.parts.is_empty() {
            return;
        }
        let mut walk = Walk {
            db: self.db,
            body,
            kind: self.names.def.kind(self.db),
            is_main: self.is_main,
            lent: flow::lent_locals(self.db, body),
            parts: Vec::new(),
            state: State::default(),
            stores: Stores::default(),
            findings: Findings::default(),
        };
        walk.part(0);
        for problem in walk.findings.problems {
            self.names.report.add(problem);
        }
    }
}

impl Walk<'_> {
    fn present_part(&self) -> u32 {
        self.parts.last().copied().unwrap_or(0)
    }

    fn part(&mut self, index: u32) {
        let inner = State {
            locals: self.state.locals.clone(),
            ..State::default()
        };
        let outer_state = std::mem::replace(&mut self.state, inner);
        let outer_stores = std::mem::take(&mut self.stores);
        self.parts.push(index);
        self.state.pass_test();
        let result = self.value(self.body.parts[index as usize].body);
        self.check_result(&result);
        self.check_stores();
        self.parts.pop();
        self.state = outer_state;
        self.stores = outer_stores;
    }

    /// Walks an expression, and gives what is known of its value.
    fn value(&mut self, id: ExprId) -> Facts {
        let facts = self.value_of_any_type(id);
        if facts.0.is_empty() || holds_addresses(self.db, self.body[id].ty) {
            facts
        } else {
            Facts::default()
        }
    }

    fn value_of_any_type(&mut self, id: ExprId) -> Facts {
        let body = self.body;
        let mut facts = Facts::default();
        match &body[id].kind {
            _ if body.is_place(id) => return self.read(id),
            ExprKind::String(_) if body[id].ty == Ty::CSTRING => {
                return Facts::of(Origin::Constant(Constant::Text));
            }
            ExprKind::Address(place) | ExprKind::LateAddress(place) => {
                return self.address(id, *place);
            }
            ExprKind::Slice { base, from, to } => {
                facts = self.slice(id, *base);
                for &bound in from.iter().chain(to) {
                    self.value(bound);
                }
            }
            ExprKind::Len(items) => self.glance_at(*items),
            ExprKind::Convert(inner) => return self.value(*inner),
            ExprKind::Construct { case, fields } => return self.construct(id, *case, fields),
            ExprKind::Array(items) => {
                for (index, &item) in (0u32..).zip(items) {
                    facts.add_at(&[Step::part(None, index)], self.value(item));
                }
            }
            ExprKind::Part(index) => {
                self.part(*index);
                let part = &body.parts[*index as usize];
                if part.kind == PartKind::Anonymous {
                    for &local in &part.captures {
                        facts.add_at(&[Step::AnyPart], self.copy_local(local, id));
                    }
                }
            }
            ExprKind::Let(local, value) => {
                let value = self.value(*value);
                self.bind(*local, value);
            }
            ExprKind::Set { place, value } => {
                let value = self.value(*value);
                self.set(id, *place, value);
            }
            ExprKind::Update { place, value, .. } => {
                self.glance_at(*place);
                let value = self.value(*value);
                self.set(id, *place, value);
            }
            ExprKind::Call(callee, arguments) => return self.call(id, callee, arguments),
            ExprKind::CallValue(..) | ExprKind::Signal { .. } | ExprKind::InvokeRestart { .. } => {
                self.walk_children(id);
                self.run_unseen_code();
            }
            _ => return self.control(id),
        }
        facts
    }

    fn walk_children(&mut self, id: ExprId) {
        for child in self.body.children(id) {
            self.value(child);
        }
    }

    fn bind(&mut self, local: LocalId, facts: Facts) {
        if facts.0.is_empty() {
            self.state.locals.remove(&local);
        } else {
            self.state.locals.insert(local, facts);
        }
    }

    fn construct(&mut self, id: ExprId, case: Option<u32>, given: &[(u32, ExprId)]) -> Facts {
        let mut facts = Facts::default();
        for &(index, value) in given {
            facts.add_at(&[Step::part(case, index)], self.value(value));
        }
        let Some((_, shape, _)) = self.body[id].ty.declared(self.db) else {
            return facts;
        };
        for (index, field) in (0u32..).zip(shape.fields(case)) {
            if field.default.is_some() && given.iter().all(|&(own, _)| own != index) {
                let default = Facts::of(Origin::Constant(Constant::FieldDefault));
                facts.add_at(&[Step::part(case, index)], default);
            }
        }
        facts
    }
}

impl State {
    /// A test may rule out the branch on which a local got its value.
    fn pass_test(&mut self) {
        for facts in self.locals.values_mut() {
            facts.doubt(|fact: &Fact| fact.certainty == Certainty::OnOneBranch);
        }
    }

    /// Makes this what is known where two ways meet.
    fn meet(&mut self, mut other: State) {
        if other.has_returned {
            return;
        } else if self.has_returned {
            *self = other;
            return;
        }
        for (local, facts) in &mut self.locals {
            let others = other.locals.remove(local).unwrap_or_default();
            *facts = facts.either(&others, Certainty::Maybe);
        }
        for (local, mut facts) in other.locals {
            facts.doubt(|_| true);
            self.locals.insert(local, facts);
        }
        self.add_stores(other.stores);
    }

    fn add_stores(&mut self, more: Vec<usize>) {
        self.stores.extend(more);
        self.stores.sort_unstable();
        self.stores.dedup();
    }
}
