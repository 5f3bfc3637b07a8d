//! The calls in progress of the user's code, as their records show them.

use std::sync::Mutex;

use flan_abi::offset;
use flan_abi::units::{Home, PartDescription, Role, SiteDescription};
use rustc_hash::{FxBuildHasher, FxHashSet};

use super::version::Site;
use super::{CellId, Version, resume};
use crate::heap::TypeId;
use crate::sys::lock;
use crate::world::{Thread, World};

#[derive(Clone, Copy)]
pub struct Frame<'a> {
    /// In the context that the frame belongs to.
    pub thread: Thread,
    pub record: usize,
    pub version: &'a Version,
    pub part: usize,
    site: usize,
    /// Whether it belongs to the innermost context, and so can be reached by a transfer.
    pub is_reachable: bool,
}

/// A local on the stack, for as long as its frame lives.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct StackLocal {
    record: usize,
    /// The address of its frame's description.
    description: usize,
    local: usize,
}

static LEFT_BEHIND: Mutex<FxHashSet<StackLocal>> =
    Mutex::new(FxHashSet::with_hasher(FxBuildHasher));

impl StackLocal {
    /// Notes that a migration has left it in an old layout, since its frame never uses it again.
    pub fn leave_behind(self) {
        lock(&LEFT_BEHIND).insert(self);
    }
}

impl<'a> Frame<'a> {
    fn new(thread: Thread, record: usize, is_reachable: bool) -> Frame<'a> {
        let site = thread
            .memory
            .read(record + offset!(FrameRecord.site) as usize);
        let site = Version::site(thread.memory, site);
        Frame {
            thread,
            record,
            version: site.version,
            part: site.part,
            site: site.index,
            is_reachable,
        }
    }

    pub fn description(&self) -> &'a PartDescription {
        self.version.part(self.part)
    }

    pub fn site(&self) -> Site<'a> {
        Site {
            version: self.version,
            part: self.part,
            index: self.site,
        }
    }

    pub fn at(&self) -> SiteDescription {
        self.description().sites[self.site]
    }

    /// The part that was called: the unit's entry, a `fn`, or what was lifted out of one.
    pub fn called_part(&self) -> usize {
        match self.description().role {
            Role::Resumable(entry) => entry as usize,
            _ => self.part,
        }
    }

    /// The cell that has the newest code for it: its `fn`'s, or else its unit's.
    pub fn cell(&self) -> CellId {
        self.version.links.cells[self.called_part()].unwrap_or(self.version.cell)
    }

    /// The frame loop at whose checkpoint it is.
    pub fn checkpoint(&self) -> Option<u32> {
        self.thread.checkpoint_of(self.record)
    }

    /// The frame loops that it is inside, innermost first.
    pub fn loops(&self) -> impl Iterator<Item = usize> + use<'a> {
        let loops = &self.description().loops;
        std::iter::successors(self.at().frame_loop, |&index| loops[index as usize].outer)
            .map(|index| index as usize)
    }

    pub fn stack_local(&self, local: usize) -> StackLocal {
        StackLocal {
            record: self.record,
            description: std::ptr::from_ref(self.description()) as usize,
            local,
        }
    }

    /// Whether a local is in a layout that is gone.
    pub fn is_left_behind(&self, local: usize) -> bool {
        lock(&LEFT_BEHIND).contains(&self.stack_local(local))
    }

    /// Where a local's value is, and the type that it has now. A migration may have changed a boxed one's.
    pub fn value_of(&self, local: usize) -> Option<(usize, TypeId)> {
        let ty = self.version.links.locals[self.part][local].ty;
        match self.description().locals[local].home {
            Home::Record(offset) => Some((self.record + offset as usize, ty)),
            Home::Indirect(offset) => {
                Some((self.thread.memory.read(self.record + offset as usize), ty))
            }
            Home::OnHeap(offset) => {
                let address: usize = self.thread.memory.read(self.record + offset as usize);
                (address != 0).then_some((address, ty))
            }
            Home::Boxed(place) => {
                let call = resume::call_of(self)?;
                let boxes = call.boxes.borrow();
                let boxed = boxes.get(place as usize)?;
                Some((boxed.storage.address(), boxed.ty))
            }
        }
    }
}

pub fn innermost<'a>(thread: Thread) -> Option<Frame<'a>> {
    (thread.top() != 0).then(|| Frame::new(thread, thread.top(), true))
}

/// Innermost first, through callbacks and evaluations.
pub fn frames<'a>(thread: Thread) -> Vec<Frame<'a>> {
    let mut frames = Vec::new();
    for entry in thread.entries() {
        let context = thread.within(&entry);
        for record in thread.chain(context.top(), offset!(FrameRecord.parent)) {
            let frame = Frame::new(context, record, context.context == thread.context);
            if !frame.at().is_retried {
                frames.push(frame);
            }
        }
    }
    frames
}

/// Those of every thread, with each thread's together.
pub fn all_frames(world: &World) -> Vec<Frame<'_>> {
    world.threads().flat_map(frames).collect()
}
