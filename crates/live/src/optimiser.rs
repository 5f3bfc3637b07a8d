//! Makes optimised code for hot units, on a thread that yields to everything else.

use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};

use flan_abi::UnitKey;
use flan_abi::units::UnitDescription;
use flan_analysis::Db;
use flan_analysis::keys::source_of;
use flan_analysis::lower::{Mode, lower};
use flan_codegen::Backend;
use flan_mir::Unit;
use flan_wire::manifest::Manifest;
use flan_wire::messages::{Request, UnitVersion};
use flan_wire::patch;
use rustc_hash::FxHashSet;

use crate::connection::Connection;
use crate::{diff, lock};

/// An optimised unit's MIR, and the version of each unit that it was made from.
struct Job {
    unit: Unit,
    sources: Vec<UnitVersion>,
}

pub(crate) struct Optimiser {
    jobs: Sender<Job>,
    /// The units that are waiting or being compiled.
    busy: Arc<Mutex<FxHashSet<UnitKey>>>,
}

impl Optimiser {
    pub fn start(connection: Connection) -> Optimiser {
        let (jobs, waiting) = channel::<Job>();
        let busy = Arc::<Mutex<FxHashSet<UnitKey>>>::default();
        let finished = busy.clone();
        let work = move || {
            // SAFETY: on Linux this takes a thread's id, and affects only that thread.
            unsafe { libc::setpriority(libc::PRIO_PROCESS, libc::gettid() as libc::id_t, 10) };
            for Job { unit, sources } in waiting {
                let key = unit.key.clone();
                let exported = unit.parts.iter().filter(|part| !part.is_private);
                let parts = vec![Default::default(); exported.count()];
                let summary = patch::Unit {
                    description: UnitDescription {
                        key: key.clone(),
                        parts,
                        ..Default::default()
                    },
                    ..Default::default()
                };
                // One that fails stays busy, and so is not tried again: its quick code is still right.
                if let Ok(code) = diff::assemble(&[unit], vec![Arc::new(summary)], Backend::Llvm(2))
                {
                    connection.send(None, &Request::Optimise { code, sources });
                    lock(&finished).remove(&key);
                }
            }
        };
        std::thread::Builder::new()
            .name("flan-optimiser".into())
            .stack_size(64 << 20)
            .spawn(work)
            .ok();
        Optimiser { jobs, busy }
    }

    pub fn request(&self, db: &dyn Db, manifest: &Manifest, key: &UnitKey) {
        // Only what the program is running, whatever has been saved since.
        let find = |key: &UnitKey| {
            let running = manifest.units.get(key)?;
            let lowered = lower(db, source_of(db, key)?, Mode::Dev)?;
            (running.fingerprint == lowered.description.fingerprint).then_some(&lowered.unit)
        };
        let Some(unit) = find(key) else {
            return;
        };
        if !lock(&self.busy).insert(key.clone()) {
            return;
        }
        let (unit, keys) = flan_mir::frames::optimise(unit, find);
        debug_assert_eq!(flan_mir::verify(&unit), Ok(()));
        let version = |key: &UnitKey| UnitVersion {
            fingerprint: manifest.units[key].fingerprint,
            key: key.clone(),
        };
        let sources = keys.into_iter().map(version).collect();
        self.jobs.send(Job { unit, sources }).ok();
    }
}
