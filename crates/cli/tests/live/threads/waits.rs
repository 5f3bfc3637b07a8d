//! Saves, resets, reruns and stops that find a thread in a wait.

use flan_harness::Rig;
use serde_json::json;

use super::{await_stop, postpone, threaded};
use crate::assert_mentions;

#[track_caller]
fn await_waiters(rig: &mut Rig, channel: &str, count: u32) {
    let shown = format!("(format \"{{{channel}}}\")");
    rig.await_value(
        &format!("(strings/contains? {shown} \":waiting {count}\")"),
        "true",
    );
}

const IDLERS: &str =
    "(defvar jobs (thread/Channel i64)) (defvar urgent (thread/Channel i64)) (defvar total i64)
(defn serve [] Unit (while-let [(Some job) (thread/receive jobs)] (atomic/add total job)))
(defn main [] Unit (thread/spawn serve) (thread/spawn serve) (serve))";

#[test]
fn idle_workers_move_to_the_channel_that_a_save_names() {
    let mut rig = threaded(IDLERS);
    await_waiters(&mut rig, "jobs", 3);
    rig.install(&[("receive jobs", "receive urgent")]);
    await_waiters(&mut rig, "urgent", 3);
    await_waiters(&mut rig, "jobs", 0);
    rig.eval("(thread/send urgent 7)");
    rig.await_value("total", "7");
}

#[test]
fn a_channel_that_is_reset_keeps_its_waiting_workers() {
    let mut rig = threaded(IDLERS);
    await_waiters(&mut rig, "jobs", 3);
    rig.client
        .request("flan/reset", serde_json::json!({"name": "jobs"}));
    await_waiters(&mut rig, "jobs", 3);
    rig.eval("(thread/send jobs 7)");
    rig.await_value("total", "7");
}

#[test]
fn a_lock_that_is_reset_keeps_its_waiting_workers() {
    let mut rig = threaded(
        "(defvar lock thread/Mutex) (defvar entered i64) (defvar never (thread/Channel i64))
         (defn work [] Unit (thread/with-lock lock (atomic/add entered 1) (thread/receive never)))
         (defn main [] Unit (thread/spawn work) (thread/spawn work) (while true (time/sleep 1)))",
    );
    rig.await_value(
        r#"(strings/contains? (format "{lock}") ":state 2")"#,
        "true",
    );
    rig.client.request("flan/reset", json!({"name": "lock"}));
    rig.await_value("entered", "2");
}

fn worker(body: &str) -> Rig {
    threaded(&format!(
        "(defstruct Job [n i64]) (defvar jobs (thread/Channel Job)) (defvar total i64)
         (defn next-job [] (Option Job) (thread/receive jobs))
         (defn serve [] Unit {body})
         (defn main [] Unit (thread/spawn serve) (while true (time/sleep 1)))"
    ))
}

#[test]
fn a_wait_inside_restarts_or_handlers_takes_new_code_and_types() {
    let job = "(when-let [(Some job) (thread/receive jobs)] (set total (+ (.n job) 100)))";
    for body in [
        format!("(while true (restart-case {job} (skip [] ())))"),
        format!("(while true (handler-case {job} (Error [c] (println c))))"),
    ] {
        let mut rig = worker(&body);
        await_waiters(&mut rig, "jobs", 1);
        rig.install(&[("100)", "200)"), ("Job [n i64]", "Job [m f64 n i64]")]);
        rig.eval("(thread/send jobs (Job {:n 1}))");
        rig.await_value("total", "201");
    }
}

#[test]
fn a_loop_whose_wait_is_in_a_helper_takes_new_code_after_its_next_item() {
    let mut rig = worker("(while-let [(Some job) (next-job)] (set total (+ (.n job) 100)))");
    await_waiters(&mut rig, "jobs", 1);
    rig.install(&[("100)", "200)")]);
    rig.eval("(do (thread/send jobs (Job 1)) (thread/send jobs (Job 2)))");
    rig.await_value("total", "202");
    await_waiters(&mut rig, "jobs", 1);
    postpone(&mut rig, "Job [n i64]", "Job [n i64 m i64]");
    rig.eval("(thread/send jobs (Job {:n 3}))");
    assert_eq!(rig.report()["status"], "installed");
}

