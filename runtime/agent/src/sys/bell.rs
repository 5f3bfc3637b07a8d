//! What a thread sleeps on.

use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

const SILENT: u32 = 0;
const RUNG: u32 = 1;
const AWAITED: u32 = 2;

/// A ring is kept until the next wait, so none is lost. A signal's handler may ring it.
#[derive(Default)]
pub struct Bell(AtomicU32);

/// Wakes one thread that is asleep on the word at this address.
pub fn wake_futex(word: *mut u32) {
    let operation = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the kernel only uses the address as a key.
    unsafe { libc::syscall(libc::SYS_futex, word, operation, 1) };
}

impl Bell {
    pub fn ring(&self) {
        if self.0.swap(RUNG, Ordering::SeqCst) == AWAITED {
            wake_futex(self.0.as_ptr());
        }
    }

    pub fn has_rung(&self) -> bool {
        self.0.load(Ordering::SeqCst) == RUNG
    }

    /// Only for the bell's own thread. It may end early.
    pub fn wait(&self, longest: Option<Duration>) {
        let is_silent =
            (self.0).compare_exchange(SILENT, AWAITED, Ordering::SeqCst, Ordering::SeqCst);
        if is_silent.is_ok() {
            let time = longest.map(|longest| libc::timespec {
                tv_sec: longest.as_secs() as i64,
                tv_nsec: longest.subsec_nanos().into(),
            });
            let time = time.as_ref().map_or(std::ptr::null(), std::ptr::from_ref);
            let operation = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
            // SAFETY: the word and the time, if there is one, outlive the call.
            unsafe { libc::syscall(libc::SYS_futex, self.0.as_ptr(), operation, AWAITED, time) };
        }
        self.0.swap(SILENT, Ordering::SeqCst);
    }
}

/// The same as a descriptor, for a thread that waits for input too.
pub struct Pipe {
    reader: UnixStream,
    writer: UnixStream,
}

impl Pipe {
    pub fn new() -> Option<Pipe> {
        let (reader, writer) = UnixStream::pair().ok()?;
        reader.set_nonblocking(true).ok()?;
        writer.set_nonblocking(true).ok()?;
        Some(Pipe { reader, writer })
    }

    pub fn descriptor(&self) -> i32 {
        self.reader.as_raw_fd()
    }

    pub fn ring(&self) {
        _ = std::io::Write::write(&mut &self.writer, &[0]);
    }

    pub fn silence(&self) {
        _ = std::io::Read::read(&mut &self.reader, &mut [0; 256]);
    }
}
