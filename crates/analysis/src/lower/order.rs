//! Reaches a place after the operands that may move it, though they are written after it.
//!
//! The place's own operands are evaluated where they stand, and kept. Lowering the place then uses those, so it can be
//! done later, or twice.

use flan_mir::{Address, BlockId, Comparison, Operand, Passing};

use super::calls::Argument;
use super::{Dest, Lowering, Mode, Repr};
use crate::check::{Body, ExprId, ExprKind, Leg, LocalId, Route, body};
use crate::db::Db;
use crate::types::{Instance, ParameterMode, TyKind};

/// How many calls deep a release build looks for proof that a function moves nothing.
const MAX_CALL_DEPTH: u32 = 3;

pub(super) struct Evaluated {
    id: ExprId,
    value: Value,
}

#[derive(Clone, Copy)]
pub(super) enum Value {
    Nothing,
    Scalar(Operand),
    At(Address),
}

/// An argument that points into a container, before one that may move its elements.
pub(super) struct Overtaken {
    pub index: usize,
    route: Route,
    /// A place is reached late. A pointer or a slice is a value, which is made in its turn and then follows the move.
    is_place: bool,
    is_followed_by_move: bool,
}

fn may_move_elements(db: &dyn Db, within: &Body, id: ExprId, depth: u32) -> bool {
    match &within[id].kind {
        ExprKind::Call(callee, _) if depth > 0 && !callee.def.is_library(db) => {
            let inner = body(db, Instance::new(db, callee.def, &callee.types[..]));
            let mut all = (0..inner.exprs.len() as u32).map(ExprId);
            all.any(|id| may_move_elements(db, inner, id, depth - 1))
        }
        _ => within.disturbs(db, id),
    }
}

impl Lowering<'_, '_> {
    pub(super) fn evaluated(&self, id: ExprId) -> Option<Value> {
        let found = self.evaluated.iter().find(|own| own.id == id);
        found.map(|own| own.value)
    }

    pub(super) fn put_evaluated(&mut self, id: ExprId, value: Value, dest: Dest) {
        match (value, dest) {
            (Value::Scalar(value), _) => self.give(dest, value),
            (Value::At(from), Dest::Memory(to)) => self.copy(self.body[id].ty, to, from),
            _ => {}
        }
    }

    fn still_to_run(&self, id: ExprId) -> impl Iterator<Item = ExprId> {
        self.body.descendants(id, |id| self.evaluated(id).is_some())
    }

    /// This decides the order of effects, so it is the same in every build and looks into no function.
    pub(super) fn disturbs(&self, id: ExprId) -> bool {
        self.still_to_run(id)
            .any(|id| self.body.disturbs(self.db, id))
    }

    /// This only saves finding a place again. A dev unit must not depend on the bodies of its callees.
    fn may_move_elements(&self, id: ExprId) -> bool {
        let depth = match self.unit.mode {
            Mode::Release(_) => MAX_CALL_DEPTH,
            Mode::Dev | Mode::CompileTime => 0,
        };
        self.still_to_run(id)
            .any(|id| may_move_elements(self.db, self.body, id, depth))
    }

    fn evaluate_now(&mut self, id: ExprId, keeps_address: bool) {
        let is_literal = matches!(
            self.body[id].kind,
            ExprKind::Number(_) | ExprKind::String(_) | ExprKind::CFunction(_)
        );
        if is_literal || self.evaluated(id).is_some() {
            return;
        }
        let value = self.holding(true, |this| match this.repr(this.body[id].ty) {
            _ if keeps_address => Value::At(this.address(id)),
            Repr::Scalar(_) => Value::Scalar(this.scalar(id)),
            Repr::Memory(_) => Value::At(this.fresh(id)),
            Repr::Nothing => {
                this.put(id, Dest::Discard);
                Value::Nothing
            }
        });
        self.evaluated.push(Evaluated { id, value });
    }

    fn evaluate_legs(&mut self, route: &Route, with_calls: bool) {
        for &leg in &route.legs {
            match leg {
                Leg::Operand(id) => self.evaluate_now(id, false),
                Leg::Start(id) => self.evaluate_now(id, true),
                Leg::Call(id) if with_calls => self.evaluate_now(id, false),
                Leg::Call(_) | Leg::Lookup => {}
            }
        }
    }

    /// Runs `lower` on an element or a slice, with its operands evaluated first if they could move the collection.
    pub(super) fn after_operands<T>(
        &mut self,
        id: ExprId,
        lower: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let disturbs = |operand: Option<ExprId>| operand.is_some_and(|id| self.disturbs(id));
        let route = match self.body[id].kind {
            ExprKind::Index { index, .. } if self.disturbs(index) => {
                Some(self.body.route_to(self.db, id)).filter(Route::is_roundabout)
            }
            ExprKind::Slice { from, to, .. } if disturbs(from) || disturbs(to) => {
                Some(self.body.route_behind(self.db, id)).filter(Route::may_move)
            }
            _ => None,
        };
        let before = self.evaluated.len();
        if let Some(route) = route {
            self.evaluate_legs(&route, false);
        }
        let result = lower(self);
        self.evaluated.truncate(before);
        result
    }

