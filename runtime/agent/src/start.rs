//! A dev program's life: it installs itself as the first patch, runs `main`, and parks or exits.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::sync::OnceLock;

use flan_protocol::abi::{Context, ENTRY, STACK_BYTES};
use flan_protocol::messages::{Event, Verdict};
use flan_protocol::patch::{Patch, is_library};
use flan_protocol::{Key, Symbol, offset, wire};

use crate::code::{self, Attempt, program};
use crate::debug::faults;
use crate::jobs::{self, Command};
use crate::thread::{self, ROOT, Thread};
use crate::{memory, server};

const MOST_STACK_BYTES: u64 = 1 << 30;
const FAULT_STACK_BYTES: usize = 8 << 20;

/// The socket's path, and the process that made it: a forked child must leave it alone.
static SOCKET: OnceLock<(CString, u32)> = OnceLock::new();

unsafe extern "C" {
    static flan_first_patch: c_char;
    static flan_c_functions: usize;
    fn on_exit(function: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// # Safety
///
/// Only as the executable's `main`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flan_main(count: c_int, arguments: usize) -> c_int {
    thread::become_main();
    // SAFETY: no other thread exists, and the root context is zeroed.
    let thread = unsafe { Thread::entered(ROOT.address()) };
    // SAFETY: no other thread exists. What the program starts must not inherit these.
    let [mut parks, awaits_client] = ["FLAN_PARK", "FLAN_AWAIT_CLIENT"].map(|name| {
        (std::env::var_os(name).is_some(), unsafe {
            std::env::remove_var(name)
        })
            .0
    });
    let starter = ready_pipe();
    // The kernel puts the array of arguments above every frame.
    prepare_stacks(arguments);
    thread.enter();
    if let Err(why) = install_first_patch(thread) {
        eprintln!("cannot start this dev program: {why}");
        return 1;
    }
    let listening = listen();
    if let Some(mut pipe) = starter {
        std::io::Write::write_all(&mut pipe, &[0]).ok();
    }
    match listening {
        Ok(()) if awaits_client => server::await_client(),
        Ok(()) => {}
        Err(error) => {
            eprintln!("this program will take no saves, since it cannot make its socket: {error}")
        }
    }
    loop {
        let status = run(thread, [count as usize, arguments, 0]);
        // Somebody who chose `abort` means to go on working with it.
        parks |= status.is_none() || !jobs::queue().parking.is_empty();
        if !parks {
            return status.unwrap_or(0);
        }
        park(thread, status);
    }
}

/// The pipe on which the parent waits to hear that the socket is ready. It must be taken before any thread starts.
fn ready_pipe() -> Option<std::fs::File> {
    let descriptor: u16 = std::env::var("FLAN_READY_FD").ok()?.parse().ok()?;
    // SAFETY: no other thread exists, and the parent has left this descriptor open for nothing else.
    unsafe {
        std::env::remove_var("FLAN_READY_FD");
        Some(std::os::fd::FromRawFd::from_raw_fd(descriptor.into()))
    }
}

fn prepare_stacks(top: usize) {
    let mut limit = libc::rlimit {
        rlim_cur: 8 << 20,
        rlim_max: 8 << 20,
    };
    // SAFETY: both take a valid `rlimit`. The main thread's stack grows up to whatever the limit is at the time.
    unsafe {
        libc::getrlimit(libc::RLIMIT_STACK, &mut limit);
        libc::setrlimit(
            libc::RLIMIT_STACK,
            &libc::rlimit {
                rlim_cur: limit.rlim_cur.max(STACK_BYTES).min(limit.rlim_max),
                ..limit
            },
        );
        libc::getrlimit(libc::RLIMIT_STACK, &mut limit);
    }
    // The arguments and the environment count against the limit too.
    let size = limit.rlim_cur.min(MOST_STACK_BYTES) as usize / 16 * 15;
    let spare =
        memory::map(FAULT_STACK_BYTES).map_or(0..0, |start| start..start + FAULT_STACK_BYTES);
    faults::catch(&thread::STACKS.get_or_init(|| [top - size..top, spare])[1]);
}

fn install_first_patch(thread: Thread) -> Result<(), String> {
    // SAFETY: the executable defines it as text that ends in a NUL.
    let text = unsafe { CStr::from_ptr(&raw const flan_first_patch) };
    let patch: Patch =
        serde_json::from_slice(text.to_bytes()).map_err(|error| error.to_string())?;
    {
        let mut program = program();
        let names = patch.code.imports.iter().filter_map(|import| {
            if let Symbol::C(name) = import {
                Some(name.clone())
            } else {
                None
            }
        });
        let table = &raw const flan_c_functions as usize;
        program.linked = names
            .enumerate()
            .map(|(index, name)| (name, thread.memory.read(table + 8 * index)))
            .collect();
        program.manifest.origin = patch.origin.clone();
    }
    let verdict =
        code::load_patch(patch).map(
            |loaded| match code::install(thread, Box::new(loaded), None) {
                Attempt::Done(outcome, _) => outcome.verdict,
                Attempt::Waiting(_) => Verdict::Outdated,
            },
        );
    match verdict.unwrap_or_else(|verdict| verdict) {
        Verdict::Refused(refusal) => Err(refusal.reason),
        _ => Ok(()),
    }
}

fn listen() -> std::io::Result<()> {
    extern "C" fn exiting(status: c_int, _: *mut c_void) {
        if remove_socket() {
            // A client may act on the news before `exit` gets round to this.
            crate::debug::flush_output();
            server::broadcast(&Event::Exited {
                status: Some(status & 0xff),
            });
        }
    }
    let path = wire::own_socket()?;
    SOCKET
        .set((
            CString::new(path.as_os_str().as_bytes())?,
            std::process::id(),
        ))
        .ok();
    // SAFETY: the function takes these arguments, and ignores the second.
    unsafe { on_exit(exiting, std::ptr::null_mut()) };
    server::listen(&path)?;
    code::start_sampling();
    Ok(())
}

/// Says whether this is the process that listens. Safe in a signal handler.
pub fn remove_socket() -> bool {
    // SAFETY: the path ends in a NUL.
    SOCKET
        .get()
        .filter(|socket| socket.1 == std::process::id())
        .map(|socket| unsafe { libc::unlink(socket.0.as_ptr()) })
        .is_some()
}

/// Initialises the globals that need it and runs `main`. Gives no status if it was aborted.
fn run(thread: Thread, arguments: [usize; 3]) -> Option<i32> {
    jobs::start_run();
    program().retry_abandoned(thread.memory, |_| true);
    let mut status = None;
    faults::guard(|| {
        code::run_initialisers(thread);
        let entry = program().cells.get(ENTRY).map(|cell| cell.stub());
        if let Some(entry) = entry.filter(|_| !thread.is_transferring()) {
            status =
                Some(thread.call(entry, arguments) as i32).filter(|_| !thread.is_transferring());
        }
    });
    clear(thread);
    status
}

fn clear(thread: Thread) {
    thread.memory.zero(thread.context, size_of::<Context>());
    thread.set(offset!(Context.stack_limit), thread.stack_limit());
}

/// Takes patches and evaluations until `main` is to run again.
fn park(thread: Thread, status: Option<i32>) {
    crate::debug::flush_output();
    let mut is_asked = false;
    while !is_asked {
        // A new global's initialiser may stop, and be aborted, here too.
        server::announce(Event::Parked { status });
        faults::guard(|| {
            jobs::retry_waiting(thread, None);
            while !is_asked && let Some(command) = jobs::next_command(thread, true) {
                match command {
                    Command::Park => std::mem::take(&mut jobs::queue().parking)
                        .iter()
                        .for_each(|reply| reply.send(Ok(()))),
                    Command::Rerun(reset, reply) => {
                        reset.then(|| reset_globals(thread, None));
                        is_asked = true;
                        server::announce(Event::Resumed {});
                        reply.send(Ok(()));
                    }
                    Command::Locals(_, reply)
                    | Command::Restart(.., reply)
                    | Command::Apply(.., reply) => reply.fail("the program is parked, not stopped"),
                }
            }
        });
        clear(thread);
    }
}

/// Zeroes one of the user's globals, or all, and leaves them to be initialised.
pub fn reset_globals(thread: Thread, only: Option<&Key>) {
    let mut program = program();
    let is_chosen = |key: &&Key| only.map_or(!is_library(key), |only| only == *key);
    for global in program
        .manifest
        .globals
        .keys()
        .filter(is_chosen)
        .filter_map(|key| program.globals.get(key))
    {
        thread
            .memory
            .zero(global.storage.address(), global.storage.size);
    }
    let keys: Vec<Key> = program
        .manifest
        .initialised
        .iter()
        .rev()
        .filter(is_chosen)
        .cloned()
        .collect();
    program.uninitialised.retain(|key| !keys.contains(key));
    program.uninitialised.extend(keys);
}
