//! Gives globals their initial values, whatever becomes of each initialiser.

use flan_protocol::{Key, offset};

use super::{Program, program};
use crate::memory::Memory;
use crate::thread::{ABORT, Thread};

/// Runs the initialisers that are due. If one is left by a restart, the rest still run before the program goes on.
pub fn run_initialisers(thread: Thread) {
    let mut target = thread.get(offset!(Context.target));
    // A program that is parking runs them when it is rerun.
    while target != ABORT {
        let Some(key) = program().uninitialised.pop() else {
            break;
        };
        let Some(code) = program().initialiser(&key) else {
            continue;
        };
        thread.transfer(0);
        thread.without_handlers(|| _ = thread.call(code, [0; 3]));
        if thread.is_transferring() {
            target = thread.get(offset!(Context.target));
            program().abandoned.push(key);
        }
    }
    thread.transfer(target);
}

impl Program {
    fn initialiser(&self, global: &Key) -> Option<usize> {
        Some(
            self.cells
                .get(self.manifest.globals.get(global)?.initialiser.as_ref()?)?
                .stub(),
        )
    }

    /// Makes the abandoned initialisers due again whose globals `is_wanted` picks by name, unless something has set
    /// them since. Gives their names.
    pub fn retry_abandoned(
        &mut self,
        memory: Memory,
        is_wanted: impl Fn(&String) -> bool,
    ) -> Vec<String> {
        let (globals, mut names) = (&self.globals, Vec::new());
        self.abandoned.retain(|key| {
            let Some(global) = globals
                .get(key)
                .filter(|global| global.storage.is_zero(memory))
            else {
                return false;
            };
            let is_due = is_wanted(&global.name);
            names.extend(is_due.then(|| global.name.clone()));
            self.uninitialised
                .extend((is_due && !self.uninitialised.contains(key)).then(|| key.clone()));
            !is_due
        });
        names
    }
}
