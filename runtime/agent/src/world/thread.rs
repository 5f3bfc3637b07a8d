//! One thread that is suspended, in a call to the agent or because it is held: its contexts and its stack.

use std::ops::Range;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use flan_abi::{Context, END_OF_GIVEN, RUNNING, offset};

use super::entries::{Anchor, Entries, Entry, Purpose};
use super::gate::{Passed, Seated};
use super::member::{Activity, GATE, Member};
use crate::heap::Class;
use crate::sys::jump;
use crate::sys::memory::Memory;

/// The target of a transfer that unwinds a whole context.
pub const ABORT: usize = 8;
/// Below the limit, this much is left for the agent, the library and C, unless the stack is a small one.
const RESERVE: usize = 1 << 20;
/// A call of C has its return address, and perhaps arguments, this near below the stack pointer that was noted.
const PUSHED_BYTES: usize = 256;

#[derive(Clone, Copy)]
pub struct Thread {
    pub memory: Memory,
    pub member: &'static Member,
    pub context: usize,
    /// Where on the stack Flan's frames end. Words below this are the agent's own, or C's.
    entered_at: usize,
}

fn reserve(stack: &Range<usize>) -> usize {
    RESERVE.min(stack.len() / 4)
}

impl Member {
    /// Calls `work` in a new context, and says whether it returned with no transfer in progress.
    ///
    /// # Safety
    ///
    /// This must be the member's own thread, and running. The conditions of [`Memory::assume`] hold from here on.
    #[inline]
    pub unsafe fn enter(&'static self, purpose: Purpose, mut work: impl FnMut(Thread)) -> bool {
        let mut anchor = Anchor::default();
        let anchor = &raw mut anchor;
        let outer = self.context();
        let faulted_at = self.faulted_at.load(Relaxed);
        let has_locks = self.seat.locks.load(Relaxed) != 0;
        // SAFETY: the caller's promise. The anchor is this frame's.
        unsafe {
            let (context, holds) = self.with_entries(|entries| {
                (
                    entries.push(self, outer, purpose, anchor as usize),
                    entries.holds,
                )
            });
            (&raw mut (*anchor).mark).write_volatile(!context);
            (*(context as *mut Context)).seat = &self.seat;
            let thread = Thread::entered(context);
            thread.set(offset!(Context.stack_limit), thread.stack_limit());
            self.seat.place.store(context | RUNNING, Relaxed);
            let returned = jump::guard(&raw mut (*anchor).saved, || work(thread));
            if !returned {
                self.faulted_at.store(faulted_at, Relaxed);
                self.seat.leads.store(0, Relaxed);
                if !has_locks {
                    self.disown_locks();
                }
                self.with_entries(|entries| {
                    if entries.interruptible < anchor as usize {
                        entries.interruptible = 0
                    }
                });
                thread.let_go_until(holds);
            }
            let has_finished = returned && !thread.is_transferring();
            (&raw mut (*anchor).mark).write_volatile(0);
            self.with_entries(|entries| entries.pop(self, context, anchor as usize));
            self.seat.place.store(outer | RUNNING, Relaxed);
            has_finished
        }
    }

    /// Waits for as long as this thread, which is the member's, must be held before it starts a callback.
    pub fn pass_at_door(&'static self) -> Passed {
        GATE.pass(&self, self.context())
    }
}

impl Thread {
    /// # Safety
    ///
    /// `context` must be this thread's innermost, and the conditions of [`Memory::assume`] hold from here on.
    #[inline(always)]
    pub unsafe fn entered(context: usize) -> Thread {
        let marker = 0u8;
        // SAFETY: the caller's promise.
        unsafe { Thread::at(context, std::hint::black_box(&raw const marker) as usize) }
    }

    /// # Safety
    ///
    /// `context` must be the innermost of a thread that this one holds.
    pub(super) unsafe fn held(context: usize) -> Thread {
        // SAFETY: the caller's promise.
        unsafe {
            Thread::at(
                context,
                (*(context as *const Context))
                    .stack
                    .saturating_sub(PUSHED_BYTES),
            )
        }
    }

    #[inline(always)]
    unsafe fn at(context: usize, position: usize) -> Thread {
        // SAFETY: the callers' promises. A seat is the start of its member.
        unsafe {
            Thread {
                memory: Memory::assume(),
                member: &*(*(context as *const Context)).seat.cast::<Member>(),
                context,
                entered_at: position & !7,
            }
        }
    }

