//! Saves that would lose a value or leave memory wrong. Each leaves the program as it was.

use serde_json::json;

use crate::{assert_mentions, idle, running};

#[test]
fn values_that_the_new_types_cannot_hold() {
    let mut rig = idle(
        "(defstruct P [hp i32 tag u8 x f32]) (defenum Key [left right]) (defunion Shape [Empty (Circle [r f32])]) (defstruct Spot [a i32 b u8])
         (defvar all (Vec P)) (defvar key Key) (defvar shape Shape) (defvar spots (Map Spot i32)) (defvar into-tag (Ptr u8)) (defvar n i64)",
    );
    rig.eval(
        "(push all (P 1 2 0.5)) (push all (P 300 2 1)) (set key :right) (set shape (Shape.Circle 1)) (set n 4)
         (put spots (Spot 1 1) 0) (put spots (Spot 1 2) 0) (set into-tag (addr (.tag (at all 0))))",
    );
    let state = "(format \"{} {} {} {} {} {}\" all key shape spots (deref into-tag) n)";
    let before = rig.eval(state);
    let cases: [(_, _, &[&str]); 8] = [
        ("hp i32", "hp u8", &["P.hp", "300", "u8"]),
        ("x f32", "x i32", &["P.x", "0.5"]),
        ("hp i32", "hp string", &["P.hp", "string"]),
        ("[left right]", "[left]", &["Key", "right"]),
        (" (Circle [r f32])", "", &["Shape", "Circle"]),
        (" b u8", "", &["Spot", "keys"]),
        (" tag u8", "", &["P", "tag", "pointer"]),
        ("n i64", "n bool", &["`n`", "bool"]),
    ];
    for (from, to, mentions) in cases {
        assert_mentions(&rig.refuse(&[(from, to)]), mentions);
        assert_eq!(rig.eval(state), before);
    }
    // What has been popped is no longer a value.
    rig.eval("(pop all)");
    rig.install(&[("hp i32", "hp u8")]);
    assert_eq!(rig.eval("all"), "[(P {:hp 1 :tag 2 :x 0.5})]");
}

#[test]
fn a_type_that_c_was_given_until_the_user_says_that_it_has_let_go() {
    let mut rig = idle(
        r#"(defstruct Time [seconds i64 nanos i64]) (defvar time Time)
           (extern clock "clock_gettime" [id i32 out (Ptr Time)] i32)
           (defn peek [] Unit (clock 1 (addr time)) (set (.nanos time) 7))"#,
    );
    rig.install(&[("nanos i64]", "nanos i64 spare u8]")]);
    rig.eval("(peek)");
    let report = rig.edit("spare u8]", "spare u8 day i64]");
    assert_eq!(report["question"], json!({"letGo": true}));
    let reason = report["reason"].as_str().unwrap();
    assert_mentions(reason, &["`Time`", "`extern`", "`time`", "main.flan:3"]);
    let answered = rig.client.request("flan/answer", json!({"letGo": true}));
    assert_eq!(answered["status"], "installed");
    assert_eq!(rig.eval("(+ (.nanos time) (.day time))"), "7");
}

#[test]
fn but_not_one_that_c_only_borrowed() {
    let mut rig = idle(
        r#"(defstruct Time [seconds i64 nanos i64]) (defvar time Time)
           (extern clock "clock_gettime" [id i32 out (Ptr Time)] i32 :borrows)"#,
    );
    rig.eval("(clock 1 (addr time))");
    rig.install(&[("nanos i64]", "nanos i64 day i64]")]);
}

#[test]
fn a_type_that_is_cast_only_while_the_view_is_held() {
    let mut rig = idle(
        "(defstruct Raw [n i64]) (defvar raw Raw) (defvar view (Ptr u8))
         (defn peek [] (Ptr u8) (cast (Ptr u8) (addr raw)))",
    );
    rig.eval("(deref (peek))");
    rig.install(&[("[n i64", "[m u8 n i64")]);
    rig.eval("(set view (peek))");
    let reason = rig.refuse(&[("[m u8", "[k i64 m u8")]);
    assert_mentions(&reason, &["`Raw`", "cast", "`view`", "main.flan:1"]);
    rig.eval("(set view (zeroed (Ptr u8)))");
    rig.install(&[("[m u8", "[k i64 m u8")]);
}

#[test]
fn a_function_in_progress_that_still_uses_the_layout_until_a_rerun() {
    let mut rig = running(
        r#"(import agent "core:agent")
           (defstruct P [x i64]) (defvar kept P (P {:x 1}))
           (defn idle [] Unit (while true (agent/wait 5)))
           (defn outer [] Unit (let [p (P {:x 2})] (println "in" kept) (idle) (println p)))
           (defn main [] Unit (outer))"#,
    );
    rig.program.await_line("in");
    rig.eval("(set (.x kept) 9)");
    let report = rig.edit("[x i64]", "[w u8 x i64]");
    assert_mentions(report["reason"].as_str().unwrap(), &["`P`", "`outer`"]);
    let shown = rig
        .client
        .wait_until("textDocument/publishDiagnostics", |params| {
            params["diagnostics"][0]["code"] == "refused"
        });
    assert_eq!(
        shown["diagnostics"][0]["range"]["start"],
        json!({"line": 1, "character": 22})
    );
    rig.client.request("flan/rerun", json!({}));
    assert_eq!(rig.program.line(), "in (P {:w 0 :x 9})");
}

#[test]
fn a_rerun_with_a_reset_takes_any_save() {
    let mut rig = running(
        "(import agent \"core:agent\") (defvar v i64 1) (defn main [] Unit (println v) (while true (agent/wait 10000)))",
    );
    assert_eq!(rig.program.line(), "1");
    assert_eq!(rig.edit("i64 1)", "string \"one\")")["status"], "refused");
    rig.client.request("flan/rerun", json!({"reset": true}));
    assert_eq!(rig.program.line(), "one");
}

#[test]
fn a_type_whose_bytes_may_be_viewed() {
    let mut rig = idle(
        r#"(import mem "core:mem") (defstruct A [x i64]) (defvar all [2 A]) (defvar bytes [u8] (mem/bytes-of all))"#,
    );
    assert_mentions(
        &rig.refuse(&[("[x i64]", "[w i64 x i64]")]),
        &["`A`", "bytes-of"],
    );
}
