//! Makes optimised code for hot units, on a thread that yields to everything else.

use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};

use flan_analysis::Db;
use flan_analysis::keys::{Keyed, keyed};
use flan_analysis::lower::{Mode, lower};
use flan_codegen::Backend;
use flan_mir::{Key, Unit};
use flan_protocol::messages::Request;
use flan_protocol::patch::{self, Manifest};
use flan_protocol::tables::UnitDescription;
use rustc_hash::FxHashSet;

use crate::connection::Connection;
use crate::{diff, lock};

/// An optimised unit's MIR, and the version of each unit that it was made from.
type Job = (Unit, Vec<(Key, u64)>);

pub(crate) struct Optimiser {
    jobs: Sender<Job>,
    /// The units that are waiting or being compiled.
    busy: Arc<Mutex<FxHashSet<Key>>>,
}

impl Optimiser {
    pub fn start(connection: Connection) -> Optimiser {
        let (jobs, waiting) = channel::<Job>();
        let busy = Arc::<Mutex<FxHashSet<Key>>>::default();
        let finished = busy.clone();
        let work = move || {
            // SAFETY: on Linux this takes a thread's id, and affects only that thread.
            unsafe { libc::setpriority(libc::PRIO_PROCESS, libc::gettid() as libc::id_t, 10) };
            for (unit, sources) in waiting {
                let (key, parts) = (
                    unit.key.clone(),
                    vec![
                        Default::default();
                        unit.parts.iter().filter(|part| !part.is_private).count()
                    ],
                );
                let summary = patch::Unit {
                    description: UnitDescription {
                        key: key.clone(),
                        parts,
                        ..Default::default()
                    },
                    ..Default::default()
                };
                // One that fails stays busy, and so is not tried again: its quick code is still right.
                if let Ok(code) = diff::assemble(&[unit], vec![summary], Backend::Llvm(2)) {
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

    pub fn request(&self, db: &dyn Db, manifest: &Manifest, key: &Key) {
        // Only what the program is running, whatever has been saved since.
        let find = |key: &Key| {
            let Keyed::Unit(source) = keyed(db, key)? else {
                return None;
            };
            let lowered = lower(db, source, Mode::Dev)?;
            (manifest.units.get(key)?.0 == lowered.description.fingerprint).then_some(&lowered.unit)
        };
        if let Some(unit) = find(key).filter(|_| lock(&self.busy).insert(key.clone())) {
            let (unit, sources) = flan_mir::frames::optimise(unit, find);
            debug_assert_eq!(flan_mir::verify(&unit), Ok(()));
            self.jobs
                .send((
                    unit,
                    sources
                        .into_iter()
                        .map(|key| (key.clone(), manifest.units[key].0))
                        .collect(),
                ))
                .ok();
        }
    }
}
