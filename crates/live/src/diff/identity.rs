//! Puts a save to the planner, and records what it will need for the next.

use std::collections::BTreeMap;
use std::path::Path;

use flan_abi::outline::{History, Outline, Rename};
use flan_abi::{DefPath, Name};
use flan_analysis::File;
use flan_analysis::items::{View, scope};
use flan_plan::{Absence, Planned, Save};
use flan_wire::patch::Patch;
use rustc_hash::FxHashSet;

use super::needs::Needs;
use super::{Differ, text_hash};

impl Differ<'_> {
    /// A rename that has yet to be saved says nothing of the text that is on disk.
    pub(super) fn renames(self) -> Vec<Rename> {
        let spent = self.spent_hints();
        let hints = (self.hints.list.iter()).filter(|hint| spent.contains(&hint.id));
        hints.map(|hint| hint.rename.clone()).collect()
    }

    /// The hints whose files have been saved with other text since they were given.
    pub(super) fn spent_hints(self) -> Vec<u64> {
        let mut spent = Vec::new();
        for hint in &self.hints.list {
            let file = File::named(self.db, hint.rename.path.file());
            if text_hash(self.db, file) != hint.saved {
                spent.push(hint.id);
            }
        }
        spent
    }

    pub(super) fn plan(self, saved: &Outline) -> Planned {
        let manifest = self.manifest;
        if manifest.outline.is_empty() {
            return Planned::default();
        }
        let mut absences = BTreeMap::new();
        for file in manifest.outline.keys() {
            if !saved.contains_key(file) {
                absences.insert(file.clone(), self.absence(file));
            }
        }
        flan_plan::plan(Save {
            running: &manifest.outline,
            history: &manifest.history,
            saved,
            absences: &absences,
            renames: &self.renames(),
            answers: self.answers,
            number: manifest.saves + 1,
        })
    }

    fn absence(self, name: &Name) -> Absence {
        // A symbolic link that has taken its place is no file of its own.
        let metadata = Path::new(&**name).symlink_metadata();
        if !metadata.is_ok_and(|metadata| metadata.is_file()) {
            return Absence::Gone;
        }
        let view = View::whole(self.db, File::named(self.db, name));
        let names = scope(self.db, view).names.keys();
        Absence::Unimported(names.map(|name| name.as_str().into()).collect())
    }

    pub(super) fn add_outline(self, patch: &mut Patch, mut saved: Outline) {
        let running = &self.manifest.outline;
        let gone = running.keys().filter(|file| !saved.contains_key(*file));
        patch.removed.files = gone.cloned().collect();
        saved.retain(|file, outline| running.get(file) != Some(outline));
        patch.outline = saved;
    }

    /// Notes which copies have come into use, since those are no longer half of a move.
    pub(super) fn add_history(self, patch: &mut Patch, needs: &Needs, mut history: History) {
        let unused = history.copies.iter().filter(|copy| !copy.is_used);
        let unused: FxHashSet<DefPath> = unused.map(|copy| copy.path.clone()).collect();
        if !unused.is_empty() {
            let is_unused = |path: &DefPath| unused.contains(path);
            let users = (needs.units.iter()).filter(|unit| !unit.key().mentions(&is_unused));
            let mut uses: Vec<_> = users
                .flat_map(|unit| &unit.lowered.description.uses)
                .collect();
            uses.retain(|used| used.mentions(&is_unused));
            for copy in &mut history.copies {
                let is_own = |path: &DefPath| *path == copy.path;
                copy.is_used |= uses.iter().any(|used| used.mentions(&is_own));
            }
        }
        patch.history = (history != self.manifest.history).then_some(history);
    }
}
