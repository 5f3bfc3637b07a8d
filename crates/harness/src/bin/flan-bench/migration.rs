//! How long a program pauses while its values are migrated, and what keeping track of them costs.

use flan_harness::Rig;

use crate::{folder, heading, median, row};

/// The pause in ms, when a field is added to and removed from `count` structs that `make` creates.
fn pause(global: &str, make: &str, count: usize) -> f64 {
    let source = format!(
        "(import agent \"core:agent\") (import mem \"core:mem\")
         (defstruct Enemy [x f32 y f32 hp i32]) (defvar all (Vec {global}))
         (defn main [] Unit (dotimes [_ {count}] (push all {make})) (println \"made\") (while true (agent/wait 1000)))"
    );
    let mut rig = Rig::start(folder(&[("main.flan", &source)]), &[]);
    rig.program.await_line("made");
    median((0..7).map(|_| {
        let report = rig.install(&[("hp i32]", "hp i32 armour i64]")]);
        rig.install(&[(" armour i64", "")]);
        report["pauseMicros"].as_f64().expect("the pause is reported") / 1000.0
    }))
}

pub fn run() {
    heading();
    let places = [
        ("in a `Vec`", "Enemy", "(Enemy {:hp 3})"),
        ("in `mem/new` cells", "(Ptr Enemy)", "(mem/new (Enemy {:hp 3}))"),
    ];
    for (place, global, make) in places {
        let usual = pause(global, make, 100_000);
        row(&format!("adding a field to 100,000 structs {place}"), usual, "ms", None);
        row("ten times as many", pause(global, make, 1_000_000), "ms", Some(("100,000", usual)));
    }
}
