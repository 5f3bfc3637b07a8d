//! The program's threads as the agent sees them: their contexts, frames and stacks.

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{LazyLock, OnceLock};
use std::time::{Duration, Instant};

use flan_protocol::abi::Context;
use flan_protocol::offset;
use flan_protocol::tables::{Home, PartDescription, SiteDescription};

use crate::code::{Version, resume};
use crate::memory::{Memory, Storage};

/// The target of a transfer that unwinds a whole context.
pub const ABORT: usize = 8;
/// Below the limit, this much is left for the agent, the library and C.
const RESERVE: usize = 1 << 20;
/// How long a patch waits for callbacks on other threads to return.
const PATIENCE: Duration = Duration::from_millis(2);

/// The main thread's own stack, and the one that faults are handled on.
pub static STACKS: OnceLock<[Range<usize>; 2]> = OnceLock::new();
/// The context that `main` runs in. It is never freed, so other threads may touch it.
pub static ROOT: LazyLock<Storage> = LazyLock::new(|| Storage::small(size_of::<Context>()));
static RESTING: AtomicBool = AtomicBool::new(false);
/// The callbacks in progress on other threads, and in the top bit whether more are being kept out.
static OTHERS: AtomicUsize = AtomicUsize::new(0);
const EXCLUDED: usize = 1 << 63;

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

#[derive(Clone, Copy)]
pub struct Frame<'a> {
    pub record: usize,
    pub version: &'a Version,
    pub part: usize,
    pub site: usize,
    /// Whether it belongs to the innermost context, and so can be reached by a transfer.
    pub is_reachable: bool,
}

