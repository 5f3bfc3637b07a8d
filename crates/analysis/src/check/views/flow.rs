//! Blocks, branches, loops and patterns.

use rustc_hash::FxHashSet;

use super::facts::{Certainty, Facts, Step};
use super::{State, Walk};
use crate::check::{Body, ExprId, ExprKind, LocalId, PartKind, Pattern};
use crate::db::Db;
use crate::types::{Ty, TyKind};

/// The locals that the code in `id` sets, or hands to a function as places.
fn changed_in(body: &Body, id: ExprId) -> impl Iterator<Item = LocalId> {
    body.descendants(id, |_| false)
        .filter_map(|id| match body[id].kind {
            ExprKind::Set { place, .. }
            | ExprKind::Update { place, .. }
            | ExprKind::LateAddress(place) => body.root_local(place),
            _ => None,
        })
}

fn binds_address(pattern: &Pattern) -> bool {
    match pattern {
        Pattern::BindAddress(_) => true,
        Pattern::Parts(parts) => parts.iter().any(|(_, part)| binds_address(part)),
        Pattern::Case(_, parts) | Pattern::Or(parts) => parts.iter().any(binds_address),
        _ => false,
    }
}

pub(super) fn lent_locals(db: &dyn Db, body: &Body) -> FxHashSet<LocalId> {
    let mut lent = FxHashSet::default();
    for expr in &body.exprs {
        match &expr.kind {
            ExprKind::Address(place) => lent.extend(body.root_local(*place)),
            ExprKind::Slice { base, .. } if matches!(body[*base].ty.kind(), TyKind::Array(..)) => {
                lent.extend(body.root_local(*base))
            }
            ExprKind::Call(callee, arguments) if !callee.def.is_library(db) => {
                for &argument in arguments {
                    if let ExprKind::LateAddress(place) = body[argument].kind {
                        lent.extend(body.root_local(place));
                    }
                }
            }
            ExprKind::Match { value, arms } if arms.iter().any(|(own, _)| binds_address(own)) => {
                lent.extend(body.root_local(*value))
            }
            ExprKind::Defer { body: deferred, .. } => lent.extend(changed_in(body, *deferred)),
            _ => {}
        }
    }
    for part in body
        .parts
        .iter()
        .filter(|part| part.kind != PartKind::Anonymous)
    {
        lent.extend(part.captures.iter().filter(|&&local| body[local].assigned));
    }
    lent
}

/// The ends of the branches of one form, so far.
#[derive(Default)]
struct Ends {
    state: Option<State>,
    value: Option<Facts>,
}

