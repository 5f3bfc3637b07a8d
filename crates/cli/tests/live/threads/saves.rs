//! Saves and migrations while other threads run.

use serde_json::json;

use super::{postpone, threaded, with_audio};
use crate::{assert_mentions, names};

#[test]
fn no_thread_sees_half_a_save() {
    let mut rig = threaded(
        "(defvar torn i64) (defvar seen i64) (defn a [] i64 0) (defn z [] i64 0)
         (defn work [] Unit (while true (when (> (a) (z)) (inc torn)) (when (> (z) (a)) (inc torn)) (atomic/store seen (a))))
         (defn main [] Unit (thread/spawn work) (while true (time/sleep 1)))",
    );
    for round in 0..30 {
        rig.install(&[(
            &format!("[] i64 {round})"),
            &format!("[] i64 {})", round + 1),
        )]);
    }
    rig.await_value("seen", "30");
    assert_eq!(rig.eval("torn"), "0");
}

#[test]
fn every_worker_s_loop_is_resumed_with_its_locals() {
    let mut rig = threaded(
        "(defvar shown [3 i64])
         (defn work [slot i64] Unit (let [base 100] (while true (set (at shown slot) (+ base 1)) (time/sleep 1))))
         (defn main [] Unit
           (dotimes [slot 2] (thread/spawn (fn [] Unit (work slot))))
           (let [copy 200]
             (thread/spawn (fn [] Unit (let [base 10] (while true (set (at shown 2) (+ copy base 1)) (time/sleep 1))))))
           (while true (time/sleep 1)))",
    );
    rig.await_value("shown", "[101 101 211]");
    let report = rig.install(&[("base 1)", "base 2)")]);
    assert!(names(&report["stale"]).is_empty(), "{report}");
    rig.await_value("shown", "[102 102 212]");
}

#[test]
fn a_loop_with_no_boundary_is_reported_stale_until_it_ends() {
    let mut rig = threaded(
        "(defvar n i64) (defvar done bool)
         (defn work [] Unit (while (not (atomic/load done)) (set n 1) (usleep 100)))
         (defn main [] Unit (thread/spawn work) (while true (time/sleep 1)))",
    );
    rig.await_value("n", "1");
    assert_eq!(
        names(&rig.install(&[("set n 1", "set n 2")])["stale"]),
        ["work"]
    );
    rig.eval("(atomic/store done true)");
    rig.client
        .wait_until("flan/didChangeStale", |news| news["stale"] == json!([]));
}

const SERVERS: &str = r#"(defstruct Job [n i64])
(defstruct Desk [jobs (thread/Channel Job)])
(defvar desk Desk)
(defvar started i64)
(defn serve [] Unit
  (let [handled 0]
    (atomic/add started 1)
    (while-let [(Some job) (thread/receive (.jobs desk))]
      (inc handled)
      (println "first" handled job))))
(defn main [] Unit (thread/join (thread/spawn serve)))"#;

#[test]
fn a_waiting_worker_takes_new_code_and_new_types_before_its_next_item() {
    let mut rig = threaded(SERVERS);
    rig.eval("(thread/send (.jobs desk) (Job 1))");
    assert_eq!(rig.program.line(), "first 1 (Job {:n 1})");
    rig.install(&[("\"first\"", "\"second\"")]);
    rig.eval("(thread/send (.jobs desk) (Job 2))");
    assert_eq!(rig.program.line(), "second 2 (Job {:n 2})");
    rig.install(&[("Job [n i64]", "Job [label string n i64]")]);
    rig.install(&[("Desk [jobs", "Desk [name string jobs")]);
    rig.eval("(thread/send (.jobs desk) (Job \"x\" 3))");
    assert_eq!(rig.program.line(), "second 3 (Job {:label \"x\" :n 3})");
    assert_eq!(rig.eval("started"), "1");
}

#[test]
fn a_wait_in_a_loop_s_test_is_made_again() {
    let mut rig = threaded(
        "(defstruct Job [n i64]) (defvar jobs (thread/Channel Job)) (defvar rounds i64)
         (defn handle [job (Option Job)] bool (println job) (some? job))
         (defn serve [] Unit (while (handle (thread/receive jobs)) (inc rounds)))
         (defn main [] Unit (thread/spawn serve) (serve))",
    );
    rig.eval("(thread/send jobs (Job 1))");
    rig.await_value("rounds", "1");
    rig.install(&[("Job [n i64]", "Job [m i64 n i64]")]);
    rig.eval("(thread/send jobs (Job 2 3))");
    rig.program.await_line("(Some (Job {:m 2 :n 3}))");
    rig.await_value("rounds", "2");
}

