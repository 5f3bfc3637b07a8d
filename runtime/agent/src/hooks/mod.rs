//! What generated code and the library call. `core:internal/agent` and `flan_abi::hooks` declare them.
//!
//! # Safety
//!
//! Only Flan code may call these. It passes its own context, sites and types that the agent gave it, and blocks that
//! came from the allocation functions here.

#![allow(clippy::missing_safety_doc)]

mod memory;

use std::cell::RefCell;
use std::ffi::{CStr, c_char};
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering};
use std::time::Duration;

use flan_abi::offset;
use flan_wire::messages::{Event, Reason};

use crate::code::{self, CallOfC, Version, program, resume};
use crate::control::clients::clients;
use crate::control::wait::{self, Wait};
use crate::control::{attempts, calls, gathering, jobs, safe_point, stop};
use crate::heap::loans::{self, Loan};
use crate::heap::{self, Identity, Kind};
use crate::world::{self, Member, Thread};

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

use with_thread;

with_thread! {
    flan_boundary(is_again: bool) -> bool = jobs::boundary;
    flan_poll(is_in_while: bool) = jobs::poll;
    flan_stack_limit() = stack_limit;
    flan_breakpoint() = breakpoint;
    flan_unhandled(text: usize, length: usize) = unhandled;
    flan_site_text(site: usize) -> *const u8 = site_text;
    flan_run_resumable(sites: usize, arguments: usize, result: usize) = resume::run;
    flan_resume(frame_loop: usize, test: usize) -> bool = checkpoint;
    flan_attend() = jobs::before_wait;
    flan_return_from_c() = return_from_c;
    flan_wait(word: Option<&AtomicI32>, expected: i32, seconds: f64, owner: Option<&'static Member>) = wait;
    flan_help(code: usize, argument: usize) = calls::help;
    flan_lend(address: usize, ty: &Identity, name: usize) = lend;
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
    if gathering::is_on() {
        thread.set_checkpoint(Some(frame_loop as u32));
        if thread.member.is_main() {
            attempts::retry_at_checkpoint(thread);
        }
        gathering::rest(thread);
        thread.set_checkpoint(None);
    }
    !thread.is_transferring() && resume::take_over(thread, frame_loop, test, gathering::is_on())
}

fn return_from_c(thread: Thread) {
    // SAFETY: it gives this thread's own `errno`, which the program may be about to read.
    let errno = unsafe { libc::__errno_location() };
    let before: i32 = thread.memory.read(errno as usize);
    safe_point::reach(thread);
    thread.memory.write(errno as usize, before);
}

fn wait(
    thread: Thread,
    word: Option<&AtomicI32>,
    expected: i32,
    seconds: f64,
    owner: Option<&'static Member>,
) {
    let longest = Duration::try_from_secs_f64(seconds).ok();
    wait::wait(
        thread,
        Wait {
            word,
            expected,
            longest,
            owner,
        },
    );
}

fn lend(thread: Thread, address: usize, ty: &Identity, name: usize) {
    // A local that is in no box never moves.
    if address == 0 || thread.member.has_on_stack(address) || heap::is_in(address, Kind::Local) {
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
    loans::add(address, Loan { ty: ty.id, call });
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn flan_run_callback(code: usize, environment: usize) -> bool {
    // SAFETY: see the module's documentation.
    unsafe { calls::call_back(|thread| _ = thread.call(code, [environment, 0, 0])) }
}

#[unsafe(no_mangle)]
pub extern "C" fn flan_expect_thread(is_pool: bool) -> &'static Member {
    calls::expect_thread(is_pool)
}

#[unsafe(no_mangle)]
pub extern "C" fn flan_forget_thread(member: &'static Member) {
    world::forget(member);
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn flan_run_thread(
    member: &'static Member,
    kept: Option<&Identity>,
    code: usize,
    argument: usize,
) {
    // SAFETY: see the module's documentation.
    unsafe { calls::run_thread(member, kept.map(|ty| ty.id), code, argument) }
}

#[unsafe(no_mangle)]
pub extern "C" fn flan_wake(word: usize, count: u32) {
    wait::wake(word, count as usize);
}

#[unsafe(no_mangle)]
pub extern "C" fn flan_wake_main() {
    world::main().bell.ring();
}

fn own_if_main() -> Option<&'static Member> {
    world::own().filter(|member| member.is_main())
}

#[unsafe(no_mangle)]
pub extern "C" fn flan_wake_descriptor() -> i32 {
    let (Some(main), Some(pipe)) = (own_if_main(), world::main_pipe()) else {
        return -1;
    };
    main.is_resting.store(true, Ordering::Relaxed);
    pipe.descriptor()
}

#[unsafe(no_mangle)]
pub extern "C" fn flan_drain_wakes() {
    if let Some(pipe) = world::main_pipe() {
        pipe.silence();
    }
}

#[unsafe(no_mangle)]
pub extern "C" fn flan_await_input(waiting: bool) {
    static WAITING: AtomicBool = AtomicBool::new(false);
    if let Some(main) = own_if_main() {
        main.is_resting.store(false, Ordering::Relaxed);
    }
    if WAITING.swap(waiting, Ordering::Relaxed) != waiting {
        clients().broadcast(&Event::AwaitsInput { waiting });
    }
}
