//! Calls that have frame loops: their boxed locals, and handing them over to newer code.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use flan_abi::units::{Home, LocalOrigin, LoopDescription, PartDescription, Role};
use flan_abi::{Activation, LEAVE_WAIT, offset};

use super::{Declared, Frame, ModuleId, Program, Types, Version, program};
use crate::heap::{Owned, TypeId};
use crate::sys::memory::Storage;
use crate::world::Thread;

pub struct Boxed {
    pub storage: Owned,
    pub ty: TypeId,
}

/// One call of a function with frame loops.
pub struct Call {
    /// The record that the body's own follows.
    parent: usize,
    /// The address of the call before it in its context, or 0.
    outer: usize,
    /// The last of its version's requests for a checkpoint that it has answered.
    heard: Cell<u64>,
    /// The `Activation` that the body is given.
    activation: Storage,
    /// The address of each box, where the body can see them.
    table: RefCell<Storage>,
    pub boxes: RefCell<Vec<Boxed>>,
    /// The temporaries of earlier versions, which carried locals may still view.
    pub leftovers: RefCell<Vec<Boxed>>,
    code: Cell<usize>,
    /// The version and the code that are to run it next.
    next: Cell<Option<(Arc<Version>, usize)>>,
    /// A migration has happened under this version, which must therefore not get past its next checkpoint.
    pub successor: RefCell<Option<Arc<Version>>>,
    /// The save whose new code before the loop this call has not run.
    pub skipped_in: Cell<Option<u64>>,
    /// The hash of the code that it did run before the loop, once another version has taken it over.
    ran_before: Cell<Option<u64>>,
}

/// Those of one context, innermost first. Each is on the stack, in [`run`].
fn calls<'a>(thread: Thread) -> impl Iterator<Item = &'a Rc<Call>> {
    let at = move |address: usize| (address != 0).then(|| thread.memory.get::<Rc<Call>>(address));
    std::iter::successors(at(thread.get(offset!(Context.calls))), move |call| {
        at(call.outer)
    })
}

/// The call that a frame of a resumable body belongs to.
pub fn call_of(frame: &Frame) -> Option<Rc<Call>> {
    if !matches!(frame.description().role, Role::Resumable(_)) {
        return None;
    }
    let parent = frame.record + offset!(FrameRecord.parent) as usize;
    let parent: usize = frame.thread.memory.read(parent);
    calls(frame.thread)
        .find(|call| call.parent == parent)
        .cloned()
}

/// The modules that a thread's calls have been promised.
pub(super) fn successors(thread: Thread) -> Vec<ModuleId> {
    let promised = |call: &Rc<Call>| Some(call.successor.borrow().as_ref()?.module);
    let all = thread
        .entries()
        .into_iter()
        .flat_map(|entry| calls(thread.within(&entry)));
    all.filter_map(promised).collect()
}

/// For frames that are about to be given up, so that their versions do not wait for them.
pub fn abandon(frames: &[Frame]) {
    for frame in frames {
        if let Some(call) = call_of(frame) {
            frame.version.remove_caller(call.heard.get());
        }
    }
}

/// If the innermost frame is in a wait that can be made again, and is wanted at its checkpoint, sends it there.
#[inline]
pub fn leave_wait(thread: Thread) {
    if thread.get(offset!(Context.pinned)) != 0
        && !thread.is_transferring()
        && let Some(frame) = super::innermost(thread)
        && frame.at().is_wait
        && let Some(call) = calls(thread).next()
        && frame.version.has_news(call.heard.get())
    {
        thread.transfer(frame.record + LEAVE_WAIT);
    }
}

/// A local, and the box that holds it.
#[derive(Clone, Copy)]
pub struct Carried {
    pub local: usize,
    pub place: usize,
}

fn boxed_locals(part: &PartDescription) -> impl Iterator<Item = Carried> {
    let locals = part.locals.iter().enumerate();
    locals.filter_map(|(local, description)| match description.home {
        Home::Boxed(place) => Some(Carried {
            local,
            place: place as usize,
        }),
        Home::Record(_) | Home::Indirect(_) | Home::OnHeap(_) => None,
    })
}

impl Call {
    /// Makes a box for each boxed local of a part, or takes the one that `carried` gives for that local.
    fn fill_boxes(
        &self,
        thread: Thread,
        program: &Program,
        (version, part): (&Version, usize),
        mut carried: impl FnMut(usize) -> Option<Boxed>,
    ) {
        let site = version.start_of(part).id();
        let fresh = |ty: TypeId| {
            let storage = Owned::boxed(site, ty, program.types[ty].size);
            Boxed { storage, ty }
        };
        let mut boxes: Vec<Boxed> = Vec::new();
        for Carried { local, place } in boxed_locals(version.part(part)) {
            let ty = version.links.locals[part][local].ty;
            boxes.resize_with(boxes.len().max(place + 1), || fresh(Types::UNIT));
            boxes[place] = carried(local).unwrap_or_else(|| fresh(ty));
        }
        *self.table.borrow_mut() = Storage::small(8 * boxes.len());
        *self.boxes.borrow_mut() = boxes;
        self.publish_boxes(thread);
    }

