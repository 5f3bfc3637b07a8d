//! The registry of the threads that have run Flan code.

use std::cell::{Cell, UnsafeCell};
use std::ffi::c_void;
use std::ops::Range;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU8, AtomicU32, AtomicUsize};
use std::sync::{LazyLock, Mutex, OnceLock};

use flan_abi::{Context, RUNNING, Seat};
use flan_wire::messages::MAIN_THREAD;

use super::entries::Entries;
use super::gate::{Gate, Seated};
use crate::heap::Allocator;
use crate::sys::bell::{Bell, Pipe};
use crate::sys::{lock, stacks, sync};

/// The bit of a thread's attention which says that it has something to do besides being held.
const ORDERS: usize = 4;

/// Faults are handled on these. A stop's evaluations mostly run on the main thread.
const MAIN_SPARE_BYTES: usize = 8 << 20;
const SPARE_BYTES: usize = 2 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Kind {
    Main,
    Spawned,
    /// One of `parallel-for`'s.
    Pool,
    /// One that C started.
    #[default]
    Foreign,
}

/// What a thread that is outside is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Activity {
    /// Generated code says nothing, so this is what a thread has when it is in no call of the agent's.
    InC,
    Held,
    Waiting,
}

#[derive(Clone, Default)]
pub struct Facts {
    pub kind: Kind,
    pub stack: Range<usize>,
    /// The stack that its faults are handled on.
    pub spare: Range<usize>,
}

/// One thread. It is never freed, but is given to another once its thread has ended.
#[repr(C, align(128))]
#[derive(Default)]
pub struct Member {
    pub seat: Seat,
    id: AtomicU32,
    /// What the kernel calls it.
    pub task: AtomicI32,
    pub bell: Bell,
    activity: AtomicU8,
    /// Where its own stack had got to when it faulted, or 0.
    pub faulted_at: AtomicUsize,
    /// It is to be unwound, with its defers.
    pub must_end: AtomicBool,
    /// It must run no more of the code that it is in, not even its defers.
    pub is_abandoned: AtomicBool,
    /// It is running a global's initialiser, or was started by one, and so outlasts a run of `main`.
    pub is_lasting: AtomicBool,
    /// It has been let go while the world is stopped, because the holder is waiting for it.
    pub is_excused: AtomicBool,
    /// The main thread is asleep at a frame boundary.
    pub is_resting: AtomicBool,
    /// These are set before the thread first goes outside.
    facts: UnsafeCell<Facts>,
    entries: UnsafeCell<Entries>,
    pub(super) allocator: UnsafeCell<Allocator>,
}

// SAFETY: the cells change only on the member's own thread while it is running, or under the gate's lock before
// that. Another thread reads them only while it holds this one, or reads the facts under that lock.
unsafe impl Sync for Member {}

impl PartialEq for Member {
    fn eq(&self, other: &Member) -> bool {
        std::ptr::eq(self, other)
    }
}

impl Seated for &'static Member {
    fn place(&self) -> &AtomicUsize {
        &self.seat.place
    }

    fn attention(&self) -> &AtomicUsize {
        &self.seat.attention
    }
}

pub(super) static GATE: LazyLock<Gate<&'static Member>> = LazyLock::new(Gate::new);
static MAIN: OnceLock<&'static Member> = OnceLock::new();
static UNUSED: Mutex<Vec<&'static Member>> = Mutex::new(Vec::new());

thread_local!(static OWN: Cell<Option<&'static Member>> = const { Cell::new(None) });

/// This thread's, if it has run Flan code.
#[inline]
pub fn own() -> Option<&'static Member> {
    OWN.get()
}

pub fn main() -> &'static Member {
    MAIN.get()
        .expect("the main thread is the first to be registered")
}

/// What wakes the main thread from a wait for input or for a time.
pub fn main_pipe() -> Option<&'static Pipe> {
    static PIPE: LazyLock<Option<Pipe>> = LazyLock::new(Pipe::new);
    PIPE.as_ref()
}

