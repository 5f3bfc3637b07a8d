//! The ways out of a stop.

use flan_abi::units::Role;
use flan_abi::{RestartFrame, RestartInfo, RestartParameter, SKIP_FRAME, View};
use flan_wire::messages::{Parameter, Reason, Restart};

use crate::code::{self, Frame, program};
use crate::sys::memory::{Memory, Storage};
use crate::world::{ABORT, Thread};

/// A recursion that offers a restart at each level would list them all.
const MAX_OWN_RESTARTS: usize = 100;

enum Way {
    /// One of the program's own, by its frame.
    Own(usize),
    Continue,
    RetryCall,
    /// To this record.
    SkipFrame(usize),
    Abort,
}

pub struct Restarts(Vec<Way>);

/// A restart that a client has chosen.
pub struct Choice {
    pub index: usize,
    /// Among those shown, the one to retry.
    pub frame: Option<usize>,
    pub arguments: Vec<Storage>,
}

/// The frames that a transfer can reach: none beyond a running defer or a C frame.
fn reachable<'a>(thread: Thread) -> Vec<Frame<'a>> {
    let frames = code::frames(thread).into_iter();
    let reachable = frames.take_while(|frame| frame.is_reachable && !frame.at().is_in_defer);
    reachable.collect()
}

pub fn may_abort(thread: Thread) -> bool {
    thread.is_root()
        && !code::frames(thread)
            .iter()
            .any(|frame| frame.at().is_in_defer)
}

/// Why a frame's function cannot be called again with its arguments.
fn retry_obstacle(frame: &Frame) -> Option<&'static str> {
    let part = frame.description();
    let is_anonymous = matches!(part.role, Role::Anonymous(_));
    if part.role == Role::Lifted {
        Some("a handler cannot be called again on its own")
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
    pub fn new(thread: Thread, reason: Reason) -> Restarts {
        if reason == Reason::Fault {
            return Restarts(vec![Way::Abort]);
        }
        let mut ways = Vec::new();
        if reason != Reason::Error {
            ways.push(Way::Continue);
        }
        let pushed =
            (thread.restarts()).map_while(|frame| Some((frame, info_of(thread.memory, frame)?)));
        let named = pushed.filter(|(_, info)| info.name.length > 0);
        ways.extend(
            named
                .take(MAX_OWN_RESTARTS)
                .map(|(frame, _)| Way::Own(frame)),
        );
        let frames = reachable(thread);
        if frames.iter().any(|frame| retry_obstacle(frame).is_none()) {
            ways.push(Way::RetryCall);
        }
        if let Some(frame) = frames.iter().find(|frame| frame.at().frame_loop.is_some()) {
            ways.push(Way::SkipFrame(frame.record));
        }
        if may_abort(thread) {
            ways.push(Way::Abort);
        }
        Restarts(ways)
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
            Way::SkipFrame(_) => {
                built_in("skip-frame", "Go on with the frame loop's next iteration.")
            }
            Way::Abort => built_in("abort", "Leave main and park, keeping the globals."),
            Way::Own(frame) => {
                let info = info_of(thread.memory, frame);
                info.map(|info| describe_own(thread.memory, info))
                    .unwrap_or_default()
            }
        };
        self.0.iter().map(describe).collect()
    }

    /// Starts the transfer that a restart is.
    pub fn take(&self, thread: Thread, choice: &Choice, shown: &[Frame]) -> Result<(), String> {
        let target = match *self.0.get(choice.index).ok_or("there is no such restart")? {
            Way::Continue => 0,
            Way::SkipFrame(record) => record + SKIP_FRAME,
            Way::Abort => ABORT,
            Way::RetryCall => frame_to_retry(thread, choice.frame, shown)?,
            Way::Own(frame) => {
                pass_arguments(thread.memory, frame, &choice.arguments)?;
                frame
            }
        };
        thread.transfer(target);
        Ok(())
    }
}

/// Gives its record.
fn frame_to_retry(thread: Thread, asked: Option<usize>, shown: &[Frame]) -> Result<usize, String> {
    let is_chosen = |frame: &Frame| match asked {
        Some(asked) => shown
            .get(asked)
            .is_some_and(|asked| asked.record == frame.record),
        None => frame.description().role != Role::Lifted,
    };
    let chosen = (reachable(thread).into_iter().find(is_chosen))
        .ok_or("that frame does not exist, or is beyond a running defer or a call from C")?;
    match retry_obstacle(&chosen) {
        Some(why) => Err(format!(
            "`{}` cannot be retried: {why}",
            chosen.version.unit.name
        )),
        None => Ok(chosen.record),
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
