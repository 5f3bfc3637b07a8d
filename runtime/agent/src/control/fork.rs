//! A forked child runs on as a release build would: it has no clients, takes no saves, and an error ends it.

use std::any::Any;
use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::sync::atomic::{AtomicBool, Ordering};

use super::clients::clients;
use super::gathering;
use crate::code::{program, sites};
use crate::heap;
use crate::world::{self, Attention, lot};

static IS_CHILD: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// Every lock that the child may take, so that no thread which it lacks has one.
    static LOCKS: Cell<Option<ManuallyDrop<Box<dyn Any>>>> = const { Cell::new(None) };
}

pub fn is_child() -> bool {
    IS_CHILD.load(Ordering::Relaxed)
}

pub fn prepare() {
    // SAFETY: each is a plain function. The allocator's come first, so that its lock is taken last.
    unsafe {
        dlmalloc::enable_alloc_after_fork();
        libc::pthread_atfork(Some(before), Some(after), Some(in_child));
    }
}

extern "C" fn before() {
    let locks = (
        program(),
        sites::all(),
        heap::lock_all(),
        lot::waiters(),
        clients(),
        world::lock_members(),
    );
    LOCKS.set(Some(ManuallyDrop::new(Box::new(locks))));
}

extern "C" fn after() {
    drop(LOCKS.take().map(ManuallyDrop::into_inner));
}

extern "C" fn in_child() {
    after();
    IS_CHILD.store(true, Ordering::Relaxed);
    world::forget_others();
    lot::waiters().clear();
    gathering::turn_on(false);
    clients().leave_to_parent();
    for reason in [Attention::Jobs, Attention::Holding] {
        world::set_attention(reason, false);
    }
}