pub fn members() -> Vec<&'static Member> {
    GATE.state().threads.clone()
}

pub fn find(is_wanted: impl Fn(&Member) -> bool) -> Option<&'static Member> {
    GATE.state()
        .threads
        .iter()
        .copied()
        .find(|member| is_wanted(member))
}

/// Has each thread that is waiting look again at its code and at what it waits for, either of which may have changed.
pub fn rouse() {
    for member in &GATE.state().threads {
        if member.kind() != Kind::Pool {
            member.bell.ring();
        }
    }
}

pub fn become_main(stack: Range<usize>) -> &'static Member {
    sync::prepare_heavy_fence();
    let member = Member::register(Kind::Main, None);
    member.settle(stack, MAIN_SPARE_BYTES);
    MAIN.get_or_init(|| member)
}

/// Takes a thread out of the registry: one that has ended, or that could not be started.
pub fn forget(member: &'static Member) {
    let mut state = GATE.state();
    state.threads.retain(|other| *other != member);
    // It may be waiting for this one.
    if let Some(holder) = state.holder {
        holder.bell.ring();
    }
    drop(state);
    lock(&UNUSED).push(member);
}

/// In a forked child, which has only this thread, and no main one.
pub fn forget_others() {
    let mut state = GATE.state();
    state.threads.retain(|member| Some(*member) == own());
    state.holder = None;
    if let Some(member) = own() {
        member.seat.attention.store(0, SeqCst);
        // SAFETY: this is its own thread.
        unsafe { (*member.facts.get()).kind = Kind::Foreign };
    }
}

extern "C" fn on_thread_exit(_: *mut c_void) {
    let Some(member) = OWN.take() else { return };
    // After `pthread_exit` in a callback, a holder may be reading frames on the stack that is about to go.
    let place = member.context();
    if place != 0 && member.come_in(place) {
        GATE.pass(&member, place);
    }
    stacks::handle_faults_on(&(0..0));
    forget(member);
}

