//! Edits that change no layout.

use std::time::Duration;

use flan_harness::Rig;
use serde_json::json;

use crate::{IDLE, assert_mentions, folder, idle, names, running};

#[test]
fn a_caller_compiled_once_follows_its_callee() {
    let mut rig = running(
        r#"(import time "core:time")
           (defvar frames i64)
           (defn word [] string "old")
           (defn show [] Unit (println (word) frames))
           (defn main [] Unit (while true (inc frames) (show) (time/sleep 1)))"#,
    );
    rig.program.await_line("old 3");
    assert_eq!(
        names(&rig.install(&[("\"old\"", "\"new\"")])["names"]),
        ["word"]
    );
    let frame: i64 = rig.program.await_line("new")[4..].parse().unwrap();
    assert!(frame > 3, "the count of frames was kept");
}

#[test]
fn a_recursion_in_progress_reaches_the_new_code() {
    let mut rig = running(
        r#"(import agent "core:agent")
           (defn down [n i64] i64
             (when (= n 2) (println "waiting") (agent/wait 60000))
             (if (= n 0) 100 (+ 1 (down (- n 1)))))
           (defn main [] Unit (println (down 4)))"#,
    );
    rig.program.await_line("waiting");
    assert_eq!(
        names(&rig.install(&[("100 (+ 1", "500 (+ 10")])["stale"]),
        ["down"]
    );
    assert_eq!(rig.program.line(), "513");
}

#[test]
fn saving_a_then_b_then_a() {
    let mut rig = idle("(defn f [] i64 1)");
    for (from, to) in [("1", "2"), ("2", "1"), ("1", "2")] {
        rig.install(&[(&format!("i64 {from})"), &format!("i64 {to})"))]);
        assert_eq!(rig.eval("(f)"), to);
    }
}

#[test]
fn a_good_save_after_a_broken_one_sends_all_that_has_changed() {
    let mut rig = idle("(defn f [] i64 1) (defn g [] i64 2)");
    let report = rig.edit_all(&[("i64 1", "i64 10"), ("i64 2", "i64 \"two\"")]);
    assert_eq!(report["status"], "errors");
    assert_eq!(rig.eval("[(f) (g)]"), "[1 2]");
    assert_eq!(
        names(&rig.install(&[("\"two\"", "20")])["names"]),
        ["f", "g"]
    );
    assert_eq!(rig.eval("[(f) (g)]"), "[10 20]");
}

#[test]
fn unsaved_text_in_another_buffer_is_not_sent() {
    let main = format!("(import other \"other.flan\") (defn f [] i64 1){IDLE}");
    let mut rig = Rig::start(
        folder(&[("main.flan", &main), ("other.flan", "(defn g [] i64 2)")]),
        &[],
    );
    let other = rig.folder.path("other.flan");
    rig.client.open(&other, "(defn g [] i64 2)");
    rig.client.change(&other, "(defn g [] i64 3)");
    assert_eq!(
        names(&rig.install(&[("i64 1", "i64 (other/g)")])["names"]),
        ["f"]
    );
    assert_eq!(rig.eval("(f)"), "2");
    assert_eq!(
        names(&rig.save("other.flan", "(defn g [] i64 3)")["names"]),
        ["other/g"]
    );
    assert_eq!(rig.eval("(f)"), "3");
}

#[test]
fn a_save_all_is_one_patch() {
    let main = format!("(import other \"other.flan\") (defn f [] i64 (other/g 1)){IDLE}");
    let mut rig = Rig::start(
        folder(&[
            ("main.flan", &main),
            ("other.flan", "(defn g [a i64] i64 a)"),
        ]),
        &[],
    );
    let texts = [
        (
            "other.flan",
            "(defn g [a i64 b i64] i64 (+ a b))".to_string(),
        ),
        ("main.flan", main.replace("g 1", "g 1 2")),
    ];
    for (name, text) in &texts {
        rig.client
            .open(&rig.folder.path(name), &rig.folder.read(name));
        rig.client.change(&rig.folder.path(name), text);
    }
    for (name, text) in &texts {
        rig.client.save(&rig.folder.path(name), text);
    }
    assert_eq!(
        [
            rig.report()["status"].clone(),
            rig.report()["status"].clone()
        ],
        ["installed", "installed"]
    );
    assert_eq!(rig.eval("(f)"), "3");
}

