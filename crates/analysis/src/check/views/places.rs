//! Reading, viewing and writing places.

use super::Walk;
use super::facts::{Constant, Facts, Origin, Step, View};
use super::stores::{Manner, Root};
use crate::check::{ExprId, ExprKind, LocalId, LocalKind, PartKind};
use crate::types::{TyKind, extent, holds_addresses};

/// What is known of a place.
#[derive(Default)]
pub(super) struct Spot {
    /// The variable from which it is reached, and how.
    pub root: Root,
    pub path: Vec<Step>,
    /// Where its own bytes are.
    pub memory: Facts,
    pub contents: Facts,
}

impl Spot {
    pub fn part(mut self, step: Step) -> Spot {
        self.path.push(step);
        self.contents = self.contents.part(step);
        self
    }

    pub fn behind(mut self) -> Spot {
        self.memory = self.contents.target();
        self.part(Step::Behind)
    }
}

impl Walk<'_> {
    /// The part whose call has the bytes that a local's name stands for here. An `Fn` has copies of its own.
    pub(super) fn owner_of(&self, local: LocalId) -> u32 {
        let declarer = self.body[local].part;
        let has_it = |&part: &u32| {
            part == declarer || self.body.parts[part as usize].kind == PartKind::Anonymous
        };
        self.parts.iter().copied().rfind(has_it).unwrap_or(declarer)
    }

    fn local(&self, local: LocalId, made_by: ExprId) -> Spot {
        let own = &self.body[local];
        let mut contents = match own.kind {
            LocalKind::Parameter => Facts::of(Origin::Outside),
            _ => self.state.locals.get(&local).cloned().unwrap_or_default(),
        };
        if own.kind != LocalKind::Parameter && self.lent.contains(&local) {
            contents.doubt(|_| true);
        }
        // The temporaries of a constant's or a global's value are on the heap.
        let is_kept = own.kind == LocalKind::Temporary && own.part == 0 && self.kind.is_value();
        let mut memory = Facts::default();
        if own.escapes && !is_kept {
            let part = self.owner_of(local);
            memory = Facts::of(Origin::Frame(View {
                made_by,
                local,
                part,
            }));
        }
        Spot {
            root: Root::Local(local),
            path: Vec::new(),
            memory,
            contents,
        }
    }

    /// Walks a place's operands.
    pub(super) fn locate(&mut self, id: ExprId) -> Spot {
        let whole = |root, origin| Spot {
            root,
            path: Vec::new(),
            memory: Facts::of(origin),
            contents: Facts::of(origin),
        };
        match self.body[id].kind {
            ExprKind::Local(local) => self.local(local, id),
            ExprKind::Temporary(local, value) => {
                let value = self.value(value);
                self.bind(local, value);
                self.local(local, id)
            }
            ExprKind::Global(def) => whole(Root::Global(def), Origin::Outside),
            ExprKind::Const(def) => whole(Root::Unknown, Origin::Constant(Constant::Named(def))),
            ExprKind::Field { base, case, index } => {
                self.locate(base).part(Step::part(case, index))
            }
            ExprKind::Index { base, index, .. } => {
                let elements = self.elements(base);
                self.value(index);
                let known = match self.body[index].kind {
                    ExprKind::Number(literal) => literal.as_integer(),
                    _ => None,
                };
                elements.part(known.map_or(Step::AnyPart, |index| Step::part(None, index as u64)))
            }
            ExprKind::Deref(pointer) => self.locate(pointer).behind(),
            _ => Spot {
                contents: self.value(id),
                ..Spot::default()
            },
        }
    }

    fn elements(&mut self, collection: ExprId) -> Spot {
        let spot = self.locate(collection);
        match self.body[collection].ty.kind() {
            TyKind::Array(..) => spot,
            _ => spot.behind(),
        }
    }

    /// Whoever gets a copy of a pointer or of a header can change what is behind it.
    pub(super) fn share(&mut self, spot: &Spot, by: ExprId) {
        self.access(spot, Manner::Read, by);
        if let Root::Local(local) = spot.root
            && let Some(facts) = self.state.locals.get_mut(&local)
        {
            facts.0.retain(|fact| !fact.is_behind());
        }
    }

    pub(super) fn read(&mut self, id: ExprId) -> Facts {
        let spot = self.locate(id);
        if holds_addresses(self.db, self.body[id].ty) {
            self.share(&spot, id);
        } else {
            self.access(&spot, Manner::Read, id);
        }
        spot.contents
    }

    /// A read that keeps nothing.
    pub(super) fn glance_at(&mut self, id: ExprId) {
        let spot = self.locate(id);
        self.access(&spot, Manner::Read, id);
    }

    pub(super) fn copy_local(&mut self, local: LocalId, by: ExprId) -> Facts {
        let spot = self.local(local, by);
        self.share(&spot, by);
        spot.contents
    }

    pub(super) fn address(&mut self, id: ExprId, place: ExprId) -> Facts {
        let spot = self.locate(place);
        self.view(id, place, spot)
    }

    pub(super) fn slice(&mut self, id: ExprId, base: ExprId) -> Facts {
        let spot = self.elements(base);
        self.view(id, base, spot)
    }

    fn view(&mut self, id: ExprId, place: ExprId, spot: Spot) -> Facts {
        self.share(&spot, id);
        // Nothing can be read or written through an empty one.
        if matches!(extent(self.db, self.body[place].ty), Ok((0, _))) {
            return Facts::default();
        }
        let mut facts = spot.memory;
        for fact in &mut facts.0 {
            if let Origin::Frame(view) = &mut fact.origin
                && self.body.is_place(view.made_by)
            {
                view.made_by = id;
            }
        }
        facts
    }

    pub(super) fn set(&mut self, id: ExprId, place: ExprId, value: Facts) {
        let spot = self.locate(place);
        self.check_write(&spot.memory, place);
        self.access(&spot, Manner::Overwrite, id);
        if holds_addresses(self.db, self.body[place].ty) {
            self.forget(&spot);
            self.store(id, &spot, self.body[place].ty, value);
        }
    }

    pub(super) fn forget(&mut self, spot: &Spot) {
        if let Root::Local(local) = spot.root
            && let Some(facts) = self.state.locals.get_mut(&local)
        {
            facts.forget(&spot.path);
        }
    }
}
