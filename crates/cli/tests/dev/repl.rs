//! Editing, evaluating, watching and rerunning.

use crate::GREETER;
use crate::pty::{CTRL_C, CTRL_D, Dev, UP};

#[test]
fn forms_span_lines_and_names_are_completed() {
    let mut dev = Dev::start(GREETER);
    dev.expect("says hello");
    dev.ask("(+ 1 ; not closed )\r(len \"(\")\r40)", "=> 42");
    dev.ask("(greeti\t)", "=> \"hello\"");
    dev.ask("(time/slee\t 0) (+ 2 3)", "=> 5");
    dev.ask(":hel\t", "list the restarts");
    dev.ask("(defn greeting [] string\r\"typed\")", "says typed");
    dev.ask("(+ 1 2))", "error: there is a bracket that closes nothing");
    dev.ask(":nonsense", "error: `:nonsense` is no command");
    dev.ask(&format!("(dropped{CTRL_C}(+ 3 4)"), "=> 7");
}

#[test]
fn history_outlives_the_command() {
    let mut dev = Dev::start(GREETER);
    dev.ask("(inc (.health player)) (.health player)", "=> 8");
    dev.ask(UP, "=> 9");
    dev.press(CTRL_D);
    assert!(dev.finish().success());
    let folder = crate::folder(GREETER);
    folder.write("state/flan/history", &dev.folder.read("state/flan/history"));
    Dev::start_in(folder, &[], "xterm").ask(UP, "=> 8");
}

#[test]
fn ctrl_c_cancels_an_evaluation_that_never_ends() {
    let mut dev = Dev::start(GREETER);
    dev.ask(
        "(println (* 111 3)) (time/sleep 0) (while true (inc frames))",
        "333\n",
    );
    dev.press(CTRL_C);
    dev.expect("error: ");
    dev.edit("hello", "still here");
    dev.expect("says still here");
}

#[test]
fn a_watch_follows_its_value() {
    let mut dev = Dev::start(GREETER);
    dev.ask(":watch (.health player)", "watch (.health player) = 7");
    dev.ask("(set (.health player) 3)", "watch (.health player) = 3");
    dev.ask(":reset player", "watch (.health player) = 7");
    dev.ask(":unwatch frames", "error: `frames` is not being watched");
    dev.ask(
        ":unwatch\r:unwatch (.health player)",
        "is not being watched",
    );
}

#[test]
fn a_parked_program_is_rerun_with_its_globals_or_without() {
    let source = "(defvar runs i64)
(defn main [args [string]] i32 (inc runs) (println \"run\" runs (at args 0)) 3)";
    let mut dev = Dev::start_in(crate::folder(source), &["--", "-v"], "xterm");
    dev.expect("run 1 -v\n");
    dev.expect("parked: `main` returned 3");
    dev.expect("park> ");
    for (command, output) in [(":rerun", "run 2 -v\n"), (":reset", "run 1 -v\n")] {
        dev.ask(command, output);
        dev.expect("parked: ");
    }
    dev.press(":quit\r");
    assert_eq!(dev.finish().code(), Some(3));
}

#[test]
fn a_dumb_terminal_has_the_repl_without_escape_codes() {
    let mut dev = Dev::start_in(crate::folder(GREETER), &[], "dumb");
    dev.type_ahead("(+ 40\n2)\n");
    assert!(!dev.expect("=> 42").contains('\x1b'));
    dev.type_ahead(CTRL_C);
    dev.expect("0: continue");
    dev.type_ahead(CTRL_C);
    assert!(dev.finish().success());
}

#[test]
fn a_line_is_answered_though_prints_were_waiting_when_it_ended() {
    let mut dev = Dev::start(
        "(import time \"core:time\") (defn main [] Unit (while true (println \"tick\") (time/sleep 4)))",
    );
    for n in 0..3 {
        // The editor takes no print while it has keys, and typing at the start of a line keeps it busy.
        dev.ask(
            &format!("(+ 1000 {n})\x01{}", " ".repeat(1000)),
            &format!("=> {}", 1000 + n),
        );
    }
}
