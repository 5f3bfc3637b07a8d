//! Calls that have frame loops: their boxed locals, and handing them over to newer code.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use flan_protocol::abi::Activation;
use flan_protocol::tables::{Home, LoopDescription, PartDescription, Role};
use flan_protocol::{Key, offset};

use super::{ModuleId, Program, Version, program};
use crate::memory::Storage;
use crate::thread::{Frame, Thread};

pub struct Boxed {
    pub storage: Storage,
    pub ty: Key,
}

/// One call of a function with frame loops.
pub struct Call {
    /// The record that the body's own follows.
    parent: usize,
    /// The `Activation` that the body is given.
    activation: Storage,
    /// The address of each box, where the body can see them.
    table: RefCell<Storage>,
    pub boxes: RefCell<Vec<Boxed>>,
    /// The temporaries of earlier versions, which carried locals may still view.
    pub leftovers: RefCell<Vec<Boxed>>,
    code: Cell<usize>,
    next: Cell<Option<usize>>,
    /// A migration has happened under this version, which must therefore not get past its next checkpoint.
    pub successor: RefCell<Option<Arc<Version>>>,
}

thread_local! {
    static CALLS: RefCell<Vec<Rc<Call>>> = const { RefCell::new(Vec::new()) };
}

/// The call that a frame of a resumable body belongs to.
pub fn call_of(thread: Thread, frame: &Frame) -> Option<Rc<Call>> {
    let parent: usize = thread
        .memory
        .read(frame.record + offset!(FrameRecord.parent) as usize);
    let is_own =
        |call: &&Rc<Call>| call.parent == parent && frame.description().role == Role::Resumable;
    CALLS.with_borrow(|calls| calls.iter().rfind(is_own).cloned())
}

/// The modules that calls have been promised.
pub fn successors() -> Vec<ModuleId> {
    CALLS.with_borrow(|calls| {
        calls
            .iter()
            .filter_map(|call| Some(call.successor.borrow().as_ref()?.module))
            .collect()
    })
}

pub fn depth() -> usize {
    CALLS.with_borrow(Vec::len)
}

/// Forgets the calls that a fault has ended.
pub fn abandon(depth: usize) {
    CALLS.with_borrow_mut(|calls| calls.truncate(depth));
}

fn boxed_locals(part: &PartDescription) -> impl Iterator<Item = (usize, usize)> {
    part.locals.iter().enumerate().filter_map(|(index, local)| {
        if let Home::Boxed(place) = local.home {
            Some((index, place as usize))
        } else {
            None
        }
    })
}

impl Call {
    /// Makes a box for each boxed local of `part`, or takes the one that `carried` gives for that local.
    fn fill_boxes(
        &self,
        thread: Thread,
        program: &Program,
        part: &PartDescription,
        mut carried: impl FnMut(usize) -> Option<Boxed>,
    ) {
        let mut boxes: Vec<Boxed> = Vec::new();
        for (index, place) in boxed_locals(part) {
            let ty = part.locals[index].ty.clone();
            let fresh = || Boxed {
                storage: Storage::small(program.types.get(&ty).map_or(0, |ty| ty.size as usize)),
                ty: ty.clone(),
            };
            boxes.resize_with(boxes.len().max(place + 1), || Boxed {
                storage: Storage::small(0),
                ty: "Unit".into(),
            });
            boxes[place] = Boxed {
                ty: ty.clone(),
                ..carried(index).unwrap_or_else(fresh)
            };
        }
        *self.table.borrow_mut() = Storage::small(8 * boxes.len());
        *self.boxes.borrow_mut() = boxes;
        self.publish_boxes(thread);
    }

    /// Tells the body where the boxes now are.
    pub fn publish_boxes(&self, thread: Thread) {
        let table = self.table.borrow().address();
        self.boxes
            .borrow()
            .iter()
            .enumerate()
            .for_each(|(index, boxed)| {
                thread
                    .memory
                    .write(table + 8 * index, boxed.storage.address())
            });
        self.set(thread, offset!(Activation.boxes), table);
    }

