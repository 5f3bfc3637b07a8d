//! The texts of the files, and where their forms are.

use flan_abi::Name;
use flan_analysis::items::written;
use flan_analysis::keys::file_key;
use flan_analysis::lower::form_name;
use flan_analysis::{Database, File};
use flan_syntax::Tree;
use flan_wire::manifest::Manifest;
use flan_wire::patch::{Lines, Patch, TextChange};
use rustc_hash::FxHashSet;

use super::Differ;
use crate::disk::hash_of;

pub(crate) fn text_hash(db: &Database, file: File) -> u64 {
    hash_of(file.tree(db).map(Tree::text))
}

/// What gives the program a file's text, unless it has that. Without the `running` text, all of it is sent.
pub(crate) fn text_change(
    db: &Database,
    manifest: &Manifest,
    file: File,
    running: Option<&Tree>,
) -> Option<TextChange> {
    let name = file_key(db, file);
    let hash = text_hash(db, file);
    let running_hash = manifest.texts.get(name).copied();
    if running_hash == Some(hash) {
        return None;
    }
    let old = running.map(Tree::text);
    let old = old.filter(|_| running_hash == Some(hash_of(old)));
    let new = file.tree(db)?.text();
    Some(TextChange::new(name.clone(), hash, old.unwrap_or(""), new))
}

impl Differ<'_> {
    pub(super) fn add_lines(self, patch: &mut Patch, files: impl Iterator<Item = File>) {
        patch.lines = files.filter_map(|file| self.lines(file)).collect();
    }

    /// The top-level forms of a file that start on other lines than the program thinks.
    fn lines(self, file: File) -> Option<Lines> {
        let db = self.db;
        let tree = file.tree(db)?;
        let name = file_key(db, file);
        let known = self.manifest.lines.get(name);
        let items = &written(db, file).items;
        let mut starts: Vec<(Name, u32)> = Vec::new();
        let mut still_known = 0;
        for (header, offset, _) in items {
            let form = form_name(header.name.as_str(), header.duplicate);
            let line = tree.line(*offset);
            let old = known.and_then(|known| known.get(&*form));
            still_known += usize::from(old.is_some());
            if old != Some(&line) {
                starts.push((form.into(), line));
            }
        }
        let mut gone = Vec::new();
        if let Some(known) = known.filter(|known| known.len() > still_known) {
            let present: FxHashSet<_> = (items.iter())
                .map(|(header, ..)| form_name(header.name.as_str(), header.duplicate))
                .collect();
            let forms = known.keys().filter(|form| !present.contains(&***form));
            gone.extend(forms.cloned());
        }
        (!starts.is_empty() || !gone.is_empty()).then(|| Lines {
            file: name.clone(),
            starts,
            gone,
        })
    }
}
