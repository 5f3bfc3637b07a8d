//! What C may do to a thread.

use std::io::Write;

use flan_harness::Rig;
use serde_json::json;

use super::{await_stop, threaded, with_c};
use crate::names;

fn press_enter(rig: &mut Rig) {
    rig.program
        .child
        .stdin
        .as_mut()
        .unwrap()
        .write_all(b"\n")
        .unwrap();
}

#[test]
fn a_fault_inside_malloc_is_a_stop_that_can_be_left() {
    let mut rig = threaded(
        r#"(extern malloc "malloc" [size u64] (Ptr u8)) (extern c-free "free" [block (Ptr u8)] Unit)
           (defvar twice bool true)
           (defn main [] Unit
             (let [a (malloc 4096) b (malloc 4096)] (c-free a) (when twice (c-free a)) (c-free b))
             (println "through"))"#,
    );
    assert_eq!(await_stop(&mut rig)["reason"], "fault");
    assert_eq!(
        rig.eval("(set twice false) (len (mem/new-slice 5000 0))"),
        "5000"
    );
    rig.client.request("flan/rerun", json!({}));
    assert_eq!(rig.program.line(), "through");
}

#[test]
fn a_callback_may_be_left_by_longjmp() {
    let c = "#include <setjmp.h>\nstatic __thread jmp_buf *top;
        void fail(void) { longjmp(*top, 1); }
        void repeat(void (*f)(void)) { for (volatile int i = 0; i < 3; i++) { jmp_buf b; top = &b; if (!setjmp(b)) f(); } }";
    let mut rig = with_c(
        c,
        r#"(extern fail "fail" [] Unit) (extern repeat "repeat" [f (CFn [] Unit)] Unit)
           (defvar calls i64) (defvar last i64 -1)
           (defn body [] Unit (inc calls) (assert (!= last 0)) (fail))
           (defn work [] Unit (while true (repeat body) (time/sleep 1)))
           (defn main [] Unit (thread/spawn work) (while true (repeat body) (time/sleep 1)))"#,
    );
    rig.await_value("(> calls 100)", "true");
    rig.install(&[("(inc calls)", "(update calls + 2)")]);
    rig.eval("(set last 0)");
    let stop = await_stop(&mut rig);
    assert_eq!(stop["frames"].as_array().unwrap().len(), 2, "{stop}");
}

#[test]
fn code_that_a_fiber_will_return_to_stays_loaded() {
    let c = "#include <ucontext.h>\nstatic ucontext_t home, fiber; static char stack[1 << 20];
        void make(void (*f)(void)) { getcontext(&fiber); fiber.uc_stack.ss_sp = stack; fiber.uc_stack.ss_size = sizeof stack;
                                     fiber.uc_link = &home; makecontext(&fiber, f, 0); }
        void resume(void) { swapcontext(&home, &fiber); }
        void yield(void) { swapcontext(&fiber, &home); }";
    let mut rig = with_c(
        c,
        r#"(extern make "make" [f (CFn [] Unit)] Unit) (extern resume "resume" [] Unit) (extern yield "yield" [] Unit)
           (defn body [] Unit (yield) (os/read-line) (println "fiber 1"))
           (defn outer [] Unit (make body) (resume) (println "yielded") (os/read-line) (resume) (println "back 1"))
           (defn main [] Unit (while (some? (os/read-line)) (outer)))"#,
    );
    let save = |rig: &mut Rig, n: u32| {
        let report = rig.install(&[(&format!(" {n}\""), &format!(" {}\"", n + 1))]);
        rig.eval("1");
        report
    };
    save(&mut rig, 1);
    press_enter(&mut rig);
    assert_eq!(rig.program.line(), "yielded");
    assert_eq!(names(&save(&mut rig, 2)["stale"]), ["outer", "body"]);
    press_enter(&mut rig);
    save(&mut rig, 3);
    save(&mut rig, 4);
    press_enter(&mut rig);
    assert_eq!(
        [rig.program.line(), rig.program.line()],
        ["fiber 2", "back 2"]
    );
}

#[test]
fn an_error_ends_a_forked_child_and_not_its_parent() {
    let mut rig = threaded(
        r#"(extern fork "fork" [] i32) (extern waitpid "waitpid" [child i32 status (Ptr i32) options i32] i32)
           (defn churn [] Unit (while true (mem/delete (mem/new 1)) (mem/delete-slice (mem/new-slice 900 0))))
           (defn main [] Unit
             (thread/spawn churn)
             (dotimes [_ 20]
               (let [child (fork) status (i32 0)]
                 (when (= child 0) (time/sleep 1) (thread/parallel-for [_ 4] (mem/new 1)) (assert false))
                 (waitpid child (addr status) 0)
                 (assert (= (>> status 8) 70))))
             (println "reaped")
             (while true (time/sleep 1)))"#,
    );
    assert_eq!(rig.program.line(), "reaped");
    assert_eq!(rig.eval("(+ 1 2)"), "3");
}

#[test]
fn a_thread_in_fgets_holds_nothing_up() {
    let c = "#include <pthread.h>\n#include <stdio.h>
        static void *console(void *unused) { char line[99]; while (fgets(line, 99, stdin)); return 0; }
        void start(void) { pthread_t thread; pthread_create(&thread, 0, console, 0); }";
    let mut rig = with_c(
        c,
        r#"(extern start "start" [] Unit) (extern getchar "getchar" [] i32) (defstruct P [a i64]) (defvar p P)
           (defn main [] Unit (start) (thread/spawn (fn [] i32 (getchar))) (while true (time/sleep 1)))"#,
    );
    rig.install(&[("P [a", "P [b i64 a")]);
    rig.client.request("flan/rerun", json!({"reset": true}));
    assert_eq!(rig.eval("p"), "(P {:b 0 :a 0})");
}

#[test]
fn threads_that_come_and_go_leave_nothing_behind() {
    let mut rig = threaded(
        r#"(defn burst [] Unit (dotimes [i 2000] (thread/join (thread/spawn (fn [] string (format "{i}")))) (mem/free-temp)))
           (defn main [] Unit (while true (time/sleep 1)))"#,
    );
    rig.eval("(burst)");
    let before = flan_harness::resident_bytes(rig.program.pid());
    rig.eval("(dotimes [_ 8] (burst))");
    let growth = flan_harness::resident_bytes(rig.program.pid()).saturating_sub(before);
    // The heap gives pages back a few megabytes at a time.
    assert!(growth < 6 << 20, "it grew by {growth} bytes");
}
