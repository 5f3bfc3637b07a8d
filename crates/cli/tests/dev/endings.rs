//! However it ends, nothing is left behind.

use rustix::process::Signal;

use crate::pty::{CTRL_C, Dev};
use crate::{GREETER, eventually, is_gone, signal};

#[test]
fn a_second_ctrl_c_quits() {
    let mut dev = Dev::start(GREETER);
    dev.expect("says hello");
    dev.press(CTRL_C);
    dev.expect("stop> ");
    dev.press(CTRL_C);
    assert!(dev.finish().success());
}

#[test]
fn two_at_once_quit_a_program_that_floods_the_terminal() {
    let mut dev = Dev::start("(defn main [] Unit (while true (println \"flood\")))");
    dev.expect("flan> ");
    dev.press(&CTRL_C.repeat(2));
    assert!(dev.finish().success());
}

#[test]
fn a_program_that_cannot_be_paused_is_still_ended() {
    let mut dev = Dev::start(GREETER);
    dev.expect("flan> ");
    signal(dev.program, Signal::STOP);
    dev.press(CTRL_C);
    dev.expect("again to quit");
    dev.press(CTRL_C);
    assert!(dev.finish().success());
}

#[test]
fn the_program_exits_under_a_half_typed_line() {
    let mut dev = Dev::start(&format!("(import os \"core:os\")\n{GREETER}"));
    dev.press("(half typed");
    dev.expect("typed");
    dev.edit("\"hello\"", "(println \"last words\") (os/exit 9)");
    dev.expect("last words\n");
    dev.expect("the program has ended with status 9");
    assert_eq!(dev.finish().code(), Some(9));
}

#[test]
fn either_process_is_sent_a_signal() {
    for (is_for_program, sent) in [
        (true, Signal::KILL),
        (false, Signal::TERM),
        (false, Signal::HUP),
    ] {
        let mut dev = Dev::start(GREETER);
        dev.expect("flan> ");
        signal(
            if is_for_program {
                dev.program
            } else {
                dev.child.id()
            },
            sent,
        );
        assert_eq!(dev.finish().code(), Some(128 + sent.as_raw()));
    }
}

#[test]
fn the_program_does_not_outlive_a_killed_flan_dev() {
    let mut dev = Dev::start(GREETER);
    dev.expect("says hello");
    dev.child.kill().unwrap();
    eventually("the program ended", || is_gone(dev.program));
    assert!(dev.leftovers().is_empty());
}
