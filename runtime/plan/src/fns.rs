//! Pairs the `fn`s of changed code, which have no names.
//!
//! A `fn` is known by its text and by its anchor: what its value is for. It goes on if both are as they were, or if one
//! is and nothing else has a claim by the other. Otherwise it keeps its old code, and is stale. It never takes a body
//! that may be another's.

use std::collections::BTreeMap;

use flan_abi::outline::{FnId, FnOutline, Part, Rename, StoredFn, Word, is_number, word};
use flan_abi::plan::{Ground, LocalPassing, PartPassing, Plan, Resigned, Succession};
use flan_abi::{DefPath, Name, TypeKey, UnitKey};
use rustc_hash::{FxHashMap, FxHashSet};

pub struct NewFn {
    pub unit: UnitKey,
    pub outline: FnOutline,
}

#[derive(Debug, PartialEq, Eq)]
pub struct FnPlan {
    /// The new `fn`s, in the order given.
    pub fns: Vec<StoredFn>,
    pub resigned: Vec<Resigned>,
    /// The copies that go on under other names.
    pub copies: Vec<PartPassing>,
}

/// The code around a `fn`, whatever its signature is.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Owner {
    Definition(DefPath),
    Other(UnitKey),
}

/// A `fn`, in the names that things have after the save.
struct Sketch {
    owner: Owner,
    /// Those of the generic function that it is in.
    arguments: Vec<TypeKey>,
    signature: TypeKey,
    text: Vec<Word>,
    anchor: Vec<Word>,
    copies: Vec<Name>,
}

struct Pairing {
    old: Vec<Sketch>,
    new: Vec<Sketch>,
    heirs: Vec<Option<usize>>,
    sources: Vec<Option<usize>>,
}

/// Old `fn`s and new ones that have something in common, each in the order of the source.
#[derive(Default)]
struct Group {
    old: Vec<usize>,
    new: Vec<usize>,
}

/// `running` are the `fn`s of the units that a save replaces or removes, and `retired` those that earlier saves did.
/// New ones are numbered from `first_id`.
pub fn plan_fns(
    running: &[&StoredFn],
    retired: &[StoredFn],
    saved: Vec<NewFn>,
    plan: &Plan,
    renames: &[Rename],
    first_id: FnId,
) -> FnPlan {
    let succession = Succession::new(plan);
    let spelling = Spelling::new(plan, renames);
    let old_sketch = |old: &StoredFn| {
        let heir = |path: &DefPath| succession.rename(path);
        let unit = old.unit.map(&heir).unwrap_or_default();
        let signature = old.outline.signature.map(&heir);
        spelling.sketch(&unit, signature.unwrap_or(TypeKey::Unknown), &old.outline)
    };
    let new_sketch =
        |new: &NewFn| spelling.sketch(&new.unit, new.outline.signature.clone(), &new.outline);
    let mut pairing = Pairing {
        old: running.iter().copied().map(old_sketch).collect(),
        new: saved.iter().map(new_sketch).collect(),
        heirs: vec![None; running.len()],
        sources: vec![None; saved.len()],
    };
    let resigned = pairing.pair_all();
    let may_revive =
        pairing.sources.contains(&None) || pairing.old.iter().any(|old| !old.copies.is_empty());
    let mut retired: Vec<(FnId, Sketch)> = (retired.iter())
        .filter(|_| may_revive)
        .map(|old| (old.id, old_sketch(old)))
        .collect();
    let mut fns = Vec::new();
    let mut copies = Vec::new();
    for (index, new) in saved.into_iter().enumerate() {
        // Undoing an edit that needed another copy gives the values from before it their `fn` again.
        let has_fewer_copies = pairing.sources[index]
            .is_some_and(|old| new.outline.copies.len() < running[old].outline.copies.len());
        let undone = has_fewer_copies.then(|| pairing.revive(index, &mut retired));
        let continued = undone.flatten().or_else(|| {
            let old = pairing.sources[index]?;
            copies.extend(renamed_copies(running[old], &new.outline, plan)?);
            Some(running[old].id)
        });
        let id = continued.or_else(|| pairing.revive(index, &mut retired));
        let id = id.unwrap_or(FnId(first_id.0 + index as u64));
        fns.push(StoredFn {
            id,
            unit: new.unit,
            outline: new.outline,
        });
    }
    let resigned = resigned
        .into_iter()
        .filter(|&(_, new)| fns[new].outline.copies.is_empty())
        .map(|(old, new)| Resigned {
            from: running[old].id,
            to: fns[new].id,
        });
    FnPlan {
        resigned: resigned.collect(),
        copies,
        fns,
    }
}

