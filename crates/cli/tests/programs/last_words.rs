//! What a release build says as it dies.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Output, Stdio};

use flan_harness::Folder;

use crate::{folder, stdout, text};

const MODES: [&[&str]; 6] = [
    &["-O0"],
    &["-O1"],
    &["-O2"],
    &["-O3"],
    &["--x86"],
    &["--debug"],
];

const ILLEGAL_INSTRUCTION: i32 = 4;
const ABORTED: i32 = 6;
const MEMORY_FAULT: i32 = 11;

/// C that goes wrong in each way. `opaque` hides a value from the optimiser.
const HELPER: &str = r#"#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

long opaque(long n) { return n; }
void trap(void) { __builtin_trap(); }
void call_nothing(void) { ((void (*)(void))opaque(0))(); }

/* With a second thread, `free` holds its arena's lock when it finds the mistake. */
static void *idle(void *_) { return _; }
void free_twice(void) {
    pthread_t thread;
    pthread_create(&thread, 0, idle, 0);
    pthread_join(thread, 0);
    void *volatile block = malloc(4000), *volatile after = malloc(4000);
    free(block);
    free(block);
    free(after);
}

static pthread_barrier_t locked;
static void *hold(void *_) {
    flockfile(stdout);
    pthread_barrier_wait(&locked);
    for (;;) pause();
}
void lose_stdout(void) {
    pthread_t thread;
    pthread_barrier_init(&locked, 0, 2);
    pthread_create(&thread, 0, hold, 0);
    pthread_barrier_wait(&locked);
}

/* The frame that `rbp` leads to is nowhere. */
__asm__(".text; .globl smash; smash: .cfi_startproc; .cfi_def_cfa rbp, 16;"
        "movabs $0x7ffffffff000, %rbp; ud2; .cfi_endproc");

static void *call(void *f) { ((void (*)(void))f)(); return 0; }
void on_c_thread(void (*f)(void)) {
    pthread_t thread;
    pthread_create(&thread, 0, call, f);
    pthread_join(thread, 0);
}
"#;

/// It follows each program, so that it moves none of its lines.
const SHARED: &str = r#"
(link "helper.c")
(extern opaque "opaque" [n i64] i64)
(extern wild "opaque" [n i64] (Ptr i64))
(defn down [n i64] i64 (opaque (down (+ n 1))))
"#;

fn project(source: &str) -> Folder {
    let source = format!("{source}{SHARED}");
    folder(&[("main.flan", &source), ("helper.c", HELPER)])
}

fn run(folder: &Folder, mode: &[&str]) -> Output {
    folder.command(folder.build(mode)).output().unwrap()
}

/// The lines of stderr, without the frames of C, which depend on its library, or the counts, which depend on inlining.
fn report(output: &Output) -> Vec<String> {
    let is_c = |line: &str| line.contains("(libc.so") || line.starts_with("  in C (");
    text(&output.stderr)
        .lines()
        .filter(|line| !is_c(line) && !line.ends_with(" more"))
        .map(|line| line.trim().to_string())
        .collect()
}

/// Checks that in every mode the program prints `before`, gives this report, and dies of `signal`.
#[track_caller]
fn dies(source: &str, signal: i32, expected: &[&str]) {
    let folder = project(source);
    for mode in MODES {
        let output = run(&folder, mode);
        assert_eq!(report(&output), expected, "{mode:?}");
        assert_eq!(text(&output.stdout), "before\n", "{mode:?}");
        assert_eq!(output.status.signal(), Some(signal), "{mode:?}");
    }
}

