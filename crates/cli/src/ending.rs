//! Ending the process while the optimiser's thread may still be in LLVM.

use std::ffi::{c_int, c_void};

unsafe extern "C" {
    fn on_exit(handler: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// Keeps `exit` from destroying LLVM's globals under that thread. Handlers run newest first, so call it last in `main`.
pub fn skip_destructors() {
    extern "C" fn end_at_once(status: c_int, _: *mut c_void) {
        // SAFETY: Rust has flushed its streams by now, and nothing is written through C's.
        unsafe { libc::_exit(status) }
    }
    // SAFETY: the handler has this signature, and uses no argument.
    unsafe { on_exit(end_at_once, std::ptr::null_mut()) };
}
