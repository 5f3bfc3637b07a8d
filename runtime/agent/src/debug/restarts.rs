//! The ways out of a stop.

use flan_abi::units::Role;
use flan_abi::{RestartFrame, RestartInfo, RestartParameter, SKIP_FRAME, View};
use flan_wire::messages::{Parameter, Reason, Restart};

use crate::code::{self, Frame, program};
use crate::sys::memory::{Memory, Storage};
use crate::world::{ABORT, Kind, Purpose, Thread, World};

/// A recursion that offers a restart at each level would list them all.
const MAX_OWN_RESTARTS: usize = 100;

enum Way {
    /// One of the program's own, by its frame.
    Own(usize),
    Continue,
    RetryCall,
    SkipFrame,
    LeaveCallback,
    LeaveThread,
    Abort,
}

pub struct Restarts(Vec<Way>);

/// What a restart comes to.
pub enum Taken {
    Continue,
    /// Of the thread that it was offered on, or of the one that this is helping.
    Transfer {
        thread: Thread,
        target: usize,
    },
    Abort,
}

/// A restart that a client has chosen.
pub struct Choice {
    pub thread: u32,
    pub index: usize,
    /// Among those shown, the one to retry.
    pub frame: Option<usize>,
    pub arguments: Vec<Storage>,
}

/// The frames that a transfer can reach: none beyond a running defer or a C frame.
fn reachable(world: &World, thread: Thread) -> Vec<Frame<'_>> {
    let mut reachable = Vec::new();
    let frames = super::logical_frames(world, thread);
    for own in frames.chunk_by(|a, b| a.thread.context == b.thread.context) {
        // The library's defers have no frames to show them.
        let barrier = own[0].thread.barrier().unwrap_or(usize::MAX);
        for frame in own {
            if !frame.is_reachable
                || frame.at().is_in_defer
                || frame.record > barrier && frame.record == own[0].record
            {
                return reachable;
            }
            reachable.push(*frame);
        }
    }
    reachable
}

/// The innermost that is in a frame loop, if a transfer can reach it.
pub fn frame_to_skip(world: &World, thread: Thread) -> Option<Frame<'_>> {
    let mut frames = reachable(world, thread).into_iter();
    frames.find(|frame| frame.at().frame_loop.is_some())
}

/// Whether a transfer can unwind all of the thread's innermost context.
pub fn may_leave(thread: Thread) -> bool {
    let frames = code::frames(thread);
    let is_in_defer = |frame: &Frame| frame.is_reachable && frame.at().is_in_defer;
    thread.barrier().is_none() && !frames.iter().any(is_in_defer)
}

pub fn may_abort(thread: Thread) -> bool {
    thread.purpose() == Some(Purpose::Main) && may_leave(thread)
}

/// Why a frame's function cannot be called again with its arguments.
fn retry_obstacle(frame: &Frame) -> Option<&'static str> {
    let part = frame.description();
    let is_anonymous = frame.called_part() != 0;
    if part.role == Role::Lifted {
        Some("a handler, or a `fn` that borrows locals, cannot be called again on its own")
    } else if !is_anonymous && program().cells.newest(frame.version.cell).is_none() {
        Some("its signature has changed, or it has been deleted")
    } else if (0..part.parameters as usize).any(|local| frame.is_left_behind(local)) {
        Some("the layout of its arguments has changed")
    } else {
        None
    }
}

/// What the restart with this frame is, unless it is a defer's barrier.
fn info_of<'a>(memory: Memory, frame: usize) -> Option<&'a RestartInfo> {
    let info = memory.get::<RestartFrame>(frame).info;
    (!info.is_null()).then(|| memory.get(info as usize))
}

fn describe_own(memory: Memory, info: &RestartInfo) -> Restart {
    let text = |view: &View<u8>| String::from_utf8_lossy(memory.view(view)).into_owned();
    let parameter = |parameter: &RestartParameter| Parameter {
        name: text(&parameter.name),
        type_name: text(&parameter.type_name),
        ty: program()
            .types
            .key(memory.read(parameter.type_info as usize)),
    };
    Restart {
        name: text(&info.name),
        report: Some(text(&info.report)).filter(|report| !report.is_empty()),
        parameters: memory
            .view(&info.parameters)
            .iter()
            .map(parameter)
            .collect(),
    }
}

impl Restarts {
    /// `own` is why this thread has stopped, if it has, and `shown` why the program has.
    pub fn new(world: &World, thread: Thread, own: Option<Reason>, shown: Reason) -> Restarts {
        let mut ways = Vec::new();
        let has_faulted = own == Some(Reason::Fault);
        if !own.unwrap_or(shown).is_failure() {
            ways.push(Way::Continue);
        }
        if !has_faulted {
            Restarts::add_transfers(world, thread, &mut ways);
        }
        let can_leave = has_faulted || may_leave(thread);
        match thread.purpose() {
            Some(Purpose::Callback) if can_leave => ways.push(Way::LeaveCallback),
            Some(Purpose::Task(_)) if can_leave => ways.push(Way::LeaveThread),
            _ => {}
        }
        if has_faulted || thread.member.kind() != Kind::Main || may_abort(thread) {
            ways.push(Way::Abort);
        }
        Restarts(ways)
    }

