//! The signals that `flan` was started with ignored, as under `nohup`. They stay so, here and in the program.

use std::ffi::c_int;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

/// Nothing here changes the real-time signals, which come after these.
const STANDARD: std::ops::Range<c_int> = 1..32;

/// A bit for each signal, by its number.
static IGNORED: AtomicU32 = AtomicU32::new(0);

/// Must run before Rust's runtime starts, since that ignores `SIGPIPE` and forgets whether it already was.
pub extern "C" fn note_ignored() {
    for number in STANDARD {
        // SAFETY: zero is a valid `sigaction`, and with no new action the call only reads.
        let action = unsafe {
            let mut action: libc::sigaction = std::mem::zeroed();
            libc::sigaction(number, std::ptr::null(), &mut action);
            action
        };
        if action.sa_sigaction == libc::SIG_IGN {
            IGNORED.fetch_or(1 << number, Ordering::Relaxed);
        }
    }
    // While this one is ignored, the status of a linker or of the program cannot be had.
    // SAFETY: it installs no handler.
    unsafe { libc::signal(libc::SIGCHLD, libc::SIG_DFL) };
}

pub(crate) fn was_ignored(number: c_int) -> bool {
    IGNORED.load(Ordering::Relaxed) & (1 << number) != 0
}

/// Has the command inherit those that `flan` needs for itself too, and `SIGPIPE`, which `Command` would reset.
pub(crate) fn pass_on_ignored(command: &mut Command) -> &mut Command {
    let ignore = || {
        for number in STANDARD.filter(|&number| was_ignored(number)) {
            // SAFETY: it installs no handler.
            unsafe { libc::signal(number, libc::SIG_IGN) };
        }
        Ok(())
    };
    // SAFETY: `ignore` only makes system calls, which is safe between `fork` and `exec`.
    unsafe { command.pre_exec(ignore) }
}