#[test]
fn what_comes_before_a_wait_is_not_done_again() {
    let mut rig = threaded(
        "(defstruct Job [n i64]) (defvar jobs (thread/Channel Job)) (defvar rounds i64)
         (defn serve [] Unit
           (while true
             (inc rounds)
             (let [label (format \"round {rounds}\")]
               (dotimes [i 2] (let [job (thread/receive jobs)] (println label i job))))))
         (defn main [] Unit (thread/join (thread/spawn serve)))",
    );
    rig.eval("(thread/send jobs (Job 1))");
    assert_eq!(rig.program.line(), "round 1 0 (Some (Job {:n 1}))");
    rig.install(&[("Job [n i64]", "Job [m i64 n i64]")]);
    assert_eq!(rig.eval("rounds"), "1");
    rig.eval("(thread/send jobs (Job 2 3))");
    assert_eq!(rig.program.line(), "round 1 1 (Some (Job {:m 2 :n 3}))");
}

#[test]
fn a_migration_waits_only_for_the_threads_that_use_its_type() {
    let mut rig = threaded(
        "(defstruct Level [size i64]) (defstruct Player [lives i64])
         (defvar level Level) (defvar player Player (Player 3)) (defvar go bool) (defvar frames i64) (defvar loading bool)
         (defn load [] Unit (set loading true) (while (not (atomic/load go))) (set (.size level) 9))
         (defn main [] Unit (thread/spawn load) (thread/spawn (fn [] Unit (while true))) (while true (inc frames) (time/sleep 1)))",
    );
    rig.await_value("loading", "true");
    rig.install(&[
        ("[lives i64]", "[lives i64 score i64]"),
        ("(Player 3)", "(Player 3 0)"),
    ]);
    let reason = postpone(&mut rig, "Level [size", "Level [depth i64 size");
    assert_mentions(&reason, &["`Level`", "`load`", "thread 2"]);
    let frames = rig.eval("frames");
    rig.await_value(&format!("(> frames (+ {frames} 20))"), "true");
    rig.eval("(atomic/store go true)");
    assert_eq!(rig.report()["status"], "installed");
    assert_eq!(rig.eval("level"), "(Level {:depth 0 :size 9})");
}

#[test]
fn slow_workers_that_never_rest_together_are_gathered() {
    let mut rig = threaded(
        "(defstruct Tally [count i64]) (defvar tally Tally)
         (defn work [pause u32] Unit (while true (usleep pause) (atomic/add (.count tally) 1) (time/sleep 0)))
         (defn main [] Unit
           (for [pause (the [3 u32] [170000 110000 3000])] (thread/spawn (fn [] Unit (work pause))))
           (while true (time/sleep 1)))",
    );
    rig.await_value("(> (.count tally) 5)", "true");
    rig.install(&[("Tally [count", "Tally [other i64 count")]);
    let count = rig.eval("(.count tally)");
    rig.await_value(&format!("(> (.count tally) (+ {count} 100))"), "true");
    assert_eq!(rig.eval("(.other tally)"), "0");
}

#[test]
fn nothing_moves_that_a_call_of_c_is_using() {
    let mut rig = threaded(
        "(extern read \"read\" [descriptor i32 into (Ptr u8) size u64] i64 :borrows)
         (defstruct Console [key u8]) (defvar console Console)
         (defn listen [into (Ptr u8)] Unit (println \"listening\") (os/flush) (read 0 into 1))
         (defn main [] Unit (thread/spawn (fn [] Unit (listen (addr (.key console))))) (while true (time/sleep 1)))",
    );
    rig.program.await_line("listening");
    assert_mentions(
        &postpone(&mut rig, "Console [key", "Console [line i64 key"),
        &["`Console`"],
    );
    std::io::Write::write_all(rig.program.child.stdin.as_mut().unwrap(), b"A").unwrap();
    assert_eq!(rig.report()["status"], "installed");
    assert_eq!(rig.eval("console"), "(Console {:line 0 :key 65})");
}

#[test]
fn values_that_other_threads_allocated_are_migrated_and_freed() {
    let mut rig = threaded(
        "(defstruct Node [n i64 items (Vec i64)]) (defvar nodes [400 (Ptr Node)])
         (defn fill-in [] Unit
           (thread/join (thread/spawn (fn [] Unit
             (thread/parallel-for [i 400]
               (when (!= (at nodes i) nil) (free (.items (at nodes i))) (mem/delete (at nodes i)))
               (set (at nodes i) (mem/new (Node {:n i})))
               (dotimes [j 9] (push (.items (at nodes i)) j)))))))
         (defn total [] i64 (let [sum 0] (for [node nodes] (update sum + (.n node) (at (.items node) 8))) sum))
         (defn main [] Unit (fill-in) (println \"filled\") (while true (time/sleep 1)))",
    );
    rig.program.await_line("filled");
    for round in 0..3 {
        rig.install(&[("Node [", &format!("Node [extra{round} i64 "))]);
        assert_eq!(rig.eval("(total)"), "83000");
        assert_eq!(rig.eval("(fill-in) (total)"), "83000");
    }
}

#[test]
fn a_callback_sees_a_new_global_only_once_it_has_its_value() {
    let mut rig = with_audio("(defvar zeros i64)\n;NEW\n(defn audio [] i64 1)");
    rig.install(&[
        (";NEW", "(defvar wave i64 (do (usleep 20000) (load-sound)))"),
        ("[] i64 1)", "[] i64 (when (= wave 0) (inc zeros)) wave)"),
    ]);
    rig.await_value("(last-sample)", "7");
    rig.client.request("flan/rerun", json!({"reset": true}));
    rig.await_value("(last-sample)", "7");
    assert_eq!(rig.eval("zeros"), "0");
}

#[test]
fn a_migration_waits_for_a_long_callback() {
    let mut rig = with_audio(
        "(defstruct Voice [phase i64]) (defvar voice Voice)
         (defn audio [] i64 (usleep 15000) (inc (.phase voice)) (.phase voice))",
    );
    for round in 0..5 {
        rig.install(&[("Voice [", &format!("Voice [extra{round} i64 "))]);
    }
    let phase = rig.eval("(.phase voice)");
    rig.await_value(&format!("(> (last-sample) {phase})"), "true");
    assert_eq!(rig.eval("(+ (.extra0 voice) (.extra4 voice))"), "0");
}

#[test]
fn an_initialiser_may_wait_for_other_threads() {
    let mut rig = threaded(
        "(defvar lock thread/Mutex) (defvar asks (thread/Channel i64)) (defvar answers (thread/Channel i64))\n;NEW
         (defn hog [] Unit (while true (thread/with-lock lock (usleep 20000)) (usleep 1000)))
         (defn serve [] Unit (while-let [(Some n) (thread/receive asks)] (thread/send answers (* n 2))))
         (defn main [] Unit (thread/spawn hog) (thread/spawn serve) (while true (time/sleep 1)))",
    );
    rig.install(&[(
        ";NEW",
        "(defvar a i64 (thread/join (thread/spawn (fn [] i64 1)))) (defvar b i64 (thread/with-lock lock 2))
         (defvar c i64 (do (thread/send asks 2) (or-else (thread/receive answers) 0)))",
    )]);
    rig.await_value("[a b c]", "[1 2 4]");
}

#[test]
fn hot_code_on_a_worker_is_optimised() {
    let mut rig = threaded(
        "(defvar total i64)
         (defn crunch [] Unit (dotimes [i 100000] (update total bit-xor (* i i))))
         (defn main [] Unit (thread/join (thread/spawn (fn [] Unit (while true (crunch))))))",
    );
    flan_harness::eventually("optimised code had come", || rig.modules() > 1);
    assert_eq!(rig.eval("(+ 1 2)"), "3");
}

#[test]
fn a_command_ends_cleanly_while_it_is_optimising_a_hot_worker() {
    let mut rig = threaded(
        "(defvar total i64) (defn step [] i64 0)
         (defn crunch [] Unit (atomic/add total (step)))
         (defn main [] Unit (thread/spawn (fn [] Unit (while true (crunch)))) (while true (time/sleep 5)))",
    );
    let pid = rig.program.pid().to_string();
    for number in 0..60 {
        rig.install(&[(&format!("i64 {number})"), &format!("i64 {})", number + 1))]);
        let output = rig.folder.flan(&["eval", &pid, "(step)"]);
        assert!(output.status.success(), "{output:?}");
    }
}
