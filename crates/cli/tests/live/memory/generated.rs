//! A mistake that is planted in a random program is found on its line, in each tier. Without it the program runs clean.

use flan_harness::{Rig, eventually, seeds, stdout};

use super::program::{ALLOCATED, FREED, MISTAKE, Program, generate};
use super::{line_at, line_of};
use crate::folder;

#[track_caller]
fn assert_tells_story(program: &Program, condition: &str, seed: u64) {
    let source = &program.source;
    let place = |mark: &str| {
        if source.contains(mark) {
            format!("main.flan:{}:", line_of(source, mark))
        } else {
            "\"".into()
        }
    };
    let start = format!("({} {{:allocated \"{}", program.condition, place(ALLOCATED));
    let end = format!(" :freed \"{}", place(FREED));
    assert!(
        condition.contains(&start) && condition.contains(&end),
        "seed {seed}: {condition}\nwanted {start}…{end}\n{source}"
    );
}

fn check_alone(options: &[&str], seed: u64) {
    let program = generate(seed);
    let folder = folder(&[("main.flan", &program.source)]);
    let executable = folder.build(options);
    let clean = folder.command(&executable).output().unwrap();
    assert!(
        clean.status.success(),
        "seed {seed}: {clean:?}\n{}",
        program.source
    );
    assert_eq!(stdout(clean), "2001\n");
    let wrong = folder.command(&executable).arg("wrong").output().unwrap();
    let said = String::from_utf8_lossy(&wrong.stderr);
    let place = format!("main.flan:{}:", line_of(&program.source, MISTAKE));
    assert!(
        said.starts_with(&place),
        "seed {seed}: {said}\nwanted {place}\n{}",
        program.source
    );
    assert_tells_story(&program, &said, seed);
}

#[test]
fn in_quick_code() {
    for seed in seeds(120) {
        check_alone(&["--dev"], seed);
    }
}

#[test]
fn in_code_from_llvm() {
    for seed in seeds(6) {
        check_alone(&["--dev", "-O2"], seed + 1000);
    }
}

#[test]
fn in_code_that_has_been_optimised_while_it_ran() {
    for seed in seeds(10).map(|seed| seed + 2000) {
        let program = generate(seed);
        let folder = folder(&[("main.flan", &program.source)]);
        let executable = folder.build(&["--dev"]);
        let mut rig = Rig::launch(folder, &executable, &["endless"]);
        // The program starts as one module, and `play` and `play-round` are hot.
        eventually("the rounds were optimised", || rig.modules() >= 3);
        rig.eval("(set is-wrong true)");
        let stop = rig.client.wait("flan/didStop");
        assert_tells_story(&program, stop["condition"].as_str().unwrap(), seed);
        assert_eq!(
            line_at(&stop["location"]),
            line_of(&program.source, MISTAKE),
            "seed {seed}"
        );
    }
}