/// Gives `None` if the new text uses a local of which the stored values have no copy, so that they cannot run it.
fn renamed_copies(old: &StoredFn, new: &FnOutline, plan: &Plan) -> Option<Vec<PartPassing>> {
    let mut names = Vec::new();
    let mut passings = Vec::new();
    for copy in &old.outline.copies {
        let is_own =
            |own: &&LocalPassing| Some(&own.function) == old.unit.path() && own.from == copy.name;
        let Some(renamed) = plan.locals.iter().find(is_own) else {
            names.push(&copy.name);
            continue;
        };
        names.push(&renamed.to);
        passings.push(PartPassing {
            owner: old.id.copies_path(),
            from: Part {
                case: None,
                name: copy.name.clone(),
            },
            to: Some(renamed.to.clone()),
            ground: Ground::Renamed,
        });
    }
    new.copies
        .iter()
        .all(|copy| names.contains(&&copy.name))
        .then_some(passings)
}

/// Gives the old name and the new one of whatever has been renamed the same word, so that a rename is no edit.
#[derive(Default)]
struct Spelling(FxHashMap<Word, Word>);

impl Spelling {
    fn new(plan: &Plan, renames: &[Rename]) -> Spelling {
        let mut spelling = Spelling::default();
        for passing in &plan.passings {
            spelling.unite(passing.from.name(), passing.to.name());
        }
        for passing in &plan.parts {
            if let Some(to) = &passing.to {
                spelling.unite(&passing.from.name, to);
            }
        }
        // Those of macros and aliases are in no plan.
        for rename in renames {
            let part = rename.part.as_ref().map(|part| &part.name);
            spelling.unite(part.unwrap_or(rename.path.name()), &rename.to);
        }
        spelling
    }

    fn unite(&mut self, from: &str, to: &str) {
        let [from, to] = [from, to].map(|name| self.common(word(name)));
        if from != to {
            self.0.insert(to, from);
        }
    }

    fn common(&self, mut word: Word) -> Word {
        while let Some(&other) = self.0.get(&word) {
            word = other;
        }
        word
    }

    fn sketch(&self, unit: &UnitKey, signature: TypeKey, outline: &FnOutline) -> Sketch {
        let spell = |words: &[Word]| words.iter().map(|&word| self.common(word)).collect();
        Sketch {
            owner: match unit.path() {
                Some(path) => Owner::Definition(path.clone()),
                None => Owner::Other(unit.clone()),
            },
            arguments: unit.arguments().to_vec(),
            signature,
            text: spell(&outline.text),
            anchor: spell(&outline.anchor),
            copies: outline
                .copies
                .iter()
                .map(|copy| copy.name.clone())
                .collect(),
        }
    }
}

/// Where a `fn` stands.
fn place(sketch: &Sketch) -> (&Owner, &[TypeKey], &[Word]) {
    (&sketch.owner, &sketch.arguments, &sketch.anchor)
}

fn typed_place(sketch: &Sketch) -> ((&Owner, &[TypeKey], &[Word]), &TypeKey) {
    (place(sketch), &sketch.signature)
}

/// What a `fn` says.
fn body(sketch: &Sketch) -> (&[TypeKey], &TypeKey, &[Word]) {
    (&sketch.arguments, &sketch.signature, &sketch.text)
}

/// How many words one text has that the other lacks, and the other way round.
fn distance(a: &[Word], b: &[Word]) -> usize {
    let mut counts: FxHashMap<Word, isize> = FxHashMap::default();
    for &word in a {
        *counts.entry(word).or_default() += 1;
    }
    for &word in b {
        *counts.entry(word).or_default() -= 1;
    }
    counts.values().map(|count| count.unsigned_abs()).sum()
}

