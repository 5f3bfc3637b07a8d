//! The commands other than `run`, and files as people save them.

use crate::{MODES, folder, run, stdout, text};

#[test]
fn hello_world_is_small_and_needs_only_the_c_library() {
    let folder = folder(&[(
        "main.flan",
        "(defn main [] Unit (println \"Hello, world\"))",
    )]);
    let executable = folder.build(&[]);
    assert!(executable.metadata().unwrap().len() < 48_000);
    let libraries = stdout(
        std::process::Command::new("ldd")
            .arg(executable)
            .output()
            .unwrap(),
    );
    assert!(libraries.lines().all(|line| {
        ["vdso", "libc.so", "ld-linux"]
            .iter()
            .any(|name| line.contains(name))
    }));
}

#[test]
fn a_new_project_is_clean_and_is_never_written_over() {
    let folder = folder(&[]);
    stdout(folder.flan(&["new", "my gamé"]));
    assert_eq!(
        text(&folder.flan(&["check", "my gamé/main.flan"]).stderr),
        ""
    );
    stdout(folder.flan(&["fmt", "--check", "my gamé"]));
    folder.write("my gamé/main.flan", "; mine");
    assert!(!folder.flan(&["new", "my gamé"]).status.success());
    assert_eq!(folder.read("my gamé/main.flan"), "; mine");
}

#[test]
fn a_failing_test_does_not_stop_the_others() {
    let source =
        "(deftest divides (let [n 0] (println (/ 1 n))))\n(deftest adds (assert (= 2 (+ 1 1))))";
    let folder = folder(&[("main.flan", source)]);
    let all = folder.flan(&["test", "main.flan"]);
    let said = text(&all.stdout) + &text(&all.stderr);
    assert_eq!(all.status.code(), Some(1), "{said}");
    assert!(
        said.contains("divides") && said.contains("1 passed") && said.contains("1 failed"),
        "{said}"
    );
    stdout(folder.flan(&["test", "main.flan", "adds"]));
    assert!(
        !folder
            .flan(&["test", "main.flan", "nothing"])
            .status
            .success()
    );
}

#[test]
fn a_test_cannot_end_the_run() {
    let source =
        "(import os \"core:os\") (deftest leaves (os/exit 0)) (deftest stays (assert true))";
    let output = folder(&[("main.flan", source)]).flan(&["test"]);
    assert_eq!(
        (output.status.code(), text(&output.stdout).lines().last()),
        (Some(1), Some("1 passed, 1 failed"))
    );
}

#[test]
fn formatting_keeps_comments_and_leaves_a_broken_file_alone() {
    let folder = folder(&[
        ("main.flan", "(defn main [] Unit ; why\n(println   1))"),
        ("broken/a.flan", "(defn  f ["),
    ]);
    assert!(
        !folder
            .flan(&["fmt", "--check", "main.flan"])
            .status
            .success()
    );
    stdout(folder.flan(&["fmt", "main.flan"]));
    assert!(folder.read("main.flan").contains("; why\n  (println"));
    stdout(folder.flan(&["fmt", "--check", "main.flan"]));
    assert!(!folder.flan(&["fmt", "broken"]).status.success());
    assert_eq!(folder.read("broken/a.flan"), "(defn  f [");
}

#[test]
fn expand_and_emit_show_the_program_at_each_stage() {
    let source = "(defmacro twice [x] `(+ ~x ~x))\n(defn main [] i32 (twice 21))";
    let folder = folder(&[("main.flan", source)]);
    assert!(stdout(folder.flan(&["expand", "main.flan", "main"])).contains("(+ 21 21)"));
    for (stage, piece) in [("mir", "main"), ("llvm", "define"), ("asm", "ret")] {
        assert!(
            stdout(folder.flan(&["emit", "main.flan", stage])).contains(piece),
            "{stage}"
        );
    }
}

#[test]
fn a_file_works_however_it_was_saved() {
    let main =
        "\u{feff}(import a \"a b/é.flan\")\r\n(defn main [] Unit\r\n\t(println (a/text))) ; end";
    let folder = folder(&[
        ("main.flan", main),
        (
            "a b/é.flan",
            "\u{feff}(defn text [] string\r\n\t\"one\r\ntwo\")",
        ),
    ]);
    for mode in &MODES {
        assert_eq!(run(&folder, mode), "one\ntwo\n");
    }
}

#[test]
fn input_past_a_limit_is_refused() {
    let deep = format!(
        "(defn main [] i32 {}0{})",
        "(- ".repeat(100_000),
        ")".repeat(100_000)
    );
    let endless = "(defmacro spin [] (while (> 2 1)) `0)\n(defn main [] i32 (spin))";
    let growing = "(defmacro grow [x] `(grow (+ ~x ~x)))\n(defn main [] i32 (grow 1))";
    let printing = "(defmacro talk [] (println 1) `0)\n(defn main [] i32 (talk))";
    for source in [&deep, endless, growing, printing] {
        let output = folder(&[("main.flan", source)]).flan(&["check", "--json", "main.flan"]);
        assert_eq!(
            (output.status.code(), text(&output.stdout).lines().count()),
            (Some(1), 1),
            "{:.80}",
            source
        );
    }
}
