//! Errors, pauses, reruns and resets with several threads.

use serde_json::json;

use super::{await_stop, threaded, with_audio};
use crate::{assert_mentions, names};

#[test]
fn workers_that_fail_alike_are_mended_by_one_retry() {
    let mut rig = threaded(
        "(defvar table [2 i64] [5 6]) (defvar ready i64)
         (defn look-up [index i64] i64 (at table index))
         (defn work [] i64 (atomic/add ready 1) (while (< (atomic/load ready) 2)) (look-up 2))
         (defn main [] Unit (let [a (thread/spawn work) b (thread/spawn work)] (println (thread/join a) (thread/join b))))",
    );
    let stop = await_stop(&mut rig);
    assert_eq!(names(&stop["frames"]), ["look-up", "work"]);
    assert_eq!(
        names(&stop["restarts"]),
        ["retry-call", "leave-thread", "abort"]
    );
    assert_eq!(rig.locals(0), ["index=2"]);
    rig.install(&[("(at table index)", "(at table 1)")]);
    rig.restart("retry-call", &[]);
    // The other may have been held in its old code, just short of the error.
    let is_next = |message: &serde_json::Value| {
        message["method"] == "flan/didStop" || message["method"] == "flan/didPark"
    };
    if rig.client.take(flan_harness::PATIENCE, is_next).unwrap()["method"] == "flan/didStop" {
        rig.restart("retry-call", &[]);
    }
    assert_eq!(rig.program.line(), "6 6");
}

#[test]
fn a_thread_can_be_left_and_is_joined_as_zero() {
    let mut rig = threaded(
        "(defvar lock thread/Mutex)
         (defn work [] i64 (thread/with-lock lock (assert false) 5))
         (defn main [] Unit (println (thread/join (thread/spawn work)) (thread/with-lock lock 1)))",
    );
    await_stop(&mut rig);
    let why = rig
        .try_eval(json!({"code": "(thread/with-lock lock 1)"}))
        .unwrap_err();
    assert_mentions(&why, &["a thread that is stopped"]);
    rig.restart("leave-thread", &[]);
    assert_eq!(rig.program.line(), "0 1");
}

#[test]
fn an_error_in_a_callback_is_retried_or_left() {
    let mut rig = with_audio(
        "(defvar samples [2 i64] [5 6]) (defvar k i64) (defn audio [] i64 (at samples k))",
    );
    rig.await_value("(last-sample)", "5");
    rig.eval("(set k 2)");
    let stop = await_stop(&mut rig);
    assert_eq!(
        names(&stop["restarts"]),
        ["retry-call", "leave-callback", "abort"]
    );
    rig.restart("leave-callback", &[]);
    await_stop(&mut rig);
    assert_eq!(rig.eval("(last-sample)"), "0");
    rig.install(&[("(at samples k)", "(at samples (% k 2))")]);
    rig.restart("retry-call", &[]);
    rig.await_value("(last-sample)", "5");
}

#[test]
fn nothing_at_a_stop_waits_for_the_lock_that_a_callback_has() {
    let mut rig = with_audio("(defvar k i64)\n;NEW\n(defn audio [] i64 (assert (= k 0)) 1)");
    rig.eval("(set k 1)");
    await_stop(&mut rig);
    let why = rig.try_eval(json!({"code": "(load-sound)"})).unwrap_err();
    assert_mentions(&why, &["a lock of C's"]);
    rig.install(&[(";NEW", "(defvar sound i64 (load-sound))")]);
    rig.eval("(set k 0)");
    rig.restart("retry-call", &[]);
    assert_eq!(rig.eval("sound"), "7");
}

#[test]
fn an_error_in_a_parallel_for_offers_its_caller_s_frames() {
    let mut rig = threaded(
        "(defvar items [64 i64]) (defvar reach i64 64) (defvar frames i64) (defstruct Note [])
         (defn step [] Unit (thread/parallel-for [i reach] (usleep 50) (inc (at items i))))
         (defn main [] Unit (handler-bind [(Note [_] (inc frames))] (while true (step) (signal (Note)) (time/sleep 1))))",
    );
    for restart in ["skip-frame", "retry-call", "skip-frame"] {
        rig.eval("(set reach 65)");
        let stop = await_stop(&mut rig);
        assert_eq!(names(&stop["frames"]), ["step", "step", "main"]);
        rig.eval("(set reach 64) (set frames 0)");
        rig.restart(restart, &[]);
        rig.await_value("(> frames 2)", "true");
    }
    let why = rig.try_eval(json!({"code": "(set reach 65) (defer (set reach 64)) (step)"}));
    assert_mentions(&why.unwrap_err(), &["IndexOutOfBounds"]);
}

