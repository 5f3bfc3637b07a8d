//! One thread, suspended in a call to the agent: its contexts and its stack.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{LazyLock, OnceLock};

use flan_abi::{Context, offset};

use super::others;
use crate::sys::memory::{Memory, Storage};

/// The target of a transfer that unwinds a whole context.
pub const ABORT: usize = 8;
/// Below the limit, this much is left for the agent, the library and C.
const RESERVE: usize = 1 << 20;

/// The main thread's.
pub struct Stacks {
    pub own: Range<usize>,
    /// The one that faults are handled on.
    pub spare: Range<usize>,
}

pub static STACKS: OnceLock<Stacks> = OnceLock::new();
/// The context that `main` runs in. It is never freed, so other threads may touch it.
pub static ROOT: LazyLock<Storage> = LazyLock::new(|| Storage::small(size_of::<Context>()));

thread_local! {
    static IS_MAIN: Cell<bool> = const { Cell::new(false) };
    /// The innermost context.
    static CURRENT: Cell<usize> = const { Cell::new(0) };
    /// Where the main thread's own stack had got to when it faulted.
    pub static FAULTED_AT: Cell<usize> = const { Cell::new(0) };
}

/// This thread, suspended in a call to the agent, and the context that it made the call with.
#[derive(Clone, Copy)]
pub struct Thread {
    pub memory: Memory,
    pub context: usize,
    /// Where on the stack the agent was entered. Words below this are the agent's own.
    entered_at: usize,
}

impl Thread {
    /// # Safety
    ///
    /// `context` must be this thread's innermost, or one that it is about to enter, and the conditions of
    /// [`Memory::assume`] hold from here on.
    #[inline(always)]
    pub unsafe fn entered(context: usize) -> Thread {
        let marker = 0u8;
        Thread {
            // SAFETY: the caller's promise.
            memory: unsafe { Memory::assume() },
            context,
            entered_at: std::hint::black_box(&raw const marker) as usize & !7,
        }
    }

    pub fn get(self, field: u32) -> usize {
        self.memory.read(self.context + field as usize)
    }

    pub fn set(self, field: u32, value: usize) {
        self.memory.write(self.context + field as usize, value);
    }

    pub fn top(self) -> usize {
        self.get(offset!(Context.top))
    }

    pub fn is_root(self) -> bool {
        self.context == ROOT.address()
    }

    /// Where the transfer in progress is going, or 0.
    pub fn target(self) -> usize {
        self.get(offset!(Context.target))
    }

    pub fn is_transferring(self) -> bool {
        self.target() != 0
    }

    /// Starts a transfer, which goes on when the agent returns.
    pub fn transfer(self, target: usize) {
        self.set(offset!(Context.target), target);
    }

    pub fn call(self, code: usize, arguments: [usize; 3]) -> usize {
        self.memory.call(code, self.context, arguments)
    }

    /// Runs code that the program did not call, and whose errors are not the program's to handle.
    pub fn call_without_handlers(self, code: usize) {
        let handlers = self.get(offset!(Context.handlers));
        let restarts = self.get(offset!(Context.restarts));
        self.set(offset!(Context.handlers), 0);
        self.set(offset!(Context.restarts), 0);
        self.call(code, [0; 3]);
        self.set(offset!(Context.handlers), handlers);
        self.set(offset!(Context.restarts), restarts);
    }

    /// Makes this context the thread's innermost, until [`Thread::leave`].
    pub fn enter(self) {
        let outer = CURRENT.replace(self.context);
        self.set(offset!(Context.outer), outer);
        self.set(offset!(Context.stack_limit), self.stack_limit());
        if outer == 0 && !is_main() {
            others::enter();
        }
    }

    pub fn leave(self) {
        CURRENT.set(self.get(offset!(Context.outer)));
        if CURRENT.get() == 0 && !is_main() {
            others::leave();
        }
    }

    /// The same thread with another context, which must be zeroed memory that outlives its use.
    pub fn with_context(self, context: &Storage) -> Thread {
        Thread {
            context: context.address(),
            ..self
        }
    }

