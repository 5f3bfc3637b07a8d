//! A program that has stopped where it is, with every thread's stack intact.
//!
//! The thread that stopped it attends to the clients, until the main thread comes to a safe point and takes over.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard};

use flan_abi::SKIP_FRAME;
use flan_wire::messages::{InStop, MAIN_THREAD, Reason, Stop, StoppedThread};

use super::clients::{State, clients};
use super::endings::{self, Whom};
use super::jobs::{self, Next};
use super::queue::{self, Command, InProgress};
use super::safe_point;
use super::stop::{Trouble, troubles};
use crate::code::{self, Frame, initialise, program};
use crate::debug::{self, Choice, Restarts, Taken};
use crate::sys::lock;
use crate::world::{self, Activity, Kind, Member, Thread, World};

/// A stop as the clients have been told of it.
struct Shown {
    stop: Stop,
    trouble: u64,
    /// For each of its threads.
    restarts: Vec<Restarts>,
    /// What the program is again once this is over.
    before: State,
    /// One that was running on a thread which is now held. It has been answered, and is unwound afterwards.
    evaluation: Option<InProgress>,
}

/// Innermost last.
fn shown() -> MutexGuard<'static, Vec<Shown>> {
    static SHOWN: Mutex<Vec<Shown>> = Mutex::new(Vec::new());
    lock(&SHOWN)
}

pub(super) fn is_in_progress() -> bool {
    !shown().is_empty()
}

/// The holder is about to give up its frames, and with them any stops that it was attending to.
pub(super) fn forget_own(member: &'static Member) {
    if world::holder().is_none_or(|holder| holder == member) && member.is_main() {
        shown().clear();
    }
    troubles().retain(|trouble| trouble.member != member);
}

fn find_thread(world: &World, id: u32) -> Result<Thread, String> {
    let found = world.threads().find(|thread| thread.member.id() == id);
    found.ok_or_else(|| format!("there is no thread {id}"))
}

/// Whether a request was made for the stop that the program is at.
pub(super) fn is_current(wanted: InStop) -> bool {
    shown()
        .last()
        .is_some_and(|shown| shown.stop.number == wanted.stop)
}

/// A frame of the stop, and how many locals it was listed with.
pub(super) fn find_frame(
    world: &World,
    thread: u32,
    index: usize,
) -> Result<(Frame<'_>, usize), String> {
    let frames = debug::shown_frames(world, find_thread(world, thread)?);
    let listed = |shown: &Shown| {
        Some(
            shown
                .stop
                .find_thread(thread)?
                .frames
                .get(index)?
                .locals
                .len(),
        )
    };
    let found = frames
        .get(index)
        .copied()
        .zip(shown().last().and_then(listed));
    found.ok_or_else(|| format!("there is no frame {index}"))
}

fn trouble_of(member: &'static Member) -> Option<Trouble> {
    troubles()
        .iter()
        .rfind(|trouble| trouble.member == member)
        .cloned()
}

fn describe(world: &World, trouble: &Trouble) -> (Stop, Vec<Restarts>) {
    static COUNT: std::sync::atomic::AtomicU64 = std::sync::atomic::AtomicU64::new(1);
    let mut stop = Stop {
        number: COUNT.fetch_add(1, Relaxed),
        reason: trouble.reason,
        condition: trouble.condition.clone(),
        notes: trouble
            .mistake
            .iter()
            .flat_map(|mistake| mistake.notes(&code::program()))
            .collect(),
        // Another thread pauses the program only because the main one is in C.
        thread: if trouble.reason == Reason::Pause {
            MAIN_THREAD
        } else {
            trouble.member.id()
        },
        threads: Vec::new(),
    };
    let mut all = Vec::new();
    let mut threads: Vec<Thread> = world.threads().collect();
    threads.sort_by_key(|thread| thread.member.id());
    for thread in threads {
        let member = thread.member;
        let own = trouble_of(member);
        if member.kind() != Kind::Main && own.is_none() && code::frames(thread).is_empty() {
            continue;
        }
        let restarts = Restarts::new(
            world,
            thread,
            own.as_ref().map(|own| own.reason),
            trouble.reason,
        );
        let state = match member.activity() {
            _ if let Some(own) = own => own.condition,
            Activity::Waiting => "waiting".into(),
            Activity::InC if member.is_resting.load(Relaxed) => "waiting".into(),
            Activity::InC if member.is_in_c() => "in C".into(),
            Activity::InC | Activity::Held => "held".into(),
        };
        let frames = debug::shown_frames(world, thread);
        stop.threads.push(StoppedThread {
            id: member.id(),
            name: debug::thread_name(thread),
            state,
            restarts: restarts.describe(thread),
            frames: frames.iter().map(debug::describe).collect(),
        });
        all.push(restarts);
    }
    (stop, all)
}