#[test]
fn a_string_literal_outlives_its_patch() {
    let mut rig = idle("(defvar kept string) (defn word [] string \"first\")");
    rig.install(&[("first", "second")]);
    rig.eval("(set kept (word))");
    for (from, to) in [("second", "third"), ("third", "fourth")] {
        rig.install(&[(from, to)]);
    }
    assert_eq!(rig.eval("kept"), "\"second\"");
}

#[test]
fn a_burst_of_changes_keeps_its_order() {
    let mut rig = idle("(defn f [] i64 0)");
    let path = rig.folder.path("main.flan");
    let text = rig.folder.read("main.flan");
    rig.client.open(&path, &text);
    for n in 1..=40 {
        let text = text.replace("i64 0", &format!("i64 {n}"));
        rig.client.change(&path, &text);
        // Renamed into place, so that the server never reads half of it.
        rig.folder.write("next", &text);
        std::fs::rename(rig.folder.path("next"), &path).unwrap();
        rig.client.notify(
            "textDocument/didSave",
            json!({"textDocument": {"uri": flan_harness::uri(&path)}}),
        );
    }
    for _ in 0..40 {
        assert!(matches!(
            rig.report()["status"].as_str(),
            Some("installed" | "unchanged")
        ));
    }
    assert_eq!(rig.eval("(f)"), "40");
}

#[test]
fn comments_and_layout_compile_nothing_and_locations_follow() {
    let mut rig = idle("(defn f [n i64] i64 (/ 1 n))");
    let modules = rig.modules();
    let report = rig.edit_all(&[
        ("(defn f", ";; One.\n;; Two.\n(defn f"),
        ("i64 (/", "i64 ; three\n  (/"),
    ]);
    assert_eq!(
        (
            report["status"].as_str(),
            names(&report["names"]).len(),
            rig.modules()
        ),
        (Some("unchanged"), 0, modules)
    );
    assert_mentions(
        &rig.try_eval(json!({"code": "(f 0)"})).unwrap_err(),
        &["main.flan:4:3", "DivideByZero"],
    );
}

