//! A suspended program as its user sees it: its frames, their locals, and the ways on from there.

mod print;
mod restarts;

use flan_abi::units::{Home, LocalOrigin};
use flan_wire::manifest::Local;
use flan_wire::messages::{self, Variable};
pub use print::Printer;
pub use restarts::{Choice, Restarts, may_abort};

use crate::code::{self, Frame, program};
use crate::heap::TypeId;
use crate::world::Thread;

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

/// The frames that a stop lists.
pub fn shown_frames<'a>(thread: Thread) -> Vec<Frame<'a>> {
    let mut frames = code::frames(thread);
    if frames.len() > SHOWN_INNER_FRAMES + SHOWN_OUTER_FRAMES {
        frames.drain(SHOWN_INNER_FRAMES..frames.len() - SHOWN_OUTER_FRAMES);
    }
    frames
}

/// Outermost first.
pub fn visible_locals<'a>(thread: Thread, frame: &Frame<'a>) -> Vec<VisibleLocal<'a>> {
    let part = frame.description();
    let mut locals = Vec::new();
    for index in part.in_scope(frame.at().scope) {
        let local = &part.locals[index];
        let is_readable = matches!(local.home, Home::Boxed(_)) || !frame.is_left_behind(index);
        if local.origin == LocalOrigin::Written
            && is_readable
            && let Some((address, ty)) = frame.value_of(thread, index)
        {
            let name = &local.name;
            locals.push(VisibleLocal { name, ty, address });
        }
    }
    locals.reverse();
    locals
}

pub fn describe(thread: Thread, frame: &Frame) -> messages::Frame {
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
        locals: visible_locals(thread, frame)
            .into_iter()
            .map(local)
            .collect(),
    }
}

pub fn locals(thread: Thread, frame: &Frame) -> Vec<Variable> {
    let program = program();
    let printer = Printer::new(&program);
    let locals = visible_locals(thread, frame).into_iter();
    let variable = |local: VisibleLocal| printer.variable(local.name, local.ty, local.address);
    locals.map(variable).collect()
}
