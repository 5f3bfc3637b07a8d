//! What generated code and the library call. `core:internal/agent` and `flan_protocol::abi::hooks` declare them.
//!
//! # Safety
//!
//! Only Flan code may call these. It passes its own context, sites and types that the agent gave it, and blocks that
//! came from the allocation functions here.

#![allow(clippy::missing_safety_doc)]

use std::cell::RefCell;
use std::sync::atomic::{AtomicBool, Ordering};

use flan_protocol::messages::Event;
use flan_protocol::offset;

use crate::code::{Version, program, resume};
use crate::debug::{self, Reason};
use crate::heap::{self, Kind, heap};
use crate::thread::{self, Thread};
use crate::{jobs, server};

/// Defines hooks whose first argument is the context.
macro_rules! with_thread {
    ($(fn $name:ident($thread:ident $(, $parameter:ident: $ty:ty)*) $(-> $result:ty)? $body:block)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(context: usize $(, $parameter: $ty)*) $(-> $result)? {
            // SAFETY: see the module's documentation.
            let $thread = unsafe { Thread::entered(context) };
            $body
        }
    )*};
}

with_thread! {
    fn flan_boundary(thread) -> bool {
        jobs::boundary(thread)
    }

    fn flan_poll(thread, in_while: bool) {
        jobs::poll(thread, in_while);
    }

    fn flan_stack_limit(thread) {
        // The highest limit only asks to be noticed: by another thread, or while the reserve is in use.
        let is_real = thread.get(offset!(Context.stack_limit)) != usize::MAX;
        thread.set(offset!(Context.stack_limit), if is_real { usize::MAX } else { thread.stack_limit() });
        if is_real || thread.is_out_of_reserve() { debug::overflow(thread) } else { jobs::poll(thread, false) }
    }

    fn flan_breakpoint(thread) {
        debug::stop(thread, Reason::Breakpoint, "breakpoint".into());
    }

    fn flan_unhandled(thread, text: usize, length: usize) {
        debug::stop(thread, Reason::Error, String::from_utf8_lossy(thread.memory.slice(text, length)).into());
    }

    fn flan_site_text(thread, site: usize) -> *const u8 {
        thread_local!(static TEXT: RefCell<String> = const { RefCell::new(String::new()) });
        let innermost = || thread.innermost().map(|frame| (frame.version, frame.part, frame.site));
        let place = (site != 0).then(|| Version::of_site(thread.memory, site)).or_else(innermost);
        TEXT.with_borrow_mut(|text| {
            *text = place.map_or("library".into(), |(version, part, site)| debug::location(&program(), version, part, site)) + "\0";
            text.as_ptr()
        })
    }

    fn flan_run_resumable(thread, sites: usize, arguments: usize, result: usize) {
        resume::run(thread, sites, arguments, result);
    }

    fn flan_resume(thread, frame_loop: usize, test: usize) -> bool {
        if !thread::is_main() {
            return false;
        } else if jobs::has_waiting_patch() {
            jobs::retry_waiting(thread, Some(frame_loop as u32));
        }
        !thread.is_transferring() && resume::take_over(thread, frame_loop, test)
    }

    fn flan_enter_callback(thread) {
        thread.enter();
    }

    fn flan_leave_callback(thread) {
        thread.leave();
    }
}

/// The code that a function gets when the layouts that it was compiled for are gone.
pub fn stale_trap() -> usize {
    unsafe extern "C" fn trap(_: usize) {
        // SAFETY: only Flan code, or C on its behalf, calls through a cell. A callback's first argument is not the
        // context, so the thread's own is used.
        debug::raise_stale(unsafe { Thread::entered(thread::current()) });
    }
    trap as *const () as usize
}

#[unsafe(no_mangle)]
pub extern "C" fn flan_wake_descriptor() -> i32 {
    if thread::is_main() {
        thread::set_resting(true);
    }
    jobs::wake_descriptor()
}

#[unsafe(no_mangle)]
pub extern "C" fn flan_drain_wakes() {
    jobs::drain_wakes();
}

#[unsafe(no_mangle)]
pub extern "C" fn flan_await_input(waiting: bool) {
    static WAITING: AtomicBool = AtomicBool::new(false);
    thread::set_resting(false);
    if WAITING.swap(waiting, Ordering::Relaxed) != waiting {
        server::broadcast(&Event::AwaitsInput { waiting });
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn flan_allocate_one(kind: &Kind) -> usize {
    heap().allocate_one(kind.0).unwrap_or(0)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn flan_reallocate(
    old: usize,
    kind: &Kind,
    count: usize,
    is_vec: bool,
) -> usize {
    // SAFETY: see the module's documentation.
    unsafe { heap::reallocate(old, kind.0, count, is_vec) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn flan_release(address: usize) {
    heap::release(address);
}

#[unsafe(no_mangle)]
pub extern "C" fn flan_note_arena_block(chunk: usize, address: usize, kind: &Kind, count: usize) {
    let mut heap = heap();
    let block = heap.block(kind.0, count);
    heap.arenas
        .entry(chunk)
        .or_default()
        .blocks
        .push((address, block));
}

#[unsafe(no_mangle)]
pub extern "C" fn flan_forget_arena_blocks(chunk: usize) {
    heap().arenas.remove(&chunk);
}
