//! Quick code from either backend, and optimised code that replaces it.

use std::time::{Duration, Instant};

use flan_harness::{PATIENCE, Rig, Running};
use serde_json::json;

use crate::{IDLE, folder, names, running};

#[test]
fn either_backend_s_patch_runs_in_either_s_host() {
    let source = format!(
        "(defstruct Small [a u8 b f32]) (defstruct Floats [a f64 b f64]) (defstruct Large [a [5 i64] b string])
         (defn callee [s Small f Floats l Large a i8 b f32 c i64 d i64 e u16] Large (Large [1 (i64 (.b s)) (i64 (.b f)) (+ c d (i64 a)) (i64 (* b (f32 e)))] (.b l)))
         (defn caller [] Large (callee (Small 1 2) (Floats 3 4) (Large (zeroed [5 i64]) \"one\") -5 0.5 6 7 60000)){IDLE}"
    );
    for (host, tier) in [("--x86", "llvm"), ("-O0", "x86"), ("-O2", "llvm")] {
        let folder = folder(&[("main.flan", &source)]).with_variable("FLAN_QUICK_TIER", tier);
        let program = Running::start(&mut folder.command(folder.build(&["--dev", host])));
        let mut rig = Rig::attach(folder, program);
        rig.install(&[("(Large [1 ", "(Large [9 ")]);
        assert_eq!(
            rig.eval("(caller)"),
            "(Large {:a [9 2 4 8 30000] :b \"one\"})"
        );
        rig.install(&[("\"one\"", "\"two\"")]);
        assert_eq!(
            rig.eval("(caller)"),
            "(Large {:a [9 2 4 8 30000] :b \"two\"})"
        );
    }
}

/// Waits until optimised code has come for the hot functions.
fn await_tier_up(rig: &Rig, quick_modules: usize) {
    let deadline = Instant::now() + PATIENCE;
    while rig.modules() <= quick_modules {
        assert!(Instant::now() < deadline, "nothing was optimised");
        std::thread::sleep(Duration::from_millis(20));
    }
    std::thread::sleep(Duration::from_millis(500));
}

const HOT: &str = r#"(import agent "core:agent")
(defstruct V [x i64 y i64])
(defvar divisor i64 1)
(defn weight [] i64 1)
(defn shrink [v V] V (let [half (/ (.x v) divisor)] (V {:x half :y (+ (.y v) (weight))})))
(defn main [] Unit
  (let [frames 0]
    (while true
      (let [v (V {:x 7})]
        (dotimes [i 100000]
          (set v (shrink v))
          (when (= i 49999) (agent/poll)))
        (inc frames)
        (println "sum" (.y v))))))
"#;

#[test]
fn a_call_after_a_patch_reaches_the_new_code_even_where_the_old_was_inlined() {
    let mut rig = running(HOT);
    for weight in 1..=3 {
        await_tier_up(&rig, if weight == 1 { 1 } else { 2 });
        rig.program.unread();
        rig.install(&[(
            &format!("i64 {weight})\n(defn shrink"),
            &format!("i64 {})\n(defn shrink", weight + 1),
        )]);
        // The patch goes in half way through a frame.
        assert_eq!(
            rig.program
                .line_where(|line| line != format!("sum {}", weight * 100000)),
            format!("sum {}", weight * 100000 + 50000)
        );
    }
}

#[test]
fn frames_and_locals_are_right_in_optimised_code() {
    let mut rig = running(HOT);
    await_tier_up(&rig, 1);
    rig.eval("(set divisor 0)");
    assert_eq!(
        names(&rig.client.wait("flan/didStop")["frames"]),
        ["shrink", "main"]
    );
    assert_eq!(rig.locals(0), ["v=(V {:x 7 :y 50000})"]);
    assert_eq!(rig.locals(1)[1..], ["v=(V {:x 7 :y 50000})", "i=50000"]);
    rig.try_eval(json!({"code": "(set divisor 1) (set i 99990)", "frame": 1}))
        .unwrap();
    rig.program.unread();
    rig.restart("retry-call", &[]);
    assert_eq!(
        rig.program.line_where(|line| line != "sum 100000"),
        "sum 50010"
    );
}

#[test]
fn a_layout_changes_under_optimised_code() {
    let mut rig = running(
        &HOT.replace("(when (= i 49999) (agent/poll))", "")
            .replace("(inc frames)", "(inc frames) (agent/poll)"),
    );
    await_tier_up(&rig, 1);
    rig.install(&[
        ("[x i64 y i64]", "[z f64 y i64 x i64]"),
        ("\"sum\" (.y v)", "v (> frames 1)"),
    ]);
    assert_eq!(
        rig.program.await_line("(V"),
        "(V {:z 0.0 :y 100000 :x 7}) true"
    );
}

#[test]
fn a_pause_and_a_patch_reach_a_tight_optimised_loop() {
    let mut rig = running(
        "(defvar items [64 i64]) (defn next [n i64] i64 (+ n 1)) (defn done? [] bool false)
         (defn main [] Unit
           (let [turns 0]
             (while (not (done?)) (set turns (next turns)) (set (at items (bit-and turns 63)) turns))
             (println (= turns (at items (bit-and turns 63))))))",
    );
    await_tier_up(&rig, 1);
    rig.client.request("flan/pause", json!({}));
    assert_eq!(
        names(&rig.client.wait("flan/didStop")["frames"]).last(),
        Some(&"main")
    );
    rig.restart("continue", &[]);
    rig.install(&[("bool false", "bool true")]);
    assert_eq!(rig.program.line(), "true");
}
