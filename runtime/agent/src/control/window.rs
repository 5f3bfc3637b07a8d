//! Keeps a window answering its window system while the program is stopped or parked.
//!
//! A linked C library takes part by defining `void flan_attend_window(double seconds_waited)`, as Flan's raylib does.

use std::sync::{MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::queue::{ARRIVED, Queue, queue};
use crate::sys::library::global_symbol;

const INTERVAL: Duration = Duration::from_millis(30);

type Attend = unsafe extern "C" fn(f64);

/// Waits on the program's thread for as long as the queue `is_idle`.
pub fn wait_while(
    is_idle: impl Fn(&mut Queue) -> bool,
    has_faulted: bool,
) -> MutexGuard<'static, Queue> {
    // After a fault, the window system's own state or C's heap may be what is broken.
    let attend = (!has_faulted).then(|| global_symbol("flan_attend_window"));
    let Some(attend) = attend.flatten() else {
        let queue = ARRIVED.wait_while(queue(), is_idle);
        return queue.unwrap_or_else(PoisonError::into_inner);
    };
    // SAFETY: whoever defines it gives it this type.
    let attend = unsafe { std::mem::transmute::<usize, Attend>(attend) };
    loop {
        let since = Instant::now();
        drop(ARRIVED.wait_timeout_while(queue(), INTERVAL, &is_idle));
        // SAFETY: this is the thread that owns the window, and it holds no lock.
        unsafe { attend(since.elapsed().as_secs_f64()) };
        let mut queue = queue();
        if !is_idle(&mut queue) {
            return queue;
        }
    }
}
