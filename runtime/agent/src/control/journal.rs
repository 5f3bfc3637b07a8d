//! Under `flan test`, what would stop the program ends it, and the command is told why.

use std::sync::atomic::{AtomicBool, Ordering};

use flan_abi::UNHANDLED_STATUS;
use flan_abi::testing::{JOURNAL, LAST_WORDS};

static IS_OPEN: AtomicBool = AtomicBool::new(false);
static IS_ENDING: AtomicBool = AtomicBool::new(false);

pub fn open() {
    IS_OPEN.store(true, Ordering::Relaxed);
}

pub fn is_open() -> bool {
    IS_OPEN.load(Ordering::Relaxed)
}

pub fn end_with(words: &str) -> ! {
    // Of several threads that fail at once, the first speaks and ends them all.
    while IS_ENDING.swap(true, Ordering::Relaxed) {
        std::thread::park();
    }
    let bytes = [&[LAST_WORDS], words.as_bytes()].concat();
    // SAFETY: the bytes are readable. C's handlers are not run, since its state may be what has failed.
    unsafe {
        libc::write(JOURNAL, bytes.as_ptr().cast(), bytes.len());
        libc::_exit(UNHANDLED_STATUS)
    }
}
