//! A mistake stops the program like any other error, and the stop says where the memory came from and went.

use serde_json::{Value, json};

use super::{line_at, line_of};
use crate::{assert_mentions, idle, running};

const GAME: &str = r#"(import agent "core:agent")
(import mem "core:mem")
(defstruct Enemy [hp i64])
(defvar enemies (Vec Enemy))
(defvar target (Ptr Enemy))
(defvar is-crowded bool)
(defvar frames i64)
(defn aim [] i64
  (let [chosen target]
    (.hp chosen)))
(defn main [] Unit
  (push enemies (Enemy 7))
  (set target (addr (at enemies 0)))
  (while true
    (when is-crowded
      (resize enemies 100))
    (inc frames)
    (println (aim))
    (agent/wait 5)))
"#;

fn notes(stop: &Value) -> Vec<(&str, u64)> {
    let all = stop["notes"].as_array().unwrap().iter();
    all.map(|note| {
        (
            note["message"].as_str().unwrap(),
            line_at(&note["location"]),
        )
    })
    .collect()
}

#[test]
fn a_pointer_into_a_grown_vec_is_shown_mended_and_retried() {
    let mut rig = running(GAME);
    rig.eval("(set is-crowded true)");
    let stop = rig.client.wait("flan/didStop");
    assert_eq!(
        stop["condition"],
        r#"(UseAfterFree {:allocated "main.flan:12:3" :freed "main.flan:16:7"})"#
    );
    assert_eq!(line_at(&stop["location"]), line_of(GAME, "(.hp chosen)"));
    assert_eq!(
        notes(&stop),
        [
            ("allocated for a container at main.flan:12:3", 12),
            ("moved by growth at main.flan:16:7", 16)
        ]
    );
    let is_linked = |params: &Value| {
        params["diagnostics"][0]["relatedInformation"][1]["message"] == "moved by growth"
    };
    rig.client
        .wait_until("textDocument/publishDiagnostics", is_linked);
    assert_eq!(rig.locals(0), ["chosen=<freed at main.flan:16:7>"]);
    rig.install(&[("[chosen target]", "[chosen (addr (at enemies 0))]")]);
    rig.program.unread();
    rig.restart("retry-call", &[]);
    assert_eq!(rig.program.line(), "7");
    // The next stop is about something else.
    rig.eval("(do (set is-crowded false) (clear enemies))");
    assert_eq!(rig.client.wait("flan/didStop")["notes"], json!([]));
}

#[test]
fn the_places_outlast_migrations_and_follow_the_text() {
    let mut rig = idle(
        r#"(import mem "core:mem")
(defstruct Enemy [hp i64])
(defvar level mem/Arena)
(defvar boss (Ptr Enemy)) (defvar gone (Ptr Enemy)) (defvar guest (Ptr Enemy)) (defvar row [Enemy])
(defn make [] Unit
  (set boss (mem/new (Enemy 1)))
  (set gone (mem/new (Enemy 2)))
  (set guest (mem/new-in level (Enemy 3)))
  (set row (mem/new-slice 3 (Enemy 4)))
  (mem/delete gone))
(defn end [] Unit
  (mem/delete boss)
  (mem/reset-arena level)
  (mem/delete-slice row))"#,
    );
    rig.eval("(make)");
    rig.install(&[
        (
            "(defstruct Enemy [hp i64])",
            "\n(defstruct Enemy [speed f64 hp i64])",
        ),
        ("(Enemy ", "(Enemy 0 "),
    ]);
    assert_eq!(
        rig.eval("[(.hp boss) (.hp guest) (.hp (at row 2))]"),
        "[1 3 4]"
    );
    rig.eval("(end)");
    for (code, allocated, freed) in [
        ("(.hp boss)", "7:13", "13:3"),
        ("(.hp gone)", "8:13", "11:3"),
        ("(.hp guest)", "9:14", "14:3"),
        ("(at row 0)", "10:12", "15:3"),
    ] {
        let wanted = format!(
            r#"(UseAfterFree {{:allocated "main.flan:{allocated}" :freed "main.flan:{freed}"}})"#
        );
        assert_eq!(rig.try_eval(json!({"code": code})), Err(wanted));
    }
}