    /// The addresses in a list that starts at `first`, in which each has the next at this offset.
    pub fn chain(self, first: usize, next: u32) -> impl Iterator<Item = usize> {
        let present = |address: usize| (address != 0).then_some(address);
        std::iter::successors(present(first), move |address| {
            present(self.memory.read(address + next as usize))
        })
    }

    /// This thread in each of its contexts, innermost first.
    pub fn contexts(self) -> impl Iterator<Item = Thread> {
        let contexts = self.chain(self.context, offset!(Context.outer));
        contexts.map(move |context| Thread { context, ..self })
    }

    /// The frames of this context's restarts and barriers, innermost first.
    pub fn restarts(self) -> impl Iterator<Item = usize> {
        let first = self.get(offset!(Context.restarts));
        self.chain(first, offset!(RestartFrame.next))
    }

    fn stack(self) -> Option<&'static Range<usize>> {
        let stacks = STACKS.get()?;
        [&stacks.own, &stacks.spare].into_iter().find(|stack| {
            (stack.start.saturating_sub(RESERVE)..stack.end).contains(&self.entered_at)
        })
    }

    /// After an overflow, evaluations and defers run on the reserve, where every call is checked by the agent.
    pub fn stack_limit(self) -> usize {
        match self.stack() {
            None => 0,
            Some(stack) if stack.start + RESERVE < self.entered_at => stack.start + RESERVE,
            Some(_) => usize::MAX,
        }
    }

    pub fn is_out_of_reserve(self) -> bool {
        self.stack()
            .is_some_and(|stack| self.entered_at < stack.start + RESERVE / 2)
    }

    /// Every word of the stack that may be a return address.
    pub fn stack_words(self) -> impl Iterator<Item = usize> {
        let own = self.stack().map(|stack| self.entered_at..stack.end);
        let interrupted = match (STACKS.get(), FAULTED_AT.get()) {
            (Some(Stacks { own, .. }), at @ 1..) => {
                Some(at.clamp(own.start, own.end) & !7..own.end)
            }
            _ => None,
        };
        own.into_iter().chain(interrupted).flat_map(move |range| {
            let words = self.memory.slice::<usize>(range.start, range.len() / 8);
            words.iter().copied()
        })
    }
}

impl Stacks {
    pub fn hold(address: usize) -> bool {
        STACKS
            .get()
            .is_some_and(|stacks| stacks.own.contains(&address) || stacks.spare.contains(&address))
    }
}

pub fn become_main() {
    IS_MAIN.set(true);
}

pub fn is_main() -> bool {
    IS_MAIN.get()
}

/// This thread's innermost context, or 0.
pub fn current() -> usize {
    CURRENT.get()
}

/// Forgets the contexts that a fault has ended.
pub fn return_to(context: usize) {
    CURRENT.set(context);
}

fn root_field(field: u32) -> &'static AtomicUsize {
    // SAFETY: the root context is aligned and never freed. The program's own accesses are single words too.
    unsafe { AtomicUsize::from_ptr((ROOT.address() + field as usize) as *mut usize) }
}

/// Makes the next function that `main`'s context calls ask the agent first.
pub fn interrupt_calls() {
    root_field(offset!(Context.stack_limit)).store(usize::MAX, Ordering::Relaxed);
}

/// From another thread, visits what seem to be the sites of the main thread's innermost frames.
pub fn sample(mut visit: impl FnMut(usize)) {
    const DEPTH: usize = 3;
    let mut record = root_field(offset!(Context.top)).load(Ordering::Relaxed);
    let Some(Stacks { own: stack, .. }) = STACKS.get().filter(|_| !super::is_resting()) else {
        return;
    };
    for _ in 0..DEPTH {
        if !(stack.start..stack.end - 16).contains(&record) || !record.is_multiple_of(8) {
            return;
        }
        // SAFETY: it is an aligned place in the stack at or above one that has been used, and a stack never shrinks.
        let [parent, site] = unsafe { std::ptr::read_volatile(record as *const [usize; 2]) };
        visit(site);
        record = if parent > record { parent } else { 0 };
    }
}
