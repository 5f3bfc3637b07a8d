//! The break loop: a program that has stopped where it is, with its stack intact.

mod evaluate;
pub mod faults;
mod print;
mod restarts;

use std::cell::{Cell, RefCell};
use std::io::IsTerminal;
use std::path::Path;

pub use evaluate::{Evaluating, evaluate};
use flan_protocol::messages::{self, Event, Stop};
use flan_protocol::tables::Home;
pub use restarts::may_abort;

use self::print::Printer;
use self::restarts::Offers;
use crate::code::{Program, Version, program};
use crate::jobs::{self, Command};
use crate::thread::{self, Frame, Thread};
use crate::{migrate, server};

/// A runaway recursion has hundreds of thousands. The innermost and the outermost are the ones that tell.
const SHOWN_INNER_FRAMES: usize = 150;
const SHOWN_OUTER_FRAMES: usize = 50;
const UNHANDLED_STATUS: i32 = 70;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reason {
    Error,
    Breakpoint,
    Pause,
    Fault,
}

thread_local! {
    static STOPS_SO_FAR: Cell<u64> = const { Cell::new(0) };
    /// The stops in progress, innermost last, each with its context.
    static STOPS: RefCell<Vec<(Stop, usize)>> = const { RefCell::new(Vec::new()) };
}

/// Whether a stop in progress is for a memory fault.
pub fn has_faulted() -> bool {
    STOPS.with_borrow(|stops| stops.iter().any(|stop| stop.0.reason == "fault"))
}

pub fn flush_output() {
    // SAFETY: null means every stream.
    unsafe { libc::fflush(std::ptr::null_mut()) };
}

/// `FILE:LINE:COLUMN`, as a release build would give it.
pub fn location(program: &Program, version: &Version, part: usize, site: usize) -> String {
    let (line, column) = program.place(version, part, site);
    format!(
        "{}:{line}:{column}",
        flan_protocol::shorten(
            Path::new(&*version.unit.file),
            Path::new(&program.manifest.origin.folder)
        )
    )
}

fn where_stopped(thread: Thread) -> String {
    thread.frames().first().map_or("library".into(), |frame| {
        location(&program(), frame.version, frame.part, frame.site)
    })
}

/// The frames that a stop lists.
fn shown_frames<'a>(thread: Thread) -> Vec<Frame<'a>> {
    let mut frames = thread.frames();
    frames.drain(
        frames.len().min(SHOWN_INNER_FRAMES)
            ..frames
                .len()
                .saturating_sub(SHOWN_OUTER_FRAMES)
                .max(frames.len().min(SHOWN_INNER_FRAMES)),
    );
    frames
}

/// The locals of a frame that the user wrote and that can be read, outermost first.
fn visible_locals(frame: &Frame) -> Vec<usize> {
    let part = frame.description();
    let is_readable = |&local: &usize| {
        matches!(part.locals[local].home, Home::Boxed(_)) || !migrate::is_outdated(frame, local)
    };
    let mut locals: Vec<usize> = part
        .in_scope(frame.at().0)
        .filter(|&local| !part.locals[local].name.starts_with('%'))
        .filter(is_readable)
        .collect();
    locals.reverse();
    locals
}

/// The type that a local's value has now. A migration may have changed a boxed one's.
fn local_type(thread: Thread, frame: &Frame, local: usize) -> flan_protocol::Key {
    let local = &frame.description().locals[local];
    match (local.home, crate::code::resume::call_of(thread, frame)) {
        (Home::Boxed(place), Some(call)) => call.boxes.borrow()[place as usize].ty.clone(),
        _ => local.ty.clone(),
    }
}

fn describe(thread: Thread, frames: &[Frame]) -> Vec<messages::Frame> {
    let program = program();
    let describe = |frame: &Frame| {
        let (unit, (line, column)) = (
            &frame.version.unit,
            program.place(frame.version, frame.part, frame.site),
        );
        let locals = visible_locals(frame).into_iter().map(|local| {
            (
                frame.description().locals[local].name.clone(),
                local_type(thread, frame, local),
            )
        });
        messages::Frame {
            name: unit.name.clone(),
            file: unit.file.clone(),
            line,
            column,
            locals: locals.collect(),
        }
    };
    frames.iter().map(describe).collect()
}

fn locals(thread: Thread, frame: &Frame) -> Vec<messages::Variable> {
    let program = program();
    let printer = Printer::new(&program);
    let variable = |local: usize| {
        Some(printer.variable(
            &frame.description().locals[local].name,
            &local_type(thread, frame, local),
            frame.address_of(thread, local)?,
        ))
    };
    visible_locals(frame)
        .into_iter()
        .filter_map(variable)
        .collect()
}

/// Whether anyone can be expected to deal with a stop. If they have yet to come, says how.
fn is_attended(thread: Thread, reason: Reason, condition: &str) -> bool {
    let is_attached = server::has_client();
    let will_wait = !is_attached && std::io::stderr().is_terminal();
    if will_wait {
        let what = if matches!(reason, Reason::Error | Reason::Fault) {
            "unhandled error: "
        } else {
            ""
        };
        eprintln!(
            "{}: {what}{condition}\nThe program is stopped, and waiting for an editor or `flan-lsp --attach {}`.",
            where_stopped(thread),
            std::process::id()
        );
    }
    is_attached || will_wait
}