#[test]
fn blocks_that_met_different_ends_long_ago_are_told_apart() {
    let source = r#"(import mem "core:mem")
(defvar first [2 (Ptr i64)])
(defn churn [] Unit
  (dotimes [i 3000000]
    (let [cell (mem/new i)]
      (when (< i 2) (set (at first i) cell))
      (if (= (% i 7) 0)
        (mem/delete cell)
        (do (mem/delete cell))))))"#;
    let mut rig = idle(source);
    rig.eval("(churn)");
    assert_eq!(
        rig.eval("first"),
        "[<freed at main.flan:8:9> <freed at main.flan:9:13>]"
    );
}

#[test]
fn what_flan_did_not_allocate_cannot_be_freed() {
    let mut rig = idle(
        r#"(import mem "core:mem") (import strings "core:strings")
(extern c-malloc "malloc" [size i64] (Ptr i64))
(defvar score i64)
(defn free-local [] Unit (let [n 1] (mem/delete (addr n))))"#,
    );
    for code in [
        "(mem/delete (c-malloc 8))",
        "(mem/delete (addr score))",
        "(free-local)",
        "(strings/free \"literal\")",
    ] {
        let why = rig.try_eval(json!({"code": code})).unwrap_err();
        assert_mentions(&why, &["(BadFree {:allocated \"\" :freed \"\"})"]);
    }
}

#[test]
fn a_handler_can_take_a_mistake_and_holding_a_dead_pointer_is_none() {
    let mut rig = idle(
        r#"(import mem "core:mem")
(defvar kept (Vec (Ptr i64)))
(defn attempt [] string
  (let [cell (mem/new 1)]
    (mem/delete cell)
    (push kept cell)
    (assert (= cell (at kept 0)))
    (handler-case (format "{}" (deref cell))
      (UseAfterFree [mistake] (.freed mistake)))))"#,
    );
    assert_eq!(rig.eval("(attempt)"), "\"main.flan:5:5\"");
}

#[test]
fn a_view_of_a_frame_loop_s_temporary_survives_saves_and_dies_with_its_call() {
    let mut rig = running(
        r#"(import agent "core:agent")
(defvar wave [i64]) (defvar is-playing bool true)
(defn keep [given [i64]] Unit (set wave given))
(defn play [] Unit
  (while is-playing
    (when (> (len wave) 0) (println "old" (at wave 0)))
    (keep [(len wave) 2])
    (agent/wait 5)))
(defn main [] Unit (play) (println "over") (while true (agent/wait 10000)))"#,
    );
    rig.program.await_line("old 2");
    rig.install(&[("\"old\"", "\"new\"")]);
    rig.program.await_line("new 2");
    rig.eval("(set is-playing false)");
    rig.program.await_line("over");
    assert_eq!(rig.eval("wave"), "<freed at main.flan:4:7>");
}

#[test]
fn a_place_is_checked_again_after_an_operand_that_may_free_it() {
    let mut rig = idle(
        r#"(import mem "core:mem")
(defstruct Enemy [hp i64 slots [3 i64] loot (Vec i64)])
(defvar v (Vec i64))
(defn kill [e (Ptr Enemy)] i64 (mem/delete e) 1)
(defn grow [] i64 (resize v (* 8 (len v))) 1)"#,
    );
    for code in [
        "(update (.hp e) - (kill e))",
        "(at (.slots e) (kill e))",
        "(push (.loot e) (kill e))",
        "(update (deref p) + (grow))",
        "(update (at s 0) + (grow))",
        "(swap (deref p) (at v (grow)))",
        "(sort-by v (fn [a i64 b i64] bool (grow) (> a b)))",
    ] {
        let code = format!(
            "(do (free v) (push-all v [1 2 3])
                 (let [e (mem/new (Enemy {{}})) p (addr (at v 0)) s (slice v)]
                   (handler-case (do {code} false) (UseAfterFree [_] true))))"
        );
        assert_eq!(rig.eval(&code), "true", "{code}");
    }
}

#[test]
fn a_map_of_last_frame_s_keys_migrates() {
    let mut rig = idle(
        r#"(import mem "core:mem")
(defstruct Key [name string])
(defvar seen (Map Key i64))"#,
    );
    rig.eval(r#"(do (dotimes [i 9] (put seen (Key (format "k{i}")) i)) (put seen (Key "kept") 9) (mem/free-arena (mem/temp-arena)))"#);
    rig.install(&[("[name string]", "[layer i64 name string]")]);
    assert_eq!(rig.eval(r#"(get seen (Key 0 "kept"))"#), "(Some 9)");
}
