//! How long a program pauses while its values are migrated, and what keeping track of them costs.

use flan_harness::Rig;

use crate::{execute, folder, heading, kernels, median, row};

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
        report["pauseMicros"]
            .as_f64()
            .expect("the pause is reported")
            / 1000.0
    }))
}

pub fn run() {
    heading();
    let places = [
        ("in a `Vec`", "Enemy", "(Enemy {:hp 3})"),
        (
            "in `mem/new` cells",
            "(Ptr Enemy)",
            "(mem/new (Enemy {:hp 3}))",
        ),
    ];
    for (place, global, make) in places {
        let usual = pause(global, make, 100_000);
        row(
            &format!("adding a field to 100,000 structs {place}"),
            usual,
            "ms",
            None,
        );
        row(
            "ten times as many",
            pause(global, make, 1_000_000),
            "ms",
            Some(("100,000", usual)),
        );
    }
    allocation();
}

/// The program times each way of allocating beside the same work on C's heap, which migration does not see.
fn allocation() {
    let source = kernels::read("allocation/main.flan");
    let release = execute(&folder(&[("main.flan", &source)]), "flan run main.flan").output;
    let rig = Rig::start(folder(&[("main.flan", &source)]), &[]);
    let dev: Vec<String> = release.lines().map(|_| rig.program.line()).collect();
    for (build, lines) in [
        ("dev", dev),
        ("release", release.lines().map(String::from).collect()),
    ] {
        for line in lines {
            let [what, ours, theirs] = line.split('|').collect::<Vec<_>>()[..] else {
                panic!("it printed {line}")
            };
            let number = |text: &str| text.parse::<f64>().expect("it prints numbers");
            row(
                &format!("{what}, in a {build} build"),
                number(ours),
                "ns",
                Some(("C's heap, directly", number(theirs))),
            );
        }
    }
}
