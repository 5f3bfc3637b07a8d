//! What each key means now, and what it will mean once a patch is in.

use std::hash::Hash;

use rustc_hash::FxHashMap;

pub struct Names<K, Id>(FxHashMap<K, Id>);

/// Changes to a table of names, which are looked up before it.
pub struct Renaming<K, Id>(FxHashMap<K, Option<Id>>);

impl<K, Id> Default for Names<K, Id> {
    fn default() -> Self {
        Names(FxHashMap::default())
    }
}

impl<K, Id> Default for Renaming<K, Id> {
    fn default() -> Self {
        Renaming(FxHashMap::default())
    }
}

/// What has another key after a save, or none.
pub struct Renamed<K, Id> {
    pub id: Id,
    pub from: K,
    pub to: Option<K>,
}

impl<K: Clone + Eq + Hash, Id: Copy + PartialEq> Names<K, Id> {
    pub fn get(&self, key: &K) -> Option<Id> {
        self.0.get(key).copied()
    }

    pub fn insert(&mut self, key: K, id: Id) {
        self.0.insert(key, id);
    }

    /// Frees `key`, if it still means `id`.
    pub fn remove(&mut self, key: &K, id: Id) {
        if self.get(key) == Some(id) {
            self.0.remove(key);
        }
    }

    pub fn apply(&mut self, renaming: Renaming<K, Id>) {
        for (key, id) in renaming.0 {
            match id {
                Some(id) => self.0.insert(key, id),
                None => self.0.remove(&key),
            };
        }
    }
}

impl<K: Clone + Eq + Hash, Id: Copy + PartialEq> Renaming<K, Id> {
    pub fn get(&self, names: &Names<K, Id>, key: &K) -> Option<Id> {
        match self.0.get(key) {
            Some(&changed) => changed,
            None => names.get(key),
        }
    }

    pub fn insert(&mut self, key: K, id: Id) {
        self.0.insert(key, Some(id));
    }

    /// Renames all at once, so that two can swap. Gives those whose keys change.
    pub fn rename(
        &mut self,
        names: &Names<K, Id>,
        new_key: impl Fn(&K) -> Option<K>,
    ) -> Vec<Renamed<K, Id>> {
        let mut all = Vec::new();
        for (key, &id) in &names.0 {
            let to = new_key(key);
            if to.as_ref() != Some(key) {
                self.0.insert(key.clone(), None);
                let from = key.clone();
                all.push(Renamed { id, from, to });
            }
        }
        for renamed in &all {
            if let Some(key) = &renamed.to {
                self.insert(key.clone(), renamed.id);
            }
        }
        all
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_swap_and_nothing_changes_until_it_is_applied() {
        let mut names = Names::default();
        for (key, id) in [("a", 1), ("b", 2), ("c", 3), ("d", 4)] {
            names.insert(key, id);
        }
        let mut renaming = Renaming::default();
        renaming.rename(&names, |&key| match key {
            "a" => Some("b"),
            "b" => Some("a"),
            "c" => None,
            other => Some(other),
        });
        let keys = ["a", "b", "c", "d"];
        let after = [Some(2), Some(1), None, Some(4)];
        assert_eq!(keys.map(|key| renaming.get(&names, &key)), after);
        assert_eq!(names.get(&"a"), Some(1));
        names.apply(renaming);
        assert_eq!(keys.map(|key| names.get(&key)), after);
    }
}