    fn add_transfers(world: &World, thread: Thread, ways: &mut Vec<Way>) {
        let pushed =
            (thread.restarts()).map_while(|frame| Some((frame, info_of(thread.memory, frame)?)));
        let named = pushed.filter(|(_, info)| info.name.length > 0);
        ways.extend(
            named
                .take(MAX_OWN_RESTARTS)
                .map(|(frame, _)| Way::Own(frame)),
        );
        let frames = reachable(world, thread);
        if frames.iter().any(|frame| retry_obstacle(frame).is_none()) {
            ways.push(Way::RetryCall);
        }
        if frame_to_skip(world, thread).is_some() {
            ways.push(Way::SkipFrame);
        }
    }

    pub fn describe(&self, thread: Thread) -> Vec<Restart> {
        let built_in = |name: &str, report: &str| Restart {
            name: name.into(),
            report: Some(report.into()),
            parameters: Vec::new(),
        };
        let describe = |way: &Way| match *way {
            Way::Continue => built_in("continue", "Go on."),
            Way::RetryCall => built_in(
                "retry-call",
                "Call the function again, with its newest code and the same arguments.",
            ),
            Way::SkipFrame => built_in("skip-frame", "Go on with the frame loop's next iteration."),
            Way::LeaveCallback => built_in(
                "leave-callback",
                "Return zero to the C code that made this call.",
            ),
            Way::LeaveThread => built_in("leave-thread", "End this thread. Joining it gives zero."),
            Way::Abort => built_in("abort", "Leave main and park, keeping the globals."),
            Way::Own(frame) => {
                let info = info_of(thread.memory, frame);
                info.map(|info| describe_own(thread.memory, info))
                    .unwrap_or_default()
            }
        };
        self.0.iter().map(describe).collect()
    }

    pub fn take(&self, world: &World, thread: Thread, choice: &Choice) -> Result<Taken, String> {
        let (thread, target) = match *self.0.get(choice.index).ok_or("there is no such restart")? {
            Way::Continue => return Ok(Taken::Continue),
            Way::Abort => return Ok(Taken::Abort),
            Way::LeaveCallback | Way::LeaveThread => (thread, ABORT),
            Way::SkipFrame => {
                let frame = frame_to_skip(world, thread).ok_or("there is no frame loop here")?;
                (frame.thread, frame.record + SKIP_FRAME)
            }
            Way::RetryCall => {
                let frame = frame_to_retry(world, thread, choice.frame)?;
                (frame.thread, frame.record)
            }
            Way::Own(frame) => {
                pass_arguments(thread.memory, frame, &choice.arguments)?;
                (thread, frame)
            }
        };
        Ok(Taken::Transfer { thread, target })
    }

    pub fn is_retry(&self, index: usize) -> bool {
        matches!(self.0.get(index), Some(Way::RetryCall))
    }

    pub fn find_retry(&self) -> Option<usize> {
        (0..self.0.len()).find(|&index| self.is_retry(index))
    }
}

fn frame_to_retry(
    world: &World,
    thread: Thread,
    asked: Option<usize>,
) -> Result<Frame<'_>, String> {
    let shown = super::shown_frames(world, thread);
    let is_chosen = |frame: &Frame| match asked {
        Some(asked) => shown
            .get(asked)
            .is_some_and(|asked| asked.record == frame.record),
        None => frame.description().role != Role::Lifted,
    };
    let chosen = (reachable(world, thread).into_iter().find(is_chosen))
        .ok_or("that frame does not exist, or is beyond a running defer or a call from C")?;
    match retry_obstacle(&chosen) {
        Some(why) => Err(format!(
            "`{}` cannot be retried: {why}",
            chosen.version.unit.name
        )),
        None => Ok(chosen),
    }
}

fn pass_arguments(memory: Memory, frame: usize, arguments: &[Storage]) -> Result<(), String> {
    let parameters = info_of(memory, frame).map_or(&[][..], |info| memory.view(&info.parameters));
    let sizes = parameters.iter().map(|parameter| parameter.size as usize);
    if !sizes.eq(arguments.iter().map(|argument| argument.size)) {
        return Err(format!("this restart takes {} arguments", parameters.len()));
    }
    let start = memory.get::<RestartFrame>(frame).arguments as usize;
    for (parameter, value) in parameters.iter().zip(arguments) {
        memory.copy(
            start + parameter.offset as usize,
            value.address(),
            value.size,
        );
    }
    Ok(())
}
