//! The C library's locks, where stopping a thread would leave another waiting for ever. This knows glibc's layouts.

use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use super::bell::wake_futex;

unsafe extern "C" {
    static stdout: *mut libc::FILE;
    static stderr: *mut libc::FILE;
    fn ftrylockfile(file: *mut libc::FILE) -> libc::c_int;
    fn funlockfile(file: *mut libc::FILE);
}

/// Visits stdout and stderr, locked, unless another thread is using them.
fn with_output(visit: impl Fn(*mut libc::FILE)) {
    // SAFETY: the streams are the C library's own, and are unlocked only if they have been locked.
    unsafe {
        for file in [stdout, stderr] {
            if ftrylockfile(file) == 0 {
                visit(file);
                funlockfile(file);
            }
        }
    }
}

pub fn flush_output() {
    // SAFETY: it is a stream.
    with_output(|file| _ = unsafe { libc::fflush(file) });
}

/// The word that a thread of this process, or a child of it, is asleep on.
fn awaited_word(task: i32) -> Option<usize> {
    let text = std::fs::read_to_string(format!("/proc/{task}/syscall")).ok()?;
    let mut fields = text.split(' ');
    let is_futex = fields.next()?.parse() == Ok(libc::SYS_futex);
    let word = usize::from_str_radix(fields.next()?.strip_prefix("0x")?, 16).ok();
    word.filter(|_| is_futex)
}

/// If a thread is waiting for a `pthread_mutex_t`, the thread that has it. For any other wait it is some number.
pub fn blocker_of(task: i32) -> Option<i32> {
    const OWNER_OFFSET: u64 = 8;
    let word = awaited_word(task)? as u64;
    let mut owner = [0; 4];
    let memory = std::fs::File::open("/proc/self/mem").ok()?;
    std::os::unix::fs::FileExt::read_exact_at(&memory, &mut owner, word + OWNER_OFFSET).ok()?;
    Some(i32::from_ne_bytes(owner))
}

/// Lets go of the locks that a call of C held when it faulted on this thread, since it will never go on.
pub fn release_after_fault() {
    const LOCK_OFFSET: usize = 0x88;
    with_output(|file| {
        // SAFETY: a stream points at its lock, whose second word counts how often this thread has taken it.
        unsafe {
            let lock = *file.byte_add(LOCK_OFFSET).cast::<*const i32>();
            for _ in 1..*lock.add(1) {
                funlockfile(file);
            }
        }
    });
    while let Some(word) = locked_heap() {
        // SAFETY: it is a lock of the allocator's, which never frees one.
        let lock = unsafe { AtomicU32::from_ptr(word as *mut u32) };
        if !is_in_use(lock) {
            lock.store(0, Ordering::Release);
            return wake_futex(lock.as_ptr());
        }
    }
}

/// Whether some other thread only has a lock for a moment.
fn is_in_use(lock: &AtomicU32) -> bool {
    (0..1000).any(|_| {
        std::thread::sleep(Duration::from_micros(100));
        lock.load(Ordering::Relaxed) == 0
    })
}

/// A lock of `malloc`'s that is held. The only way to find one is to wait for it, which a copy of the process does.
fn locked_heap() -> Option<usize> {
    // SAFETY: the child, which sends no signal when it ends, only makes the calls below. It bypasses `fork`, which takes
    // these very locks.
    unsafe {
        let child = libc::syscall(libc::SYS_clone, 0, 0, 0, 0, 0) as i32;
        if child == 0 {
            extern "C" fn give_up(_: libc::c_int) {
                // SAFETY: it may be called in a signal's handler.
                unsafe { libc::_exit(0) }
            }
            // A damaged heap may lead anywhere, or round in a circle.
            for number in [libc::SIGSEGV, libc::SIGBUS, libc::SIGABRT, libc::SIGALRM] {
                libc::signal(number, give_up as *const () as usize);
            }
            libc::alarm(2);
            libc::mallinfo2();
            libc::_exit(0);
        }
        while child > 0
            && libc::waitpid(child, std::ptr::null_mut(), libc::WNOHANG | libc::__WALL) == 0
        {
            if let Some(word) = awaited_word(child) {
                libc::kill(child, libc::SIGKILL);
                libc::waitpid(child, std::ptr::null_mut(), libc::__WALL);
                return Some(word);
            }
            std::thread::yield_now();
        }
    }
    None
}
