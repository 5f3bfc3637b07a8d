//! Evaluating and watching in a running program.

use serde_json::json;

use crate::{assert_mentions, idle, running};

#[test]
fn values_print_as_inside_a_collection() {
    let mut rig = idle(
        "(defstruct (Pair $A) [first $A second f32]) (defenum Key [left right]) (defunion Shape [Empty (Circle [r f32])])
         (defvar table (Map string i64))",
    );
    rig.eval("(put table \"a\" 1) (put table \"b\" 2)");
    for code in [
        "\"a\\n\\\"b\"",
        "(Pair [1 -2] 0.1)",
        "[Key.left Key.right]",
        "[Shape.Empty (Shape.Circle 1e21)]",
        "(Some (Ok ()))",
        "table",
        "(the (Ptr i32) nil)",
    ] {
        let printed = rig.eval(&format!(
            "(let [text (format \"{{}}\" [{code}])] (println (slice text 1 (- (len text) 1))))"
        ));
        assert_eq!(
            (printed, rig.eval(code)),
            ("()".into(), rig.program.line()),
            "{code}"
        );
    }
    let result = rig
        .client
        .request("flan/eval", json!({"code": "(Pair 1 2)"}));
    assert_eq!(
        (&result["type"], &result["children"][1]["value"]),
        (&json!("(Pair i64)"), &json!("2.0"))
    );
}

#[test]
fn definitions_and_macros_can_be_typed() {
    let mut rig = idle("(defn f [] i64 1) (defn g [] i64 (f))");
    assert_eq!(rig.eval("(defn f [] i64 2) (g)"), "2");
    rig.eval("(defmacro defnumber [name n] `(defn ~name [] i64 ~n))");
    rig.eval("(defnumber seven 7)");
    rig.eval("(defvar total i64 (seven))");
    assert_eq!(rig.eval("(+ total (g))"), "9");
}

#[test]
fn a_failed_evaluation_changes_nothing_else() {
    let mut rig = idle("(defvar n i64) (defn f [] i64 1) (defn down [] i64 (+ 1 (down)))");
    let mut failure = |code: &str| rig.try_eval(json!({"code": code})).unwrap_err();
    assert_mentions(
        &failure("(defer (inc n)) (at [1] (+ n 5))"),
        &["IndexOutOfBounds"],
    );
    assert_mentions(&failure("(defn f [] i64 \"one\")"), &["expected `i64`"]);
    assert_mentions(&failure("(+ 1"), &["never closed"]);
    assert_mentions(&failure("(down)"), &["StackOverflow"]);
    assert_mentions(
        &failure("(.length (deref (cast (Ptr (Vec u8)) (addr n))))"),
        &["no field"],
    );
    assert_mentions(
        &failure("(let [wild 8] (deref (deref (cast (Ptr (Ptr i64)) (addr wild)))))"),
        &["memory fault at 0x8"],
    );
    assert_eq!(rig.eval("[n (f)]"), "[1 1]");
}

#[test]
fn a_runaway_evaluation_can_be_cancelled() {
    let mut rig = idle(
        "(import time \"core:time\") (defn fib [n i64] i64 (if (< n 2) n (+ (fib (- n 1)) (fib (- n 2)))))",
    );
    for code in ["(while true)", "(fib 90)", "(time/sleep 100000)"] {
        let id = rig.client.begin(
            "flan/eval",
            json!({"code": format!("(println \"started\") (agent/poll) {code}")}),
        );
        rig.program.await_line("started");
        rig.client.notify("$/cancelRequest", json!({"id": id}));
        assert!(rig.client.finish(id).is_err());
        assert_eq!(rig.eval("(fib 10)"), "55");
    }
}

#[test]
fn a_huge_or_cyclic_value_is_cut_short() {
    let mut rig = idle(
        "(defstruct Node [others [Node]]) (defvar ring [1 Node]) (defvar big [1000 [1000 i64]])",
    );
    rig.eval("(set (.others (at ring 0)) ring)");
    for code in ["ring", "big"] {
        let value = rig.eval(code);
        assert!(value.contains('…') && value.len() < 5000, "{value}");
    }
}

#[test]
fn an_expression_sees_the_running_program_while_a_save_is_refused() {
    let mut rig = idle("(defstruct P [x i64]) (defvar p P (P 300))");
    assert_eq!(
        rig.edit_all(&[("x i64", "x u8"), ("(P 300)", "(P 3)")])["status"],
        "refused"
    );
    assert_eq!(rig.eval("(set (.x p) 200) p"), "(P {:x 200})");
    assert_eq!(
        rig.save("main.flan", &rig.folder.read("main.flan"))["status"],
        "installed"
    );
}

#[test]
fn watches_follow_the_program_without_waking_it() {
    let mut rig = running(
        "(import agent \"core:agent\") (defvar n i64) (defvar woken i64)
         (defn main [] Unit (while true (if (agent/wait 5) (inc woken) (inc n))))",
    );
    rig.client.request(
        "flan/watch",
        json!({"expressions": ["(> n 60)", "woken", "(nope)"]}),
    );
    let values = rig.client.wait_until("flan/didWatch", |watch| {
        watch["values"][0]["value"] == "true"
    })["values"]
        .clone();
    assert_eq!(values[1]["value"], "0");
    assert_mentions(values[2]["error"].as_str().unwrap(), &["nope"]);
}

#[test]
fn a_parked_program_keeps_its_globals_and_runs_again() {
    let mut rig =
        running("(defvar runs i64 10) (defn main [] i32 (inc runs) (println \"run\" runs) 3)");
    assert_eq!(rig.client.wait("flan/didPark")["pid"], rig.program.pid());
    rig.install(&[("\"run\"", "\"again\"")]);
    rig.client.request("flan/rerun", json!({}));
    rig.program.await_line("again 12");
    assert_eq!(rig.client.wait("flan/didPark")["status"], 3);
    rig.client.request("flan/rerun", json!({"reset": true}));
    rig.program.await_line("again 11");
}