impl Pairing {
    /// Gives the pairs that differ in their signatures, and so are not joined.
    fn pair_all(&mut self) -> Vec<(usize, usize)> {
        let places = self.open_groups(typed_place);
        for group in &places {
            self.pair_unchanged(group);
        }
        // What has a claim by its text and another by its place is in doubt, so the two are judged on the same evidence.
        let moved = self.moved();
        let edited: Vec<_> = places.iter().flat_map(|group| self.edited(group)).collect();
        let claimed_by_text = self.claimed(self.open_groups(body));
        let claimed_by_place = self.claimed(self.open_groups(typed_place));
        for (old, new) in moved {
            if !claimed_by_place.has(old, new) {
                self.join(old, new);
            }
        }
        for (old, new) in edited {
            if !claimed_by_text.has(old, new) {
                self.join(old, new);
            }
        }
        for (old, new) in self.retuned() {
            if !claimed_by_text.has(old, new) && !claimed_by_place.has(old, new) {
                self.join(old, new);
            }
        }
        let resigned = self.open_groups(place).into_iter().filter_map(only_pair);
        let differs =
            |&(old, new): &(usize, usize)| self.old[old].signature != self.new[new].signature;
        resigned.filter(differs).collect()
    }

    fn join(&mut self, old: usize, new: usize) {
        self.heirs[old] = Some(new);
        self.sources[new] = Some(old);
    }

    /// Those that are not paired yet, by `key`, leaving out the groups that lack either side.
    fn open_groups<'s, K: Ord>(&'s self, key: impl Fn(&'s Sketch) -> K) -> Vec<Group> {
        let mut groups: BTreeMap<K, Group> = BTreeMap::new();
        for old in (0..self.old.len()).filter(|&old| self.heirs[old].is_none()) {
            groups.entry(key(&self.old[old])).or_default().old.push(old);
        }
        for new in (0..self.new.len()).filter(|&new| self.sources[new].is_none()) {
            if let Some(group) = groups.get_mut(&key(&self.new[new])) {
                group.new.push(new);
            }
        }
        let groups = groups.into_values();
        groups.filter(|group| !group.new.is_empty()).collect()
    }

    fn claimed(&self, groups: Vec<Group>) -> Claimed {
        Claimed {
            old: groups.iter().flat_map(|group| group.old.clone()).collect(),
            new: groups.into_iter().flat_map(|group| group.new).collect(),
        }
    }

    /// Pairs the `fn`s of one place whose text is as it was.
    fn pair_unchanged(&mut self, group: &Group) {
        let mut by_text: BTreeMap<&[Word], Group> = BTreeMap::new();
        for &old in &group.old {
            by_text
                .entry(&self.old[old].text)
                .or_default()
                .old
                .push(old);
        }
        for &new in &group.new {
            by_text
                .entry(&self.new[new].text)
                .or_default()
                .new
                .push(new);
        }
        let mut pairs = Vec::new();
        if self.is_edited_in_place(group) {
            // Even twins are told apart by their positions.
            let positions = group.old.iter().copied().zip(group.new.iter().copied());
            pairs.extend(positions.filter(|&(old, new)| self.old[old].text == self.new[new].text));
        } else {
            for twins in by_text
                .values()
                .filter(|twins| twins.old.len() == twins.new.len())
            {
                pairs.extend(twins.old.iter().copied().zip(twins.new.iter().copied()));
            }
        }
        for (old, new) in pairs {
            self.join(old, new);
        }
    }

    /// Whether there are as many as before, and no text has gone from one position to another.
    fn is_edited_in_place(&self, group: &Group) -> bool {
        let mut lost = FxHashSet::default();
        let mut gained = FxHashSet::default();
        for (&old, &new) in group.old.iter().zip(&group.new) {
            if self.old[old].text != self.new[new].text {
                lost.insert(&self.old[old].text);
                gained.insert(&self.new[new].text);
            }
        }
        group.old.len() == group.new.len() && lost.is_disjoint(&gained)
    }

    /// The `fn`s whose text stands somewhere else now.
    fn moved(&self) -> Vec<(usize, usize)> {
        let mut pairs = Vec::new();
        for group in self.open_groups(body) {
            let nearness = |old: usize, new: usize| {
                let (old, new) = (&self.old[old], &self.new[new]);
                usize::from(old.owner != new.owner) + usize::from(old.anchor != new.anchor)
            };
            // Twins whose function has a new name keep their order.
            let is_same_row = group.old.len() == group.new.len()
                && group.old.iter().zip(&group.new).all(|(&old, &new)| {
                    self.old[old].anchor == self.new[new].anchor
                        && self.old[old].owner == self.old[group.old[0]].owner
                        && self.new[new].owner == self.new[group.new[0]].owner
                });
            if is_same_row {
                pairs.extend(group.old.into_iter().zip(group.new));
            } else {
                pairs.extend(nearest(&group, nearness));
            }
        }
        // The same words mean other things in another file, unless the code around them has gone there too.
        pairs.retain(
            |&(old, new)| match (&self.old[old].owner, &self.new[new].owner) {
                (Owner::Definition(from), Owner::Definition(to)) => {
                    from.file() == to.file() || from.name() == to.name()
                }
                (from, to) => from == to,
            },
        );
        pairs
    }

