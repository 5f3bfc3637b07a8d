//! Keeps a window answering its window system while the program is stopped or parked.
//!
//! A linked C library takes part by defining `void flan_attend_window(double seconds_waited)`, as Flan's raylib does.

use std::sync::{Condvar, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use crate::jobs::{Queue, queue};

const INTERVAL: Duration = Duration::from_millis(30);

type Attend = unsafe extern "C" fn(f64);

fn attendant() -> Option<Attend> {
    // After a fault, the window system's own state or C's heap may be what is broken.
    if crate::debug::has_faulted() {
        return None;
    }
    // SAFETY: the name ends in a NUL, whoever defines it gives it this type, and null is `None`.
    unsafe {
        std::mem::transmute(libc::dlsym(
            libc::RTLD_DEFAULT,
            c"flan_attend_window".as_ptr(),
        ))
    }
}

/// Waits on the program's thread for as long as the queue `is_idle`.
pub fn wait_while(
    arrived: &Condvar,
    is_idle: impl Fn(&mut Queue) -> bool,
) -> MutexGuard<'static, Queue> {
    let Some(attend) = attendant() else {
        return arrived
            .wait_while(queue(), is_idle)
            .unwrap_or_else(PoisonError::into_inner);
    };
    loop {
        let since = Instant::now();
        drop(arrived.wait_timeout_while(queue(), INTERVAL, &is_idle));
        // SAFETY: this is the thread that owns the window, and it holds no lock.
        unsafe { attend(since.elapsed().as_secs_f64()) };
        let mut queue = queue();
        if !is_idle(&mut queue) {
            return queue;
        }
    }
}
