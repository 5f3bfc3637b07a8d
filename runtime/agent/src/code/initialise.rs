//! Gives globals their initial values, in the order of the source, whatever becomes of each initialiser.

use std::sync::atomic::Ordering;

use flan_abi::UnitKey;
use flan_wire::patch::Patch;
use rustc_hash::FxHashSet;

use super::{GlobalId, Program, program};
use crate::sys::memory::Memory;
use crate::world::{ABORT, Thread, World};

#[derive(Default)]
pub struct Initialisers {
    /// The next is last.
    due: Vec<GlobalId>,
    /// An initialiser may reach a frame boundary or stop, and a save that comes then may start another.
    running: Vec<GlobalId>,
    /// Those that failed, and were left by a restart.
    abandoned: Vec<GlobalId>,
}

/// Runs the initialisers that are due. The world must be stopped, unless no other thread can have seen the globals yet.
/// If one is left by a restart, the rest still run before the program goes on.
pub fn run(thread: Thread) {
    let mut target = thread.target();
    // A program that is parking runs them when it is rerun.
    while target != ABORT {
        let Some((global, code)) = program().start_initialiser() else {
            break;
        };
        thread.transfer(0);
        let was_lasting = thread.member.is_lasting.swap(true, Ordering::Relaxed);
        let returned = thread.call_without_handlers(code);
        thread
            .member
            .is_lasting
            .store(was_lasting, Ordering::Relaxed);
        let mut program = program();
        program.initialisers.running.pop();
        if !returned {
            // It needs something that a stopped thread has, and is run again when the stop is over.
            program.make_due([global]);
            break;
        } else if thread.is_transferring() {
            target = thread.target();
            program.initialisers.abandoned.push(global);
        }
        let global = &mut program.globals[global];
        if global.pristine.is_some() {
            global.pristine = Some(global.hash(thread.memory));
        }
    }
    thread.transfer(target);
}

impl Program {
    fn start_initialiser(&mut self) -> Option<(GlobalId, usize)> {
        let &next = self.initialisers.due.last()?;
        // What comes after an initialiser in progress waits for it.
        if let Some(&running) = self.initialisers.running.last() {
            let mut order = self.initialisation_order();
            if order.find(|&id| id == next || id == running) != Some(next) {
                return None;
            }
        }
        self.initialisers.due.pop();
        let key = UnitKey::Value(self.globals[next].path.clone());
        let cell = self.cells.find(&key)?;
        self.initialisers.running.push(next);
        Some((next, cell.stub()))
    }

    fn initialisation_order(&self) -> impl DoubleEndedIterator<Item = GlobalId> {
        let paths = self.manifest.initialised.iter();
        paths.filter_map(|path| self.globals.find(path))
    }

    /// Adds to those that are due, and puts them all in order.
    fn make_due(&mut self, more: impl IntoIterator<Item = GlobalId>) {
        let mut wanted: FxHashSet<GlobalId> = more.into_iter().collect();
        wanted.extend(self.initialisers.due.drain(..));
        if !wanted.is_empty() {
            let order = self.initialisation_order().rev();
            self.initialisers.due = order.filter(|id| wanted.contains(id)).collect();
        }
    }

    pub(super) fn schedule_initialisers(
        &mut self,
        memory: Memory,
        patch: &Patch,
        added: Vec<GlobalId>,
    ) {
        for copy in patch.history.iter().flat_map(|history| &history.copies) {
            if let Some(id) = self
                .globals
                .find(&copy.path)
                .filter(|id| added.contains(id))
            {
                self.globals[id].pristine = Some(self.globals[id].hash(memory));
            }
        }
        // The rerun that follows a reset initialises them all.
        if patch.reset {
            self.initialisers = Initialisers::default();
        } else {
            self.make_due(added);
        }
    }

    pub fn has_due_initialisers(&self) -> bool {
        !self.initialisers.due.is_empty()
    }

    /// Whether the global with this name has yet to get its initial value.
    pub fn is_due(&self, name: &str) -> bool {
        let mut due = self.initialisers.due.iter();
        due.any(|&id| self.globals[id].name == name)
    }

    /// Makes the abandoned initialisers due again whose globals `is_wanted` picks by name, unless something has set
    /// them since.
    pub fn retry_abandoned(&mut self, memory: Memory, is_wanted: impl Fn(&String) -> bool) {
        let globals = &self.globals;
        let abandoned = &mut self.initialisers.abandoned;
        abandoned.retain(|&id| globals[id].is_blank(memory, &self.types));
        let wanted = abandoned.extract_if(.., |&mut id| is_wanted(&globals[id].name));
        let wanted: Vec<GlobalId> = wanted.collect();
        self.make_due(wanted);
    }

    /// A fault has ended the initialisers that were in progress.
    pub fn abandon_initialisers(&mut self) {
        let initialisers = &mut self.initialisers;
        initialisers.abandoned.append(&mut initialisers.running);
    }

    /// Blanks one of the user's globals, or all, and leaves them to be initialised.
    pub fn reset_globals(&mut self, world: &World, only: Option<GlobalId>) {
        let is_users =
            |&id: &GlobalId| !self.globals[id].is_deleted && !self.globals[id].path.is_library();
        let chosen: Vec<GlobalId> = match only {
            Some(id) => vec![id],
            None => self.globals.ids().filter(is_users).collect(),
        };
        for &id in &chosen {
            let memory = world.own().memory;
            let storage = &self.globals[id].storage;
            match self.types.blank(self.globals[id].declared.ty) {
                Some(bytes) => memory.copy(storage.address(), bytes.as_ptr() as usize, bytes.len()),
                None => memory.zero(storage.address(), storage.size()),
            }
        }
        self.make_due(chosen);
    }
}