    /// Evaluates what must come before an `update` reads its place, if it has to be found again afterwards.
    pub(super) fn prepare_update(
        &mut self,
        place: ExprId,
        current: LocalId,
        value: ExprId,
    ) -> bool {
        if !self.disturbs(value) {
            return false;
        }
        let route = self.body.route_to(self.db, place);
        if !route.is_roundabout() {
            return false;
        }
        self.evaluate_legs(&route, false);
        if route.has_calls() {
            self.evaluate_all_but(current, value);
            self.evaluate_legs(&route, true);
        }
        self.may_move_elements(value)
    }

    /// Evaluates the operands in `id` that do not need a local, up to any form that may skip some. Says if there is none.
    fn evaluate_all_but(&mut self, local: LocalId, id: ExprId) -> bool {
        let body = self.body;
        let needs_local = body
            .descendants(id, |_| false)
            .any(|id| match body[id].kind {
                ExprKind::Local(own) => own == local,
                ExprKind::Part(part) => body.parts[part as usize].captures.contains(&local),
                _ => false,
            });
        if !needs_local {
            self.evaluate_legs(&body.route_behind(self.db, id), true);
            return true;
        }
        use ExprKind::*;
        let is_eager = matches!(
            body[id].kind,
            Local(_)
                | Temporary(..)
                | LateAddress(_)
                | Slice { .. }
                | Convert(_)
                | Arithmetic(..)
                | Compare(..)
                | Construct { .. }
                | Call(..)
                | CallValue(..)
        );
        is_eager && (body.children(id).into_iter()).all(|child| self.evaluate_all_but(local, child))
    }

    /// The arguments that need more care than evaluating them in order. `modes` may leave out any that are values.
    pub(super) fn overtaken(&self, ids: &[ExprId], modes: &[ParameterMode]) -> Vec<Overtaken> {
        let mut found = Vec::new();
        if !ids.iter().skip(1).any(|&id| self.disturbs(id)) {
            return found;
        }
        for (index, &id) in ids.iter().enumerate() {
            let later = &ids[index + 1..];
            let route = self.body.route_behind(self.db, id);
            let needs_care = match self.body[id].kind {
                ExprKind::LateAddress(place) => self.body.route_to(self.db, place).is_roundabout(),
                _ => route.may_move(),
            };
            if needs_care && (!found.is_empty() || later.iter().any(|&id| self.disturbs(id))) {
                found.push(Overtaken {
                    index,
                    route,
                    is_place: matches!(
                        modes.get(index),
                        Some(ParameterMode::Place | ParameterMode::AnyPlace)
                    ),
                    is_followed_by_move: later.iter().any(|&id| self.may_move_elements(id)),
                });
            }
        }
        found
    }

    fn reference(&mut self, id: ExprId) -> Argument {
        self.holding(true, |this| match this.repr(this.body[id].ty) {
            Repr::Memory(size) => Some((this.fresh(id).into(), Passing::Borrowed(size))),
            _ => Some((this.scalar(id), Passing::Plain)),
        })
    }

    /// What is done for such an argument in its turn.
    pub(super) fn start_argument(&mut self, argument: &Overtaken, id: ExprId) -> Argument {
        self.evaluate_legs(&argument.route, !argument.is_place);
        if argument.is_place {
            return None;
        }
        self.reference(id)
    }

    /// What is done for them once all the others have been evaluated.
    pub(super) fn finish_arguments(
        &mut self,
        overtaken: &[Overtaken],
        ids: &[ExprId],
        arguments: &mut [Argument],
    ) {
        let places = || overtaken.iter().filter(|own| own.is_place);
        for place in places() {
            self.evaluate_legs(&place.route, true);
        }
        for place in places() {
            arguments[place.index] = self.reference(ids[place.index]);
        }
        for argument in overtaken {
            // Reaching one place may move another, as `entry` does when it adds a key.
            let has_moved = if argument.is_place {
                let mut later = places().filter(|other| other.index > argument.index);
                later.any(|other| other.route.legs.contains(&Leg::Lookup))
            } else {
                argument.is_followed_by_move || places().any(|other| other.route.has_calls())
            };
            if has_moved {
                self.retrace(ids[argument.index], &mut arguments[argument.index]);
            }
        }
    }

    /// Points an argument at where its target is now. A slice keeps its length.
    ///
    /// If the container has become too short, it has been cut or replaced rather than grown, and the argument stays.
    fn retrace(&mut self, id: ExprId, argument: &mut Argument) {
        let Some((old, passing)) = *argument else {
            return;
        };
        let ty = self.body[id].ty;
        let done = self.b.block();
        if passing == Passing::Plain {
            let pointer = self.b.snapshot(old);
            let new = self.find_again(id, done);
            self.b.assign(pointer, new);
            *argument = Some((pointer.into(), passing));
        } else {
            let new = self.find_again(id, done);
            let [old, new] = [old, new].map(|value| self.b.pointee(value));
            if let TyKind::Slice(_) = ty.kind() {
                let (_, length) = self.load_view(old);
                let (data, room) = self.load_view(new);
                let fits = self.b.compare(Comparison::BelowOrEqual, length, room);
                self.b.require(fits, done);
                self.b.store(old, data);
            } else {
                self.copy(ty, old, new);
            }
        }
        self.b.jump(done);
        self.b.enter(done);
    }

    fn find_again(&mut self, id: ExprId, if_gone: BlockId) -> Operand {
        let outer = self.if_gone.replace(if_gone);
        let again = self.reference(id);
        self.if_gone = outer;
        again.map_or(Operand::NULL, |(value, _)| value)
    }
}
