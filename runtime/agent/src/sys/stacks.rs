//! Where a thread's stacks are.

use std::ops::Range;

use super::memory;

const MOST_MAIN_BYTES: u64 = 1 << 30;

/// Lets the main thread's stack, which ends at `top`, grow to `wanted` bytes. Gives the range that it may have.
pub fn widen_main(top: usize, wanted: u64) -> Range<usize> {
    let mut limit = libc::rlimit {
        rlim_cur: 8 << 20,
        rlim_max: 8 << 20,
    };
    // SAFETY: both take a valid `rlimit`. The main thread's stack grows up to whatever the limit is at the time.
    unsafe {
        libc::getrlimit(libc::RLIMIT_STACK, &mut limit);
        limit.rlim_cur = limit.rlim_cur.max(wanted).min(limit.rlim_max);
        libc::setrlimit(libc::RLIMIT_STACK, &limit);
        libc::getrlimit(libc::RLIMIT_STACK, &mut limit);
    }
    // The arguments and the environment count against the limit too.
    let size = limit.rlim_cur.min(MOST_MAIN_BYTES) as usize / 16 * 15;
    top - size..top
}

/// This thread's, which is not the main one.
pub fn own() -> Range<usize> {
    let mut start = std::ptr::null_mut();
    let mut size = 0;
    // SAFETY: the attributes are used only once they have been filled in.
    unsafe {
        let mut attributes = std::mem::zeroed();
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut start, &mut size);
            libc::pthread_attr_destroy(&mut attributes);
        }
    }
    start as usize..start as usize + size
}

/// Memory for a stack, which is never given back.
pub fn map(bytes: usize) -> Range<usize> {
    memory::map(bytes).map_or(0..0, |start| start..start + bytes)
}

/// Has this thread's faults handled on a stack from [`map`], or with an empty one on its own.
pub fn handle_faults_on(stack: &Range<usize>) {
    let stack = libc::stack_t {
        ss_sp: stack.start as *mut _,
        ss_flags: if stack.is_empty() {
            libc::SS_DISABLE
        } else {
            0
        },
        ss_size: stack.len(),
    };
    // SAFETY: the stack is mapped for good.
    unsafe { libc::sigaltstack(&stack, std::ptr::null_mut()) };
}
