//! Memory faults, which stop the program on a stack of their own, and the signals that end it.

use std::ffi::{CString, c_int};
use std::ops::Range;
use std::sync::OnceLock;

use flan_wire::messages::Reason;

use super::stop;
use crate::code::{self, resume};
use crate::sys::jump;
use crate::world::{self, FAULTED_AT, Thread};

const FAULTS: [(c_int, &str); 5] = [
    (libc::SIGSEGV, "memory fault"),
    (libc::SIGBUS, "bus error"),
    (libc::SIGILL, "illegal instruction"),
    (libc::SIGFPE, "arithmetic fault"),
    (libc::SIGABRT, "abort in C code"),
];
/// These end the program as they would have, but take its socket with them.
const ENDINGS: [c_int; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGPIPE];

pub struct Socket {
    pub path: CString,
    /// The process that made it. A forked child must leave it alone.
    pub owner: u32,
}

pub static SOCKET: OnceLock<Socket> = OnceLock::new();

/// Says whether this is the process that listens. Safe in a signal handler.
pub fn remove_socket() -> bool {
    let Some(socket) = SOCKET
        .get()
        .filter(|socket| socket.owner == std::process::id())
    else {
        return false;
    };
    // SAFETY: the path ends in a NUL.
    unsafe { libc::unlink(socket.path.as_ptr()) };
    true
}

/// Runs Flan code, and says whether it returned rather than being given up after a fault.
pub fn guard(work: impl FnMut()) -> bool {
    let calls = resume::depth();
    let context = world::current();
    let faulted_at = FAULTED_AT.get();
    let returned = jump::guard(work);
    resume::abandon(calls);
    world::return_to(context);
    FAULTED_AT.set(faulted_at);
    returned
}

pub fn catch(stack: &Range<usize>) {
    let stack = libc::stack_t {
        ss_sp: stack.start as *mut _,
        ss_flags: 0,
        ss_size: stack.len(),
    };
    // SAFETY: the structures are initialised, the stack is mapped for good, and the handlers have these signatures.
    unsafe {
        libc::sigaltstack(&stack, std::ptr::null_mut());
        // A handler is left by a jump, and an evaluation inside it may fault again, so its signal stays unblocked.
        let action = libc::sigaction {
            sa_sigaction: on_fault as *const () as usize,
            sa_flags: libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER,
            ..std::mem::zeroed()
        };
        for (number, _) in FAULTS {
            libc::sigaction(number, &action, std::ptr::null_mut());
        }
        for number in ENDINGS {
            if libc::signal(number, die as *const () as usize) == libc::SIG_IGN {
                libc::signal(number, libc::SIG_IGN);
            }
        }
    }
}

extern "C" fn die(number: c_int) {
    remove_socket();
    // SAFETY: both may be called in a signal handler.
    unsafe {
        libc::signal(number, libc::SIG_DFL);
        libc::raise(number);
    }
}

fn describe(number: c_int, info: &libc::siginfo_t, stack_pointer: usize) -> String {
    let fault = FAULTS.iter().find(|(own, _)| *own == number);
    let name = fault.map_or("fault", |(_, name)| name);
    if !matches!(number, libc::SIGSEGV | libc::SIGBUS) {
        return name.into();
    }
    // SAFETY: these two signals always carry an address.
    let address = unsafe { info.si_addr() } as usize;
    if address.abs_diff(stack_pointer) < 1 << 16 {
        "(StackOverflow {})".into()
    } else {
        format!("{name} at {address:#x}")
    }
}

extern "C" fn on_fault(number: c_int, info: &libc::siginfo_t, interrupted: &libc::ucontext_t) {
    // A fault inside the agent may hold its locks.
    if world::current() != 0 && code::is_unlocked() {
        let stack_pointer = interrupted.uc_mcontext.gregs[libc::REG_RSP as usize] as usize;
        if FAULTED_AT.get() == 0 {
            FAULTED_AT.set(stack_pointer);
        }
        // SAFETY: this is the faulting thread, and a record is linked only once it is complete.
        let thread = unsafe { Thread::entered(world::current()) };
        stop::stop(thread, Reason::Fault, describe(number, info, stack_pointer));
    }
    die(number);
}