/// Checks that in every mode the program overflows in `down`, which was called from this frame.
#[track_caller]
fn overflows(source: &str, caller: &str) {
    let folder = project(source);
    for mode in MODES {
        let output = run(&folder, mode);
        let all = text(&output.stderr);
        let lines = report(&output);
        assert_eq!(lines[0], "fatal error: stack overflow", "{mode:?}: {all}");
        assert!(all.contains("in down (main.flan:"), "{mode:?}: {all}");
        assert!(lines.contains(&caller.into()), "{mode:?}: {all}");
        assert!(all.contains(" more\n"), "{mode:?}: {all}");
        assert!(all.lines().count() < 60, "{mode:?}: {all}");
        assert_eq!(text(&output.stdout), "before\n", "{mode:?}");
        assert_eq!(output.status.signal(), Some(MEMORY_FAULT), "{mode:?}");
    }
}

const WILD_READ: &str = r#"(defn peek [p (Ptr i64)] i64
  (deref
    p))
(defn look [] i64 (+ 1 (peek (wild 8))))
(defn main [] Unit
  (println "before")
  (println (look)))"#;

const WILD_READ_REPORT: [&str; 4] = [
    "fatal error: memory fault at address 0x8",
    "in peek (main.flan:2:3)",
    "in look (main.flan:4:24)",
    "in main (main.flan:7:12)",
];

#[test]
fn a_fault_shows_each_call_though_it_was_inlined() {
    dies(WILD_READ, MEMORY_FAULT, &WILD_READ_REPORT);
}

#[test]
fn a_stripped_program_says_as_much_and_flushes_to_a_file() {
    let folder = project(WILD_READ);
    let program = folder.build(&[]);
    stdout(Command::new("strip").arg(&program).output().unwrap());
    let file = std::fs::File::create(folder.path("out")).unwrap();
    let output = folder.command(program).stdout(file).output().unwrap();
    assert_eq!(report(&output), WILD_READ_REPORT);
    assert_eq!(folder.read("out"), "before\n");
}

#[test]
fn an_unhandled_error_shows_which_of_several_calls_failed() {
    let folder = project(
        r#"(import grid "grid.flan")
(defn main [] Unit
  (println "before")
  (println (grid/cell (opaque 1)))
  (println (grid/cell (opaque 7)))
  (println (grid/cell (opaque 2))))"#,
    );
    let grid = "(defvar cells [4 i64])\n(defn cell [i i64] i64 (at cells i))";
    folder.write("grid.flan", grid);
    for mode in MODES {
        let output = run(&folder, mode);
        let expected = [
            "grid.flan:2:24: unhandled error: (IndexOutOfBounds {:index 7 :length 4})",
            "in index-failed (library)",
            "in cell (grid.flan:2:24)",
            "in main (main.flan:5:12)",
        ];
        assert_eq!(report(&output), expected, "{mode:?}");
        assert_eq!(text(&output.stdout), "before\n0\n", "{mode:?}");
        assert_eq!(output.status.code(), Some(70), "{mode:?}");
    }
}

#[test]
fn only_the_library_function_that_the_user_called_is_shown() {
    dies(
        r#"(defn main [] Unit
  (println "before")
  (let [xs [3 (opaque 1) 2]]
    (sort-by xs (fn [a i64 b i64] bool (< (opaque (deref (wild 8))) b)))
    (println xs)))"#,
        MEMORY_FAULT,
        &[
            "fatal error: memory fault at address 0x8",
            "in main.1 (main.flan:4:51)",
            "in sort-by (library)",
            "in main (main.flan:4:5)",
        ],
    );
}

#[test]
fn a_handler_is_traced_through_the_code_that_runs_only_after_an_error() {
    dies(
        r#"(defn main [] Unit
  (println "before")
  (handler-bind [(DivideByZero [e] (println (deref (wild 8))))]
    (println (/ 1 (opaque 0)))))"#,
        MEMORY_FAULT,
        &[
            "fatal error: memory fault at address 0x8",
            "in main.1 (main.flan:3:45)",
            "in divide-failed (library)",
            "in main (main.flan:4:14)",
        ],
    );
}

