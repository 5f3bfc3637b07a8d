//! What calls in progress mean for a migration: whether they obstruct it, and which new code takes them over.

use std::rc::Rc;
use std::sync::Arc;

use flan_abi::units::UseSet;
use flan_wire::outcome::{Refusal, Subject};
use rustc_hash::{FxHashMap, FxHashSet};

use super::conversions::{Conversions, Op, Pair};
use super::obstacle::{question, type_subject};
use super::{Delay, Moment, Obstruction};
use crate::code::resume::{Call, call_of, handover};
use crate::code::{Declared, Dependency, Frame, Stage, Version};
use crate::world::Purpose;

/// How the newest version of its function can take over a frame.
pub(super) struct Takeover {
    pub call: Rc<Call>,
    version: Option<Arc<Version>>,
    /// At whichever checkpoint the frame reaches next.
    is_certain: bool,
    /// At one of the loops that it is in.
    is_possible: bool,
    /// What becomes of each box.
    pub pairs: FxHashMap<usize, Pair>,
}

/// By frame, for those that have boxes.
pub(super) type Handovers = FxHashMap<usize, Takeover>;

/// A call in progress, and the version that must take it over at its next checkpoint.
pub(super) struct Promise {
    call: Rc<Call>,
    version: Arc<Version>,
}

impl Promise {
    pub fn make(self) {
        *self.call.successor.borrow_mut() = Some(self.version);
    }
}

pub(super) fn handovers(conversions: &mut Conversions, moment: Moment) -> Handovers {
    let mut all = Handovers::default();
    for (index, frame) in moment.frames.iter().enumerate() {
        if let Some(call) = call_of(frame) {
            let checkpoint = frame.checkpoint().map(|at| at as usize);
            all.insert(index, takeover(conversions, frame, call, checkpoint));
        }
    }
    all
}

fn takeover(
    conversions: &mut Conversions,
    frame: &Frame,
    call: Rc<Call>,
    checkpoint: Option<usize>,
) -> Takeover {
    let old = frame.description();
    let version = conversions.stage.newest(frame.cell()).cloned();
    let mut found = Takeover {
        call: call.clone(),
        version: version.clone(),
        is_certain: true,
        is_possible: false,
        pairs: FxHashMap::default(),
    };
    let boxes = call.boxes.borrow();
    // Loops are numbered in the order of the source, so those before the outermost that it is in are over.
    for frame_loop in frame.loops().last().unwrap_or(0)..old.loops.len() {
        if old.loops[frame_loop].is_wait && checkpoint != Some(frame_loop) {
            continue;
        }
        let fits = |place: usize, ty: &Declared| conversions.is_convertible(boxes[place].ty, ty);
        let way =
            (version.as_ref()).and_then(|new| Some((new, handover(frame, frame_loop, new, fits)?)));
        found.is_possible |= way.is_some() && frame.loops().any(|inside| inside == frame_loop);
        if checkpoint.is_some_and(|at| at != frame_loop) {
            continue;
        }
        let Some((new, way)) = way else {
            found.is_certain = false;
            continue;
        };
        for carried in way.carried {
            let wanted = &new.links.locals[way.part][carried.local];
            let pair = conversions.pair_to(boxes[carried.place].ty, wanted);
            found.pairs.insert(carried.place, pair);
        }
    }
    if !found.is_certain {
        found.pairs.clear();
    }
    found
}

/// Adds the functions that are, or are about to be, retired and whose code uses something that has changed.
pub(super) fn add_retired_users(stage: &Stage, changed: &mut FxHashSet<Dependency>) {
    let mut retired = stage.retired();
    loop {
        let is_user = |id: &mut _| {
            let Some(code) = &stage.program.cells[*id].code else {
                return false;
            };
            let mut used = code.version.dependencies(code.version.uses_of(code.part));
            used.any(|dependency| changed.contains(&dependency))
        };
        let users: Vec<_> = retired.extract_if(.., is_user).collect();
        if users.is_empty() {
            break;
        }
        changed.extend(users.into_iter().map(Dependency::Cell));
    }
}

/// Why a frame stands in the way.
struct Hindrance {
    frame: usize,
    subject: Dependency,
    why: &'static str,
    /// Its frame loop cannot be resumed, so no wait will help.
    is_for_good: bool,
}

fn hindrance(
    conversions: &Conversions,
    moment: Moment,
    index: usize,
    way: Option<&Takeover>,
    changed: &FxHashSet<Dependency>,
    any_change: Dependency,
) -> Option<Hindrance> {
    let frame = &moment.frames[index];
    let is_at_checkpoint = frame.checkpoint().is_some();
    let is_certain = way.is_none_or(|way| way.is_certain);
    let uses = if !is_certain {
        UseSet::MAX
    } else if is_at_checkpoint {
        0
    } else {
        frame.at().uses
    };
    let used = frame.version.dependencies(uses);
    // A type is the most telling thing to name, and comes first.
    let used = used.filter(|used| changed.contains(used)).min();
    // The code's uses say nothing of a local that gets another type, or that is a table.
    let is_unforeseen = |&pair: &Pair| {
        !conversions.all[pair].is_identity && pair != conversions.own(conversions.all[pair].from)
    };
    let retyped = way.and_then(|way| way.pairs.values().copied().find(is_unforeseen));
    let has_promise = way.is_some_and(|way| way.call.successor.borrow().is_some());
    let (subject, why) = match (used, retyped) {
        (Some(used), _) if is_certain => (used, "still uses it"),
        (Some(used), _) => (
            used,
            "uses it, and its frame loop cannot be resumed: \
             the locals, defers or loops around it have changed",
        ),
        (None, Some(pair)) if !is_at_checkpoint => (
            Dependency::Type(conversions.all[pair].from),
            "holds one in a local",
        ),
        _ if frame.at().holds_address => (
            any_change,
            "is in the middle of an expression that may point into its values",
        ),
        _ if has_promise && !is_certain => (any_change, "has yet to take an earlier save"),
        _ => return None,
    };
    Some(Hindrance {
        frame: index,
        subject,
        why,
        is_for_good: !is_certain
            && used.is_some()
            && way.is_some_and(|way| !way.is_possible)
            && frame.at().frame_loop.is_some(),
    })
}

