//! Operating-system signals.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use flan_harness::Running;

use crate::{MODES, folder};

fn send(pid: u32, signal: i32) {
    // SAFETY: the process is this test's own child, which has not been waited for.
    unsafe { libc::kill(pid as i32, signal) };
}

/// The handler and `main` both allocate and print, and the handler checks that it is never entered twice.
const STORM: &str = r#"(import os "core:os")
(defvar seen (Vec i64))
(defvar inside bool)
(defn on-signal [] Unit
  (assert (not inside))
  (set inside true)
  (dotimes [i 20] (push seen i))
  (println "handled")
  (set inside false))
(defn main [] Unit
  (os/set-handler :user1 (os/Handler.Call on-signal))
  (os/set-handler :user2 (os/Handler.Call on-signal))
  (println "ready")
  (while (< (len seen) 4000)
    (let [table (zeroed (Map i64 i64)) total (i64 0)]
      (dotimes [i 1000] (put table i i))
      (for [_ value table] (update total + value))
      (println "total" total)
      (free table)))
  (os/block [:user1 :user2])
  (println "done"))"#;

#[test]
fn a_storm_of_signals_corrupts_nothing() {
    for mode in MODES {
        let folder = folder(&[("main.flan", STORM)]);
        let program = Running::start(&mut folder.command(folder.build(mode)));
        program.await_line("ready");
        let pid = program.pid();
        let is_over = AtomicBool::new(false);
        let odd_line = std::thread::scope(|scope| {
            scope.spawn(|| {
                for signal in [libc::SIGUSR1, libc::SIGUSR2]
                    .into_iter()
                    .cycle()
                    .take(3_000_000)
                {
                    if is_over.load(Ordering::Relaxed) {
                        break;
                    }
                    send(pid, signal);
                    std::thread::sleep(Duration::from_micros(5));
                }
            });
            let usual = ["total 499500", "handled"];
            let line = program.line_where(|line| !usual.contains(&line));
            is_over.store(true, Ordering::Relaxed);
            line
        });
        assert_eq!(odd_line, "done", "{mode:?}");
    }
}

#[test]
fn a_handler_runs_while_the_program_waits_at_a_frame_boundary() {
    let source = r#"(import os "core:os") (import agent "core:agent")
        (defn on-signal [] Unit (println "handled") (os/exit 0))
        (defn main [] Unit (os/set-handler :user1 (os/Handler.Call on-signal)) (println "ready") (agent/wait 1000000))"#;
    for mode in MODES {
        let folder = folder(&[("main.flan", source)]);
        let program = Running::start(&mut folder.command(folder.build(mode)));
        program.await_line("ready");
        send(program.pid(), libc::SIGUSR1);
        assert_eq!(program.line(), "handled");
    }
}

#[test]
fn a_handler_runs_while_the_program_waits_for_a_thread() {
    let source = r#"(import os "core:os") (import thread "core:thread") (defvar news (thread/Channel i64))
        (defn on-signal [] Unit (thread/send news 7))
        (defn main [] Unit
          (os/set-handler :user1 (os/Handler.Call on-signal))
          (let [listener (thread/spawn (fn [] (Option i64) (println "ready") (thread/receive news)))]
            (println (thread/join listener))))"#;
    for mode in MODES {
        let folder = folder(&[("main.flan", source)]);
        let program = Running::start(&mut folder.command(folder.build(mode)));
        program.await_line("ready");
        send(program.pid(), libc::SIGUSR1);
        assert_eq!(program.line(), "(Some 7)");
    }
}