#[test]
fn a_callback_is_traced_through_the_frames_of_c() {
    let source = r#"(extern qsort "qsort" [items (Ptr i64) count u64 size u64 by (CFn [(Ptr i64) (Ptr i64)] i32)] Unit)
(defn compare [a (Ptr i64) b (Ptr i64)] i32 (i32 (deref (wild 8))))
(defn main [] Unit
  (println "before")
  (let [xs [5 4 3 2 1]] (qsort (addr (at xs 0)) 5 8 compare)))"#;
    let expected = [
        "fatal error: memory fault at address 0x8",
        "in compare (main.flan:2:50)",
        "in main (main.flan:5:25)",
    ];
    dies(source, MEMORY_FAULT, &expected);
    let all = text(&run(&project(source), &[]).stderr);
    assert!(all.contains("in qsort_r (libc.so.6)\n"), "{all}");
}

/// A program whose `main` calls this C function at 4:3.
fn calling(function: &str) -> String {
    format!(
        "(extern fail \"{function}\" [] Unit)\n(defn main [] Unit\n  (println \"before\")\n  (fail)\n  (println 0))"
    )
}

#[test]
fn a_fault_in_c_is_traced_to_its_caller() {
    let caller = "in main (main.flan:4:3)";
    let reason = "fatal error: illegal instruction";
    dies(&calling("trap"), ILLEGAL_INSTRUCTION, &[reason, caller]);
    let reason = "fatal error: memory fault at address 0x0";
    dies(&calling("call_nothing"), MEMORY_FAULT, &[reason, caller]);
}

#[test]
fn an_abort_inside_malloc_is_reported() {
    let expected = [
        "double free or corruption (!prev)",
        "fatal error: aborted",
        "in main (main.flan:4:3)",
    ];
    dies(&calling("free_twice"), ABORTED, &expected);
}

#[test]
fn a_smashed_stack_cuts_the_report_short_and_changes_no_signal() {
    let expected = [
        "fatal error: illegal instruction",
        "... the rest of the stack cannot be read",
    ];
    dies(&calling("smash"), ILLEGAL_INSTRUCTION, &expected);
}

#[test]
fn stdout_is_flushed_though_another_thread_keeps_its_lock() {
    let folder = project(
        r#"(extern lose-stdout "lose_stdout" [] Unit)
(defn main [] i32 (println "before") (lose-stdout) (i32 (deref (wild 8))))"#,
    );
    let output = run(&folder, &[]);
    assert_eq!(report(&output)[1], "in main (main.flan:2:57)");
    assert_eq!(text(&output.stdout), "before\n");
    assert_eq!(output.status.signal(), Some(MEMORY_FAULT));
}

#[test]
fn a_pipe_that_is_full_or_closed_loses_only_stdout() {
    let folder = project(
        r#"(extern fcntl "fcntl" [descriptor i32 command i32 &] i32)
(extern write "write" [descriptor i32 text cstring size u64] i64)
(defn main [args [string]] i32
  (dotimes [_ (if (= (len args) 0) 0 (fcntl 1 1032))] (write 1 "x" 1)) ; As many as the pipe holds.
  (println "before")
  (i32 (deref (wild 8))))"#,
    );
    let program = folder.build(&[]);
    for is_full in [true, false] {
        let (reader, writer) = std::io::pipe().unwrap();
        let _kept = is_full.then_some(reader);
        let mut command = folder.command(&program);
        command.args(is_full.then_some("fill")).stdout(writer);
        let output = command.stderr(Stdio::piped()).output().unwrap();
        assert_eq!(report(&output)[1], "in main (main.flan:6:8)");
        assert_eq!(output.status.signal(), Some(MEMORY_FAULT));
    }
}

#[test]
fn an_overflow_is_folded_and_shows_who_began_it() {
    let source = "(defn main [] Unit (println \"before\") (println (down 0)))";
    overflows(source, "in main (main.flan:1:48)");
}