#[test]
fn constants_macros_and_generics_replace_what_depends_on_them() {
    let mut rig = idle(
        "(defconst base 1) (defconst derived i64 (double base)) (defn double [n i64] i64 (* n 2))
         (defmacro plus [x] `(+ ~x 10)) (defn pick [a $T b $T] $T a)
         (defn by-constant [] i64 derived) (defn by-macro [] i64 (plus 0)) (defn by-generic [] f32 (pick 1 2))
         (defn apart [] i64 7)",
    );
    assert_eq!(
        names(&rig.install(&[("base 1", "base 4")])["names"]),
        ["by-constant"]
    );
    assert_eq!(
        names(&rig.install(&[("(* n 2)", "(* n 3)")])["names"]),
        ["double", "by-constant"]
    );
    assert_eq!(
        names(&rig.install(&[("~x 10", "~x 20")])["names"]),
        ["by-macro"]
    );
    assert_eq!(
        names(&rig.install(&[("$T a)", "$T b)")])["names"]),
        ["pick"]
    );
    assert_eq!(
        rig.eval("(format \"{} {} {}\" (by-constant) (by-macro) (by-generic))"),
        "\"12 20 2.0\""
    );
}

#[test]
fn definitions_come_and_go() {
    let mut rig = idle("(defvar calls i64) (defn old [] i64 1) (defvar held (Fn [] i64) old)");
    rig.folder
        .write("more.flan", "(defvar start i64 40) (defn two [] i64 2)");
    let added = "(import more \"more.flan\") (defn next [] i64 (inc calls) (+ more/start (more/two))) (defvar fresh i64 (next))";
    rig.install(&[("(defn old [] i64 1)", added), ("i64) old)", "i64))")]);
    rig.install(&[("(more/two)", "(more/two) 0")]);
    assert_eq!(rig.eval("[fresh calls (held)]"), "[42 1 1]");
    assert_mentions(
        &rig.try_eval(json!({"code": "(old)"})).unwrap_err(),
        &["`old` is not defined"],
    );
}

#[test]
fn a_new_initial_value_is_kept_back_until_a_reset() {
    let mut rig = idle("(defvar lives i64 3)");
    rig.eval("(dec lives)");
    let report = rig.install(&[("i64 3", "i64 9")]);
    assert_eq!(names(&report["kept"]), ["lives"]);
    assert_mentions(report["reason"].as_str().unwrap(), &["kept", "lives"]);
    assert_eq!(rig.eval("lives"), "2");
    rig.client.request("flan/reset", json!({"name": "lives"}));
    assert_eq!(rig.eval("lives"), "9");
}

#[test]
fn stored_functions_and_callbacks_follow() {
    let mut rig = idle(
        r#"(extern qsort "qsort" [base (Ptr i32) n u64 size u64 compare (CFn [(Ptr i32) (Ptr i32)] i32)] Unit)
           (defn order [a (Ptr i32) b (Ptr i32)] i32 (- (deref a) (deref b)))
           (defn named [] i64 1)
           (defn make [] [2 (Fn [] i64)] [(fn [] i64 10) (fn [] i64 20)])
           (defvar stored (Fn [] i64) named) (defvar made [2 (Fn [] i64)] (make))
           (defvar compare (CFn [(Ptr i32) (Ptr i32)] i32) order)
           (defn sorted [] [3 i32] (let [xs (the [3 i32] [2 3 1])] (qsort (addr (at xs 0)) 3 4 compare) xs))"#,
    );
    rig.install(&[
        ("i64 1)", "i64 2)"),
        ("i64 20)", "i64 21)"),
        ("(deref a) (deref b)", "(deref b) (deref a)"),
    ]);
    assert_eq!(
        rig.eval("[(stored) ((at made 0)) ((at made 1))]"),
        "[2 10 21]"
    );
    assert_eq!(rig.eval("(sorted)"), "[3 2 1]");
    // With one more before them, each is still known by its source.
    rig.install(&[("[(fn [] i64 10)", "((fn [] i64 5)) [(fn [] i64 10)")]);
    assert_eq!(rig.eval("[((at made 0)) ((at made 1))]"), "[10 21]");
}

#[test]
fn a_signature_changes_with_its_callers_and_a_stored_value_keeps_the_old() {
    let mut rig =
        idle("(defn f [a i64] i64 a) (defn g [] i64 (f 1)) (defvar held (Fn [i64] i64) f)");
    let report = rig.install(&[
        ("[a i64] i64 a", "[a i64 b i64] i64 (+ a b)"),
        ("(f 1)", "(f 1 2)"),
        ("i64) f)", "i64))"),
    ]);
    assert_eq!(
        (names(&report["names"]), names(&report["stale"])),
        (vec!["f", "g"], vec!["f"])
    );
    assert_eq!(rig.eval("[(g) (held 5)]"), "[3 5]");
}

#[test]
fn what_was_typed_reaches_the_program_only_as_it_is_saved() {
    let main = format!("(use \"other.flan\") (defn f [] i64 (+ 1 limit)){IDLE}");
    let mut rig = Rig::start(
        folder(&[("main.flan", &main), ("other.flan", "(defconst limit 10)")]),
        &[],
    );
    let path = rig.folder.path("main.flan");
    let with = |n: i64| main.replace("(+ 1", &format!("(+ {n}"));
    rig.client.open(&path, &main);
    // Each has been compiled ahead by the time that the evaluation is answered, or soon after.
    for (typed, limit, saved, expected) in [
        (2, 10, 2, "12"),
        (3, 10, 4, "14"),
        (5, 20, 5, "25"),
        (6, 20, 6, "26"),
    ] {
        let before = rig.eval("(f)");
        rig.client.change(&path, &with(typed));
        rig.client.diagnostics(&path);
        assert_eq!([rig.eval("(f)"), rig.eval("(f)")], [&*before; 2]);
        rig.folder
            .write("other.flan", &format!("(defconst limit {limit})"));
        assert_eq!(rig.save("main.flan", &with(saved))["status"], "installed");
        assert_eq!(rig.eval("(f)"), expected);
    }
}

#[test]
fn c_is_linked_into_a_running_program() {
    let mut rig = idle("(defn f [] i32 0)");
    assert_mentions(
        &rig.refuse(&[(
            "(defn f [] i32 0)",
            "(extern nine \"nine\" [] i32) (defn f [] i32 (nine))",
        )]),
        &["nine"],
    );
    rig.folder.write(
        "nine.c",
        "int nine(void) { return 9; }\nint ten(void) { return 10; }\n",
    );
    rig.install(&[(
        "(defn f [] i32 0)",
        "(link \"nine.c\") (extern nine \"nine\" [] i32) (defn f [] i32 (nine))",
    )]);
    assert_eq!(rig.eval("(f)"), "9");
    rig.install(&[
        ("\"nine\" []", "\"ten\" []"),
        ("(defn f", "(extern cube-root \"cbrt\" [x f64] f64) (defn f"),
    ]);
    assert_eq!(rig.eval("(+ (f64 (f)) (cube-root 8.0))"), "12.0");
    rig.folder.write("nine.c", "int nine(void) { return 0; }\n");
    let report = rig.edit("(nine))", "(+ 1 (nine)))");
    assert_eq!(report["status"], "refused");
    assert_mentions(report["reason"].as_str().unwrap(), &["nine.c"]);
}

#[test]
fn a_program_with_no_boundary_takes_patches_between_iterations() {
    let mut rig = running(
        "(defn done? [] bool false) (defn spin [] Unit (while (not (done?)))) (defn main [] Unit (spin) (println \"out\"))",
    );
    rig.install(&[("bool false", "bool true")]);
    rig.program.await_line("out");
}

#[test]
fn a_patch_that_waits_is_pending_and_a_later_one_takes_its_place() {
    let mut rig = running(
        r#"(import agent "core:agent")
           (extern getchar "getchar" [] i32)
           (defn f [] i64 1)
           (defn main [] Unit (while true (agent/poll) (println "f is" (f)) (agent/poll) (getchar)))"#,
    );
    rig.program.await_line("f is 1");
    std::thread::sleep(Duration::from_millis(50));
    for n in [2, 3] {
        rig.client.save(
            &rig.folder.path("main.flan"),
            &rig.folder.edited(
                "main.flan",
                &format!("i64 {})", n - 1),
                &format!("i64 {n})"),
            ),
        );
        assert_eq!(rig.client.wait("flan/didReload")["status"], "pending");
    }
    std::io::Write::write_all(rig.program.child.stdin.as_mut().unwrap(), b"x").unwrap();
    assert_eq!(
        [
            rig.report()["status"].clone(),
            rig.report()["status"].clone()
        ],
        ["installed", "installed"]
    );
    assert_eq!(rig.program.line(), "f is 3");
}

#[test]
fn a_program_blocked_on_input_takes_a_patch_at_once() {
    let mut rig = running(
        r#"(import os "core:os")
           (defn reply [line string] Unit (println "old" line))
           (defn main [] Unit (while-let [(Some line) (os/read-line)] (reply line)))"#,
    );
    rig.install(&[("\"old\"", "\"new\"")]);
    std::io::Write::write_all(rig.program.child.stdin.as_mut().unwrap(), b"text\n").unwrap();
    assert_eq!(rig.program.line(), "new text");
}

#[test]
fn a_form_sent_unsaved_lasts_until_its_file_is_saved() {
    let mut rig = idle("(defn f [] i64 1)");
    let path = rig.folder.path("main.flan");
    let text = rig.folder.read("main.flan");
    rig.client.open(&path, &text.replace("i64 1)", "i64 2)"));
    let params = json!({"textDocument": {"uri": flan_harness::uri(&path)}, "position": {"line": 0, "character": 3}});
    assert_eq!(
        rig.client.request("flan/redefineForm", params)["status"],
        "installed"
    );
    rig.report();
    assert_eq!(
        String::from_utf8_lossy(
            &rig.folder
                .flan(&["eval", &rig.program.pid().to_string(), "(f)"])
                .stdout
        ),
        "2\n"
    );
    assert_eq!(rig.save("main.flan", &text)["status"], "installed");
    assert_eq!(rig.eval("(f)"), "1");
}

#[test]
fn saves_and_evaluations_leave_no_modules_behind() {
    let mut rig = idle("(defn f [] i64 0)");
    for n in 0..60 {
        rig.install(&[(
            &format!("(defn f [] i64 {n})"),
            &format!("(defn f [] i64 {})", n + 1),
        )]);
        rig.eval(&format!("(defn extra [a [{} u8]] i64 (f))", n + 1));
        assert_eq!(rig.eval(&format!("(+ (f) {n})")), (2 * n + 1).to_string());
        rig.report();
    }
    assert!(rig.modules() <= 8, "{} modules", rig.modules());
}