    fn set(&self, thread: Thread, field: u32, value: usize) {
        thread
            .memory
            .write(self.activation.address() + field as usize, value);
    }
}

/// The fastest code there is for a part.
fn best_code(program: &Program, version: &Version, part: usize) -> usize {
    let cell = program.cells.get(version.key()).filter(|cell| {
        cell.version()
            .is_some_and(|current| std::ptr::eq(&**current, version))
    });
    cell.and_then(|cell| cell.optimised.as_ref())
        .map_or(version.code[part], |optimised| optimised.1[part])
}

/// Runs the body whose site table is `sites`, and then each newer version that takes over from it.
pub fn run(thread: Thread, sites: usize, arguments: usize, result: usize) {
    let (version, part) = Version::of_table(thread.memory, sites);
    let (boxes, leftovers, code, next, successor) = Default::default();
    let (activation, table) = (
        Storage::small(size_of::<Activation>()),
        RefCell::new(Storage::small(0)),
    );
    let call = Rc::new(Call {
        parent: thread.top(),
        activation,
        table,
        boxes,
        leftovers,
        code,
        next,
        successor,
    });
    call.set(thread, offset!(Activation.arguments), arguments);
    call.set(thread, offset!(Activation.result), result);
    {
        let program = program();
        call.fill_boxes(thread, &program, version.part(part), |_| None);
        call.next.set(Some(best_code(&program, version, part)));
    }
    CALLS.with_borrow_mut(|calls| calls.push(call.clone()));
    while let Some(code) = call.next.take() {
        call.code.set(code);
        thread.call(code, [call.activation.address(), 0, 0]);
    }
    CALLS.with_borrow_mut(Vec::pop);
}

/// How a call goes on in another version of its function.
pub struct Handover {
    pub part: usize,
    pub frame_loop: usize,
    /// Each local of the new version, and the box that holds its value.
    pub carried: Vec<(usize, usize)>,
}

/// The loop of `new` that stands where `old`'s loop does: among loops of its sort, by position if there are as many
/// as before, and otherwise by its test.
fn matching_loop(old: &PartDescription, index: usize, new: &PartDescription) -> Option<usize> {
    let own = &old.loops[index];
    let outer = own.outer.map_or(Some(None), |outer| {
        matching_loop(old, outer as usize, new).map(|found| Some(found as u32))
    })?;
    let siblings = |part: &PartDescription,
                    outer: Option<u32>,
                    fits: &dyn Fn(&LoopDescription) -> bool|
     -> Vec<usize> {
        (0..part.loops.len())
            .filter(|&other| part.loops[other].outer == outer && fits(&part.loops[other]))
            .collect()
    };
    let sorts: [&dyn Fn(&LoopDescription) -> bool; 3] = [
        &|other| other.test == own.test,
        &|other| other.has_boundary == own.has_boundary,
        &|_| true,
    ];
    sorts.into_iter().find_map(|fits| {
        let (before, after) = (siblings(old, own.outer, fits), siblings(new, outer, fits));
        (before.len() == after.len())
            .then(|| Some(after[before.iter().position(|&other| other == index)?]))?
    })
}

/// How `new` can take over at a loop of `old`, if it has that loop and needs no local that `old` lacks.
pub fn handover(
    old: &PartDescription,
    index: usize,
    new: &Version,
    fits: impl Fn(usize, &Key) -> bool,
) -> Option<Handover> {
    let part = new
        .unit
        .description
        .parts
        .iter()
        .position(|part| part.role == Role::Resumable)?;
    let new = new.part(part);
    let frame_loop = matching_loop(old, index, new)
        .filter(|&found| new.loops[found].defers == old.loops[index].defers)?;
    let mut offered: Vec<usize> = old.in_scope(old.loops[index].scope).collect();
    // Locals of one name pair off from the innermost.
    let carry = |local: usize| {
        let source = offered.remove(
            offered
                .iter()
                .position(|&source| old.locals[source].name == new.locals[local].name)?,
        );
        let Home::Boxed(place) = old.locals[source].home else {
            return None;
        };
        fits(place as usize, &new.locals[local].ty).then_some((local, place as usize))
    };
    Some(Handover {
        part,
        frame_loop,
        carried: new
            .in_scope(new.loops[frame_loop].scope)
            .map(carry)
            .collect::<Option<_>>()?,
    })
}