/// Tells the clients of a trouble, and attends to them.
pub(super) fn begin(world: World, trouble: &Trouble) {
    let (stop, restarts) = describe(&world, trouble);
    let before = clients().state.clone();
    let mut evaluation = queue::update(|queue| queue.evaluation.take());
    // Its thread is held, and whoever waits for its value must be free to deal with the stop.
    if let Some(evaluation) = &mut evaluation {
        let why = format!("thread {} has stopped the program", trouble.member.id());
        evaluation.reply.fail(&why);
        evaluation.cancel();
    }
    shown().push(Shown {
        stop: stop.clone(),
        trouble: trouble.id,
        restarts,
        before,
        evaluation,
    });
    clients().announce(State::Stopped(stop));
    attend(world);
}

/// While this lives, the main thread is held and can take a stop over.
pub(super) struct Offer;

pub(super) fn offer_to_attend(thread: Thread) -> Option<Offer> {
    let is_free = thread.member.is_main() && thread.purpose() != Some(world::Purpose::Evaluation);
    is_free.then(|| {
        queue::notify(|queue| queue.main_is_held = true);
        Offer
    })
}

impl Drop for Offer {
    fn drop(&mut self) {
        queue::update(|queue| queue.main_is_held = false);
    }
}

/// The main thread has been made the holder.
pub(super) fn take_over(thread: Thread) {
    attend(safe_point::stop_world(thread));
}

fn attend(world: World) {
    let own = world.own();
    if !own.member.is_main() {
        // It may be asleep, or parked.
        queue::submit(|_| {});
    }
    let reply = loop {
        let (command, reply) = match jobs::next(own, Some(&world)) {
            Next::Command(command, reply) => (command, reply),
            Next::HandOver => return world.hand_over(world::main()),
            Next::Park => {
                abort(&world);
                break None;
            }
            Next::Transfer => break None,
        };
        match command {
            Command::Locals { thread, frame } => reply
                .send(find_frame(&world, thread, frame).map(|(frame, _)| debug::locals(&frame))),
            Command::Restart(choice) => match restart(&world, &choice) {
                Ok(()) => break Some(reply),
                Err(why) => reply.fail(&why),
            },
            Command::Rerun { .. } => reply.fail("the program is not parked"),
        }
    };
    finish(&world);
    if let Some(reply) = reply {
        reply.send(Ok(()));
    }
}

fn finish(world: &World) {
    let Some(Shown {
        before, evaluation, ..
    }) = shown().pop()
    else {
        return;
    };
    queue::update(|queue| queue.evaluation = evaluation);
    if world.threads().any(Thread::is_transferring) {
        // A frame loop in optimised code would stay on that code's slow path.
        program().withdraw_all();
    }
    let own = world.own();
    let is_left = own.is_transferring() || queue::queue().wants_park();
    clients().announce(match before {
        State::Stopped(_) | State::Parked(_) if is_left => State::Running,
        before => before,
    });
    own.member.is_resting.store(false, Relaxed);
    if !is_in_progress() {
        initialise::run(own);
    }
}

