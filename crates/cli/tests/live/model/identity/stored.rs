//! What a stored function may run, and when it must be reported as stale.

use std::collections::BTreeSet;

use fastrand::Rng;

use super::edits::Save;
use super::world::{Anchor, Definition, Id, Kind, Lambda, MAIN, World};
use crate::model::pick;

/// How a report names code from the prompt.
const PROMPT: &str = "the expression";

/// A function value that the program holds.
pub struct Stored {
    /// The function or `fn` that it runs.
    target: Id,
    /// What each of the target's texts has returned since the value was stored, oldest first.
    marks: Vec<i64>,
    /// The names that a report may give it.
    labels: BTreeSet<String>,
    /// Whether it has been through a save after which it need not follow.
    may_lag: bool,
    is_deleted: bool,
    /// What became of it does not show in the text, as when one of two twins is deleted.
    is_unknown: bool,
}

fn find_lambda(world: &World, id: Id) -> Option<(&Definition, Lambda)> {
    for owner in &world.definitions {
        if let Some(&lambda) = owner.lambdas.iter().find(|lambda| lambda.id == id) {
            return Some((owner, lambda));
        }
    }
    None
}

/// Whether the rules say that a `fn` is still known after a save.
fn must_follow(before: &World, after: &World, id: Id) -> bool {
    let (Some((old_owner, old)), Some((new_owner, new))) =
        (find_lambda(before, id), find_lambda(after, id))
    else {
        return false;
    };
    let is_same_owner = old_owner.id == new_owner.id;
    let has_own_anchor = |owner: &Definition| {
        let lambdas = owner.lambdas.iter();
        lambdas.filter(|other| other.anchor == old.anchor).count() == 1
    };
    let has_own_text = |world: &World| {
        let lambdas = world.live().flat_map(|owner| &owner.lambdas);
        lambdas.filter(|other| other.mark == old.mark).count() == 1
    };
    let is_untouched = is_same_owner && old_owner.lambdas == new_owner.lambdas;
    // An edited `fn` whose old text turns up in a new place may just as well have gone there.
    let has_left_text = old.mark != new.mark
        && (new_owner.lambdas.iter())
            .any(|other| other.mark == old.mark && !old_owner.lambdas.contains(other));
    let keeps_anchor = is_same_owner
        && !has_left_text
        && old.anchor == new.anchor
        && has_own_anchor(old_owner)
        && has_own_anchor(new_owner);
    // The same words may mean other things in another file.
    let is_near = is_same_owner || old_owner.module == new_owner.module;
    let keeps_text = is_near && old.mark == new.mark && has_own_text(before) && has_own_text(after);
    // Two that trade their places read just like two that trade their texts.
    let mut former = old_owner.lambdas.iter();
    let has_traded =
        is_same_owner && old.anchor != new.anchor && former.any(|other| other.anchor == new.anchor);
    is_untouched || keeps_anchor || (keeps_text && !has_traded)
}

impl Stored {
    /// Chooses a function, and gives the code that stores it in `place`.
    pub fn choose(world: &World, place: &str, rng: &mut Rng) -> (Stored, String) {
        let can_store = |found: &&Definition| match found.kind {
            Kind::Function => found.parameters == 0,
            _ => !found.lambdas.is_empty(),
        };
        let owner = pick(rng, world.live().filter(can_store)).unwrap();
        let name = world.qualified(owner, MAIN);
        let mut stored = Stored {
            target: owner.id,
            marks: Vec::new(),
            labels: BTreeSet::new(),
            may_lag: false,
            is_deleted: false,
            is_unknown: false,
        };
        let code = if owner.kind != Kind::Function {
            let index = rng.usize(..owner.lambdas.len());
            stored.target = owner.lambdas[index].id;
            store_lambda(owner, index, &name, place)
        } else if rng.u8(..4) == 0 {
            stored.labels.insert(PROMPT.into());
            format!("(set {place} (fn [] i64 ({name})))")
        } else {
            format!("(set {place} {name})")
        };
        stored.note_text(world);
        (stored, code)
    }

    fn owner<'a>(&self, world: &'a World) -> Option<(&'a Definition, i64)> {
        match find_lambda(world, self.target) {
            Some((owner, lambda)) => Some((owner, lambda.mark)),
            None => world.find(self.target).map(|found| (found, found.mark)),
        }
    }

    fn note_text(&mut self, world: &World) {
        self.is_deleted = true;
        let Some((owner, mark)) = self.owner(world) else {
            return;
        };
        self.labels.insert(owner.name.into());
        self.labels.insert(world.qualified(owner, MAIN));
        if owner.kind == Kind::Function && owner.parameters > 0 {
            self.may_lag = true;
        } else {
            self.is_deleted = false;
            self.marks.push(mark);
        }
    }

    pub fn follow(&mut self, before: &World, save: &Save) {
        let was = find_lambda(before, self.target);
        if let Some((owner, lambda)) = was
            && find_lambda(&save.world, self.target).is_none()
            && let Some(owner) = save.world.find(owner.id)
        {
            let mut others = owner.lambdas.iter();
            self.is_unknown |= self.may_lag && others.any(|other| other.mark == lambda.mark);
        }
        if let Some((old_owner, old)) = was
            && let Some((new_owner, new)) = find_lambda(&save.world, self.target)
        {
            // Two in a list that are swapped and both rewritten read like two that are edited in place.
            let index = |owner: &Definition| owner.lambdas.iter().position(|own| own.id == old.id);
            let old_index = index(old_owner);
            let usurper = old_index.and_then(|index| new_owner.lambdas.get(index));
            self.is_unknown |= old.anchor == Anchor::Listed
                && old.mark != new.mark
                && old_owner.lambdas.len() == new_owner.lambdas.len()
                && old_index != index(new_owner)
                && usurper.is_some_and(|own| !old_owner.lambdas.contains(own));
        }
        if was.is_some() && !must_follow(before, &save.world, self.target) {
            self.may_lag = true;
        }
        if let Some((owner, _)) = self.owner(&save.world)
            && save.doubtful.contains(&owner.id)
        {
            self.may_lag = true;
        }
        self.note_text(&save.world);
    }

    /// Whether it accounts for this name in a report's `stale`.
    pub fn explains(&self, label: &str) -> bool {
        (self.may_lag || self.is_deleted) && self.labels.contains(label)
    }

    pub fn check(&self, slot: usize, result: i64, stale: &[&str]) {
        if self.is_unknown {
            return;
        }
        let Stored { marks, labels, .. } = self;
        let value = format!("slot {slot}, from {labels:?} with the texts {marks:?}, gave {result}");
        assert!(marks.contains(&result), "another's body ran: {value}");
        let is_latest = marks.last() == Some(&result);
        assert!(is_latest || self.may_lag, "it did not follow: {value}");
        let is_reported = stale.iter().any(|&label| labels.contains(label));
        assert!(
            (is_latest && !self.is_deleted) || is_reported,
            "old code is not reported as stale: {value}"
        );
    }
}

fn store_lambda(owner: &Definition, index: usize, name: &str, place: &str) -> String {
    if owner.kind == Kind::Table {
        return format!("(set {place} (at {name} {index}))");
    }
    let source = match owner.lambdas[index].anchor {
        Anchor::Hook(hook) => hook.into(),
        Anchor::Listed => {
            let earlier = owner.lambdas[..index].iter();
            let position = earlier.filter(|l| l.anchor == Anchor::Listed).count();
            format!("(at listed {position})")
        }
    };
    let arguments = " 0".repeat(owner.parameters);
    format!("({name}{arguments}) (set {place} {source}) (unhook)")
}