fn exact_handover(
    call: &Call,
    old: &PartDescription,
    index: usize,
    new: &Version,
) -> Option<Handover> {
    handover(old, index, new, |place, ty| {
        crate::migrate::is_same_type(&call.boxes.borrow()[place].ty, ty)
    })
}

/// Whether everything that is new in `new` will take effect in a running frame.
pub fn takes_over_whole(thread: Thread, frame: &Frame, new: &Version) -> bool {
    let (old, Some(call)) = (frame.description(), call_of(thread, frame)) else {
        return false;
    };
    let outermost = frame
        .loops()
        .last()
        .and_then(|index| Some((index, exact_handover(&call, old, index, new)?)));
    outermost.is_some_and(|(index, found)| {
        new.part(found.part).loops[found.frame_loop].before == old.loops[index].before
    })
}

/// At a checkpoint of the innermost frame: says whether it is to return, for other code to take over.
pub fn take_over(thread: Thread, index: usize, test: usize) -> bool {
    let Some((frame, call)) = thread
        .innermost()
        .and_then(|frame| Some((frame, call_of(thread, &frame)?)))
    else {
        return false;
    };
    let (program, old) = (program(), frame.description());
    let newest = program.cells.newest(frame.version.key()).cloned();
    let promised = call.successor.take();
    let is_current = newest
        .as_ref()
        .is_some_and(|newest| std::ptr::eq(&**newest, frame.version));
    if is_current && !crate::jobs::has_waiting_patch() && depth() == 1 {
        frame.version.set_checkpoints(false);
    }
    if is_current
        && promised.is_none()
        && best_code(&program, frame.version, frame.part) == call.code.get()
    {
        return false;
    }
    let found = newest
        .into_iter()
        .chain(promised)
        .find_map(|new| Some((exact_handover(&call, old, index, &new)?, new)));
    let Some((handover, new)) = found else {
        return false;
    };
    let mut boxes: Vec<Option<Boxed>> = call.boxes.take().into_iter().map(Some).collect();
    call.fill_boxes(thread, &program, new.part(handover.part), |local| {
        boxes[handover.carried.iter().find(|pair| pair.0 == local)?.1].take()
    });
    // A local that is gone from the source may still be pointed at by one that is not.
    let in_scope: Vec<usize> = old.in_scope(old.loops[index].scope).collect();
    let lasting = boxed_locals(old)
        .filter(|(local, _)| in_scope.contains(local) || old.locals[*local].name == "%temporary");
    let is_set = |boxed: &Boxed| {
        thread
            .memory
            .slice::<u8>(boxed.storage.address(), boxed.storage.size)
            .iter()
            .any(|&byte| byte != 0)
    };
    // A version that was entered at a loop never made the temporaries before it.
    let ran_from_top = thread
        .memory
        .read::<usize>(call.activation.address() + offset!(Activation.entry) as usize)
        == 0;
    let kept = lasting.filter_map(|(local, place)| {
        boxes[place]
            .take()
            .filter(|boxed| ran_from_top || in_scope.contains(&local) || is_set(boxed))
    });
    call.leftovers.borrow_mut().extend(kept.collect::<Vec<_>>());
    call.set(thread, offset!(Activation.entry), handover.frame_loop + 1);
    call.set(thread, offset!(Activation.test), test);
    call.next
        .set(Some(best_code(&program, &new, handover.part)));
    true
}
