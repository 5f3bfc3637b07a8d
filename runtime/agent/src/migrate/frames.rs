//! What calls in progress mean for a migration: whether they obstruct it, and which values they hold.

use std::rc::Rc;
use std::sync::Arc;

use flan_protocol::Key;
use flan_protocol::patch::{Patch, split_key};
use flan_protocol::tables::{Home, SiteDescription, UseSet};
use rustc_hash::{FxHashMap, FxHashSet};

use super::plan::Planner;
use super::spans::{Owner, Span};
use super::{Obstruction, is_outdated, local_identity, refusal};
use crate::code::resume::{Call, call_of, handover};
use crate::code::{LoadedPatch, Program, Version};
use crate::thread::{Frame, Thread};

/// How the newest version of its function can take over a frame.
pub(super) struct Handovers {
    call: Rc<Call>,
    version: Option<Arc<Version>>,
    /// At whichever checkpoint the frame reaches next.
    is_certain: bool,
    /// At one of the loops that it is in.
    is_possible: bool,
    /// The type that each box is to have.
    types: FxHashMap<usize, Key>,
}

/// By frame, for those that have boxes.
pub(super) fn handovers(
    thread: Thread,
    planner: &mut Planner,
    new: &LoadedPatch,
    frames: &[Frame],
    checkpoint: Option<u32>,
) -> FxHashMap<usize, Handovers> {
    let mut all = FxHashMap::default();
    for (index, frame, call) in frames
        .iter()
        .enumerate()
        .filter_map(|(index, frame)| Some((index, frame, call_of(thread, frame)?)))
    {
        let (key, old) = (frame.version.key(), frame.description());
        let patched = new
            .loaded
            .iter()
            .flat_map(|loaded| &loaded.module.versions)
            .find(|version| version.key() == key);
        let current = planner
            .program
            .cells
            .newest(key)
            .filter(|_| !new.patch.removed.contains(key));
        let mut found = Handovers {
            call,
            version: patched.or(current).cloned(),
            is_certain: true,
            is_possible: false,
            types: FxHashMap::default(),
        };
        let at = checkpoint.filter(|_| index == 0).map(|at| at as usize);
        // Loops are numbered in the order of the source, so those before the outermost that it is in are over.
        for frame_loop in frame.loops().last().unwrap_or(0)..old.loops.len() {
            let (boxes, planner) = (
                found.call.boxes.borrow(),
                std::cell::RefCell::new(&mut *planner),
            );
            let fits =
                |place: usize, ty: &Key| planner.borrow_mut().is_convertible(&boxes[place].ty, ty);
            let possible = found
                .version
                .as_ref()
                .and_then(|version| Some((version, handover(old, frame_loop, version, fits)?)));
            found.is_possible |=
                possible.is_some() && frame.loops().any(|inside| inside == frame_loop);
            match possible.filter(|_| at.is_none_or(|at| at == frame_loop)) {
                Some((version, way)) => {
                    found
                        .types
                        .extend(way.carried.iter().map(|&(local, place)| {
                            (place, version.part(way.part).locals[local].ty.clone())
                        }))
                }
                None => found.is_certain &= at.is_some_and(|at| at != frame_loop),
            }
        }
        if !found.is_certain {
            found.types.clear();
        }
        all.insert(index, found);
    }
    all
}

/// Adds the functions that are, or are about to be, retired and whose code uses something that has changed.
pub(super) fn add_retired_users(program: &Program, patch: &Patch, changed: &mut FxHashSet<Key>) {
    let removed: FxHashSet<&Key> = patch.removed.iter().collect();
    let revived: FxHashSet<&Key> = patch
        .code
        .units
        .iter()
        .map(|unit| &unit.description.key)
        .collect();
    let is_retired = |cell: &&crate::code::Cell| {
        (cell.is_retired || removed.contains(&cell.key)) && !revived.contains(&cell.key)
    };
    let mut retired: Vec<_> = program
        .cells
        .iter()
        .filter(is_retired)
        .filter_map(|cell| cell.code.as_ref().filter(|code| code.1 == 0))
        .collect();
    loop {
        let is_user = |code: &mut &(Arc<Version>, usize)| {
            code.0
                .unit
                .description
                .uses
                .iter()
                .any(|key| changed.contains(key))
        };
        let users: Vec<Key> = retired
            .extract_if(.., is_user)
            .map(|code| code.0.key().clone())
            .collect();
        if users.is_empty() {
            return;
        }
        changed.extend(users);
    }
}

fn first_use<'a>(version: &'a Version, uses: UseSet, changed: &FxHashSet<Key>) -> Option<&'a Key> {
    let used = version
        .unit
        .description
        .uses
        .iter()
        .enumerate()
        .filter(|(index, key)| {
            uses >> (*index).min(UseSet::BITS as usize - 1) & 1 != 0 && changed.contains(*key)
        });
    // A type is the most telling thing to name.
    used.map(|entry| entry.1).min_by_key(|key| {
        (
            key.starts_with("global ") || key.contains(" (Fn "),
            key.len(),
        )
    })
}

/// A call in progress, and the version that will take it over.
type Promise = (Rc<Call>, Arc<Version>);

