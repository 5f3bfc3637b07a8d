//! A thread of the agent's, for a program that has several. It has a waiting patch tried again, and sees that no thread
//! is held with a lock of C's that the holder is waiting for.

use std::sync::Once;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use flan_wire::messages::Phase;

use super::clients::clients;
use super::{fork, gathering, queue};
use crate::sys::{c_locks, threads};
use crate::world::{self, Seated};

const INTERVAL: Duration = Duration::from_millis(20);

pub(super) fn start() {
    static STARTED: Once = Once::new();
    if !fork::is_child() {
        STARTED.call_once(|| threads::spawn("flan-watchman", watch));
    }
}

fn watch() {
    loop {
        std::thread::sleep(INTERVAL);
        let is_stopped = clients().state.phase() == Phase::Stopped;
        if gathering::is_on() && !is_stopped {
            queue::submit(queue::Queue::retry_if_due);
        }
        free_holder(is_stopped);
    }
}

/// An audio library calls back with its lock taken, and an initialiser that loads a sound then wants that lock.
fn free_holder(is_stopped: bool) -> Option<()> {
    let holder = world::holder().filter(|holder| holder.is_in_c())?;
    let task = c_locks::blocker_of(holder.task.load(Relaxed))?;
    let blocker = world::find(|member| member.task.load(Relaxed) == task)?;
    // At a stop the user is looking at the frames of one that has any.
    if blocker.must_hold() && (!is_stopped || blocker.context() == 0) {
        blocker.excuse();
    }
    Some(())
}
