//! Memory faults, which stop the program on a stack of their own, and the jump that gives up the faulted frames.

use std::cell::RefCell;
use std::ffi::{c_int, c_void};
use std::ops::Range;

use super::Reason;
use crate::code::resume;
use crate::thread::{self, FAULTED_AT, Thread};

const FAULTS: [(c_int, &str); 5] = [
    (libc::SIGSEGV, "memory fault"),
    (libc::SIGBUS, "bus error"),
    (libc::SIGILL, "illegal instruction"),
    (libc::SIGFPE, "arithmetic fault"),
    (libc::SIGABRT, "abort in C code"),
];
/// These end the program as they would have, but take its socket with them.
const ENDINGS: [c_int; 4] = [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGPIPE];

thread_local! {
    /// For each guard in progress, where its stack pointer is saved.
    static GUARDS: RefCell<Vec<*const usize>> = const { RefCell::new(Vec::new()) };
}

/// Calls `work(argument)` and gives 1, having saved in `saved` what [`jump`] needs to make it give 0 instead.
#[unsafe(naked)]
unsafe extern "C" fn call_guarded(
    argument: *mut c_void,
    work: extern "C" fn(*mut c_void),
    saved: *mut usize,
) -> u32 {
    std::arch::naked_asm!(
        "push rbp; push rbx; push r12; push r13; push r14; push r15; push rax",
        "mov [rdx], rsp",
        "call rsi",
        "mov eax, 1",
        "pop rcx; pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp; ret",
    )
}

#[unsafe(naked)]
unsafe extern "C" fn jump(saved: usize) -> ! {
    std::arch::naked_asm!(
        "mov rsp, rdi",
        "xor eax, eax",
        "pop rcx; pop r15; pop r14; pop r13; pop r12; pop rbx; pop rbp; ret"
    )
}

/// Runs `work`, and says whether it returned rather than being given up by [`escape`].
pub fn guard(mut work: impl FnMut()) -> bool {
    extern "C" fn call(work: *mut c_void) {
        // SAFETY: `guard` passes its own closure.
        unsafe { (*work.cast::<&mut dyn FnMut()>())() };
    }
    let (mut saved, mut work): (usize, &mut dyn FnMut()) = (0, &mut work);
    let (calls, context, faulted_at, guards) = (
        resume::depth(),
        thread::current(),
        FAULTED_AT.get(),
        GUARDS.with_borrow(Vec::len),
    );
    GUARDS.with_borrow_mut(|guards| guards.push(&raw const saved));
    // SAFETY: it follows the C convention whichever way it returns.
    let returned = unsafe { call_guarded((&raw mut work).cast(), call, &raw mut saved) } == 1;
    GUARDS.with_borrow_mut(|all| all.truncate(guards));
    resume::abandon(calls);
    thread::return_to(context);
    FAULTED_AT.set(faulted_at);
    returned
}

/// Gives up every frame inside the innermost guard, or the outermost.
pub fn escape(outermost: bool) {
    if let Some(saved) = GUARDS.with_borrow(|guards| {
        if outermost {
            guards.first().copied()
        } else {
            guards.last().copied()
        }
    }) {
        // SAFETY: that guard's frame is still on the stack. The agent's frames in between hold no lock, and what
        // they own is only leaked.
        unsafe { jump(*saved) }
    }
}

pub fn catch(stack: &Range<usize>) {
    // SAFETY: the structures are initialised, the stack is mapped for good, and the handlers have these signatures.
    unsafe {
        libc::sigaltstack(
            &libc::stack_t {
                ss_sp: stack.start as *mut _,
                ss_flags: 0,
                ss_size: stack.len(),
            },
            std::ptr::null_mut(),
        );
        // A handler is left by a jump, and an evaluation inside it may fault again, so its signal stays unblocked.
        let action = libc::sigaction {
            sa_sigaction: on_fault as *const () as usize,
            sa_flags: libc::SA_SIGINFO | libc::SA_ONSTACK | libc::SA_NODEFER,
            ..std::mem::zeroed()
        };
        FAULTS
            .iter()
            .for_each(|fault| _ = libc::sigaction(fault.0, &action, std::ptr::null_mut()));
        for number in ENDINGS {
            if libc::signal(number, die as *const () as usize) == libc::SIG_IGN {
                libc::signal(number, libc::SIG_IGN);
            }
        }
    }
}

extern "C" fn die(number: c_int) {
    crate::start::remove_socket();
    // SAFETY: both may be called in a signal handler.
    unsafe {
        libc::signal(number, libc::SIG_DFL);
        libc::raise(number);
    }
}

extern "C" fn on_fault(number: c_int, info: &libc::siginfo_t, interrupted: &libc::ucontext_t) {
    // A fault inside the agent may hold its locks.
    if thread::current() != 0 && crate::code::is_unlocked() {
        let name = FAULTS
            .iter()
            .find(|fault| fault.0 == number)
            .map_or("fault", |fault| fault.1);
        // SAFETY: these two signals always carry an address.
        let address = matches!(number, libc::SIGSEGV | libc::SIGBUS)
            .then(|| unsafe { info.si_addr() } as usize);
        let stack_pointer = interrupted.uc_mcontext.gregs[libc::REG_RSP as usize] as usize;
        let condition = match address {
            Some(address) if address.abs_diff(stack_pointer) < 1 << 16 => {
                "(StackOverflow {})".into()
            }
            Some(address) => format!("{name} at {address:#x}"),
            None => name.into(),
        };
        if FAULTED_AT.get() == 0 {
            FAULTED_AT.set(stack_pointer);
        }
        // SAFETY: this is the faulting thread, and a record is linked only once it is complete.
        super::stop(
            unsafe { Thread::entered(thread::current()) },
            Reason::Fault,
            condition,
        );
    }
    die(number);
}