/// Stops until a restart is chosen, which may start a transfer. Says whether it stopped at all.
pub fn stop(thread: Thread, reason: Reason, condition: String) -> bool {
    flush_output();
    if thread::is_main() && evaluate::intercept(thread, reason, &condition) {
        return true;
    } else if !thread::is_main() {
        return stop_other_thread(thread, reason, &condition);
    } else if STOPS.with_borrow(Vec::is_empty) && !is_attended(thread, reason, &condition) {
        return false;
    }
    let frames = shown_frames(thread);
    let offers = Offers::new(thread, reason);
    let name = ["error", "breakpoint", "pause", "fault"][reason as usize].into();
    STOPS_SO_FAR.set(STOPS_SO_FAR.get() + 1);
    let stop = Stop {
        number: STOPS_SO_FAR.get(),
        reason: name,
        condition,
        restarts: offers.describe(thread),
        frames: describe(thread, &frames),
    };
    STOPS.with_borrow_mut(|stops| stops.push((stop.clone(), thread.context)));
    server::announce(Event::Stopped(stop));
    let reply = loop {
        let (taken, reply) = match jobs::next_command(thread, true) {
            // A stop inside this one has been left by a transfer that leaves this one too.
            None => break None,
            Some(Command::Locals(frame, reply)) => {
                reply.send(
                    frames
                        .get(frame)
                        .map(|frame| locals(thread, frame))
                        .ok_or_else(|| format!("there is no frame {frame}")),
                );
                continue;
            }
            Some(Command::Restart(index, frame, reply)) => (
                offers.take(thread, index, frame.map(|frame| frames.get(frame)), &[]),
                reply,
            ),
            Some(Command::Apply(index, arguments, reply)) => {
                (offers.take(thread, index, None, &arguments), reply)
            }
            Some(Command::Rerun(_, reply)) => (Err("the program is not parked".into()), reply),
            Some(Command::Park) => {
                thread.transfer(thread::ABORT);
                break None;
            }
        };
        match taken {
            Ok(()) => break Some(reply),
            Err(why) => reply.fail(&why),
        }
    };
    STOPS.with_borrow_mut(Vec::pop);
    if thread.is_transferring() {
        // A frame loop in optimised code would stay on that code's slow path.
        program().invalidate(None);
    }
    let is_aborting = thread.get(flan_protocol::offset!(Context.target)) == thread::ABORT;
    let outer = STOPS
        .with_borrow(|stops| stops.last().map(|stop| stop.0.clone()))
        .filter(|_| !thread.is_transferring());
    server::announce(outer.map_or(Event::Resumed {}, Event::Stopped));
    reply.iter().for_each(|reply| reply.send(Ok(())));
    thread::set_resting(false);
    // No transfer can get out of here, so `main` is given up without its defers.
    if is_aborting && (reason == Reason::Fault || !may_abort(thread)) {
        STOPS.take();
        faults::escape(true);
    }
    true
}

/// A callback on another thread has no break loop. The program pauses instead, with its state, and the thread stays.
fn stop_other_thread(thread: Thread, reason: Reason, condition: &str) -> bool {
    if matches!(reason, Reason::Breakpoint | Reason::Pause) || !server::has_client() {
        return false;
    }
    eprintln!(
        "{}: unhandled error on another thread, which cannot go on: {condition}",
        where_stopped(thread)
    );
    jobs::submit(|queue| queue.pause = true);
    loop {
        std::thread::park();
    }
}

/// Stops on an error that no handler can take, or ends the program as an unhandled error does.
fn stop_or_exit(thread: Thread, condition: String) {
    if !stop(thread, Reason::Error, condition.clone()) {
        eprintln!("{}: unhandled error: {condition}", where_stopped(thread));
        std::process::exit(UNHANDLED_STATUS);
    }
}

pub fn overflow(thread: Thread) {
    stop_or_exit(thread, "(StackOverflow {})".into());
}

/// Raises `StaleFunction` for a call through a trapped cell.
pub fn raise_stale(thread: Thread) {
    let (code, name) = {
        let mut program = program();
        let code = program
            .cells
            .iter()
            .find(|cell| cell.key.starts_with("stale-function@\"core:"))
            .map(|cell| cell.stub());
        let mut names: Vec<&str> = program
            .cells
            .iter()
            .filter(|cell| cell.is_trapped && cell.is_value)
            .filter_map(|cell| Some(flan_protocol::patch::split_key(&cell.key)?.0))
            .collect();
        names.sort_unstable();
        names.dedup();
        // The trap is not told which cell led to it.
        let name = names.join(" or ").into_bytes();
        (code, [name.len(), program.literal(name, false)])
    };
    match code.filter(|_| thread.context != 0) {
        Some(code) => _ = thread.call(code, [[name[1], name[0]].as_ptr() as usize, 0, 0]),
        None => std::process::exit(UNHANDLED_STATUS),
    }
}
