//! The `fn`s of one function, many of them twins, as they are edited, reordered, added and deleted.

use fastrand::Rng;
use flan_abi::outline::{FnId, FnOutline, StoredFn, hashed_word};
use flan_abi::plan::Plan;
use flan_abi::{DefPath, TypeKey, UnitKey};
use flan_plan::{NewFn, plan_fns};

/// From here on ids are new, both the planner's and the test's.
const FIRST_NEW: u64 = 1000;

#[derive(Clone, Copy, Debug)]
struct Written {
    /// Which it really is.
    id: u64,
    anchor: u64,
    text: u64,
}

fn unit() -> UnitKey {
    UnitKey::Value(DefPath::new("/main.flan", "hooks"))
}

fn outline(part: u32, written: &Written) -> FnOutline {
    FnOutline {
        part,
        signature: TypeKey::UNIT,
        text: vec![hashed_word(written.text)],
        anchor: vec![hashed_word(written.anchor)],
        copies: Vec::new(),
    }
}

/// The id that the planner gives each of `after`.
fn ids(before: &[Written], after: &[Written]) -> Vec<u64> {
    let store = |(part, written): (u32, &Written)| StoredFn {
        id: FnId(written.id),
        unit: unit(),
        outline: outline(part, written),
    };
    let running: Vec<StoredFn> = (1..).zip(before).map(store).collect();
    let saved = (1..).zip(after).map(|(part, written)| NewFn {
        unit: unit(),
        outline: outline(part, written),
    });
    let running: Vec<&StoredFn> = running.iter().collect();
    let plan = plan_fns(
        &running,
        &[],
        saved.collect(),
        &Plan::default(),
        &[],
        FnId(FIRST_NEW),
    );
    plan.fns.iter().map(|stored| stored.id.0).collect()
}

/// A `fn` that keeps the purpose that it has to itself follows, unless its text could as well have gone elsewhere.
#[test]
fn a_fn_follows_its_own_text_and_never_another_s() {
    for seed in crate::seeds() {
        let mut rng = Rng::with_seed(seed);
        let before: Vec<Written> = (0..rng.u64(1..7))
            .map(|id| Written {
                id,
                anchor: id,
                text: rng.u64(..3),
            })
            .collect();
        let mut after = before.clone();
        for written in &mut after {
            if rng.bool() {
                written.text = rng.u64(3..);
            }
        }
        if rng.bool() {
            after.remove(rng.usize(..after.len()));
        } else {
            let id = FIRST_NEW;
            after.push(Written {
                id,
                anchor: id,
                text: rng.u64(..4),
            });
        }
        rng.shuffle(&mut after);
        for (written, id) in after.iter().zip(ids(&before, &after)) {
            let story = format!("seed {seed}: {before:?} became {after:?}");
            assert!(id == written.id || id >= FIRST_NEW, "{story}");
            if let Some(old) = before.get(written.id as usize) {
                let mut others = after.iter().filter(|other| other.id != written.id);
                let is_certain =
                    old.text == written.text || others.all(|other| other.text != old.text);
                assert!(id == written.id || !is_certain, "{story}");
            }
        }
    }
}