/// The change that a refusal names when all of them are at fault: one of the user's own types if there is one.
fn any_change(conversions: &Conversions) -> Option<Dependency> {
    let changing = conversions.all.iter().filter(|own| !own.is_identity);
    let first = changing.min_by_key(|own| own.old.key.path().is_none_or(|path| path.is_library()));
    first.map(|own| Dependency::Type(own.from))
}

/// Gives the calls that must be taken over at their next checkpoint, unless a frame stands in the way.
pub(super) fn check(
    conversions: &Conversions,
    moment: Moment,
    handovers: &Handovers,
    changed: &FxHashSet<Dependency>,
) -> Result<Vec<Promise>, Obstruction> {
    let Some(any_change) = any_change(conversions) else {
        return Ok(Vec::new());
    };
    let mut delay = Delay::default();
    let mut first = 0;
    for frames in moment
        .frames
        .chunk_by(|a, b| a.thread.member == b.thread.member)
    {
        let own = first..first + frames.len();
        first = own.end;
        let outermost = own.clone().rev().find_map(|index| {
            hindrance(
                conversions,
                moment,
                index,
                handovers.get(&index),
                changed,
                any_change,
            )
        });
        let Some(hindrance) = outermost else { continue };
        let frame = &moment.frames[hindrance.frame];
        let is_at_checkpoint = frames[0].checkpoint().is_some();
        let outer = &moment.frames[hindrance.frame + 1..own.end];
        let will_loop =
            !is_at_checkpoint && outer.iter().any(|frame| frame.at().frame_loop.is_some());
        let may_be_taken_over = (!is_at_checkpoint || hindrance.frame == own.start)
            && handovers
                .get(&hindrance.frame)
                .is_some_and(|way| way.is_possible);
        let place = conversions.stage.locate(&frame.site().anchor());
        let member = frame.thread.member;
        let thread = if member.is_main() {
            String::new()
        } else {
            format!(" on thread {}", member.id())
        };
        let within = if frame.called_part() == 0 {
            ""
        } else {
            "a `fn` in "
        };
        let why = format!(
            "{within}`{}` is running{thread} at {place} and {}",
            frame.version.unit.name, hindrance.why
        );
        // Any other thread may end.
        let may_end = !member.is_main() && !hindrance.is_for_good;
        if !will_loop && !may_be_taken_over && !may_end {
            return Err(refuse(conversions, hindrance.subject, &why));
        }
        delay.add(frame.thread, || {
            format!(
                "`{}` is waiting to change: {why}",
                name_of(conversions, hindrance.subject)
            )
        });
    }
    for &thread in moment.threads {
        for entry in thread.entries() {
            if let Purpose::Task(kept) = entry.purpose
                && changed.contains(&Dependency::Type(kept))
            {
                let id = thread.member.id();
                delay.add(thread, || {
                    format!("the result of thread {id} is waiting to change until that ends")
                });
            }
        }
    }
    delay.into_result()?;
    let certain = handovers.values().filter(|way| way.is_certain);
    let promise = |way: &Takeover| {
        Some(Promise {
            call: way.call.clone(),
            version: way.version.clone()?,
        })
    };
    Ok(certain.filter_map(promise).collect())
}

fn name_of<'c>(conversions: &'c Conversions, changed: Dependency) -> &'c str {
    let program = conversions.stage.program;
    match changed {
        Dependency::Type(id) => &conversions.all[conversions.own(id)].old.name,
        Dependency::Global(id) => &program.globals[id].name,
        Dependency::Cell(id) => &program.cells[id].label,
    }
}

fn refuse(conversions: &Conversions, changed: Dependency, why: &str) -> Obstruction {
    let program = conversions.stage.program;
    let name = name_of(conversions, changed);
    let subject = match changed {
        Dependency::Type(id) => {
            let own = &conversions.all[conversions.own(id)];
            // If it is only renamed, nothing may be in the way at all.
            let mut doubts = Vec::new();
            for step in &own.steps {
                if let (Op::Ask(guess), Some(path)) = (&step.op, own.new.key.path()) {
                    doubts.push((guess, path));
                }
            }
            if let Some(question) = question(&doubts) {
                return Obstruction::Refused(question);
            }
            type_subject(&own.new.key)
        }
        Dependency::Global(id) => Some(Subject::Definition(program.globals[id].path.clone())),
        Dependency::Cell(id) => {
            let path = program.cells[id].key().and_then(|key| key.path());
            path.cloned().map(Subject::Definition)
        }
    };
    Obstruction::Refused(Box::new(Refusal {
        reason: format!("`{name}` cannot change now: {why}"),
        subject,
        ..Refusal::default()
    }))
}
