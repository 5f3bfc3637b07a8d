//! Memory faults, which stop the program on a stack of their own, and the signals that end it.

use std::ffi::{CString, c_int};
use std::sync::OnceLock;
use std::sync::atomic::Ordering;

use flan_wire::messages::Reason;

use super::{endings, safe_point, stop};
use crate::code;
use crate::debug::where_stopped;
use crate::sys::{c_locks, read_only};
use crate::world::{self, Seated, Thread};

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

pub fn catch() {
    // SAFETY: the structures are initialised, and the handlers have these signatures.
    unsafe {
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
    if read_only::contains(address) {
        format!("a constant was written, through a slice or a pointer ({name} at {address:#x})")
    } else if address.abs_diff(stack_pointer) < 1 << 16 {
        "(StackOverflow {})".into()
    } else {
        format!("{name} at {address:#x}")
    }
}

extern "C" fn on_fault(number: c_int, info: &libc::siginfo_t, interrupted: &libc::ucontext_t) {
    let stack_pointer = interrupted.uc_mcontext.gregs[libc::REG_RSP as usize] as usize;
    // A fault inside the agent may hold its locks, and one on a thread that is not in Flan has no frames to stop at.
    let member = world::own().filter(|member| member.context() != 0 && !code::is_locked_here());
    let Some(member) = member else {
        let message = b"the program has had a memory fault or an abort outside its Flan code
";
        // SAFETY: it may be called in a signal handler, and the bytes are readable.
        unsafe { libc::write(libc::STDERR_FILENO, message.as_ptr().cast(), message.len()) };
        return die(number);
    };
    _ = (member.faulted_at).compare_exchange(
        0,
        stack_pointer,
        Ordering::Relaxed,
        Ordering::Relaxed,
    );
    c_locks::release_after_fault();
    // SAFETY: this is the faulting thread, and a record is linked only once it is complete.
    let thread = unsafe { Thread::entered(member.context()) };
    if member.come_in(thread.context) {
        safe_point::pass(thread);
    }
    if member.is_abandoned.load(Ordering::Relaxed) {
        endings::give_up(thread);
    }
    let condition = describe(number, info, stack_pointer);
    stop::stop(thread, Reason::Fault, condition.clone());
    eprintln!("{}: {condition}", where_stopped(thread));
    die(number);
}