impl Member {
    /// A thread with a sponsor counts as running from now on, so that nothing changes before it has started.
    pub fn register(kind: Kind, sponsor: Option<&'static Member>) -> &'static Member {
        static NEXT_ID: AtomicU32 = AtomicU32::new(MAIN_THREAD);
        let member: &'static Member = lock(&UNUSED).pop().unwrap_or_else(|| {
            let member: &Member = Box::leak(Box::default());
            let seat = &member.seat;
            seat.claim.store(std::ptr::from_ref(seat) as usize, Relaxed);
            member
        });
        member.id.store(NEXT_ID.fetch_add(1, Relaxed), Relaxed);
        let seat = &member.seat;
        for word in [
            &seat.attention,
            &seat.leads,
            &seat.locks,
            &member.faulted_at,
        ] {
            word.store(0, Relaxed);
        }
        for flag in [&member.must_end, &member.is_abandoned, &member.is_excused] {
            flag.store(false, Relaxed);
        }
        let is_lasting = sponsor.is_some_and(|sponsor| sponsor.is_lasting.load(Relaxed));
        member.is_lasting.store(is_lasting, Relaxed);
        seat.place
            .store(if sponsor.is_some() { RUNNING } else { 0 }, Relaxed);
        // SAFETY: no thread has it, and it is not in the registry.
        unsafe {
            (*member.facts.get()).kind = kind;
            (*member.entries.get()).clear();
        }
        GATE.add(member, sponsor.as_ref());
        member
    }

    /// Makes it this thread's, which is not the main one, until that ends.
    pub fn adopt(&'static self) {
        static EXIT: LazyLock<libc::pthread_key_t> = LazyLock::new(|| {
            let mut key = 0;
            // SAFETY: the destructor has this signature.
            unsafe { libc::pthread_key_create(&mut key, Some(on_thread_exit)) };
            key
        });
        self.settle(stacks::own(), SPARE_BYTES);
        // SAFETY: the key has been made, and the value is only there so that the destructor is called.
        unsafe { libc::pthread_setspecific(*EXIT, std::ptr::from_ref(self).cast()) };
    }

    fn settle(&'static self, stack: Range<usize>, spare_bytes: usize) {
        let mut spare = self.facts().spare.clone();
        if spare.is_empty() {
            spare = stacks::map(spare_bytes);
        }
        stacks::handle_faults_on(&spare);
        let state = GATE.state();
        // SAFETY: this is its own thread, with no frames yet, and the gate is locked.
        unsafe {
            (*self.facts.get()).stack = stack;
            (*self.facts.get()).spare = spare;
        }
        drop(state);
        // SAFETY: it takes nothing, and cannot fail.
        self.task.store(unsafe { libc::gettid() }, Relaxed);
        OWN.set(Some(self));
    }

    /// Lets others take the `Mutex`es that it holds, since the defers that would unlock them have been given up.
    pub(super) fn disown_locks(&self) {
        if self.seat.locks.swap(0, Relaxed) != 0 {
            self.seat.claim.fetch_add(1 << 48, SeqCst);
            rouse();
        }
    }

    pub fn id(&self) -> u32 {
        self.id.load(Relaxed)
    }

    #[inline]
    pub(super) fn facts(&self) -> &Facts {
        // SAFETY: see `Sync`.
        unsafe { &*self.facts.get() }
    }

    #[inline]
    pub fn kind(&self) -> Kind {
        self.facts().kind
    }

    #[inline]
    pub fn is_main(&self) -> bool {
        self.kind() == Kind::Main
    }

    pub fn has_on_stack(&self, address: usize) -> bool {
        self.facts().stack.contains(&address) || self.facts().spare.contains(&address)
    }

    /// # Safety
    ///
    /// This must be its own thread, and running, or one that holds it. `visit` must not come here again.
    #[inline]
    pub(super) unsafe fn with_entries<T>(&self, visit: impl FnOnce(&mut Entries) -> T) -> T {
        // SAFETY: the caller's promise.
        visit(unsafe { &mut *self.entries.get() })
    }

    /// Its innermost, or 0. Unless it is held, that may be out of date at once.
    #[inline]
    pub fn context(&self) -> usize {
        self.seat.place.load(Relaxed) & !RUNNING
    }

    pub fn is_in_c(&self) -> bool {
        self.seat.place.load(Relaxed) & RUNNING == 0 && self.activity() == Activity::InC
    }

    pub fn activity(&self) -> Activity {
        [Activity::InC, Activity::Held, Activity::Waiting][usize::from(self.activity.load(Relaxed))]
    }

    pub(super) fn set_activity(&self, activity: Activity) {
        self.activity.store(activity as u8, Relaxed);
    }

    /// Makes the next function that it calls ask the agent first.
    pub fn interrupt_calls(&self) {
        let context = self.context() as *mut Context;
        if !context.is_null() {
            // SAFETY: a context is never freed, and the program's own accesses to this field are single words too.
            unsafe { AtomicUsize::from_ptr(&raw mut (*context).stack_limit) }
                .store(usize::MAX, Relaxed);
        }
    }

    /// Ends any wait of Flan's that it is in.
    pub fn wake(&self) {
        self.bell.ring();
        if self == main()
            && let Some(pipe) = main_pipe()
        {
            pipe.ring();
        }
    }

    /// Makes it call the agent when it is next back from C or from a wait.
    pub fn give_orders(&self) {
        self.seat.attention.fetch_or(ORDERS, SeqCst);
        self.wake();
    }

    /// Says whether it had any.
    pub fn take_orders(&self) -> bool {
        self.seat.attention.fetch_and(!ORDERS, SeqCst) & ORDERS != 0
    }

    /// For orders that it could not carry out yet.
    pub fn keep_orders(&self) {
        self.seat.attention.fetch_or(ORDERS, SeqCst);
    }

    #[inline]
    pub fn wants_attention(&self) -> bool {
        self.seat.attention.load(SeqCst) != 0
    }
}
