//! The calls of Flan code that the agent has made on one thread, each in a context of its own.
//!
//! They mostly nest. But C can leave one by `longjmp`, and can leave one on a fiber's stack to come back to later, and
//! says nothing of either. So each has a mark on the stack, and the thread's place says which is the innermost.

use flan_abi::Context;

use super::Member;
use crate::heap::TypeId;
use crate::sys::memory::{self, Storage};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// A run of `main`, or the parking after one.
    Main,
    Callback,
    /// A spawned thread's function. The library relies on this type's layout until that returns.
    Task(TypeId),
    /// All of the life of a thread of the pool.
    Pool,
    /// Its part in one `parallel-for`.
    Help,
    Evaluation,
}

/// What an entry keeps on the stack.
#[repr(C)]
#[derive(Default)]
pub(super) struct Anchor {
    /// The complement of its context's address, for as long as the frame lasts.
    pub mark: usize,
    /// For its guard.
    pub saved: usize,
}

#[derive(Clone, Copy)]
pub struct Entry {
    pub context: usize,
    pub purpose: Purpose,
    pub(super) anchor: usize,
    /// The thread has since been seen further out on the same stack.
    is_passed: bool,
}

#[derive(Default)]
pub struct Entries {
    /// Oldest first.
    all: Vec<Entry>,
    /// Contexts are never freed, so that another thread may write to one at any time.
    unused: Vec<usize>,
    /// The record of the innermost frame and its frame loop, while it is at that loop's checkpoint.
    pub checkpoint: Option<(usize, u32)>,
    /// Where the guard of the innermost interruptible call has saved the stack pointer, or 0.
    pub interruptible: usize,
    /// How many times over the thread has stopped the world.
    pub holds: u32,
    /// It keeps the world stopped besides.
    pub is_keeping: bool,
}

impl Entry {
    fn is_intact(&self, member: &Member) -> bool {
        let mark = if member.has_on_stack(self.anchor) {
            // SAFETY: a stack stays mapped as far as it has ever reached.
            Some(unsafe { std::ptr::read_volatile(self.anchor as *const usize) })
        } else {
            memory::try_read_word(self.anchor)
        };
        mark == Some(!self.context)
    }
}

impl Entries {
    pub fn clear(&mut self) {
        self.unused
            .extend(self.all.drain(..).map(|entry| entry.context));
        self.checkpoint = None;
    }

    /// The thread is in the context `outer`, or none, and now enters another. Gives that, zeroed.
    #[inline]
    pub(super) fn push(
        &mut self,
        member: &Member,
        outer: usize,
        purpose: Purpose,
        anchor: usize,
    ) -> usize {
        if self
            .all
            .last()
            .is_some_and(|last| last.context != outer || last.anchor <= anchor)
        {
            self.catch_up(member, outer, anchor);
        }
        let context = self.unused.pop().unwrap_or_else(|| {
            let storage = std::mem::ManuallyDrop::new(Storage::small(size_of::<Context>()));
            storage.address()
        });
        // SAFETY: it is a context that nothing is running in. The rest of its fields are written before they are read.
        unsafe {
            std::ptr::write_bytes(
                context as *mut u8,
                0,
                std::mem::offset_of!(Context, given) + 8,
            )
        };
        self.all.push(Entry {
            context,
            purpose,
            anchor,
            is_passed: false,
        });
        context
    }

    #[inline]
    pub(super) fn pop(&mut self, member: &Member, context: usize, anchor: usize) {
        if self.all.last().is_some_and(|last| last.context == context) {
            self.all.pop();
        } else {
            self.all.retain(|entry| entry.context != context);
            self.catch_up(member, 0, anchor);
        }
        self.unused.push(context);
    }

    /// The thread is at `position` on some stack, in the context `innermost` unless that has been left too.
    #[cold]
    pub(super) fn catch_up(&mut self, member: &Member, innermost: usize, position: usize) {
        let stack = &member.facts().stack;
        let own = self.all.iter().position(|entry| entry.context == innermost);
        for (index, entry) in self.all.iter_mut().enumerate() {
            let is_inner = own.is_some_and(|own| index > own) || entry.anchor <= position;
            let is_on_same_stack = stack.contains(&position) && stack.contains(&entry.anchor);
            entry.is_passed = entry.is_passed && Some(index) != own || is_inner && is_on_same_stack;
        }
        // One that was passed may yet be a fiber's, whose stack lies inside the thread's own.
        for entry in self.all.extract_if(.., |entry| !entry.is_intact(member)) {
            self.unused.push(entry.context);
        }
    }

    pub(super) fn find(&self, context: usize) -> Option<Entry> {
        self.all
            .iter()
            .rfind(|entry| entry.context == context)
            .copied()
    }

    /// Those in progress, the innermost first.
    pub(super) fn live(&self, member: &Member, innermost: usize) -> Vec<Entry> {
        let stack = &member.facts().stack;
        let own = self.all.iter().position(|entry| entry.context == innermost);
        let is_on_stack = |index: usize| stack.contains(&self.all[index].anchor);
        let mut live: Vec<Entry> = own.map(|own| self.all[own]).into_iter().collect();
        for (index, entry) in self.all.iter().enumerate().rev() {
            let is_left =
                own.is_some_and(|own| index > own && is_on_stack(own) && is_on_stack(index));
            if Some(index) != own && !is_left && !entry.is_passed {
                live.push(*entry);
            }
        }
        live.retain(|entry| entry.is_intact(member));
        live
    }

    /// Whether any is on a stack that the agent does not know.
    pub(super) fn has_fiber(&self, member: &Member) -> bool {
        let mut all = self.all.iter();
        all.any(|entry| !member.has_on_stack(entry.anchor) && entry.is_intact(member))
    }
}
