//! Giving up the frames of a call that cannot return.

use std::ffi::c_void;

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
///
/// # Safety
///
/// `saved` must be writable, and stay so until this returns.
#[inline]
pub unsafe fn guard<F: FnMut()>(saved: *mut usize, mut work: F) -> bool {
    extern "C" fn call<F: FnMut()>(work: *mut c_void) {
        // SAFETY: `guard` passes its own closure.
        unsafe { (*work.cast::<F>())() };
    }
    // SAFETY: it follows the C convention whichever way it returns.
    unsafe { call_guarded((&raw mut work).cast(), call::<F>, saved) == 1 }
}

/// Gives up every frame inside a guard. What they own is only leaked.
///
/// # Safety
///
/// The guard that was given `saved` must be in progress on this thread, and the frames inside it hold no lock.
pub unsafe fn escape(saved: *const usize) -> ! {
    // SAFETY: the caller's promise.
    unsafe { jump(*saved) }
}
