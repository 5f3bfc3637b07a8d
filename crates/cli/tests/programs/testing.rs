//! `flan test` checks memory, and outlives whatever a test does.

use crate::{folder, text};

const TESTS: &str = r#"(import mem "core:mem") (import thread "core:thread")
(extern c-abort "abort" [] Unit)
(extern c-exit "exit" [status i32] Unit)
(extern c-strlen "strlen" [address u64] i64)
(defn down [n i64] i64 (if (= n -1) 0 (+ (down (+ n 1)) (down (+ n 2)))))
(deftest first (println "said"))
(deftest dangles (let [cell (mem/new 1)] (mem/delete cell) (println (deref cell))))
(deftest overflows (println "before") (println (down 0)))
(deftest faults (println (c-strlen 8)))
(deftest aborts (c-abort))
(deftest exits (c-exit 0))
(deftest elsewhere (thread/join (thread/spawn (fn [] Unit (assert false)))))
(deftest last (assert true))
"#;

#[test]
fn a_crash_fails_its_test_and_the_rest_run() {
    for options in [&[][..], &["-O2"]] {
        let output = folder(&[("main.flan", TESTS)]).flan(&[&["test"], options].concat());
        let said = text(&output.stdout);
        let wanted = [
            "said",
            "ok   first",
            "FAIL dangles",
            r#"  main.flan:7:69: (UseAfterFree {:allocated "main.flan:7:29" :freed "main.flan:7:42"})"#,
            "before",
            "FAIL overflows",
            "  main.flan:5:7: (StackOverflow {})",
            "FAIL faults",
            "  main.flan:9:26: memory fault at 0x8",
            "FAIL aborts",
            "  main.flan:10:17: abort in C code",
            "FAIL exits",
            "  the process ended with status 0",
            "FAIL elsewhere",
            r#"  main.flan:12:59: (AssertionFailed {:message "false"})"#,
            "ok   last",
            "2 passed, 6 failed",
        ];
        assert_eq!(Vec::from_iter(said.lines()), wanted);
        assert_eq!(output.status.code(), Some(1));
    }
}

#[test]
fn a_failure_is_reported_as_itself_whatever_the_defers_do() {
    let source = r#"(import mem "core:mem")
(deftest twice (let [cell (mem/new 1)] (defer (mem/delete cell)) (mem/delete cell)))
(deftest tidy (defer (mem/free-temp)) (assert false))
(deftest last (assert true))"#;
    let output = folder(&[("main.flan", source)]).flan(&["test"]);
    let wanted = r#"FAIL twice
  main.flan:2:47: (BadFree {:allocated "main.flan:2:27" :freed "main.flan:2:66"})
FAIL tidy
  main.flan:3:39: (AssertionFailed {:message "false"})
ok   last
1 passed, 2 failed
"#;
    assert_eq!(text(&output.stdout), wanted);
}

#[test]
fn so_it_does_in_a_release_build() {
    let source = r#"(extern c-abort "abort" [] Unit)
(deftest aborts (c-abort)) (deftest wrong (assert false)) (deftest last (assert true))"#;
    for options in [&["--unchecked"][..], &["--target", "wasm32-wasi"]] {
        let output = folder(&[("main.flan", source)]).flan(&[&["test"], options].concat());
        let said = text(&output.stdout);
        let verdicts: Vec<&str> = said.lines().filter(|line| !line.starts_with(' ')).collect();
        assert_eq!(
            verdicts,
            [
                "FAIL aborts",
                "FAIL wrong",
                "ok   last",
                "1 passed, 2 failed"
            ]
        );
    }
}

#[test]
fn a_failing_initialiser_runs_no_test() {
    let source = "(defvar none i64) (defvar ratio i64 (/ 1 none)) (deftest reads (println ratio))";
    let output = folder(&[("main.flan", source)]).flan(&["test"]);
    assert_eq!(
        (output.status.code(), &*text(&output.stdout)),
        (Some(1), "")
    );
    assert!(
        text(&output.stderr).contains("no test could start: main.flan:1:37: (DivideByZero {})")
    );
}
