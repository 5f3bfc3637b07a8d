//! Giving up the frames of a call that cannot return.

use std::cell::RefCell;
use std::ffi::c_void;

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
    let mut saved = 0;
    let mut work: &mut dyn FnMut() = &mut work;
    let depth = GUARDS.with_borrow(Vec::len);
    GUARDS.with_borrow_mut(|guards| guards.push(&raw const saved));
    // SAFETY: it follows the C convention whichever way it returns.
    let returned = unsafe { call_guarded((&raw mut work).cast(), call, &raw mut saved) } == 1;
    GUARDS.with_borrow_mut(|guards| guards.truncate(depth));
    returned
}

#[derive(Clone, Copy)]
pub enum Guard {
    Innermost,
    Outermost,
}

/// Gives up every frame inside a guard. The caller holds no lock.
pub fn escape(to: Guard) {
    let saved = GUARDS.with_borrow(|guards| match to {
        Guard::Innermost => guards.last().copied(),
        Guard::Outermost => guards.first().copied(),
    });
    if let Some(saved) = saved {
        // SAFETY: that guard's frame is still on the stack. The agent's frames in between hold no lock, and what
        // they own is only leaked.
        unsafe { jump(*saved) }
    }
}