    /// Tells the body where the boxes now are.
    pub fn publish_boxes(&self, thread: Thread) {
        let table = self.table.borrow().address();
        for (index, boxed) in self.boxes.borrow().iter().enumerate() {
            let address = boxed.storage.address();
            thread.memory.write(table + 8 * index, address);
        }
        self.set(thread, offset!(Activation.boxes), table);
    }

    fn get(&self, thread: Thread, field: u32) -> usize {
        let address = self.activation.address() + field as usize;
        thread.memory.read(address)
    }

    fn set(&self, thread: Thread, field: u32, value: usize) {
        let address = self.activation.address() + field as usize;
        thread.memory.write(address, value);
    }

    /// How `new` can take over with the boxes as they are.
    fn exact_handover(&self, frame: &Frame, at: usize, new: &Version) -> Option<Handover> {
        let boxes = self.boxes.borrow();
        handover(frame, at, new, |place, wanted| boxes[place].ty == wanted.ty)
    }
}

/// Runs the body whose site table is `sites`, and then each newer version that takes over from it.
pub fn run(thread: Thread, sites: usize, arguments: usize, result: usize) {
    let (version, part) = Version::of_table(thread.memory, sites);
    let call = Rc::new(Call {
        parent: thread.top(),
        outer: thread.get(offset!(Context.calls)),
        heard: Cell::new(0),
        activation: Storage::small(size_of::<Activation>()),
        table: RefCell::new(Storage::small(0)),
        boxes: RefCell::default(),
        leftovers: RefCell::default(),
        code: Cell::new(0),
        next: Cell::new(None),
        successor: RefCell::new(None),
        skipped_in: Cell::new(None),
        ran_before: Cell::new(None),
    });
    call.set(thread, offset!(Activation.arguments), arguments);
    call.set(thread, offset!(Activation.result), result);
    let program = program();
    call.fill_boxes(thread, &program, (version, part), |_| None);
    let mut code = program.best_code(version, part);
    drop(program);
    thread.set(offset!(Context.calls), &raw const call as usize);
    let mut successor: Option<Arc<Version>> = None;
    loop {
        let running = successor.as_deref().unwrap_or(version);
        call.code.set(code);
        call.heard.set(running.add_caller());
        thread.call(code, [call.activation.address(), 0, 0]);
        running.remove_caller(call.heard.get());
        let Some((next, next_code)) = call.next.take() else {
            break;
        };
        successor = Some(next);
        code = next_code;
    }
    thread.set(offset!(Context.calls), call.outer);
}

/// How a call goes on in another version of its function.
pub struct Handover {
    pub part: usize,
    pub frame_loop: usize,
    /// Each local of the new version, with the old box that holds its value.
    pub carried: Vec<Carried>,
}

/// The loop of `new` that stands where `old`'s loop does: among loops of its sort, by position if there are as many
/// as before, and otherwise by its test.
fn matching_loop(old: &PartDescription, index: usize, new: &PartDescription) -> Option<usize> {
    let own = &old.loops[index];
    let outer = match own.outer {
        Some(outer) => Some(matching_loop(old, outer as usize, new)? as u32),
        None => None,
    };
    let sorts: [&dyn Fn(&LoopDescription) -> bool; 3] = [
        &|other| other.test == own.test,
        &|other| other.has_boundary == own.has_boundary,
        &|_| true,
    ];
    for is_of_sort in sorts {
        let siblings = |part: &PartDescription, outer: Option<u32>| -> Vec<usize> {
            let fits = |&index: &usize| {
                let other = &part.loops[index];
                other.outer == outer && other.is_wait == own.is_wait && is_of_sort(other)
            };
            (0..part.loops.len()).filter(fits).collect()
        };
        let before = siblings(old, own.outer);
        let after = siblings(new, outer);
        if before.len() == after.len() {
            return Some(after[before.iter().position(|&other| other == index)?]);
        }
    }
    None
}