impl<'a> Frame<'a> {
    pub fn description(&self) -> &'a PartDescription {
        self.version.part(self.part)
    }

    pub fn at(&self) -> SiteDescription {
        self.description().sites[self.site]
    }

    /// The frame loops that it is inside, innermost first.
    pub fn loops(&self) -> impl Iterator<Item = usize> + use<'a> {
        let loops = &self.description().loops;
        std::iter::successors((self.at().3 as usize).checked_sub(1), |&index| {
            loops[index].outer.map(|outer| outer as usize)
        })
    }

    /// Where a local's value is.
    pub fn address_of(&self, thread: Thread, local: usize) -> Option<usize> {
        match self.description().locals[local].home {
            Home::Record(offset) => Some(self.record + offset as usize),
            Home::Indirect(offset) => Some(thread.memory.read(self.record + offset as usize)),
            Home::Boxed(place) => Some(
                resume::call_of(thread, self)?
                    .boxes
                    .borrow()
                    .get(place as usize)?
                    .storage
                    .address(),
            ),
        }
    }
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

    pub fn is_transferring(self) -> bool {
        self.get(offset!(Context.target)) != 0
    }

    /// Starts a transfer, which goes on when the agent returns.
    pub fn transfer(self, target: usize) {
        self.set(offset!(Context.target), target);
    }

    pub fn call(self, code: usize, arguments: [usize; 3]) -> usize {
        self.memory.call(code, self.context, arguments)
    }

    /// Runs code that the program did not call, and whose errors are not the program's to handle.
    pub fn without_handlers(self, run: impl FnOnce()) {
        let saved = [offset!(Context.handlers), offset!(Context.restarts)]
            .map(|field| (field, self.get(field)));
        saved.iter().for_each(|&(field, _)| self.set(field, 0));
        run();
        saved
            .iter()
            .for_each(|&(field, value)| self.set(field, value));
    }

    /// Makes this context the thread's innermost, until [`Thread::leave`].
    pub fn enter(self) {
        let outer = CURRENT.replace(self.context);
        self.set(offset!(Context.outer), outer);
        self.set(offset!(Context.stack_limit), self.stack_limit());
        if outer == 0 && !is_main() {
            while OTHERS
                .fetch_update(Ordering::Acquire, Ordering::Relaxed, |count| {
                    (count < EXCLUDED).then_some(count + 1)
                })
                .is_err()
            {
                std::thread::yield_now();
            }
        }
    }

    pub fn leave(self) {
        CURRENT.set(self.get(offset!(Context.outer)));
        if CURRENT.get() == 0 && !is_main() {
            OTHERS.fetch_sub(1, Ordering::Release);
        }
    }

    /// The same thread with another context, which must be zeroed memory that outlives its use.
    pub fn with_context(self, context: &Storage) -> Thread {
        Thread {
            context: context.address(),
            ..self
        }
    }

    fn stack(self) -> Option<&'static Range<usize>> {
        STACKS.get()?.iter().find(|stack| {
            (stack.start.saturating_sub(RESERVE)..stack.end).contains(&self.entered_at)
        })
    }

    /// After an overflow, evaluations and defers run on the reserve, where every call is checked by the agent.
    pub fn stack_limit(self) -> usize {
        self.stack().map_or(0, |stack| {
            Some(stack.start + RESERVE)
                .filter(|&limit| limit < self.entered_at)
                .unwrap_or(usize::MAX)
        })
    }

    pub fn is_out_of_reserve(self) -> bool {
        self.stack()
            .is_some_and(|stack| self.entered_at < stack.start + RESERVE / 2)
    }

    /// Every word of the stack that may be a return address.
    pub fn stack_words(self) -> impl Iterator<Item = usize> {
        let own = self.stack().map(|stack| self.entered_at..stack.end);
        let interrupted = STACKS
            .get()
            .filter(|_| FAULTED_AT.get() != 0)
            .map(|stacks| {
                FAULTED_AT.get().clamp(stacks[0].start, stacks[0].end) & !7..stacks[0].end
            });
        own.into_iter().chain(interrupted).flat_map(move |range| {
            self.memory
                .slice::<usize>(range.start, range.len() / 8)
                .iter()
                .copied()
        })
    }

    fn frame<'a>(self, record: usize, is_reachable: bool) -> Frame<'a> {
        let (version, part, site) = Version::of_site(
            self.memory,
            self.memory
                .read(record + offset!(FrameRecord.site) as usize),
        );
        Frame {
            record,
            version,
            part,
            site,
            is_reachable,
        }
    }

    pub fn innermost<'a>(self) -> Option<Frame<'a>> {
        (self.top() != 0).then(|| self.frame(self.top(), true))
    }

    /// The frames of the user's code, innermost first, through callbacks and evaluations.
    pub fn frames<'a>(self) -> Vec<Frame<'a>> {
        let follow = |field: u32| {
            move |&address: &usize| {
                Some(self.memory.read(address + field as usize)).filter(|&next| next != 0)
            }
        };
        let mut frames = Vec::new();
        for context in std::iter::successors(Some(self.context), follow(offset!(Context.outer))) {
            let records = std::iter::successors(
                follow(offset!(Context.top))(&context),
                follow(offset!(FrameRecord.parent)),
            );
            frames.extend(
                records
                    .map(|record| self.frame(record, context == self.context))
                    .filter(|frame| !frame.at().has(SiteDescription::RETRIED)),
            );
        }
        frames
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

/// Says whether the main thread is blocked in the agent or at a frame boundary.
pub fn set_resting(resting: bool) {
    RESTING.store(resting, Ordering::Relaxed);
}

pub fn is_resting() -> bool {
    RESTING.load(Ordering::Relaxed)
}

/// From another thread, visits what seem to be the sites of the main thread's innermost frames.
pub fn sample(mut visit: impl FnMut(usize)) {
    const DEPTH: usize = 3;
    let mut record = root_field(offset!(Context.top)).load(Ordering::Relaxed);
    let Some([stack, _]) = STACKS.get().filter(|_| !is_resting()) else {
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

pub fn others_are_running() -> bool {
    OTHERS.load(Ordering::Acquire) & !EXCLUDED != 0
}

/// While this lives, no callback runs on another thread.
pub struct Exclusion(());

/// Keeps callbacks out of other threads, unless one there is taking long.
pub fn exclude_others() -> Option<Exclusion> {
    OTHERS.fetch_or(EXCLUDED, Ordering::Acquire);
    let (exclusion, mut started) = (Exclusion(()), None);
    while others_are_running() {
        if started.get_or_insert_with(Instant::now).elapsed() > PATIENCE {
            return None;
        }
        std::thread::yield_now();
    }
    Some(exclusion)
}

impl Drop for Exclusion {
    fn drop(&mut self) {
        OTHERS.fetch_and(!EXCLUDED, Ordering::Release);
    }
}
