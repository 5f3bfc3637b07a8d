//! Places that a whole body goes on using, though it may move them: their operands go into hidden locals.

use super::{Checker, ExprId, ExprKind, Leg, LocalKind, Route, Want};
use crate::form::Form;
use crate::types::TyKind;

impl Checker<'_> {
    fn route_so_far(&mut self, place: ExprId) -> Route {
        let inside: Vec<ExprId> = self.body.descendants(place, |_| false).collect();
        for id in inside {
            self.body.exprs[id.0 as usize].ty = self.type_of(id);
        }
        self.body.route_to(self.db, place)
    }

    /// Moves an expression into a `let`, and leaves a read of that local where it stood.
    fn pin(&mut self, id: ExprId, statements: &mut Vec<ExprId>) {
        let expr = &mut self.body.exprs[id.0 as usize];
        // No local may hold a `Closure`, and making one has no effect.
        if expr.ty.is_closure() || matches!(expr.kind, ExprKind::Number(_) | ExprKind::Error) {
            return;
        }
        let kind = std::mem::replace(&mut expr.kind, ExprKind::Error);
        let value = self.add(kind, self.body[id].ty, self.body[id].at);
        let local = self.hidden_let("operand", value, statements);
        self.body.exprs[id.0 as usize].kind = ExprKind::Local(local);
    }

    fn pin_operands(&mut self, place: ExprId, route: &Route, statements: &mut Vec<ExprId>) {
        for &leg in &route.legs {
            match leg {
                Leg::Start(id) if let ExprKind::Temporary(_, value) = self.body[id].kind => {
                    self.pin(value, statements)
                }
                // It would become a place that can be changed.
                Leg::Start(id) if id == self.body.root(place) => {}
                Leg::Operand(id) | Leg::Start(id) => self.pin(id, statements),
                Leg::Call(_) | Leg::Lookup => {}
            }
        }
    }

    /// `(with-place [name place] body…)`, with `:often` after the place if the body may reach it more than once.
    pub(super) fn with_place(&mut self, form: &Form, want: Want) -> ExprId {
        let Some([name, written, often @ ..]) = form.children().get(1).and_then(Form::vector)
        else {
            return self.malformed(form, "a name and a place", "(with-place [p x] …)");
        };
        let scope = self.scope.len();
        let mut statements = Vec::new();
        let place = self.through_pointer(written);
        let route = self.route_so_far(place);
        self.pin_operands(place, &route, &mut statements);
        if !often.is_empty() && route.may_move() {
            for &leg in &route.legs {
                if let Leg::Call(id) = leg {
                    self.pin(id, &mut statements);
                }
            }
            // Its checks are made, and `entry` adds its key, even if the body never reaches it.
            statements.push(self.address_of(place));
        }
        let local = self.bind_name(name, self.type_of(place), LocalKind::Variable);
        self.local_mut(local).alias = Some(place);
        let block = self.block_after(statements, &form.children()[2..], want, form.at);
        self.leave_scope(scope);
        block
    }

    fn address_of(&mut self, place: ExprId) -> ExprId {
        let ty = self.type_of(place).pointer();
        self.add(ExprKind::Address(place), ty, self.body[place].at)
    }

    /// If a loop's collection is itself inside a `Vec`, pins its indices and says so.
    pub(super) fn pin_collection(&mut self, items: ExprId, statements: &mut Vec<ExprId>) -> bool {
        let is_view = matches!(
            self.type_of(items).kind(),
            TyKind::Slice(_) | TyKind::String
        );
        if is_view || !self.body.is_place(self.body.root(items)) {
            return false;
        }
        let route = self.route_so_far(items);
        let is_in_vec = route.may_move() && !route.is_roundabout();
        if is_in_vec {
            self.pin_operands(items, &route, statements);
        }
        is_in_vec
    }

    /// Has `items`, which follows a pointer to a pinned `place`, find that place afresh if `inside` could move it.
    pub(super) fn follow_moves(&mut self, items: ExprId, place: ExprId, inside: ExprId) {
        let body = &self.body;
        let is_disturbed = body
            .descendants(inside, |_| false)
            .any(|id| body.disturbs(self.db, id));
        if is_disturbed {
            let again = self.unchecked_copy(place);
            let address = self.address_of(again);
            self.body.exprs[items.0 as usize].kind = ExprKind::Deref(address);
        }
    }

    /// The indices were checked when the place was first reached.
    fn unchecked_copy(&mut self, place: ExprId) -> ExprId {
        let kind = match self.body[place].kind {
            ExprKind::Field { base, case, index } => ExprKind::Field {
                base: self.unchecked_copy(base),
                case,
                index,
            },
            ExprKind::Index { base, index, .. } => ExprKind::Index {
                base: self.unchecked_copy(base),
                index,
                checked: false,
            },
            _ => return place,
        };
        let ty = self.body[place].ty;
        self.add(kind, ty, self.body[place].at)
    }
}
