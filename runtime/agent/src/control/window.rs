//! Keeps a window answering its window system while the program is stopped or parked.
//!
//! A linked C library takes part by defining `void flan_attend_window(double seconds_waited)`, as Flan's raylib does.

use std::time::{Duration, Instant};

use super::queue::{ARRIVED, Queue, queue};
use crate::sys::library::global_symbol;
use crate::world::Thread;

const INTERVAL: Duration = Duration::from_millis(30);

type Attend = unsafe extern "C" fn(f64);

/// Waits outside for as long as the queue `is_idle`.
pub fn wait_while(thread: Thread, is_idle: impl Fn(&mut Queue) -> bool, has_faulted: bool) {
    // After a fault, the window system's own state or C's heap may be what is broken.
    let owns_window = thread.member.is_main() && !has_faulted;
    let Some(attend) = owns_window
        .then(|| global_symbol("flan_attend_window"))
        .flatten()
    else {
        return thread.outside(|| drop(ARRIVED.wait_while(queue(), is_idle)));
    };
    // SAFETY: whoever defines it gives it this type.
    let attend = unsafe { std::mem::transmute::<usize, Attend>(attend) };
    thread.outside(|| {
        loop {
            let since = Instant::now();
            drop(ARRIVED.wait_timeout_while(queue(), INTERVAL, &is_idle));
            // SAFETY: this is the thread that owns the window, and it holds no lock.
            unsafe { attend(since.elapsed().as_secs_f64()) };
            if !is_idle(&mut queue()) {
                return;
            }
        }
    });
}
