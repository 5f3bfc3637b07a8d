//! Pairs what has gone from a list with what has come into it, by their places among what has stayed.

use std::collections::BTreeMap;

/// Something that has gone from a list, or come into it.
#[derive(Clone, Copy)]
pub struct Loose<'a> {
    /// The caller's number for it.
    pub index: usize,
    pub name: &'a str,
    /// The caller's number for the nearest thing before it that is in both lists, as the new list has it.
    pub after: Option<usize>,
}

/// Gives pairs of indices. `is_alike` is also told whether the two stand in the same place.
pub fn pair(
    gone: &[Loose],
    added: &[Loose],
    mut is_alike: impl FnMut(usize, usize, bool) -> bool,
) -> Vec<(usize, usize)> {
    let mut gaps: BTreeMap<Option<usize>, [Vec<usize>; 2]> = BTreeMap::new();
    for (side, list) in [gone, added].into_iter().enumerate() {
        for (position, loose) in list.iter().enumerate() {
            gaps.entry(loose.after).or_default()[side].push(position);
        }
    }
    let mut is_old_paired = vec![false; gone.len()];
    let mut is_new_paired = vec![false; added.len()];
    let mut pairs = Vec::new();
    for [old, new] in gaps.values().filter(|[old, new]| old.len() == new.len()) {
        for (&old, &new) in old.iter().zip(new) {
            if is_alike(gone[old].index, added[new].index, true) {
                is_old_paired[old] = true;
                is_new_paired[new] = true;
                pairs.push((gone[old].index, added[new].index));
            }
        }
    }
    // The rest go by being near each other, and then by their names.
    let mut candidates = Vec::new();
    for old in (0..gone.len()).filter(|&old| !is_old_paired[old]) {
        for new in (0..added.len()).filter(|&new| !is_new_paired[new]) {
            let is_in_place = gone[old].after == added[new].after;
            if is_alike(gone[old].index, added[new].index, is_in_place) {
                let likeness = strsim::jaro_winkler(gone[old].name, added[new].name);
                let unlikeness = ((1.0 - likeness) * 10.0) as u32;
                candidates.push((!is_in_place, unlikeness, old, new));
            }
        }
    }
    candidates.sort_unstable();
    for (_, _, old, new) in candidates {
        if !is_old_paired[old] && !is_new_paired[new] {
            is_old_paired[old] = true;
            is_new_paired[new] = true;
            pairs.push((gone[old].index, added[new].index));
        }
    }
    pairs
}