/// Gives the calls that must be taken over at their next checkpoint, unless a frame stands in the way.
pub(super) fn check(
    program: &Program,
    frames: &[Frame],
    handovers: &FxHashMap<usize, Handovers>,
    checkpoint: Option<u32>,
    changed: &FxHashSet<Key>,
    is_alone: bool,
) -> Result<Vec<Promise>, Obstruction> {
    let any_type = || {
        changed
            .iter()
            .min_by_key(|key| (!program.types.contains_key(*key), key.len(), *key))
    };
    let (mut promises, mut outermost) = (Vec::new(), None);
    for (index, frame) in frames.iter().enumerate() {
        let way = handovers.get(&index);
        let is_certain = way.is_none_or(|way| way.is_certain);
        let uses = match (checkpoint.filter(|_| index == 0), is_certain) {
            (_, false) => UseSet::MAX,
            (Some(_), true) => 0,
            (None, true) => frame.at().1,
        };
        let has_promise = way.is_some_and(|way| way.call.successor.borrow().is_some());
        let obstacle = match first_use(frame.version, uses, changed) {
            Some(key) if is_certain => Some((key, "still uses it")),
            Some(key) => Some((
                key,
                "uses it, and its frame loop cannot be resumed: the locals, defers or loops around it have changed",
            )),
            None if frame.at().has(SiteDescription::HOLDS_ADDRESS) => any_type().map(|key| {
                (
                    key,
                    "is in the middle of an expression that may point into its values",
                )
            }),
            None => any_type()
                .filter(|_| has_promise && !is_certain)
                .map(|key| (key, "has yet to take an earlier save")),
        };
        outermost = obstacle.map(|obstacle| (index, obstacle)).or(outermost);
        promises.extend(
            way.filter(|way| way.is_certain)
                .and_then(|way| Some((way.call.clone(), way.version.clone()?))),
        );
    }
    let name = |key: &Key| {
        program.types.get(key).map_or_else(
            || split_key(key).map_or(&**key, |parts| parts.0).to_string(),
            |ty| ty.name.clone(),
        )
    };
    let in_loop =
        |frames: &[Frame]| checkpoint.is_none() && frames.iter().any(|frame| frame.at().3 != 0);
    match outermost {
        Some((index, _)) if in_loop(&frames[index + 1..]) => Err(Obstruction::Wait),
        Some((index, _))
            if (checkpoint.is_none() || index == 0)
                && handovers.get(&index).is_some_and(|way| way.is_possible) =>
        {
            Err(Obstruction::Wait)
        }
        Some((index, (key, why))) => Err(Obstruction::Refused(refusal(
            key,
            format!(
                "`{}` cannot change now: `{}` is running and {why}",
                name(key),
                frames[index].version.unit.name
            ),
        ))),
        None if is_alone => Ok(promises),
        None if in_loop(frames) => Err(Obstruction::Wait),
        None => Err(Obstruction::Refused(
            any_type()
                .map(|key| {
                    refusal(
                        key,
                        format!(
                            "`{}` cannot change now: a callback is running on another thread",
                            name(key)
                        ),
                    )
                })
                .unwrap_or_default(),
        )),
    }
}

/// The locals of every frame. Those that are in no scope count only if something points at them.
pub(super) fn roots(
    thread: Thread,
    planner: &mut Planner,
    frames: &[Frame],
    handovers: &FxHashMap<usize, Handovers>,
) -> Vec<Span> {
    let mut spans = Vec::new();
    let mut span = |start: usize, ty: &Key, wanted: Option<&Key>, owner: Owner, is_live: bool| {
        let own = planner.pair(ty, ty);
        let pair = wanted
            .map(|wanted| planner.pair(ty, wanted))
            .or_else(|| planner.successor(ty))
            .unwrap_or(own);
        Span {
            is_live,
            ..Span::new(
                start,
                1,
                planner.plans[pair].old.size as usize,
                ty.clone(),
                owner,
                Some(pair),
            )
        }
    };
    for (index, frame) in frames.iter().enumerate() {
        let (part, way) = (frame.description(), handovers.get(&index));
        let in_scope: Vec<usize> = part.in_scope(frame.at().0).collect();
        for (local, description) in part.locals.iter().enumerate() {
            let (is_live, stack) = (in_scope.contains(&local), |is_borrowed| Owner::Stack {
                local: local_identity(frame, local),
                function: frame.version.unit.name.clone(),
                is_borrowed,
            });
            match (description.home, way) {
                (Home::Boxed(place), Some(way)) => {
                    let (place, boxes) = (place as usize, way.call.boxes.borrow());
                    let wanted = way.types.get(&place);
                    spans.push(span(
                        boxes[place].storage.address(),
                        &boxes[place].ty,
                        wanted,
                        Owner::Boxed(way.call.clone(), false, place),
                        is_live || wanted.is_some(),
                    ));
                }
                _ if is_outdated(frame, local) || !is_live && description.name != "%temporary" => {}
                (Home::Record(offset), _) => spans.push(span(
                    frame.record + offset as usize,
                    &description.ty,
                    None,
                    stack(false),
                    is_live,
                )),
                (Home::Indirect(offset), _) => spans.push(span(
                    thread.memory.read(frame.record + offset as usize),
                    &description.ty,
                    None,
                    stack(true),
                    true,
                )),
                (Home::Boxed(_), None) => {}
            }
        }
        for (way, (place, boxed)) in way.iter().flat_map(|way| {
            way.call
                .leftovers
                .borrow()
                .iter()
                .map(|boxed| (boxed.storage.address(), boxed.ty.clone()))
                .enumerate()
                .map(|entry| (*way, entry))
                .collect::<Vec<_>>()
        }) {
            spans.push(span(
                boxed.0,
                &boxed.1,
                None,
                Owner::Boxed(way.call.clone(), true, place),
                false,
            ));
        }
    }
    spans
}
