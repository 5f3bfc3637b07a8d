//! The agent's own threads.

use std::sync::LazyLock;
use std::sync::mpsc::{Sender, channel};

/// Starts a thread that takes no signals, so that they all go to the program's own.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) {
    // SAFETY: the sets are initialised before they are read. A new thread inherits the mask.
    unsafe {
        let mut all = std::mem::zeroed();
        let mut before = std::mem::zeroed();
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        std::thread::Builder::new()
            .name(name.into())
            .spawn(work)
            .ok();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
    }
}

/// Drops something on another thread. Unloading a module takes longer than installing one.
pub fn dispose(garbage: impl Send + 'static) {
    static BIN: LazyLock<Sender<Box<dyn Send>>> = LazyLock::new(|| {
        let (sender, bin) = channel();
        spawn("flan-unloader", move || {
            for garbage in bin {
                drop(garbage);
            }
        });
        sender
    });
    BIN.send(Box::new(garbage)).ok();
}
