//! What is typed at a program while its files are ahead of it, and the functions that it leaves there.

use flan_harness::Rig;
use serde_json::json;

use crate::{idle, names, running};

/// With a client of its own, which has never seen the texts that are running.
fn flan_eval(rig: &Rig, code: &str) -> String {
    let output = rig
        .folder
        .flan(&["eval", &rig.program.pid().to_string(), code]);
    assert!(output.status.success(), "{output:?}");
    String::from_utf8_lossy(&output.stdout).trim().into()
}

#[test]
fn a_new_client_evaluates_and_defines_while_a_save_is_refused() {
    let mut rig = idle("(defvar n i64 300)");
    assert_eq!(rig.edit("n i64 300", "n u8 3")["status"], "refused");
    assert_eq!(flan_eval(&rig, "(+ n 1)"), "301");
    flan_eval(&rig, "(defn twice [] i64 (* n 2))");
    assert_eq!(flan_eval(&rig, "(twice)"), "600");
}

#[test]
fn a_save_with_errors_ends_no_definition() {
    let mut rig = idle("(defn f [] i64 1) (defn z [] i64 0)");
    flan_eval(&rig, "(defn f [] i64 2) (defvar mine i64 5)");
    assert_eq!(rig.edit("i64 0", "i64 \"x\"")["status"], "errors");
    assert_eq!(rig.eval("(defn h [] i64 3) [(f) mine (h)]"), "[2 5 3]");
}

#[test]
fn a_definition_goes_in_while_a_save_waits() {
    let mut rig = running(
        r#"(import agent "core:agent") (defstruct P [hp i64]) (defvar p P) (defvar is-due bool true)
           (defn tick [] Unit (when is-due (set is-due false) (let [q p] (agent/breakpoint) (println q))))
           (defn main [] Unit (while true (tick) (agent/wait 5)))"#,
    );
    rig.client.wait("flan/didStop");
    let text = rig.folder.edited("main.flan", "[hp i64", "[z i64 hp i64");
    rig.client.save(&rig.folder.path("main.flan"), &text);
    assert_eq!(rig.client.wait("flan/didReload")["status"], "pending");
    assert_eq!(rig.eval("(defn k [] i64 3) (k)"), "3");
    rig.client
        .request("flan/invokeRestart", json!({"name": "continue"}));
    rig.await_value("p", "(P {:z 0 :hp 0})");
}

#[test]
fn a_fn_from_the_prompt_follows_macros_and_layouts() {
    let mut rig = idle(
        "(defmacro bonus [] `1) (defstruct P [hp i64]) (defvar p P (P {:hp 5})) (defvar f (Fn [] i64))",
    );
    rig.eval("(set f (fn [] i64 (+ (.hp p) (bonus))))");
    rig.install(&[("`1", "`1000")]);
    let report = rig.install(&[("[hp i64", "[mp i64 hp i64")]);
    assert!(names(&report["stale"]).is_empty());
    assert_eq!(rig.eval("(f)"), "1005");
}
