//! Edits to a function whose frame loop is running.

use crate::{names, running};

const LOOP: &str = r#"(import time "core:time")
(defstruct Tick [n i64])
(defvar playing bool true)
(defn label [] string "one")
(defn main [] Unit
  (println "starting")
  (let [count 0 history [1 2 3] view (slice [7 8])]
    (defer (println "old defer" count))
    (handler-bind [(Tick [c] (println "old handler" (.n c) history view (label)))]
      (while playing
        (inc count)
        (signal (Tick count))
        (time/sleep 1)))
    (println "old ending")))
"#;

#[test]
fn its_body_handlers_defers_and_ending_change_with_its_locals_kept() {
    let mut rig = running(LOOP);
    rig.program.await_line("old handler 3 ");
    let report = rig.install(&[
        ("old ", "new "),
        (
            "(inc count)",
            "(update count + 1000) (set (at history 0) 9)",
        ),
        ("\"one\"", "\"two\""),
    ]);
    assert!(names(&report["stale"]).is_empty(), "{report}");
    let line = rig.program.await_line("new handler");
    assert!(
        line.ends_with("[9 2 3] [7 8] two")
            && line.split(' ').nth(2).unwrap().parse::<i64>().unwrap() > 1003,
        "{line}"
    );
    rig.eval("(set playing false)");
    rig.program.await_line("new ending");
    assert!(rig.program.line().starts_with("new defer"));
    rig.client.wait("flan/didPark");
    assert_eq!(rig.program.unread(), [""; 0], "the old defer never runs");
}

#[test]
fn code_before_it_is_stale_until_a_rerun() {
    let mut rig = running(LOOP);
    rig.program.await_line("old handler");
    assert_eq!(
        names(&rig.install(&[("starting", "again"), ("old handler", "new handler")])["stale"]),
        ["main"]
    );
    rig.program.await_line("new handler");
    rig.client
        .wait_until("textDocument/publishDiagnostics", |params| {
            params["diagnostics"][0]["code"] == "stale"
        });
    rig.client.request("flan/rerun", serde_json::json!({}));
    rig.program.await_line("old defer");
    assert_eq!(
        [rig.program.line(), rig.program.line()],
        ["again", "new handler 1 [1 2 3] [7 8] one"]
    );
}

#[test]
fn a_new_local_around_it_leaves_the_old_code_running() {
    let mut rig = running(LOOP);
    rig.program.await_line("old handler");
    let report = rig.install(&[
        ("[count 0", "[step 2 count 0"),
        ("(inc count)", "(update count + step)"),
        ("old handler", "new handler"),
        ("\"one\"", "\"two\""),
    ]);
    assert_eq!(names(&report["stale"]), ["main"]);
    assert!(
        rig.program
            .line_where(|line| line.ends_with("two"))
            .starts_with("old handler")
    );
    assert!(
        names(&rig.install(&[("[step 2 count 0", "[count 0"), ("+ step", "+ 2")])["stale"])
            .is_empty()
    );
    rig.program.await_line("new handler");
}

#[test]
fn a_loop_with_a_boundary_in_any_function_is_resumed() {
    let mut rig = running(
        r#"(import time "core:time")
           (defn play [level i64 name string] i64
             (dotimes [round 5]
               (let [n 0]
                 (while true
                   (let [i 0] (while (< i 2) (inc i)))
                   (inc n)
                   (println "old" level name round)
                   (time/sleep 1))))
             0)
           (defn main [] Unit (println "result" (play 3 "cave")))"#,
    );
    rig.program.await_line("old");
    rig.install(&[(
        "(println \"old\" level name round)",
        "(when (> n 1) (println \"new\" level name round) (return 42))",
    )]);
    assert_eq!(rig.program.await_line("new"), "new 3 cave 0");
    assert_eq!(rig.program.line(), "result 42");
}

#[test]
fn many_saves_of_it_hold_neither_stack_nor_modules() {
    let mut rig = running(&LOOP.replace("(inc count)", "(set count 0)"));
    for n in 0..50 {
        rig.install(&[(
            &format!("(set count {n})"),
            &format!("(set count {})", n + 1),
        )]);
        rig.program.await_line(&format!("old handler {} ", n + 1));
    }
    assert!(rig.modules() <= 8, "{} modules", rig.modules());
}
