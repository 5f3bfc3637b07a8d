//! Views of locals that are stored where they outlast the call.
//!
//! That is right as long as the view is used only during the call. So a store is refused only if nothing that the call
//! goes on to do could read it or replace it: it can then be there only for use afterwards.

use rustc_hash::FxHashSet;

use super::Walk;
use super::facts::{Facts, Origin, Step, View, overlap};
use super::places::Spot;
use crate::check::{ExprId, LocalId, PartKind};
use crate::db::Db;
use crate::items::Def;
use crate::types::{Ty, TyKind, layout, signature};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Root {
    Local(LocalId),
    Global(Def),
    #[default]
    Unknown,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Manner {
    Read,
    Overwrite,
    Add,
}

struct Store {
    by: ExprId,
    view: View,
    root: Root,
    path: Vec<Step>,
    /// Of the stored value, which may hold more than the view.
    ty: Ty,
    may_be_used: bool,
}

#[derive(Clone)]
enum Event {
    UnseenCode,
    Access {
        by: ExprId,
        root: Root,
        path: Vec<Step>,
        manner: Manner,
    },
}

/// Those of one part, and what it does that could use them.
#[derive(Default)]
pub(super) struct Stores {
    all: Vec<Store>,
    events: Vec<Event>,
    deferred: Vec<Event>,
    /// For each loop around this point, the stores that a `break` or a `continue` has taken with it.
    leaving: Vec<Vec<usize>>,
}

/// How much had happened when a defer began.
pub(super) struct DeferStart {
    stores: usize,
    events: usize,
}

impl Stores {
    pub fn start_loop(&mut self) -> usize {
        self.leaving.push(Vec::new());
        self.events.len()
    }

    pub fn leave_round(&mut self, stores: &[usize]) {
        if let Some(leaving) = self.leaving.last_mut() {
            leaving.extend(stores);
        }
    }

    pub fn start_defer(&self) -> DeferStart {
        DeferStart {
            stores: self.all.len(),
            events: self.events.len(),
        }
    }

    /// What comes after a defer is not known, so its own stores are given the benefit of the doubt.
    pub fn end_defer(&mut self, start: DeferStart) {
        self.deferred
            .extend_from_slice(&self.events[start.events..]);
        for store in &mut self.all[start.stores..] {
            store.may_be_used = true;
        }
    }
}

/// Whether a value of type `ty` can lead to one of `wanted`. One in its own bytes counts only if `is_counted`.
fn leads_to(db: &dyn Db, ty: Ty, wanted: Ty, is_counted: bool) -> bool {
    // A generic type may point to ever larger instances of itself.
    const MAX_TYPES: usize = 1000;
    let mut seen = FxHashSet::default();
    let mut waiting = vec![(ty, is_counted)];
    while let Some((ty, is_counted)) = waiting.pop() {
        if is_counted && ty == wanted || seen.len() > MAX_TYPES {
            return true;
        } else if !seen.insert((ty, is_counted)) {
            continue;
        }
        match *ty.kind() {
            TyKind::Ptr(inner) | TyKind::Slice(inner) => waiting.push((inner, true)),
            TyKind::Array(_, inner) => waiting.push((inner, is_counted)),
            TyKind::Named(..) if let Ok(layout) = layout(db, ty) => {
                let fields = layout.cases.iter().flatten();
                waiting.extend(fields.map(|&(field, _)| (field, is_counted)));
            }
            _ => {}
        }
    }
    false
}

impl Walk<'_> {
    /// Notes that a value of type `ty` is put in a place.
    pub(super) fn store(&mut self, by: ExprId, spot: &Spot, ty: Ty, value: Facts) {
        let part = self.present_part();
        let mut outlasts = spot.memory.likely().any(|origin| origin == Origin::Outside);
        if let Root::Local(local) = spot.root {
            outlasts |= self.body[local].part != part;
        }
        for origin in value.likely() {
            if let Origin::Frame(view) = origin
                && view.part == part
                && outlasts
            {
                self.state.stores.push(self.stores.all.len());
                self.stores.all.push(Store {
                    by,
                    view,
                    root: spot.root,
                    path: spot.path.clone(),
                    ty,
                    may_be_used: false,
                });
            }
        }
        // Memory that is known to be another's can change by that other name.
        let is_own = !spot.path.contains(&Step::Behind) || spot.memory.0.is_empty();
        if let Root::Local(local) = spot.root
            && is_own
            && !value.0.is_empty()
        {
            self.state
                .locals
                .entry(local)
                .or_default()
                .add_at(&spot.path, value);
        }
    }

    pub(super) fn run_unseen_code(&mut self) {
        self.happen(Event::UnseenCode);
    }

    pub(super) fn access(&mut self, spot: &Spot, manner: Manner, by: ExprId) {
        self.happen(Event::Access {
            by,
            root: spot.root,
            path: spot.path.clone(),
            manner,
        });
    }

    fn happen(&mut self, event: Event) {
        for position in 0..self.state.stores.len() {
            self.apply(&event, self.state.stores[position]);
        }
        self.stores.events.push(event);
    }

    fn apply(&mut self, event: &Event, index: usize) {
        let store = &self.stores.all[index];
        if !store.may_be_used && self.may_use(event, store) {
            self.stores.all[index].may_be_used = true;
        }
    }

    fn may_use(&self, event: &Event, store: &Store) -> bool {
        let Event::Access {
            by,
            root,
            path,
            manner,
        } = event
        else {
            return true;
        };
        match *root {
            _ if *by == store.by => false,
            Root::Unknown => false,
            _ if *root == store.root => {
                let is_through_it = path.len() > store.path.len();
                overlap(path, &store.path) && (*manner != Manner::Add || is_through_it)
            }
            Root::Local(local) => leads_to(self.db, self.body[local].ty, store.ty, false),
            Root::Global(def) => {
                // A pointer that the store went through may point at this global.
                let may_hold_it =
                    !matches!(store.root, Root::Global(_)) || store.path.contains(&Step::Behind);
                leads_to(
                    self.db,
                    signature(self.db, def).result(),
                    store.ty,
                    may_hold_it,
                )
            }
        }
    }

    /// The next round comes after the stores of this one.
    pub(super) fn end_loop(&mut self, first_event: usize) {
        let leaving = self.stores.leaving.pop().unwrap_or_default();
        self.state.add_stores(leaving);
        for store in self.state.stores.clone() {
            for index in first_event..self.stores.events.len() {
                self.apply(&self.stores.events[index].clone(), store);
            }
        }
    }

    /// At the end of a part.
    pub(super) fn check_stores(&mut self) {
        // Nothing runs after `main`, and what the prompt stores is put on the heap.
        let is_entry = self.present_part() == 0;
        let is_evaluation = self.body.parts[0].kind == PartKind::Evaluation;
        if is_entry && (self.is_main || is_evaluation || !self.kind.is_function()) {
            return;
        }
        let stores = std::mem::take(&mut self.stores);
        for store in &stores.all {
            let mut deferred = stores.deferred.iter();
            if !store.may_be_used && !deferred.any(|event| self.may_use(event, store)) {
                self.refuse_store(store.view, store.root);
            }
        }
    }
}
