//! The threads that a migration must wait for.

use flan_wire::outcome::Refusal;

use super::Obstruction;
use super::run::Run;
use crate::code;
use crate::world::Thread;

#[derive(Default)]
pub struct Delay {
    /// The main thread must come to its frame loop's next test.
    pub is_for_main: bool,
    pub others: Vec<Awaited>,
}

pub struct Awaited {
    pub thread: Thread,
    pub reason: String,
}

impl Delay {
    pub(super) fn add(&mut self, thread: Thread, reason: impl FnOnce() -> String) {
        if thread.member.is_main() {
            self.is_for_main = true;
        } else {
            let reason = reason();
            self.others.push(Awaited { thread, reason });
        }
    }

    pub(super) fn into_result(self) -> Result<(), Obstruction> {
        if self.is_for_main || !self.others.is_empty() {
            return Err(Obstruction::Wait(self));
        }
        Ok(())
    }
}

/// Nothing may move that a call of C was given, or that a thread is waiting at.
pub(super) fn check_pins(run: &mut Run) -> Result<(), Obstruction> {
    let mut delay = Delay::default();
    for &thread in run.moment.threads {
        let moving = thread.pinned().into_iter().find_map(|address| {
            let (_, values) = run.target(address, None)?;
            Some(run.conversion(values.pair)).filter(|conversion| !conversion.is_identity)
        });
        let Some(moving) = moving else { continue };
        let frames = code::frames(thread);
        let place = frames
            .first()
            .map(|frame| run.conversions.stage.locate(&frame.site().anchor()));
        let place = place.map_or("the library".into(), |place| place.to_string());
        let name = &moving.old.name;
        let why = format!("the call at {place} has been given part of one");
        let will_loop = frames.iter().any(|frame| frame.at().frame_loop.is_some());
        if thread.member.is_main() && !will_loop {
            let reason = format!("`{name}` cannot change now: {why}");
            return Err(Obstruction::Refused(Refusal::new(reason)));
        }
        let id = thread.member.id();
        delay.add(thread, || {
            format!("`{name}` is waiting to change: on thread {id}, {why}")
        });
    }
    delay.into_result()
}
