//! Saves, stops, reruns and resets, while workers and a thread of C's check what they can see.
//!
//! The program records violations itself, since most could be seen only for a moment. After each step, every thread
//! must go round its newest loop, and the record must be empty.

mod layout;
mod program;
mod workers;

use std::time::{Duration, Instant};

use fastrand::Rng;
use flan_harness::PATIENCE;
use serde_json::{Value, json};

use self::program::Program;
use super::editor::Editor;
use super::{Log, for_each_seed};
use crate::names;

const STEPS_PER_SEED: usize = 25;

#[test]
fn every_thread_takes_each_save_whole() {
    for_each_seed(3, run);
}

fn run(rng: &mut Rng, log: &mut Log) {
    let mut program = Program::new(rng);
    let mut editor = Editor::start(program.files(), log);
    check(&mut editor, &program);
    for step in 0..STEPS_PER_SEED {
        editor.log.note(format!("step {step}"));
        // With no messages, the step finds the receivers waiting.
        if rng.u8(..3) == 0 {
            editor.eval("(set is-quiet true)");
        }
        match rng.u8(..12) {
            0..3 => edit_code(&mut editor, &mut program, rng),
            3..8 => migrate(&mut editor, &mut program, rng),
            8 => pause(&mut editor, &mut program, rng),
            9 => make_mistake(&mut editor, &mut program, rng),
            _ => rerun(&mut editor, &mut program, rng),
        }
        check(&mut editor, &program);
    }
}

fn save(editor: &mut Editor, program: &Program) {
    let report = editor.save(&[], &program.files());
    assert_eq!(report["status"], "installed", "{report}");
}

fn edit_code(editor: &mut Editor, program: &mut Program, rng: &mut Rng) {
    for _ in 0..rng.u8(1..=3) {
        editor.log.note(program.edit_code(rng));
    }
    save(editor, program);
}

fn migrate(editor: &mut Editor, program: &mut Program, rng: &mut Rng) {
    editor.log.note(program.edit_layout(rng));
    if rng.bool() {
        editor.log.note(program.edit_code(rng));
    }
    save(editor, program);
}

fn pause(editor: &mut Editor, program: &mut Program, rng: &mut Rng) {
    editor.log.note("pause".into());
    editor.rig.client.request("flan/pause", json!({}));
    let stop = await_stop(editor);
    assert_eq!(stop["reason"], "pause", "{stop}");
    let rounds = editor.eval("rounds");
    if rng.bool() {
        editor.eval("(inc saves-at-stops)");
        edit_code(editor, program, rng);
    }
    assert_eq!(editor.eval("rounds"), rounds, "a thread ran during a pause");
    leave_stop(editor, program, "continue", rng);
}

fn make_mistake(editor: &mut Editor, program: &mut Program, rng: &mut Rng) {
    let mistake = program.choose_mistake(rng);
    let note = format!("an error in {} on {}", mistake.function, mistake.who);
    editor.log.note(note);
    editor.eval("(set is-quiet false)");
    program.mistake = Some(mistake);
    save(editor, program);
    let stop = await_stop(editor);
    assert_eq!(names(&stop["frames"])[0], mistake.function, "{stop}");
    assert_eq!(editor.rig.locals(0), [format!("who={}", mistake.who)]);

    editor.eval("(inc saves-at-stops)");
    program.mistake = None;
    edit_code(editor, program, rng);
    // A rerun would end a failed thread that has no frame to skip, and nothing starts an initialiser's again.
    let restarts = names(&stop["restarts"]);
    if restarts.contains(&"leave-thread") && !restarts.contains(&"skip-frame") {
        editor.rig.restart("retry-call", &[]);
    } else {
        leave_stop(editor, program, "retry-call", rng);
    }
}

fn await_stop(editor: &mut Editor) -> Value {
    let stop = editor.rig.client.wait("flan/didStop");
    editor.log.note(format!("  stop: {stop}"));
    stop
}

fn leave_stop(editor: &mut Editor, program: &mut Program, restart: &str, rng: &mut Rng) {
    if rng.u8(..4) == 0 {
        rerun(editor, program, rng);
    } else {
        editor.log.note(format!("  restart {restart}"));
        editor.rig.restart(restart, &[]);
    }
}

fn rerun(editor: &mut Editor, program: &mut Program, rng: &mut Rng) {
    let is_reset = rng.bool();
    let params = json!({"reset": is_reset});
    editor.log.note(format!("rerun {params}"));
    editor.rig.client.request("flan/rerun", params);
    editor.rig.client.wait("flan/didPark");
    editor.rig.client.wait("flan/didResume");
    program.runs = if is_reset { 1 } else { program.runs + 1 };
}

fn check(editor: &mut Editor, program: &Program) {
    editor.eval("(set is-quiet false) (forget-progress)");
    let deadline = Instant::now() + PATIENCE;
    let wanted = program.seen();
    loop {
        let seen = editor.rig.eval("seen");
        let client = &mut editor.rig.client;
        if let Some(stop) = client.try_wait("flan/didStop", Duration::from_millis(2), |_| true) {
            panic!("the program stopped: {stop}");
        }
        if seen == wanted {
            break;
        }
        let is_late = Instant::now() > deadline;
        assert!(!is_late, "`seen` is {seen}, and never became {wanted}");
    }
    let violations = editor.rig.eval("(string (violations))");
    assert_eq!(violations, "\"none\"", "violations");
    assert_eq!(editor.rig.eval("starts"), program.starts(), "`starts`");
}