#[test]
fn a_lock_is_free_once_its_faulted_holder_has_been_left() {
    let mut rig = threaded(
        r#"(extern strlen "strlen" [text (Ptr u8)] u64) (defvar lock thread/Mutex) (defvar go bool) (defvar frames i64)
         (defn work [] Unit (while (not (atomic/load go)) (time/sleep 1)) (thread/with-lock lock (println (strlen nil))))
         (defn main [] Unit (thread/spawn work) (while true (thread/with-lock lock (inc frames)) (time/sleep 1)))"#,
    );
    rig.eval("(set go true)");
    await_stop(&mut rig);
    rig.eval("(set frames 0)");
    rig.restart("leave-thread", &[]);
    rig.await_value("(> frames 2)", "true");
}

#[test]
fn a_rerun_leaves_a_defer_that_waits_for_an_unwound_worker() {
    let mut rig = threaded(
        "(defvar jobs (thread/Channel i64)) (defvar done (thread/Channel i64)) (defvar runs i64)
         (defn serve [] Unit (while-let [(Some _) (thread/receive jobs)]) (thread/send done 1))
         (defn main [] Unit
           (inc runs)
           (thread/spawn serve)
           (defer (thread/receive done))
           (while true (time/sleep 1)))",
    );
    rig.await_value("runs", "1");
    rig.client.request("flan/rerun", json!({}));
    rig.await_value("runs", "2");
}

#[test]
fn a_second_rerun_leaves_a_defer_that_never_ends() {
    let mut rig = threaded(
        r#"(defvar runs i64)
         (defn main [] Unit
           (inc runs)
           (defer (println "leaving") (while (> runs 0) (time/sleep 1)))
           (while true (time/sleep 1)))"#,
    );
    rig.await_value("runs", "1");
    let first = rig.client.begin("flan/rerun", json!({}));
    rig.program.await_line("leaving");
    rig.client.request("flan/rerun", json!({}));
    assert!(rig.client.finish(first).is_err());
    rig.await_value("runs", "2");
}

#[test]
fn a_rerun_does_not_wait_for_a_migration_that_a_lasting_thread_holds_up() {
    let mut rig = threaded(
        "(defstruct Stats [n i64]) (defvar jobs (thread/Channel i64)) (defvar stats Stats) (defvar runs i64)
         (defn serve [] Unit (dotimes [_ 100] (thread/receive jobs) (inc (.n stats))))
         (defvar server (thread/Thread Unit) (thread/spawn serve))
         (defn main [] Unit (inc runs) (while true (time/sleep 1)))",
    );
    await_waiters(&mut rig, "jobs", 1);
    postpone(&mut rig, "Stats [n", "Stats [m i64 n");
    rig.client.request("flan/rerun", json!({}));
    rig.await_value("runs", "2");
    rig.client.request("flan/rerun", json!({"reset": true}));
    rig.await_value("stats", "(Stats {:m 0 :n 0})");
}

const ASKER: &str = r#"(defvar jobs (thread/Channel i64)) (defvar answers (thread/Channel i64))
(defn serve [] Unit (while-let [(Some n) (thread/receive jobs)] (thread/send answers (/ 100 n))))
(defn ask [n i64] i64 (thread/send jobs n) (unwrap (thread/receive answers)))
(defn main [] Unit (thread/spawn serve) (while true (time/sleep 1)))"#;

#[test]
fn an_expression_fails_when_another_thread_stops_the_program() {
    let mut rig = threaded(ASKER);
    assert_eq!(rig.eval("(ask 5)"), "20");
    let why = rig.try_eval(json!({"code": "(ask 0)"})).unwrap_err();
    assert_mentions(&why, &["thread 2 has stopped"]);
    await_stop(&mut rig);
    rig.restart("skip-frame", &[]);
    assert_eq!(rig.eval("(ask 4)"), "25");
}

#[test]
fn a_pause_interrupts_an_expression_that_is_waiting() {
    let mut rig = threaded(ASKER);
    let code = r#"(do (println "waiting") (thread/receive answers))"#;
    let waiting = rig.client.begin("flan/eval", json!({"code": code}));
    rig.program.await_line("waiting");
    rig.client.request("flan/pause", json!({}));
    assert!(rig.client.finish(waiting).is_err());
    assert_eq!(await_stop(&mut rig)["reason"], "pause");
}
