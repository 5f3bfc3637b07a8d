//! A suspended program as its user sees it: its frames, their locals, and the ways on from there.

mod mistakes;
mod print;
mod restarts;

use std::sync::atomic::Ordering;

use flan_abi::units::{Home, LocalOrigin};
use flan_wire::manifest::Local;
use flan_wire::messages::{self, Variable};
pub use mistakes::Mistake;
pub use print::Printer;
pub use restarts::{Choice, Restarts, Taken, frame_to_skip, may_abort, may_leave};

use crate::code::{self, Frame, program};
use crate::heap::TypeId;
use crate::world::{Kind, Purpose, Thread, World};

/// A runaway recursion has hundreds of thousands. The innermost and the outermost are the ones that tell.
const SHOWN_INNER_FRAMES: usize = 150;
const SHOWN_OUTER_FRAMES: usize = 50;

/// A local that the user wrote and that can be read.
pub struct VisibleLocal<'a> {
    pub name: &'a str,
    pub ty: TypeId,
    pub address: usize,
}

/// Where the innermost of the user's frames is.
pub fn where_stopped(thread: Thread) -> String {
    match code::frames(thread).first() {
        Some(frame) => program().locate(&frame.site().anchor()).to_string(),
        None => "library".into(),
    }
}

/// The thread whose `parallel-for` this one is helping with, and an address in the frame of that call.
pub fn leader_of(world: &World, helper: Thread) -> Option<(Thread, usize)> {
    helper
        .entries()
        .iter()
        .find(|entry| entry.purpose == Purpose::Help)?;
    let leads = |thread: Thread| Some((thread, thread.member.seat.leads.load(Ordering::Relaxed)));
    world
        .threads()
        .filter_map(leads)
        .find(|&(_, call)| call != 0)
}

/// A thread's frames. A helper's go on with those that its `parallel-for` was called from.
fn logical_frames(world: &World, thread: Thread) -> Vec<Frame<'_>> {
    let mut frames = code::frames(thread);
    if let Some((leader, call)) = leader_of(world, thread) {
        let all = code::frames(leader).into_iter();
        frames.extend(all.filter(|frame| frame.record > call));
    }
    frames
}

/// Such as `main`, or the function that it was started with.
pub fn thread_name(thread: Thread) -> String {
    let frames = code::frames(thread);
    // What is spawned is often a `fn` that only calls the function which tells.
    let is_named = |frame: &&Frame| frame.called_part() == 0;
    let outermost = frames.iter().rfind(is_named).or(frames.last());
    let function = outermost.map_or("", |frame| &frame.version.unit.name);
    match thread.member.kind() {
        Kind::Main => "main".into(),
        Kind::Pool => "parallel-for".into(),
        Kind::Spawned if outermost.as_ref().is_some_and(is_named) => function.into(),
        Kind::Spawned => format!("fn in {function}"),
        Kind::Foreign => format!("callback {function}"),
    }
}

/// The frames that a stop lists.
pub fn shown_frames(world: &World, thread: Thread) -> Vec<Frame<'_>> {
    let mut frames = logical_frames(world, thread);
    if frames.len() > SHOWN_INNER_FRAMES + SHOWN_OUTER_FRAMES {
        frames.drain(SHOWN_INNER_FRAMES..frames.len() - SHOWN_OUTER_FRAMES);
    }
    frames
}

/// Outermost first.
pub fn visible_locals<'a>(frame: &Frame<'a>) -> Vec<VisibleLocal<'a>> {
    let part = frame.description();
    let mut locals = Vec::new();
    for index in part.in_scope(frame.at().scope) {
        let local = &part.locals[index];
        let is_readable = matches!(local.home, Home::Boxed(_)) || !frame.is_left_behind(index);
        if local.origin == LocalOrigin::Written
            && is_readable
            && let Some((address, ty)) = frame.value_of(index)
        {
            let name = &local.name;
            locals.push(VisibleLocal { name, ty, address });
        }
    }
    locals.reverse();
    locals
}

pub fn describe(frame: &Frame) -> messages::Frame {
    let program = program();
    let place = program.locate(&frame.site().anchor());
    let local = |local: VisibleLocal| Local {
        name: local.name.into(),
        ty: program.types.key(local.ty),
    };
    messages::Frame {
        name: frame.version.unit.name.clone(),
        file: place.file,
        line: place.line,
        column: place.column,
        locals: visible_locals(frame).into_iter().map(local).collect(),
    }
}

pub fn locals(frame: &Frame) -> Vec<Variable> {
    let program = program();
    let printer = Printer::new(&program);
    let locals = visible_locals(frame).into_iter();
    let variable = |local: VisibleLocal| printer.variable(local.name, local.ty, local.address);
    locals.map(variable).collect()
}