fn abort(world: &World) {
    endings::doom_others(world, Whom::OfMain);
    let is_left = |member: &Member| member.is_main() || member.must_end.load(Relaxed);
    let spared: Vec<Trouble> = troubles()
        .drain(..)
        .filter(|own| !is_left(own.member))
        .collect();
    // One that outlasts `main` goes on with its next frame, if it can.
    for trouble in spared.iter().filter(|own| own.reason.is_failure()) {
        let thread = find_thread(world, trouble.member.id()).ok();
        let frame = thread.and_then(|thread| debug::frame_to_skip(world, thread));
        match frame.filter(|_| trouble.reason == Reason::Error) {
            Some(frame) => transfer(world, frame.thread, frame.record + SKIP_FRAME),
            None => {
                trouble.member.must_end.store(true, Relaxed);
                trouble.member.give_orders();
            }
        }
    }
    queue::update(|queue| queue.is_aborting = true);
    world::main().give_orders();
}

fn restart(world: &World, choice: &Choice) -> Result<(), String> {
    let thread = find_thread(world, choice.thread)?;
    let all = shown();
    let current = all.last().ok_or("the program is not stopped")?;
    let restarts_of = |thread: Thread| {
        let mut listed = current.stop.threads.iter().zip(&current.restarts);
        Some(listed.find(|(own, _)| own.id == thread.member.id())?.1)
    };
    let restarts = restarts_of(thread).ok_or("that thread has no restarts")?;
    let mut taken = vec![(thread, restarts.take(world, thread, choice)?)];
    // The workers of one kind all fail at the same place, and one mend is for them all.
    if restarts.is_retry(choice.index) && choice.frame.is_none() {
        for other in world
            .threads()
            .filter(|&other| has_failed_alike(thread, other))
        {
            let retry = |restarts: &Restarts| {
                let index = restarts.find_retry()?;
                let choice = Choice {
                    thread: choice.thread,
                    index,
                    frame: None,
                    arguments: Vec::new(),
                };
                restarts.take(world, other, &choice).ok()
            };
            taken.extend(
                restarts_of(other)
                    .and_then(retry)
                    .map(|taken| (other, taken)),
            );
        }
    }
    let marked = current.trouble;
    drop(all);
    troubles().retain(|own| own.id != marked || own.reason.is_failure());
    for (thread, taken) in taken {
        settle(thread.member);
        match taken {
            Taken::Continue => {}
            Taken::Abort => abort(world),
            Taken::Transfer { thread, target } => transfer(world, thread, target),
        }
    }
    Ok(())
}

fn has_failed_alike(thread: Thread, other: Thread) -> bool {
    let site = |thread: Thread| {
        trouble_of(thread.member).filter(|own| own.reason == Reason::Error)?;
        let site = code::innermost(thread)?.site();
        Some((std::ptr::from_ref(site.version), site.part, site.index))
    };
    other.member != thread.member && site(thread).is_some() && site(thread) == site(other)
}

/// Ends a thread's innermost trouble, if it has one.
fn settle(member: &'static Member) {
    if let Some(trouble) = trouble_of(member) {
        troubles().retain(|own| own.id != trouble.id);
    }
}

fn transfer(world: &World, thread: Thread, target: usize) {
    thread.transfer(target);
    if thread.member != world.own().member {
        thread.member.give_orders();
    }
    let leads = thread.member.seat.leads.load(Relaxed);
    let leaves_parallel_for = leads != 0 && (target > leads || target == world::ABORT);
    if !leaves_parallel_for {
        return;
    }
    troubles().retain(|own| own.member != thread.member);
    for helper in world
        .threads()
        .filter(|&other| debug::leader_of(world, other).is_some())
    {
        helper.member.must_end.store(true, Relaxed);
        helper.member.give_orders();
        settle(helper.member);
    }
}
