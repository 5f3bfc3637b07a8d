//! A dev program's start: it installs itself as the first patch, makes its socket, and runs `main`.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::fs::File;
use std::io::Write;
use std::os::fd::FromRawFd;
use std::os::unix::ffi::OsStrExt;

use flan_abi::{STACK_BYTES, Symbol};
use flan_wire::messages::Event;
use flan_wire::outcome::Verdict;
use flan_wire::patch::Patch;

use crate::code::{load, program};
use crate::control::clients::{await_client, clients};
use crate::control::faults::{self, SOCKET, Socket};
use crate::control::{fork, install, journal, run, safe_point, sampler};
use crate::heap;
use crate::server;
use crate::sys::{flush_output, stacks};
use crate::world::{self, Purpose, Seated, Thread};

unsafe extern "C" {
    static flan_first_patch: c_char;
    static flan_c_functions: usize;
    fn on_exit(function: extern "C" fn(c_int, *mut c_void), argument: *mut c_void) -> c_int;
}

/// What the program's starter has asked for, through the environment.
struct Settings {
    parks: bool,
    awaits_client: bool,
    is_testing: bool,
    /// On which the starter waits to hear that the socket is ready.
    ready: Option<File>,
}

impl Settings {
    /// What the program starts must not inherit them.
    ///
    /// # Safety
    ///
    /// No other thread may exist.
    unsafe fn take() -> Settings {
        let take = |name: &str| {
            let value = std::env::var(name).ok();
            // SAFETY: the caller's promise.
            unsafe { std::env::remove_var(name) };
            value
        };
        let descriptor = take("FLAN_READY_FD").and_then(|text| text.parse::<u16>().ok());
        Settings {
            parks: take("FLAN_PARK").is_some(),
            is_testing: take(flan_abi::testing::VARIABLE).is_some(),
            awaits_client: take("FLAN_AWAIT_CLIENT").is_some(),
            // SAFETY: the starter has left this descriptor open for nothing else.
            ready: descriptor.map(|descriptor| unsafe { File::from_raw_fd(descriptor.into()) }),
        }
    }
}

/// # Safety
///
/// Only as the executable's `main`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn flan_main(count: c_int, arguments: usize) -> c_int {
    // SAFETY: no other thread exists.
    let settings = unsafe { Settings::take() };
    if !heap::reserve() {
        eprintln!("cannot start this dev program: there is no room for its heap");
        return 1;
    }
    // The kernel puts the array of arguments above every frame.
    let main = world::become_main(stacks::widen_main(arguments, STACK_BYTES));
    main.come_in(0);
    faults::catch();
    fork::prepare();
    let mut installed = Ok(());
    // SAFETY: it has come in.
    unsafe {
        main.enter(Purpose::Main, |thread| {
            installed = install_first_patch(thread)
        })
    };
    if let Err(why) = installed {
        eprintln!("cannot start this dev program: {why}");
        return 1;
    }
    let listening = if settings.is_testing {
        journal::open();
        Ok(())
    } else {
        listen()
    };
    if let Some(mut pipe) = settings.ready {
        pipe.write_all(&[0]).ok();
    }
    match listening {
        Ok(()) if settings.awaits_client => await_client(),
        Ok(()) => {}
        Err(error) => {
            eprintln!("this program will take no saves, since it cannot make its socket: {error}")
        }
    }
    // SAFETY: it is still running, and has left its context.
    let status = unsafe { run::run_for_good(main, [count as usize, arguments, 0], settings.parks) };
    main.go_outside(0);
    status
}

fn install_first_patch(thread: Thread) -> Result<(), String> {
    // SAFETY: the executable defines it as text that ends in a NUL.
    let text = unsafe { CStr::from_ptr(&raw const flan_first_patch) };
    let patch: Patch = flan_wire::packed::unpack(text.to_bytes())?;
    let names = patch.code.imports.iter().filter_map(|import| match import {
        Symbol::C(name) => Some(name.clone()),
        _ => None,
    });
    let table = &raw const flan_c_functions as usize;
    let addresses = (0..).map(|index| thread.memory.read(table + 8 * index));
    load::LINKED.get_or_init(|| names.zip(addresses).collect());
    program().manifest.origin = patch.origin.clone();
    let mut loaded = load::load(patch).map_err(|refusal| refusal.reason)?;
    match install::install(&safe_point::stop_world(thread), &mut loaded)
        .map(|outcome| outcome.verdict)
    {
        Ok(Verdict::Refused(refusal)) => Err(refusal.reason),
        _ => Ok(()),
    }
}

fn listen() -> std::io::Result<()> {
    extern "C" fn exiting(status: c_int, _: *mut c_void) {
        if faults::remove_socket() {
            // A client may act on the news before `exit` gets round to this.
            flush_output();
            let status = Some(status & 0xff);
            clients().broadcast(&Event::Exited { status });
        }
    }
    let path = flan_wire::socket::own_path()?;
    let socket = Socket {
        path: CString::new(path.as_os_str().as_bytes())?,
        owner: std::process::id(),
    };
    SOCKET.get_or_init(|| socket);
    // SAFETY: the function takes these arguments, and ignores the second.
    unsafe { on_exit(exiting, std::ptr::null_mut()) };
    server::listen(&path)?;
    sampler::start();
    Ok(())
}