    /// The `fn`s of one place that stand between the same neighbours as before, with other text.
    fn edited(&self, group: &Group) -> Vec<(usize, usize)> {
        let mut gaps: BTreeMap<Option<usize>, Group> = BTreeMap::new();
        let mut after = None;
        for &old in &group.old {
            match self.heirs[old] {
                Some(new) => after = Some(new),
                None => gaps.entry(after).or_default().old.push(old),
            }
        }
        let mut after = None;
        for &new in &group.new {
            match self.sources[new] {
                Some(_) => after = Some(new),
                None => gaps.entry(after).or_default().new.push(new),
            }
        }
        let mut pairs = Vec::new();
        // With one added or deleted beside them, or if they may have been reordered too, they could be anything.
        for gap in gaps.values().filter(|gap| gap.old.len() == gap.new.len()) {
            let found = nearest(gap, |old, new| {
                distance(&self.old[old].text, &self.new[new].text)
            });
            let in_order = gap.old.iter().copied().zip(gap.new.iter().copied());
            if in_order.eq(found.iter().copied()) {
                pairs.extend(found);
            }
        }
        pairs
    }

    /// The `fn`s whose anchors differ only in their numbers, where no other has one of that form.
    fn retuned(&self) -> Vec<(usize, usize)> {
        let rough_place = |sketch: &'_ Sketch| {
            let mut anchor = sketch.anchor.clone();
            anchor.retain(|&word| !is_number(word));
            (
                sketch.owner.clone(),
                sketch.arguments.clone(),
                sketch.signature.clone(),
                anchor,
            )
        };
        let mut groups: BTreeMap<_, Group> = BTreeMap::new();
        for (index, old) in self.old.iter().enumerate() {
            groups.entry(rough_place(old)).or_default().old.push(index);
        }
        for (index, new) in self.new.iter().enumerate() {
            groups.entry(rough_place(new)).or_default().new.push(index);
        }
        let pairs = groups.into_values().filter_map(only_pair);
        pairs
            .filter(|&(old, new)| self.heirs[old].is_none() && self.sources[new].is_none())
            .collect()
    }

    /// The `fn` that an earlier save retired, if this is just what it was, as it is when that edit is undone.
    fn revive(&self, new: usize, retired: &mut Vec<(FnId, Sketch)>) -> Option<FnId> {
        let is_same = |a: &Sketch, b: &Sketch| {
            typed_place(a) == typed_place(b) && a.text == b.text && a.copies == b.copies
        };
        let own = &self.new[new];
        let index = retired.iter().rposition(|(_, old)| is_same(old, own))?;
        let twins = self.new.iter().filter(|other| is_same(other, own));
        (twins.count() == 1).then(|| retired.remove(index).0)
    }
}

struct Claimed {
    old: FxHashSet<usize>,
    new: FxHashSet<usize>,
}

impl Claimed {
    fn has(&self, old: usize, new: usize) -> bool {
        self.old.contains(&old) || self.new.contains(&new)
    }
}

fn only_pair(group: Group) -> Option<(usize, usize)> {
    match (&group.old[..], &group.new[..]) {
        (&[old], &[new]) => Some((old, new)),
        _ => None,
    }
}

/// The pairs in which each is nearer to the other than to anything else.
fn nearest(group: &Group, distance: impl Fn(usize, usize) -> usize) -> Vec<(usize, usize)> {
    // Comparing all with all would take too long, and so many changes at once are no edit of each.
    const MAX_COMPARISONS: usize = 1 << 16;
    if group.old.len() * group.new.len() > MAX_COMPARISONS {
        return Vec::new();
    }
    let only_nearest = |candidates: &[usize], distance: &dyn Fn(usize) -> usize| {
        let least = candidates.iter().map(|&other| distance(other)).min()?;
        let mut found = candidates.iter().filter(|&&other| distance(other) == least);
        found.next().copied().filter(|_| found.next().is_none())
    };
    let mut pairs = Vec::new();
    for &old in &group.old {
        if let Some(new) = only_nearest(&group.new, &|new| distance(old, new))
            && only_nearest(&group.old, &|other| distance(other, new)) == Some(old)
        {
            pairs.push((old, new));
        }
    }
    pairs
}
