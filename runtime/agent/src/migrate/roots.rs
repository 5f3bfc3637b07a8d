//! Where values are held without any pointer to them: in globals, in frames, and in transfers that are under way.

use flan_abi::units::{Home, LocalOrigin};
use flan_abi::{Barrier, RestartFrame, RestartInfo};
use rustc_hash::FxHashSet;

use super::Moment;
use super::conversions::{Conversions, Pair};
use super::frames::Handovers;
use super::spans::{LocalOf, Owner, Span};
use crate::code::{Dependency, GlobalId, Stage};
use crate::heap::{Block, TypeId};
use crate::world::Thread;

/// What becomes of the values of deleted globals, where nothing points at them.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Deleted {
    Kept,
    Dropped,
}

fn root(conversions: &Conversions, start: usize, pair: Pair, owner: Owner) -> Span {
    let conversion = &conversions.all[pair];
    let block = Block {
        ty: conversion.from,
        count: 1,
        bytes: conversion.old.size as usize,
    };
    Span {
        pair: Some(pair),
        ..Span::new(start, block, owner)
    }
}

/// A span for each global, with the type that its value is to have.
pub(super) fn globals(conversions: &mut Conversions) -> Vec<Span> {
    let globals = &conversions.stage.program.globals;
    let mut spans = Vec::new();
    for id in globals.ids() {
        let wanted = conversions.stage.new_declared(id).clone();
        let pair = conversions.pair_to(globals[id].declared.ty, &wanted);
        let start = globals[id].storage.address();
        spans.push(root(conversions, start, pair, Owner::Global(id)));
    }
    spans
}

/// Makes deleted globals count only if something points at them.
pub(super) fn leave_deleted(stage: &Stage, spans: &mut [Span]) {
    for span in spans {
        if let Owner::Global(id) = span.owner {
            span.is_live = !stage.is_deleted(id);
        }
    }
}

/// Adds the globals that old code must not use again to `changed`. Gives those that may be discarded.
pub(super) fn judge_globals(
    conversions: &Conversions,
    spans: &mut [Span],
    deleted: Deleted,
    changed: &mut FxHashSet<Dependency>,
) -> Vec<GlobalId> {
    let mut doomed = Vec::new();
    for span in spans {
        let (Owner::Global(id), Some(pair)) = (&span.owner, span.pair) else {
            continue;
        };
        let conversion = &conversions.all[pair];
        let is_affected = !conversion.is_identity || conversion.has_pointers;
        if deleted == Deleted::Dropped && is_affected && conversions.stage.is_deleted(*id) {
            span.is_live = false;
            doomed.push(*id);
        }
        if !conversion.is_identity || !span.is_live {
            changed.insert(Dependency::Global(*id));
        }
    }
    doomed
}

/// The locals of every frame. Those that are in no scope count only if something points at them.
pub(super) fn frames(
    conversions: &mut Conversions,
    moment: Moment,
    handovers: &Handovers,
) -> Vec<Span> {
    let mut spans = Vec::new();
    for index in 0..moment.frames.len() {
        add_locals(conversions, moment, index, handovers, &mut spans);
        let Some(way) = handovers.get(&index) else {
            continue;
        };
        for (place, boxed) in way.call.leftovers.borrow().iter().enumerate() {
            let owner = Owner::Boxed {
                call: way.call.clone(),
                index: place,
                of: LocalOf {
                    frame: index,
                    local: None,
                },
            };
            let pair = conversions.own(boxed.ty);
            spans.push(Span {
                is_live: false,
                ..root(conversions, boxed.storage.address(), pair, owner)
            });
        }
    }
    for &thread in moment.threads {
        add_arguments(conversions, thread, &mut spans);
    }
    spans
}

fn add_locals(
    conversions: &mut Conversions,
    moment: Moment,
    index: usize,
    handovers: &Handovers,
    spans: &mut Vec<Span>,
) {
    let frame = &moment.frames[index];
    let part = frame.description();
    let mut is_in_scope = vec![false; part.locals.len()];
    for local in part.in_scope(frame.at().scope) {
        is_in_scope[local] = true;
    }
    for (local, description) in part.locals.iter().enumerate() {
        let mut is_live = is_in_scope[local];
        let of = LocalOf {
            frame: index,
            local: Some(local),
        };
        let mut wanted = None;
        let owner = match (description.home, handovers.get(&index)) {
            (Home::Boxed(place), Some(way)) => {
                wanted = way.pairs.get(&(place as usize)).copied();
                is_live |= wanted.is_some();
                Owner::Boxed {
                    call: way.call.clone(),
                    index: place as usize,
                    of,
                }
            }
            (Home::Boxed(_), None) => continue,
            _ if frame.is_left_behind(local) => continue,
            _ if !is_live && description.origin != LocalOrigin::Temporary => continue,
            (home, _) => Owner::Stack {
                identity: frame.stack_local(local),
                of,
                is_borrowed: matches!(home, Home::Indirect(_)),
            },
        };
        if let Some((start, ty)) = frame.value_of(local) {
            let pair = wanted.unwrap_or(conversions.own(ty));
            spans.push(Span {
                is_live,
                ..root(conversions, start, pair, owner)
            });
        }
    }
}

/// The arguments of each restart that has been invoked, and whose transfer is waiting for a defer.
fn add_arguments(conversions: &Conversions, thread: Thread, spans: &mut Vec<Span>) {
    let memory = thread.memory;
    for entry in thread.entries() {
        let context = thread.within(&entry);
        let mut targets = Vec::new();
        for address in context.restarts() {
            let frame: &RestartFrame = memory.get(address);
            if frame.info.is_null() {
                targets.push(memory.get::<Barrier>(address).waiting as usize);
            } else if targets.contains(&address) {
                let info: &RestartInfo = memory.get(frame.info as usize);
                for parameter in memory.view(&info.parameters) {
                    let ty: TypeId = memory.read(parameter.type_info as usize);
                    let start = frame.arguments as usize + parameter.offset as usize;
                    spans.push(root(
                        conversions,
                        start,
                        conversions.own(ty),
                        Owner::Argument,
                    ));
                }
            }
        }
    }
}
