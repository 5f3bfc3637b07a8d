//! The way to a place, taken apart so that its operands can be evaluated now and the place reached later.
//!
//! Code that runs in between may grow the `Vec` or `Map` that the place is in.

use super::{Body, ExprId, ExprKind};
use crate::db::Db;
use crate::library::known;
use crate::types::{Ty, TyKind, holds_addresses};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Leg {
    /// An index, a key, a stored pointer or any other value that the way depends on.
    Operand(ExprId),
    /// A value with no place of its own, from which the way starts.
    Start(ExprId),
    /// Code that gives a pointer or a slice, and that may run only once.
    Call(ExprId),
    /// A call such as `entry`, which can be made again with nobody able to tell.
    Lookup,
}

#[derive(Default)]
pub struct Route {
    /// In the order of evaluation.
    pub legs: Vec<Leg>,
    enters_vec: bool,
    /// Whether it goes by way of a pointer or a slice that it makes itself.
    makes_view: bool,
}

impl Route {
    pub fn has_calls(&self) -> bool {
        let is_call = |leg: &Leg| matches!(leg, Leg::Call(_) | Leg::Lookup);
        self.legs.iter().any(is_call)
    }

    /// Whether the place may be among a container's elements.
    pub fn may_move(&self) -> bool {
        self.enters_vec || self.has_calls()
    }

    /// Whether it may move, and takes more than fields and indices to find again.
    pub fn is_roundabout(&self) -> bool {
        self.has_calls() || self.enters_vec && self.makes_view
    }
}

struct Tracer<'a> {
    db: &'a dyn Db,
    body: &'a Body,
    route: Route,
}

impl Tracer<'_> {
    fn place(&mut self, id: ExprId) {
        match self.body[id].kind {
            ExprKind::Local(_) | ExprKind::Global(_) | ExprKind::Const(_) => {}
            ExprKind::Field { base, .. } => self.place(base),
            ExprKind::Index { base, index, .. } => {
                self.elements(base);
                self.route.legs.push(Leg::Operand(index));
            }
            ExprKind::Deref(pointer) => self.value(pointer),
            _ => self.route.legs.push(Leg::Start(id)),
        }
    }

    fn elements(&mut self, collection: ExprId) {
        match self.body[collection].ty.kind() {
            TyKind::Array(..) => self.place(collection),
            TyKind::Named(..) => {
                self.place(collection);
                self.route.enters_vec = true;
            }
            _ => self.value(collection),
        }
    }

    fn value(&mut self, id: ExprId) {
        let body = self.body;
        if body.is_place(id) || !is_reference(self.db, body[id].ty) {
            return self.route.legs.push(Leg::Operand(id));
        }
        match &body[id].kind {
            ExprKind::Zero => {}
            ExprKind::Address(place) | ExprKind::LateAddress(place) => {
                self.route.makes_view = true;
                self.place(*place);
            }
            ExprKind::Slice { base, from, to } => {
                self.route.makes_view = true;
                self.elements(*base);
                let bounds = from.iter().chain(to).copied();
                self.route.legs.extend(bounds.map(Leg::Operand));
            }
            ExprKind::Convert(inner) => self.value(*inner),
            ExprKind::Block(statements) if let [only] = statements[..] => self.value(only),
            ExprKind::Call(callee, arguments) => {
                let known = known(self.db);
                let is_lookup = [known.entry, known.get_ptr, known.unwrap].contains(&callee.def);
                for &argument in arguments {
                    let ty = body[argument].ty;
                    let is_container = ty.arguments_of(known.vec).is_some()
                        || ty.arguments_of(known.map).is_some();
                    // A copy of a header would be left behind with the old elements.
                    if is_container && !is_lookup {
                        self.place(argument);
                    } else {
                        self.value(argument);
                    }
                }
                let leg = if is_lookup {
                    Leg::Lookup
                } else {
                    Leg::Call(id)
                };
                self.route.legs.push(leg);
            }
            _ => self.route.legs.push(Leg::Call(id)),
        }
    }
}

fn is_reference(db: &dyn Db, ty: Ty) -> bool {
    match ty.arguments_of(known(db).option) {
        Some(&[inner]) => is_reference(db, inner),
        _ => matches!(ty.kind(), TyKind::Ptr(_) | TyKind::Slice(_)),
    }
}

impl Body {
    fn trace(&self, db: &dyn Db, start: impl FnOnce(&mut Tracer)) -> Route {
        let mut tracer = Tracer {
            db,
            body: self,
            route: Route::default(),
        };
        start(&mut tracer);
        tracer.route
    }

    pub(crate) fn route_to(&self, db: &dyn Db, place: ExprId) -> Route {
        self.trace(db, |tracer| tracer.place(place))
    }

    /// The way to what a pointer or a slice leads to. Any other value is its own only operand.
    pub(crate) fn route_behind(&self, db: &dyn Db, value: ExprId) -> Route {
        self.trace(db, |tracer| tracer.value(value))
    }

    /// Whether an expression, apart from those inside it, could move a container's elements.
    pub(crate) fn disturbs(&self, db: &dyn Db, id: ExprId) -> bool {
        match &self[id].kind {
            // The library reaches the program's containers only through what it is given.
            ExprKind::Call(callee, arguments) if callee.def.is_library(db) => {
                arguments.iter().any(|&argument| {
                    matches!(
                        self[argument].ty.kind(),
                        TyKind::Ptr(_) | TyKind::Function(..) | TyKind::Variable(_)
                    )
                })
            }
            ExprKind::Call(..) | ExprKind::CallValue(..) | ExprKind::Signal { .. } => true,
            ExprKind::Set { place, .. } | ExprKind::Update { place, .. } => {
                let ty = self[*place].ty;
                !ty.has_variables() && holds_addresses(db, ty)
            }
            _ => false,
        }
    }
}
