//! Pairs the types and globals that look as if they were renamed by hand, or moved and edited at once.

use std::collections::BTreeMap;

use flan_abi::outline::Content;
use flan_abi::{DefPath, Name, TypeKey};

use crate::definitions::{Fate, Matching, Sort, sort_of};
use crate::places::{self, Loose};

/// What stands in the same place in an old type and a new one.
enum Relation {
    Same,
    /// The old one is gone, and the new one has just come.
    Open {
        old: usize,
        new: usize,
    },
    Replaced,
    Different,
}

impl Matching<'_> {
    fn relate(&self, old: &DefPath, new: &DefPath) -> Relation {
        let (Some(&old), Some(&new)) = (self.old_indices.get(old), self.new_indices.get(new))
        else {
            return if old == new {
                Relation::Same
            } else {
                Relation::Different
            };
        };
        match self.old[old].fate {
            Fate::Continued { new: heir, .. } if heir == new => Relation::Same,
            Fate::Replaced { new: other } if other == new => Relation::Replaced,
            Fate::Open if self.new[new].old.is_none() => Relation::Open { old, new },
            _ => Relation::Different,
        }
    }

    /// Whether two types are the same, or would be if what has gone were taken for what has come.
    pub fn is_alike(&self, old: &TypeKey, new: &TypeKey) -> bool {
        let is_head_alike = match (old, new) {
            (TypeKey::Named(old), TypeKey::Named(new)) => {
                let relation = self.relate(&old.path, &new.path);
                matches!(relation, Relation::Same | Relation::Open { .. })
            }
            (TypeKey::Array(old, _), TypeKey::Array(new, _)) => old == new,
            (TypeKey::Indexed(..), TypeKey::Indexed(..)) => true,
            (TypeKey::Function(old), TypeKey::Function(new)) => old.convention == new.convention,
            (TypeKey::Slice(_), TypeKey::Slice(_)) | (TypeKey::Pointer(_), TypeKey::Pointer(_)) => {
                true
            }
            _ => old == new,
        };
        is_head_alike
            && old.parts().count() == new.parts().count()
            && (old.parts().zip(new.parts())).all(|(old, new)| self.is_alike(old, new))
    }

    /// Whether two definitions are not globals of different types.
    pub fn holds_alike(&self, old: usize, new: usize) -> bool {
        match (
            &self.old[old].definition.content,
            &self.new[new].definition.content,
        ) {
            (Content::Global { ty: old, .. }, Content::Global { ty: new, .. }) => {
                self.is_alike(old, new)
            }
            _ => true,
        }
    }

    /// Where a holder that stays has a type that has come in the place of one that has gone, guesses that they are one.
    /// Says whether the holder keeps its values, as it does unless the user has denied that.
    pub fn follow_holder(&mut self, old: &TypeKey, new: &TypeKey) -> bool {
        if let (Some(old), Some(new)) = (old.path(), new.path()) {
            if let Relation::Open { old, new } = self.relate(old, new) {
                self.join_on_guess(old, new);
            }
            if let Relation::Replaced = self.relate(old, new) {
                return false;
            }
        }
        let mut keeps_values = true;
        for (old, new) in old.parts().zip(new.parts()) {
            keeps_values &= self.follow_holder(old, new);
        }
        keeps_values
    }

    pub fn guess(&mut self) {
        let mut is_followed = vec![false; self.old.len()];
        self.follow_holders(&mut is_followed);
        for sort in [Sort::Type, Sort::Global] {
            self.guess_by_name(sort);
            self.guess_by_place(sort);
            self.follow_holders(&mut is_followed);
        }
    }

    /// Looks into each pair of globals and of types once. That may pair more types, which are then looked into too.
    fn follow_holders(&mut self, is_followed: &mut [bool]) {
        let mut has_found = true;
        while std::mem::take(&mut has_found) {
            for (old, is_followed) in is_followed.iter_mut().enumerate() {
                if let Fate::Continued { new, .. } = self.old[old].fate
                    && !std::mem::replace(is_followed, true)
                {
                    has_found = true;
                    self.follow_pair(old, new);
                }
            }
        }
    }

    fn follow_pair(&mut self, old: usize, new: usize) {
        let contents = (
            &self.old[old].definition.content,
            &self.new[new].definition.content,
        );
        match contents {
            (Content::Global { ty: from, .. }, Content::Global { ty: to, .. }) => {
                if from != to && !self.follow_holder(from, to) {
                    self.old[old].fate = Fate::Replaced { new };
                    let path = self.new[new].path.clone();
                    self.planned.plan.replaced.push(path);
                }
            }
            (Content::Function | Content::Constant, _) => {}
            _ => self.match_parts(old, new),
        }
    }

    /// Whether this save has taken an old definition out of its file, and nothing has taken its place yet.
    fn has_just_gone(&self, old: usize, sort: Sort) -> bool {
        let old = &self.old[old];
        old.fate == Fate::Open
            && old.departed.is_none()
            && !old.is_unimported
            && sort_of(old.definition) == sort
    }

    fn has_just_come(&self, new: usize, sort: Sort) -> bool {
        self.new[new].old.is_none() && sort_of(self.new[new].definition) == sort
    }

    /// The same name in another file, with other text.
    fn guess_by_name(&mut self, sort: Sort) {
        let mut added: BTreeMap<Name, Vec<usize>> = BTreeMap::new();
        for new in self.open_new() {
            let name = self.new[new].path.name().clone();
            added.entry(name).or_default().push(new);
        }
        for old in self.open_old() {
            let fits = |&new: &usize| self.has_just_come(new, sort) && self.holds_alike(old, new);
            let namesakes = added.get(self.present_name(old)).into_iter().flatten();
            if self.has_just_gone(old, sort)
                && let Some(new) = namesakes.copied().find(fits)
            {
                self.join_on_guess(old, new);
            }
        }
    }

    fn guess_by_place(&mut self, sort: Sort) {
        // The start of a file counts as a place too, so it gets a number past those of the definitions.
        let files: Vec<&Name> = self.save.saved.keys().collect();
        let start_of = |file: &Name| Some(self.new.len() + files.binary_search(&file).ok()?);
        let mut gone = Vec::new();
        let mut after = None;
        for (index, old) in self.old.iter().enumerate() {
            if index == 0 || self.old[index - 1].path.file() != old.path.file() {
                after = start_of(self.home(index));
            }
            if let Fate::Continued { new, .. } = old.fate {
                after = Some(new);
            } else if self.has_just_gone(index, sort) {
                let name = old.path.name();
                gone.push(Loose { index, name, after });
            }
        }
        let mut added = Vec::new();
        for (index, new) in self.new.iter().enumerate() {
            if index == 0 || self.new[index - 1].path.file() != new.path.file() {
                after = start_of(new.path.file());
            }
            if new.old.is_some() {
                after = Some(index);
            } else if self.has_just_come(index, sort) {
                let name = new.path.name();
                added.push(Loose { index, name, after });
            }
        }
        let is_alike = |old: usize, new: usize, is_in_place: bool| match sort {
            Sort::Type => self.has_alike_parts(old, new, is_in_place),
            _ => self.holds_alike(old, new),
        };
        for (old, new) in places::pair(&gone, &added, is_alike) {
            self.join_on_guess(old, new);
        }
    }
}