    #[inline]
    pub(super) fn with_entries<T>(self, visit: impl FnOnce(&mut Entries) -> T) -> T {
        // SAFETY: a `Thread` is this one or a held one, and no caller in this module nests two of these.
        unsafe { self.member.with_entries(visit) }
    }

    /// Zeroed room for `count` values. This must be the calling thread itself.
    #[inline(always)]
    pub fn allocate(self, class: Class, count: usize) -> Option<usize> {
        // SAFETY: only its own thread uses a member's allocator, and only here.
        unsafe { (*self.member.allocator.get()).allocate(class, count) }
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

    /// What this context is for.
    pub fn purpose(self) -> Option<Purpose> {
        let entry = self.with_entries(|entries| entries.find(self.context));
        entry.map(|entry| entry.purpose)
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

    /// Runs code that the program did not call, and whose errors are not the program's to handle. Says whether it
    /// returned, rather than being given up by [`Thread::interrupt`].
    pub fn call_without_handlers(self, code: usize) -> bool {
        let cleared = [
            offset!(Context.handlers),
            offset!(Context.restarts),
            offset!(Context.pinned),
        ];
        let kept = [offset!(Context.top), offset!(Context.calls)];
        let before: Vec<(u32, usize)> = (cleared.into_iter().chain(kept))
            .map(|field| (field, self.get(field)))
            .collect();
        for field in cleared {
            self.set(field, 0);
        }
        let mut saved = 0;
        let saved = &raw mut saved;
        let outer = self
            .with_entries(|entries| std::mem::replace(&mut entries.interruptible, saved as usize));
        // SAFETY: `saved` is this frame's.
        let returned = unsafe { jump::guard(saved, || _ = self.call(code, [0; 3])) };
        self.with_entries(|entries| entries.interruptible = outer);
        self.member
            .seat
            .place
            .store(self.context | RUNNING, Relaxed);
        for (field, value) in before {
            self.set(field, value);
        }
        returned
    }

    /// Gives up this thread's innermost such call, if it has one, with no defers. No lock may be held.
    pub fn interrupt(self) {
        let saved = self.with_entries(|entries| entries.interruptible);
        if saved != 0 {
            // SAFETY: that guard is in progress, and the caller holds no lock.
            unsafe { jump::escape(saved as *const usize) }
        }
    }

    /// The calls of Flan code that it is in, innermost first.
    pub fn entries(self) -> Vec<Entry> {
        self.with_entries(|entries| entries.live(self.member, self.context))
    }

    /// This thread in another of its contexts.
    pub fn within(self, entry: &Entry) -> Thread {
        Thread {
            context: entry.context,
            ..self
        }
    }

    /// Gives up an entry of this thread's own, and all that is inside it, with no defers. No lock may be held.
    pub fn escape(self, entry: Entry) -> ! {
        // SAFETY: a live entry's guard is in progress, and the caller holds no lock.
        unsafe { jump::escape(&raw const (*(entry.anchor as *const Anchor)).saved) }
    }

    /// The addresses in a list that starts at `first`, in which each has the next at this offset.
    pub fn chain(self, first: usize, next: u32) -> impl Iterator<Item = usize> {
        let present = |address: usize| (address != 0).then_some(address);
        std::iter::successors(present(first), move |address| {
            present(self.memory.read(address + next as usize))
        })
    }

    /// The frames of this context's restarts and barriers, innermost first.
    pub fn restarts(self) -> impl Iterator<Item = usize> {
        let first = self.get(offset!(Context.restarts));
        self.chain(first, offset!(RestartFrame.next))
    }

    /// The barrier of the innermost defer that is running in this context.
    pub fn barrier(self) -> Option<usize> {
        let info = |frame: &usize| {
            self.memory
                .read::<usize>(frame + offset!(RestartFrame.info) as usize)
        };
        self.restarts().find(|frame| info(frame) == 0)
    }

    /// What C or the library is using on its behalf, and would not find again if it moved.
    pub fn pinned(self) -> Vec<usize> {
        let mut all = Vec::new();
        let mut is_in_c = self.member.is_in_c();
        for entry in self.entries() {
            let context: &Context = self.memory.get(entry.context);
            all.push(context.pinned);
            if is_in_c {
                all.extend(
                    context
                        .given
                        .iter()
                        .take_while(|&&given| given != END_OF_GIVEN),
                );
            }
            is_in_c = entry.purpose == Purpose::Callback;
        }
        all.retain(|&address| address != 0);
        all
    }

    /// The frame loop at whose checkpoint the frame with this record is.
    pub fn checkpoint_of(self, record: usize) -> Option<u32> {
        let (own, frame_loop) = self.with_entries(|entries| entries.checkpoint)?;
        (own == record && record == self.top()).then_some(frame_loop)
    }

    pub fn set_checkpoint(self, frame_loop: Option<u32>) {
        let checkpoint = frame_loop.map(|frame_loop| (self.top(), frame_loop));
        self.with_entries(|entries| entries.checkpoint = checkpoint);
    }

    /// Waits for as long as this thread must be held.
    pub fn pass(self) -> Passed {
        self.set(offset!(Context.stack), self.entered_at);
        self.member.set_activity(Activity::Held);
        let passed = GATE.pass(&self.member, self.context);
        self.member.set_activity(Activity::InC);
        passed
    }

    /// Calls `wait` outside. The thread must [`Thread::pass`] next if its member wants attention.
    pub fn outside<T>(self, wait: impl FnOnce() -> T) -> T {
        self.set(offset!(Context.stack), self.entered_at);
        self.member.set_activity(Activity::Waiting);
        self.member.go_outside(self.context);
        let result = wait();
        self.member.come_in(self.context);
        self.member.set_activity(Activity::InC);
        result
    }

    /// The same, for its bell.
    pub fn sleep(self, longest: Option<Duration>) {
        self.outside(|| self.member.bell.wait(longest));
    }

    fn stack(self) -> Option<&'static Range<usize>> {
        let facts = self.member.facts();
        let stacks = [&facts.stack, &facts.spare];
        let is_in = |stack: &&Range<usize>| stack.contains(&self.entered_at);
        // A large frame may have reached past the end.
        let is_near = |stack: &&Range<usize>| {
            (stack.start.saturating_sub(reserve(stack))..stack.end).contains(&self.entered_at)
        };
        (stacks.into_iter().find(is_in)).or_else(|| {
            stacks
                .into_iter()
                .filter(|_| self.member.is_main())
                .find(is_near)
        })
    }

    /// After an overflow, evaluations and defers run on the reserve, where every call is checked by the agent.
    #[inline]
    pub fn stack_limit(self) -> usize {
        match self.stack() {
            None => 0,
            Some(stack) if stack.start + reserve(stack) < self.entered_at => {
                stack.start + reserve(stack)
            }
            Some(_) => usize::MAX,
        }
    }

    pub fn is_out_of_reserve(self) -> bool {
        self.stack()
            .is_some_and(|stack| self.entered_at < stack.start + reserve(stack) / 2)
    }

    /// Every part of its stacks that may hold a return address, unless it has one that the agent does not know.
    pub fn stack_words(self) -> Option<[&'static [usize]; 2]> {
        if self.with_entries(|entries| entries.has_fiber(self.member)) {
            return None;
        }
        let words = |start: usize, end: usize| self.memory.slice(start, (end - start) / 8);
        let own = &self.member.facts().stack;
        let interrupted = match self.member.faulted_at.load(Relaxed) {
            0 => &[],
            at => words(at.clamp(own.start, own.end) & !7, own.end),
        };
        Some([words(self.entered_at, self.stack()?.end), interrupted])
    }
}

/// From another thread, visits what seem to be the sites of each busy thread's innermost frames. Says whether any is busy.
pub fn sample(mut visit: impl FnMut(usize)) -> bool {
    const DEPTH: usize = 3;
    let mut is_any_busy = false;
    // A stack is not unmapped while its thread is in the registry.
    for member in &GATE.state().threads {
        let context = member.context() as *const Context;
        if context.is_null()
            || member.is_resting.load(Relaxed)
            || member.activity() != Activity::InC
        {
            continue;
        }
        is_any_busy = true;
        let stack = &member.facts().stack;
        // SAFETY: a context is never freed.
        let mut record = unsafe { std::ptr::read_volatile(&raw const (*context).top) } as usize;
        for _ in 0..DEPTH {
            if !(stack.start..stack.end.saturating_sub(16)).contains(&record)
                || !record.is_multiple_of(8)
            {
                break;
            }
            // SAFETY: it is an aligned place in the stack at or above one that has been used, and a stack never shrinks.
            let [parent, site] = unsafe { std::ptr::read_volatile(record as *const [usize; 2]) };
            visit(site);
            record = if parent > record { parent } else { 0 };
        }
    }
    is_any_busy
}