/// How `new` can take over at a loop of a frame, if it has that loop and needs no local that the frame lacks. `fits` says
/// whether what is in a box can be a local of some type.
pub fn handover(
    frame: &Frame,
    index: usize,
    new: &Version,
    mut fits: impl FnMut(usize, &Declared) -> bool,
) -> Option<Handover> {
    let part = new.resumable_part(frame.cell())?;
    let description = new.part(part);
    let old = frame.description();
    let is_same_code = new.links.meaning == frame.version.links.meaning;
    let frame_loop = if is_same_code {
        index
    } else {
        matching_loop(old, index, description)?
    };
    if description.loops[frame_loop].defers != old.loops[index].defers {
        return None;
    }
    let mut offered: Vec<usize> = old.in_scope(old.loops[index].scope).collect();
    let mut carried = Vec::new();
    // Locals of one name pair off from the innermost.
    for local in description.in_scope(description.loops[frame_loop].scope) {
        let wanted = &description.locals[local];
        let is_namesake = |&source: &usize| {
            if is_same_code {
                return source == local;
            }
            let offered = &old.locals[source];
            frame.version.local_identity(&offered.name) == new.local_identity(&wanted.name)
                && offered.origin == wanted.origin
        };
        let source = offered.remove(offered.iter().position(is_namesake)?);
        let Home::Boxed(place) = old.locals[source].home else {
            return None;
        };
        let place = place as usize;
        if !fits(place, &new.links.locals[part][local]) {
            return None;
        }
        carried.push(Carried { local, place });
    }
    Some(Handover {
        part,
        frame_loop,
        carried,
    })
}

/// Whether everything that is new in `new` will take effect in a running frame.
pub fn takes_over_whole(frame: &Frame, new: &Version) -> bool {
    let old = frame.description();
    let (Some(call), Some(outermost)) = (call_of(frame), frame.loops().last()) else {
        return false;
    };
    call.exact_handover(frame, outermost, new)
        .is_some_and(|way| {
            let before = new.part(way.part).loops[way.frame_loop].before;
            before == old.loops[outermost].before || Some(before) == call.ran_before.get()
        })
}

/// At a checkpoint of the innermost frame: says whether it is to return, for other code to take over.
pub fn take_over(thread: Thread, index: usize, test: usize, is_awaited: bool) -> bool {
    let Some(frame) = super::innermost(thread) else {
        return false;
    };
    let Some(call) = call_of(&frame) else {
        return false;
    };
    let program = program();
    let old = frame.description();
    let newest = program.cells.newest(frame.cell()).cloned();
    let promised = call.successor.take();
    let is_newest = (newest.as_deref()).is_some_and(|newest| std::ptr::eq(newest, frame.version));
    call.heard.set(
        frame
            .version
            .hear(call.heard.get(), is_newest && !is_awaited),
    );
    let has_best_code = program.best_code(frame.version, frame.part) == call.code.get();
    if is_newest && promised.is_none() && has_best_code {
        return false;
    }
    let mut candidates = newest.into_iter().chain(promised);
    let found = candidates.find_map(|new| Some((call.exact_handover(&frame, index, &new)?, new)));
    let Some((handover, new)) = found else {
        return false;
    };
    if new.links.meaning != frame.version.links.meaning && !takes_over_whole(&frame, &new) {
        call.skipped_in.set(Some(program.manifest.saves));
        let before = frame
            .loops()
            .last()
            .map(|outermost| old.loops[outermost].before);
        call.ran_before.set(call.ran_before.get().or(before));
    }
    let mut boxes: Vec<Option<Boxed>> = call.boxes.take().into_iter().map(Some).collect();
    call.fill_boxes(thread, &program, (&new, handover.part), |local| {
        let carried = handover.carried.iter().find(|own| own.local == local)?;
        boxes[carried.place].take()
    });
    keep_leftovers(thread, &call, old, index, boxes);
    call.set(thread, offset!(Activation.entry), handover.frame_loop + 1);
    call.set(thread, offset!(Activation.test), test);
    let code = program.best_code(&new, handover.part);
    call.next.set(Some((new, code)));
    true
}

/// A local that is gone from the source may still be pointed at by one that is not.
fn keep_leftovers(
    thread: Thread,
    call: &Call,
    old: &PartDescription,
    frame_loop: usize,
    mut boxes: Vec<Option<Boxed>>,
) {
    let in_scope: Vec<usize> = old.in_scope(old.loops[frame_loop].scope).collect();
    // A version that was entered at a loop never made the temporaries before it.
    let ran_from_top = call.get(thread, offset!(Activation.entry)) == 0;
    for Carried { local, place } in boxed_locals(old) {
        let Some(boxed) = boxes[place].take() else {
            continue;
        };
        let is_made_temporary = old.locals[local].origin == LocalOrigin::Temporary
            && (ran_from_top || !boxed.storage.is_zero(thread.memory));
        if in_scope.contains(&local) || is_made_temporary {
            call.leftovers.borrow_mut().push(boxed);
        }
    }
}
