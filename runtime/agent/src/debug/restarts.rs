//! The ways out of a stop.

use flan_protocol::abi::{RestartFrame, RestartInfo, SKIP_FRAME, View};
use flan_protocol::messages::Restart;
use flan_protocol::offset;
use flan_protocol::tables::{Role, SiteDescription};

use super::Reason;
use crate::code::program;
use crate::heap::{Kind, heap};
use crate::memory::Storage;
use crate::migrate;
use crate::thread::{ABORT, Frame, Thread};

/// A recursion that offers a restart at each level would list them all.
const MAX_OWN_RESTARTS: usize = 100;

enum Offer {
    /// One of the program's own, by its frame.
    Own(usize),
    Continue,
    RetryCall,
    /// To this record.
    SkipFrame(usize),
    Abort,
}

pub(super) struct Offers(Vec<Offer>);

/// The frames that a transfer can reach: none beyond a running defer or a C frame.
fn reachable<'a>(thread: Thread) -> Vec<Frame<'a>> {
    thread
        .frames()
        .into_iter()
        .take_while(|frame| frame.is_reachable && !frame.at().has(SiteDescription::IN_DEFER))
        .collect()
}

pub fn may_abort(thread: Thread) -> bool {
    thread.is_root()
        && !thread
            .frames()
            .iter()
            .any(|frame| frame.at().has(SiteDescription::IN_DEFER))
}

/// Why a frame's function cannot be called again with its arguments.
fn retry_obstacle(frame: &Frame) -> Option<&'static str> {
    let (program, part) = (program(), frame.description());
    let is_anonymous = matches!(part.role, Role::Anonymous { .. });
    let cell = program.cells.get(frame.version.key());
    if part.role == Role::Lifted {
        Some("a handler cannot be called again on its own")
    } else if !is_anonymous && cell.is_none_or(|cell| cell.is_retired) {
        Some("its signature has changed, or it has been deleted")
    } else if (0..part.parameters as usize).any(|local| migrate::is_outdated(frame, local)) {
        Some("the layout of its arguments has changed")
    } else {
        None
    }
}

impl Offers {
    pub fn new(thread: Thread, reason: Reason) -> Offers {
        if reason == Reason::Fault {
            return Offers(vec![Offer::Abort]);
        }
        let info = |frame: usize| thread.memory.get::<RestartFrame>(frame).info as usize;
        let usable = |frame: usize| (frame != 0 && info(frame) != 0).then_some(frame);
        let next = |&frame: &usize| usable(thread.memory.get::<RestartFrame>(frame).next as usize);
        let pushed = std::iter::successors(usable(thread.get(offset!(Context.restarts))), next);
        let named =
            pushed.filter(|&frame| thread.memory.get::<RestartInfo>(info(frame)).name.length > 0);
        let mut offers: Vec<Offer> = (reason != Reason::Error)
            .then_some(Offer::Continue)
            .into_iter()
            .chain(named.take(MAX_OWN_RESTARTS).map(Offer::Own))
            .collect();
        let frames = reachable(thread);
        offers.extend(
            frames
                .iter()
                .any(|frame| retry_obstacle(frame).is_none())
                .then_some(Offer::RetryCall),
        );
        offers.extend(
            frames
                .iter()
                .find(|frame| frame.at().3 != 0)
                .map(|frame| Offer::SkipFrame(frame.record)),
        );
        offers.extend(may_abort(thread).then_some(Offer::Abort));
        Offers(offers)
    }

    pub fn describe(&self, thread: Thread) -> Vec<Restart> {
        let memory = thread.memory;
        let text = |view: &View<u8>| String::from_utf8_lossy(memory.view(view)).into_owned();
        let built_in = |name: &str, report: &str| Restart {
            name: name.into(),
            report: Some(report.into()),
            parameters: Vec::new(),
        };
        let describe = |offer: &Offer| match *offer {
            Offer::Continue => built_in("continue", "Go on."),
            Offer::RetryCall => built_in(
                "retry-call",
                "Call the function again, with its newest code and the same arguments.",
            ),
            Offer::SkipFrame(_) => {
                built_in("skip-frame", "Go on with the frame loop's next iteration.")
            }
            Offer::Abort => built_in("abort", "Leave main and park, keeping the globals."),
            Offer::Own(frame) => {
                let info: &RestartInfo =
                    memory.get(memory.get::<RestartFrame>(frame).info as usize);
                let parameters = memory.view(&info.parameters);
                let key = |kind: usize| heap().kinds[memory.get::<Kind>(kind).0 as usize].0.clone();
                let parameters = parameters.iter().map(|parameter| {
                    (
                        text(&parameter.name),
                        text(&parameter.type_name),
                        key(parameter.type_info as usize),
                    )
                });
                Restart {
                    name: text(&info.name),
                    report: Some(text(&info.report)).filter(|report| !report.is_empty()),
                    parameters: parameters.collect(),
                }
            }
        };
        self.0.iter().map(describe).collect()
    }

    /// Starts the transfer that a restart is. `frame` is the one asked for, if one was and if it exists.
    pub fn take(
        &self,
        thread: Thread,
        index: usize,
        frame: Option<Option<&Frame>>,
        arguments: &[Storage],
    ) -> Result<(), String> {
        let memory = thread.memory;
        let target = match *self.0.get(index).ok_or("there is no such restart")? {
            Offer::Continue => 0,
            Offer::SkipFrame(record) => record + SKIP_FRAME,
            Offer::Abort => ABORT,
            Offer::RetryCall => {
                let frames = reachable(thread);
                let chosen = match frame {
                    Some(asked) => frames
                        .iter()
                        .find(|frame| asked.is_some_and(|asked| asked.record == frame.record)),
                    None => frames
                        .iter()
                        .find(|frame| frame.description().role != Role::Lifted),
                };
                let chosen = chosen.ok_or(
                    "that frame does not exist, or is beyond a running defer or a call from C",
                )?;
                retry_obstacle(chosen).map_or(Ok(chosen.record), |why| {
                    Err(format!(
                        "`{}` cannot be retried: {why}",
                        chosen.version.unit.name
                    ))
                })?
            }
            Offer::Own(target) => {
                let frame: &RestartFrame = memory.get(target);
                let info: &RestartInfo = memory.get(frame.info as usize);
                let parameters = memory.view(&info.parameters);
                if !parameters
                    .iter()
                    .map(|parameter| parameter.size as usize)
                    .eq(arguments.iter().map(|argument| argument.size))
                {
                    return Err(format!("this restart takes {} arguments", parameters.len()));
                }
                parameters
                    .iter()
                    .zip(arguments)
                    .for_each(|(parameter, value)| {
                        memory.copy(
                            frame.arguments as usize + parameter.offset as usize,
                            value.address(),
                            value.size,
                        )
                    });
                target
            }
        };
        thread.transfer(target);
        Ok(())
    }
}