impl Walk<'_> {
    pub(super) fn control(&mut self, id: ExprId) -> Facts {
        let body = self.body;
        match &body[id].kind {
            ExprKind::Block(statements) => return self.block(statements),
            ExprKind::If { arms, otherwise } => return self.conditional(arms, *otherwise),
            ExprKind::Match { value, arms } => return self.match_arms(*value, arms),
            ExprKind::HandlerBind { handlers, body } => {
                for &(_, part) in handlers {
                    self.part(part);
                }
                return self.value(*body);
            }
            ExprKind::RestartCase { body, clauses } => {
                let mut ends = Ends::default();
                let value = self.value(*body);
                ends.add(self.state.clone(), self.if_it_ends(*body, value));
                // A transfer may come from anywhere in the form.
                self.doubt_changed(*body);
                for clause in clauses {
                    self.branch(clause.body, &mut ends);
                }
                return self.join(ends);
            }
            ExprKind::Logic { .. } => {
                self.state.pass_test();
                let before = self.state.clone();
                self.walk_children(id);
                self.doubt_changed(id);
                self.state.meet(before);
            }
            ExprKind::Loop(inner) => self.repeat(id, inner.counter.is_none()),
            ExprKind::Break | ExprKind::Continue => self.stores.leave_round(&self.state.stores),
            ExprKind::Return(value) => {
                let result = self.value(*value);
                self.check_result(&result);
                self.state.has_returned = true;
            }
            ExprKind::Defer { body, .. } => self.defer(*body),
            _ => self.walk_children(id),
        }
        Facts::default()
    }

    fn block(&mut self, statements: &[ExprId]) -> Facts {
        let mut last = Facts::default();
        for &statement in statements {
            last = self.value(statement);
        }
        for &statement in statements {
            if let ExprKind::Let(local, _) = self.body[statement].kind {
                self.state.locals.remove(&local);
            }
        }
        last
    }

    fn if_it_ends(&self, id: ExprId, value: Facts) -> Option<Facts> {
        (self.body[id].ty != Ty::NEVER).then_some(value)
    }

    /// Walks one branch, and leaves the state as it was before it.
    fn branch(&mut self, id: ExprId, ends: &mut Ends) {
        self.state.pass_test();
        let before = self.state.clone();
        let value = self.value(id);
        let after = std::mem::replace(&mut self.state, before);
        ends.add(after, self.if_it_ends(id, value));
    }

    fn join(&mut self, ends: Ends) -> Facts {
        if let Some(state) = ends.state {
            self.state = state;
        }
        ends.value.unwrap_or_default()
    }

    fn conditional(&mut self, arms: &[(ExprId, ExprId)], otherwise: Option<ExprId>) -> Facts {
        let mut ends = Ends::default();
        for &(test, body) in arms {
            self.value(test);
            self.branch(body, &mut ends);
        }
        match otherwise {
            Some(body) => self.branch(body, &mut ends),
            None => ends.add(self.state.clone(), Some(Facts::default())),
        }
        self.join(ends)
    }

    fn match_arms(&mut self, subject: ExprId, arms: &[(Pattern, ExprId)]) -> Facts {
        let value = self.value(subject);
        let mut ends = Ends::default();
        for (pattern, body) in arms {
            self.bind_pattern(pattern, &value);
            self.branch(*body, &mut ends);
        }
        self.join(ends)
    }

    fn bind_pattern(&mut self, pattern: &Pattern, value: &Facts) {
        match pattern {
            Pattern::Bind(local) => self.bind(*local, value.clone()),
            Pattern::Parts(parts) => {
                for (index, part) in parts {
                    self.bind_pattern(part, &value.part(Step::part(None, *index)));
                }
            }
            Pattern::Case(case, fields) => {
                for (index, field) in (0u32..).zip(fields) {
                    self.bind_pattern(field, &value.part(Step::part(Some(*case), index)));
                }
            }
            _ => {}
        }
    }

    fn doubt_changed(&mut self, id: ExprId) {
        if self.state.locals.is_empty() {
            return;
        }
        for local in changed_in(self.body, id) {
            // What has been added to a container stays there, however often more is.
            if let Some(facts) = self.state.locals.get_mut(&local) {
                facts.doubt(|fact| !fact.is_behind());
            }
        }
    }

    fn repeat(&mut self, id: ExprId, is_while: bool) {
        self.doubt_changed(id);
        self.state.pass_test();
        let before = self.state.clone();
        let start = self.stores.start_loop();
        // It may be waiting for another thread, and a signal's handler may run in it.
        if is_while {
            self.run_unseen_code();
        }
        self.walk_children(id);
        if self.state.has_returned {
            self.state = before;
        }
        self.end_loop(start);
        self.doubt_changed(id);
    }

    /// It runs later than it is written, with values that are not known here.
    fn defer(&mut self, id: ExprId) {
        let before = std::mem::take(&mut self.state);
        let start = self.stores.start_defer();
        self.value(id);
        self.stores.end_defer(start);
        self.state = before;
    }
}

impl Ends {
    fn add(&mut self, state: State, value: Option<Facts>) {
        match &mut self.state {
            Some(earlier) => earlier.meet(state),
            None => self.state = Some(state),
        }
        self.value = match (self.value.take(), value) {
            (Some(a), Some(b)) => Some(a.either(&b, Certainty::OnOneBranch)),
            (a, b) => a.or(b),
        };
    }
}
