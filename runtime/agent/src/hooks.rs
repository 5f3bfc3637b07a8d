//! What generated code and the library call. `core:internal/agent` and `flan_abi::hooks` declare them.
//!
//! # Safety
//!
//! Only Flan code may call these. It passes its own context, sites and types that the agent gave it, and blocks that
//! came from the allocation functions here.

#![allow(clippy::missing_safety_doc)]

use std::cell::RefCell;
use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicBool, Ordering};

use flan_abi::offset;
use flan_wire::messages::{Event, Reason};

use crate::code::{self, CallOfC, Version, program, resume};
use crate::control::clients::clients;
use crate::control::{install, jobs, queue, stop};
use crate::heap::loans::Loan;
use crate::heap::{self, TypeId, heap};
use crate::world::{self, Stacks, Thread};

/// Defines hooks whose first argument is the context, each as a call of a function that takes the thread.
macro_rules! with_thread {
    ($($name:ident($($parameter:ident: $ty:ty),*) $(-> $result:ty)? = $function:path;)*) => {$(
        #[unsafe(no_mangle)]
        pub unsafe extern "C" fn $name(context: usize $(, $parameter: $ty)*) $(-> $result)? {
            // SAFETY: see the module's documentation.
            $function(unsafe { Thread::entered(context) } $(, $parameter)*)
        }
    )*};
}

with_thread! {
    flan_boundary() -> bool = jobs::boundary;
    flan_poll(is_in_while: bool) = jobs::poll;
    flan_stack_limit() = stack_limit;
    flan_breakpoint() = breakpoint;
    flan_unhandled(text: usize, length: usize) = unhandled;
    flan_site_text(site: usize) -> *const u8 = site_text;
    flan_run_resumable(sites: usize, arguments: usize, result: usize) = resume::run;
    flan_resume(frame_loop: usize, test: usize) -> bool = checkpoint;
    flan_enter_callback() = Thread::enter;
    flan_leave_callback() = Thread::leave;
    flan_lend(address: usize, ty: &TypeId, name: usize) = lend;
}

fn stack_limit(thread: Thread) {
    // The highest limit only asks to be noticed: by another thread, or while the reserve is in use.
    let is_real = thread.get(offset!(Context.stack_limit)) != usize::MAX;
    let limit = if is_real {
        usize::MAX
    } else {
        thread.stack_limit()
    };
    thread.set(offset!(Context.stack_limit), limit);
    if is_real || thread.is_out_of_reserve() {
        stop::overflow(thread);
    } else {
        jobs::poll(thread, false);
    }
}

fn breakpoint(thread: Thread) {
    stop::stop(thread, Reason::Breakpoint, "breakpoint".into());
}

fn unhandled(thread: Thread, text: usize, length: usize) {
    let condition = String::from_utf8_lossy(thread.memory.slice(text, length));
    stop::stop(thread, Reason::Error, condition.into());
}

fn site_text(thread: Thread, site: usize) -> *const u8 {
    thread_local!(static TEXT: RefCell<String> = const { RefCell::new(String::new()) });
    let site = match site {
        0 => code::innermost(thread).map(|frame| frame.site()),
        _ => Some(Version::site(thread.memory, site)),
    };
    TEXT.with_borrow_mut(|text| {
        *text = match site {
            Some(site) => format!("{}\0", program().locate(&site.anchor())),
            None => "library\0".into(),
        };
        text.as_ptr()
    })
}

fn checkpoint(thread: Thread, frame_loop: usize, test: usize) -> bool {
    if !world::is_main() {
        return false;
    } else if queue::has_waiting_patch() {
        install::retry_waiting(thread, Some(frame_loop as u32));
    }
    !thread.is_transferring()
        && resume::take_over(thread, frame_loop, test, queue::has_waiting_patch())
}

fn lend(thread: Thread, address: usize, &ty: &TypeId, name: usize) {
    // What is on the stack never moves.
    if address == 0 || Stacks::hold(address) {
        return;
    }
    let site = match thread.top() {
        0 => 0,
        record => thread
            .memory
            .read(record + offset!(FrameRecord.site) as usize),
    };
    let call = program().calls_of_c.number(site, name, || CallOfC {
        // SAFETY: it is a literal that ends in a NUL.
        function: unsafe { CStr::from_ptr(name as *const c_char) }
            .to_string_lossy()
            .into(),
        anchor: code::innermost(thread).map(|frame| frame.site().anchor()),
    });
    heap().loans.add(address, Loan { ty, call });
}

#[unsafe(no_mangle)]
pub extern "C" fn flan_wake_descriptor() -> i32 {
    if world::is_main() {
        world::set_resting(true);
    }
    queue::wake_descriptor()
}

#[unsafe(no_mangle)]
pub extern "C" fn flan_drain_wakes() {
    queue::drain_wakes();
}

#[unsafe(no_mangle)]
pub extern "C" fn flan_await_input(waiting: bool) {
    static WAITING: AtomicBool = AtomicBool::new(false);
    world::set_resting(false);
    if WAITING.swap(waiting, Ordering::Relaxed) != waiting {
        clients().broadcast(&Event::AwaitsInput { waiting });
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn flan_allocate_one(ty: &TypeId) -> usize {
    heap().allocate_one(*ty).unwrap_or(0)
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn flan_reallocate(
    old: usize,
    ty: &TypeId,
    count: usize,
    is_vec: bool,
) -> usize {
    // SAFETY: see the module's documentation.
    unsafe { heap::reallocate(old, *ty, count, is_vec) }
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn flan_release(address: usize) {
    heap::release(address);
}

#[unsafe(no_mangle)]
pub extern "C" fn flan_note_arena_block(chunk: usize, address: usize, ty: &TypeId, count: usize) {
    let mut heap = heap();
    let block = heap.block(*ty, count);
    heap.add_arena_block(chunk, address, block);
}

#[unsafe(no_mangle)]
pub extern "C" fn flan_forget_arena_blocks(chunk: usize) {
    heap().arenas.remove(&chunk);
}
