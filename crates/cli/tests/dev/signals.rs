//! Which signals reach the program, and how often.

use std::os::unix::process::CommandExt;
use std::process::Command;

use flan_harness::Running;
use rustix::process::Signal;

use crate::pty::{CTRL_C, CTRL_D, Dev};
use crate::{GREETER, eventually, folder, is_gone, signal};

/// Counts in C, since two arrivals close together may run a Flan handler only once.
const COUNTER: &str = r#"(import os "core:os")
(link "count.c")
(extern start-counting "start_counting" [] Unit)
(extern counted "counted" [] i32)
(defn report [] Unit (println "counted" (counted)))
(defn main [] i32
  (start-counting)
  (println "ready")
  (while-let [(Some line) (os/read-line)]
    (when (= line "fail") (error (AssertionFailed "asked to")))
    (report))
  5)
"#;

const COUNT_C: &str = r#"#include <signal.h>
#include <unistd.h>
static _Atomic int count;
static void note(int number) { count++; write(1, "interrupted\n", 12); }
void start_counting(void) { signal(SIGINT, note); }
int counted(void) { return count; }
"#;

fn counter() -> Dev {
    let folder = folder(COUNTER);
    folder.write("count.c", COUNT_C);
    let mut dev = Dev::start_in(folder, &["--no-repl"], "xterm");
    dev.expect("ready");
    dev
}

#[test]
fn without_the_repl_each_ctrl_c_reaches_the_program_once() {
    let mut dev = counter();
    for count in 1..=3 {
        dev.type_ahead(CTRL_C);
        dev.expect("interrupted");
        // By the time that it reports a later save, `flan dev` has dealt with the signal.
        dev.edit("(println \"counted\"", "(println \"counted\" \"\"");
        dev.expect("installed `report`");
        dev.type_ahead("\n");
        dev.expect("counted");
        assert_eq!(dev.expect("\n").trim(), count.to_string());
    }
    dev.type_ahead(CTRL_D);
    assert_eq!(dev.finish().code(), Some(5));
}

#[test]
fn an_interrupt_that_is_sent_to_flan_dev_alone_is_passed_on() {
    let mut dev = counter();
    signal(dev.child.id(), Signal::INT);
    dev.expect("interrupted");
    dev.finish();
}

#[test]
fn ctrl_c_ends_a_stopped_program_though_it_has_a_handler() {
    let mut dev = counter();
    dev.type_ahead("fail\n");
    dev.expect("waits for an editor");
    dev.type_ahead(CTRL_C);
    assert!(!dev.finish().success());
}

const ENDINGS: [Signal; 5] = [
    Signal::HUP,
    Signal::INT,
    Signal::QUIT,
    Signal::PIPE,
    Signal::TERM,
];

const ECHO: &str = r#"(import os "core:os")
(extern getpid "getpid" [] i32)
(defn main [] i32
  (println (getpid))
  (while-let [(Some line) (os/read-line)]
    (println line))
  5)
"#;

fn ignoring<'a>(command: &'a mut Command, signals: &'static [Signal]) -> &'a mut Command {
    let ignore = move || {
        for signal in signals {
            // SAFETY: it installs no handler.
            unsafe { libc::signal(signal.as_raw(), libc::SIG_IGN) };
        }
        Ok(())
    };
    // SAFETY: it only makes system calls, which is safe between `fork` and `exec`.
    unsafe { command.pre_exec(ignore) }
}

fn is_ignored(pid: u32, signal: Signal) -> bool {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let mask = u64::from_str_radix(mask.unwrap().trim(), 16).unwrap();
    mask & (1 << (signal.as_raw() - 1)) != 0
}

const WAYS_TO_RUN: [&[&str]; 3] = [
    &["dev", "main.flan"],
    &["run", "main.flan", "--x86"],
    &["run", "main.flan", "--dev"],
];

#[test]
fn a_signal_that_was_inherited_as_ignored_stays_ignored() {
    let folder = folder(ECHO);
    for arguments in WAYS_TO_RUN {
        let mut flan = Running::start(ignoring(folder.command("flan").args(arguments), &ENDINGS));
        let program = flan.line().parse().unwrap();
        for pid in [flan.pid(), program] {
            for ending in ENDINGS {
                assert!(is_ignored(pid, ending), "{arguments:?}: {ending:?}");
                signal(pid, ending);
            }
        }
        drop(flan.child.stdin.take());
        assert_eq!(flan.child.wait().unwrap().code(), Some(5), "{arguments:?}");
    }
}

#[test]
fn the_program_ignores_only_what_was_inherited_so() {
    let folder = folder(ECHO);
    for arguments in WAYS_TO_RUN {
        let mut command = folder.command("flan");
        let mut flan = Running::start(ignoring(command.args(arguments), &[Signal::CHILD]));
        let program = flan.line().parse().unwrap();
        assert!(is_ignored(program, Signal::CHILD), "{arguments:?}");
        assert!(!is_ignored(program, Signal::PIPE), "{arguments:?}");
        drop(flan.child.stdin.take());
        assert_eq!(flan.child.wait().unwrap().code(), Some(5), "{arguments:?}");
    }
}

#[test]
fn a_program_that_ignores_sigterm_does_not_outlive_a_killed_flan_dev() {
    let source = GREETER.replace("(let [last", "(println (getpid)) (let [last");
    let folder = folder(&format!("(extern getpid \"getpid\" [] i32)\n{source}"));
    let mut command = folder.command("flan");
    let flan = Running::start(ignoring(
        command.args(["dev", "main.flan"]),
        &[Signal::TERM],
    ));
    let program = flan.line().parse().unwrap();
    drop(flan);
    eventually("the program ended", || is_gone(program));
}
