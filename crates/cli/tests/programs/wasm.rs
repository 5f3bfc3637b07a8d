//! What is particular to `--target wasm32-wasi`. The portable programs run there with the other cases.

use crate::{folder, run, stdout, text};

pub const TARGET: &[&str] = &["--target", "wasm32-wasi"];

#[test]
fn a_module_has_arguments_files_and_a_clock() {
    let source = r#"(import os "core:os") (import time "core:time")
        (defn main [args [string]] Unit
          (let [start (time/now)]
            (time/sleep 20)
            (os/make-directory "out")
            (os/write-file "out/é.txt" (at args 1))
            (println args (>= (- (time/now) start) 0.02) (os/list-directory "out") (os/read-file "out/é.txt") (os/read-line))
            (println (handler-case (os/read-file "none") (os/FileError [c] (.reason c))))))"#;
    let folder = folder(&[("main.flan", source)]);
    let printed =
        stdout(folder.flan(&[&["run", "main.flan"], TARGET, &["--", "-v", "b c"]].concat()));
    assert_eq!(
        printed,
        "[\"-v\" \"b c\"] true [\"é.txt\"] b c None\nNo such file or directory\n"
    );
    stdout(folder.flan(&[&["build", "main.flan"], TARGET].concat()));
    assert!(
        std::fs::read(folder.path("main.wasm"))
            .unwrap()
            .starts_with(b"\0asm")
    );
}

#[test]
fn a_linked_c_file_is_compiled_for_it() {
    let c = "typedef struct { float x, y; } V; typedef struct { int n; } One;
             V scale(V v, One by, float (*then)(V)) { v.x *= by.n; v.y = then(v); return v; }";
    let source = r#"(link "v.c") (defstruct V [x f32 y f32]) (defstruct One [n i32])
        (extern scale "scale" [v V by One then (CFn [V] f32)] V)
        (defn sum [v V] f32 (+ (.x v) (.y v)))
        (defn main [] Unit (println (scale (V 1 2) (One 3) sum)))"#;
    assert_eq!(
        run(&folder(&[("main.flan", source), ("v.c", c)]), TARGET),
        "(V {:x 3.0 :y 5.0})\n"
    );
}

#[test]
fn parallel_for_runs_in_order() {
    let source = r#"(import thread "core:thread") (defvar lock thread/Mutex) (defvar seen (thread/Channel i64))
        (defn main [] Unit
          (thread/parallel-for [i 3] (thread/with-lock lock (thread/send seen i)))
          (println (thread/receive seen) (thread/receive seen) (thread/receive seen)))"#;
    assert_eq!(
        run(&folder(&[("main.flan", source)]), TARGET),
        "(Some 0) (Some 1) (Some 2)\n"
    );
}

#[test]
fn what_cannot_work_is_refused_by_name() {
    let refused = [
        (
            r#"(import os "core:os")"#,
            "(os/raise :user1)",
            "`os/raise` needs signals",
        ),
        (
            r#"(import rl "vendor:raylib")"#,
            "(rl/begin-drawing)",
            "`vendor:raylib` is native code",
        ),
        (
            r#"(import thread "core:thread")"#,
            "(thread/spawn (fn [] Unit ()))",
            "`thread/spawn` needs threads",
        ),
        (r#"(link "z")"#, "()", "`z` is native code"),
        (r#"(extern fork "fork" [] i32)"#, "(fork)", "named `fork`"),
        (
            r#"(extern atol "atol" [s cstring] i64)"#,
            "(println (atol (at args 0)))",
            "C's `atol` has other types",
        ),
        (
            r#"(extern size "strlen" [s cstring] i64)"#,
            "(println (size \"a\"))",
            "C's `strlen` has other types",
        ),
        (
            r#"(defstruct S [p (Ptr u8)]) (extern f "f" [s (Ptr S)] Unit)"#,
            "(f nil)",
            "`f` shares `S` with C",
        ),
    ];
    for (definitions, body, message) in refused {
        let folder = folder(&[(
            "main.flan",
            &format!("{definitions}\n(defn main [args [string]] Unit (len args) {body})"),
        )]);
        let output = folder.flan(&[&["build", "main.flan"], TARGET].concat());
        let complaint = text(&output.stderr);
        assert!(
            output.status.code() == Some(1) && complaint.contains(message),
            "{complaint}"
        );
        assert!(complaint.contains("main.flan:"), "{complaint}");
    }
}
