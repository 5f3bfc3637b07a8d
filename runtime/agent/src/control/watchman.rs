//! A thread of the agent's, for a program that has several. It has a waiting patch tried again, and sees that no thread
//! is held with a lock of C's that the holder is waiting for.

use std::sync::Once;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use flan_wire::messages::{Phase, Reason};

use super::clients::clients;
use super::{evaluate, fork, gathering, queue};
use crate::sys::{c_locks, threads};
use crate::world::{self, Member, Seated, Thread};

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
    if blocker == holder || is_stopped && blocker.must_hold() && blocker.context() != 0 {
        interrupt(holder);
    } else if blocker.must_hold() {
        blocker.excuse();
    }
    Some(())
}

/// Makes a thread give up the evaluation or the initialiser in which it would wait for ever.
fn interrupt(holder: &Member) {
    extern "C" fn on_signal(_: libc::c_int) {
        let Some(member) = world::own().filter(|member| member.is_in_c() && member.context() != 0)
        else {
            return;
        };
        let context = member.context();
        // The holder is never held.
        member.come_in(context);
        // SAFETY: it was in C, so its records are complete, and it has no lock of the agent's.
        let thread = unsafe { Thread::entered(context) };
        evaluate::intercept(
            thread,
            Reason::Fault,
            "this would wait for a lock of C's that a stopped thread has",
        );
        thread.interrupt();
        member.go_outside(context);
    }
    // SAFETY: the handler has this signature. It is left by a jump, so its signal stays unblocked.
    unsafe {
        let action = libc::sigaction {
            sa_sigaction: on_signal as *const () as usize,
            sa_flags: libc::SA_NODEFER | libc::SA_RESTART,
            ..std::mem::zeroed()
        };
        let number = libc::SIGRTMAX() - 1;
        libc::sigaction(number, &action, std::ptr::null_mut());
        libc::syscall(
            libc::SYS_tgkill,
            libc::getpid(),
            holder.task.load(Relaxed),
            number,
        );
    }
}
