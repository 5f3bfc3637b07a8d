//! That a report says just what is so.

use serde_json::json;

use crate::{assert_mentions, idle, names, running};

#[test]
fn stale_lasts_exactly_as_long_as_a_value_holds_the_old_code() {
    let mut rig = idle("(defn old [] i64 1) (defn other [] i64 2) (defvar f (Fn [] i64))");
    rig.eval("(set f old)");
    let report = rig.install(&[("(defn old [] i64 1)", "")]);
    assert_eq!(names(&report["removed"]), ["old"]);
    assert_eq!(names(&report["stale"]), ["old"]);
    assert_eq!(names(&rig.install(&[("i64 2", "i64 3")])["stale"]), ["old"]);
    rig.eval("(set f other)");
    assert_eq!(rig.client.wait("flan/didChangeStale")["stale"], json!([]));
}

#[test]
fn undoing_an_edit_before_a_loop_leaves_nothing_stale() {
    let mut rig = running(
        r#"(import agent "core:agent")
           (defn main [] Unit (println "first") (while true (agent/wait 5)))"#,
    );
    rig.program.await_line("first");
    assert_eq!(
        names(&rig.install(&[("first", "second")])["stale"]),
        ["main"]
    );
    assert!(names(&rig.install(&[("second", "first")])["stale"]).is_empty());
}

#[test]
fn a_stored_function_that_can_no_longer_run_is_said_to_raise() {
    let mut rig = idle(
        "(defstruct E [hp i64]) (defvar e E) (defvar f (Fn [] i64)) (defn regen [] i64 (.hp e))",
    );
    rig.eval("(set f regen)");
    let report = rig.install(&[("regen", "heal"), ("[hp i64", "[mp i64 hp i64")]);
    assert_mentions(
        report["reason"].as_str().unwrap(),
        &["`regen`", "StaleFunction"],
    );
}

#[test]
fn a_refusal_gives_the_holder_s_line_in_the_saved_file_and_the_ways_that_work() {
    let mut rig = idle("(defvar n i64 300)");
    let report = rig.edit("(defvar n i64 300)", "\n\n(defvar n u8 3)");
    assert_mentions(report["reason"].as_str().unwrap(), &["main.flan:3"]);
    assert_eq!(report["ways"], json!(["changeValue", "reset"]));
}

#[test]
fn a_new_default_says_what_it_has_not_reached() {
    let mut rig = idle("(defstruct T [speed f32] {:speed 100}) (defvar tuning T (T {}))");
    let report = rig.install(&[(":speed 100", ":speed 200")]);
    assert_eq!(names(&report["kept"]), ["tuning"]);
    assert_mentions(report["reason"].as_str().unwrap(), &["`T.speed`"]);
}

#[test]
fn a_reload_tells_once_of_a_save_that_a_watcher_has_applied() {
    let mut rig = idle("(defn f [] i64 1)");
    rig.folder.write(
        "main.flan",
        &rig.folder.edited("main.flan", "i64 1", "i64 2"),
    );
    assert_eq!(rig.report()["status"], "installed");
    let pid = rig.program.pid().to_string();
    for expected in ["installed `f`", "unchanged"] {
        let output = rig.folder.flan(&["reload", &pid]);
        assert_mentions(&String::from_utf8_lossy(&output.stdout), &[expected]);
    }
}