#[test]
fn the_prompt_answers_while_main_is_in_c() {
    let mut rig = threaded(
        "(extern pause \"pause\" [] i32) (defvar turns i64)
         (defn spin [] Unit (println \"spinning\") (os/flush) (while true (inc turns) (assert (>= turns 0))))
         (defn main [] Unit (thread/spawn spin) (pause))",
    );
    rig.program.await_line("spinning");
    rig.client.request("flan/pause", json!({}));
    assert_eq!(names(&await_stop(&mut rig)["frames"]), ["main"]);
    rig.eval("(set turns -9)");
    rig.restart("continue", &[]);
    assert_eq!(names(&await_stop(&mut rig)["frames"]), ["spin"]);
    assert_eq!(rig.eval("(< turns 0)"), "true");
}

#[test]
fn a_rerun_unwinds_the_threads_that_main_started() {
    let mut rig = threaded(
        "(extern read \"read\" [descriptor i32 into (Ptr u8) size u64] i64 :borrows)
         (defstruct Key [code u8]) (defvar key Key)
         (defvar alive i64) (defvar lock thread/Mutex) (defvar never (thread/Channel i64)) (defvar ticks i64)
         (defvar clock (thread/Thread Unit) (thread/spawn (fn [] Unit (while true (atomic/add ticks 1) (time/sleep 1)))))
         (defn counted [body (Fn [] Unit)] Unit (atomic/add alive 1) (defer (atomic/add alive -1)) (body))
         (defn main [] Unit
           (println \"start\" alive)
           (thread/spawn (fn [] Unit (counted (fn [] Unit (while true)))))
           (thread/spawn (fn [] Unit (counted (fn [] Unit (time/sleep 1e9)))))
           (thread/spawn (fn [] Unit (counted (fn [] Unit (thread/with-lock lock (thread/receive never))))))
           (thread/spawn (fn [] Unit (let [byte (u8 0)] (read 0 (addr byte) 1) (set (.code key) byte))))
           (let [last (thread/spawn (fn [] Unit (counted (fn [] Unit (thread/with-lock lock (thread/receive never))))))]
             (defer (thread/join last))
             (thread/join (thread/spawn (fn [] Unit (while true (thread/parallel-for [_ 9] (usleep 10))))))))",
    );
    for reset in [false, true, false] {
        assert_eq!(rig.program.line(), "start 0");
        rig.await_value("alive", "4");
        let ticks = rig.eval("ticks");
        rig.await_value(&format!("(> ticks {ticks})"), "true");
        rig.client.request("flan/pause", json!({}));
        await_stop(&mut rig);
        rig.restart("continue", &[]);
        rig.client.request("flan/rerun", json!({"reset": reset}));
    }
    rig.await_value("alive", "4");
    super::postpone(&mut rig, "Key [code", "Key [time i64 code");
    rig.client.request("flan/rerun", json!({}));
    assert_eq!(rig.eval("key"), "(Key {:time 0 :code 0})");
}

#[test]
fn a_stack_overflow_or_a_fault_on_any_thread_is_a_stop() {
    let deep = "(defn deep [n i64] i64 (+ 1 (deep (+ n 1))))";
    let mut rig = with_audio(&format!(
        "{deep} (defvar on bool true) (defn audio [] i64 (if on (deep 0) 3))"
    ));
    assert_eq!(await_stop(&mut rig)["condition"], "(StackOverflow {})");
    rig.eval("(set on false)");
    rig.restart("leave-callback", &[]);
    rig.await_value("(last-sample)", "3");

    let mut rig = threaded(&format!(
        "{deep} (extern puts \"puts\" [text u64] i32)
         (defn main [] Unit (println (thread/join (thread/spawn (fn [] i64 (deep 0)))) (thread/join (thread/spawn (fn [] i32 (puts 8))))))"
    ));
    assert_eq!(await_stop(&mut rig)["condition"], "(StackOverflow {})");
    rig.restart("leave-thread", &[]);
    let stop = await_stop(&mut rig);
    assert_eq!(stop["reason"], "fault");
    assert_eq!(names(&stop["restarts"]), ["leave-thread", "abort"]);
    rig.restart("leave-thread", &[]);
    assert_eq!(rig.program.line(), "0 0");
}

#[test]
fn a_reset_is_done_though_a_callback_fails_at_every_call() {
    let mut rig = with_audio(
        "(defvar samples [2 i64] [5 6]) (defvar k i64) (defn audio [] i64 (at samples k))",
    );
    for _ in 0..10 {
        rig.eval("(set k 2)");
        await_stop(&mut rig);
        rig.client.request("flan/rerun", json!({"reset": true}));
        rig.await_value("[k (last-sample)]", "[0 5]");
    }
}

#[test]
fn an_initialisers_parallel_for_goes_on_after_a_stop() {
    let mut rig = threaded(
        "(defvar zero i64) (defn share [i i64] i64 (if (= i 70) (/ 1 zero) 1))
         (defn main [] Unit (while true (time/sleep 1)))",
    );
    let added = "(defvar sum i64
           (let [total 0]
             (thread/parallel-for [i 100] (usleep 200) (atomic/add total (share i)))
             total))
         (defn main";
    rig.install(&[("(defn main", added)]);
    await_stop(&mut rig);
    rig.eval("(set zero 1)");
    rig.restart("retry-call", &[]);
    rig.await_value("sum", "100");
}
