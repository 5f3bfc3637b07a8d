//! What `world/gate.rs` is built from. The test that checks it exhaustively supplies loom's instead.

pub use std::sync::atomic::AtomicUsize;
use std::sync::atomic::{Ordering, compiler_fence};
pub use std::sync::{Condvar, Mutex};

/// Costs nothing, and is a full fence as far as a thread that uses [`heavy_fence`] can tell.
#[inline(always)]
pub fn light_fence() {
    compiler_fence(Ordering::SeqCst);
}

fn membarrier(command: libc::c_int) -> bool {
    // SAFETY: it takes only numbers.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

/// This takes milliseconds once the process has a second thread.
pub fn prepare_heavy_fence() {
    membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED);
}

/// Has every running thread of the process make a full fence.
pub fn heavy_fence() {
    let is_done = membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    assert!(
        is_done,
        "a dev program with threads needs the membarrier system call, of Linux 4.14"
    );
}