#[test]
fn an_overflow_by_large_frames_is_one_too() {
    let folder = project(
        r#"(extern use-all "opaque" [p (Ptr u8)] i64)
(defn wide [] i64 (let [bytes (zeroed [100000 u8])] (+ (use-all (addr (at bytes 0))) (opaque (wide)))))
(defn main [] Unit (println (wide)))"#,
    );
    for mode in MODES {
        let lines = report(&run(&folder, mode));
        assert_eq!(lines[0], "fatal error: stack overflow", "{mode:?}");
        assert_eq!(lines[lines.len() - 1], "in main (main.flan:3:29)");
    }
}

#[test]
fn a_long_chain_of_different_calls_keeps_both_its_ends() {
    let mut source = String::from("(defn main [] Unit (println (f0)))\n");
    for n in 0..100 {
        source += &format!("(defn f{n} [] i64 (opaque (f{})))\n", n + 1);
    }
    source += "(defn f100 [] i64 (deref (wild 8)))";
    let all = text(&run(&project(&source), &["-O0"]).stderr);
    let lines: Vec<&str> = all.lines().collect();
    assert_eq!(lines[1], "  in f100 (main.flan:102:19)");
    assert_eq!(lines[lines.len() - 1], "  in main (main.flan:1:29)");
    let shown = lines.iter().filter(|line| line.contains("in f")).count();
    assert!(shown < 50, "{all}");
    assert!(all.contains(&format!("... {} more", 101 - shown)), "{all}");
}

#[test]
fn a_spawned_thread_reports_its_overflow() {
    overflows(
        r#"(import thread "core:thread")
(defn work [] i64 (+ 1 (down 0)))
(defn main [] Unit (println "before") (thread/join (thread/spawn work)))"#,
        "in work (main.flan:2:24)",
    );
}

#[test]
fn a_thread_of_c_reports_its_overflow() {
    overflows(
        r#"(extern on-c-thread "on_c_thread" [f (CFn [] Unit)] Unit)
(defn work [] Unit (println (down 0)))
(defn main [] Unit (println "before") (on-c-thread work))"#,
        "in work (main.flan:2:29)",
    );
}

#[test]
fn workers_that_all_overflow_make_one_report() {
    let source = r#"(import thread "core:thread")
(defn main [] Unit
  (println "before")
  (thread/parallel-for [i 64] (println (down i))))"#;
    overflows(source, "in main.1 (main.flan:4:40)");
    let all = text(&run(&project(source), &[]).stderr);
    assert_eq!(all.matches("fatal error").count(), 1, "{all}");
}

#[test]
fn main_does_not_end_the_program_during_a_report() {
    let folder = project(
        r#"(extern lose-stdout "lose_stdout" [] Unit)
(extern get-timer "getitimer" [which i32 timer (Ptr [4 i64])] i32)
(extern start "pthread_create" [id (Ptr u64) attributes (Ptr u8) f (CFn [] i64) argument (Ptr u8)] i32)
(defn work [] i64 (deref (wild 8)))
(defn main [] Unit
  (lose-stdout)
  (let [id (u64 0) timer (zeroed [4 i64])]
    (start (addr id) nil work nil)
    ;; The report sets an alarm as it starts to wait for stdout.
    (while (= timer (zeroed [4 i64])) (get-timer 0 (addr timer)))))"#,
    );
    let output = run(&folder, &[]);
    assert_eq!(report(&output)[1], "in work (main.flan:4:19)");
    assert_eq!(output.status.signal(), Some(MEMORY_FAULT));
}

#[test]
fn a_program_keeps_its_own_signal_handlers() {
    dies(
        r#"(import os "core:os")
(defn ring [] Unit (println "before"))
(defn main [] Unit
  (os/set-handler :alarm (os/Handler.Call ring))
  (os/raise :alarm)
  (println (deref (wild 8))))"#,
        MEMORY_FAULT,
        &[
            "fatal error: memory fault at address 0x8",
            "in main (main.flan:6:12)",
        ],
    );
}
