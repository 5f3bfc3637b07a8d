//! Stops, frames and restarts.

use crate::GREETER;
use crate::pty::{CTRL_C, Dev};

const GAME: &str = r#"(import time "core:time")
(defvar frames i64)
(defvar cells [4 i64] [5 6 7 8])
(defn cell [index i64] i64
  (at cells index))
(defn update-world [] i64
  (restart-case (cell (/ frames 50)) (use-value [n i64] "Use this instead." n)))
(defn main [] Unit
  (let [total 0]
    (while true
      (inc frames)
      (set total (+ total (update-world)))
      (when (>= frames 200)
        (println "frame" frames "total" total))
      (time/sleep 1))))
"#;

#[test]
fn an_index_goes_out_of_bounds_and_is_mended_and_retried() {
    let mut dev = Dev::start(GAME);
    dev.expect("stopped: (IndexOutOfBounds {:index 4 :length 4})");
    dev.expect("* #0 cell at main.flan:5:3");
    dev.expect("1: retry-call");
    dev.expect("stop> ");
    dev.edit("(at cells index)", "(at cells (% index 4))");
    dev.expect("installed `cell`");
    // 49 frames of 5 and 50 each of 6, 7 and 8 make 1295.
    dev.ask("1", "frame 200 total 1300\n");
    dev.expect("frame 210 total 1350\n");
}

#[test]
fn frames_are_read_and_a_restart_takes_a_typed_argument() {
    let mut dev = Dev::start(GAME);
    dev.expect("0: use-value [n i64]    Use this instead.");
    dev.ask(":locals", "index i64 = 4");
    dev.ask("(* index 10)", "=> 40");
    dev.ask(":frame 9", "error: there is no frame 9");
    dev.ask(":frame 2", "total i64 = 1295");
    dev.ask(":frames", "* #2 main");
    dev.ask("(+ total frames)", "=> 1495");
    dev.ask("0", "error: `use-value` takes [n i64]");
    dev.ask("0 \"text\"", "expected `i64`");
    dev.ask("0 (+ 20 3)", "frame 200 total 1318\n");
    dev.expect("stopped: ");
    dev.ask(":abort", "parked: `main` has been left");
    dev.ask("frames", "=> 201");
}

#[test]
fn ctrl_c_pauses_each_time_that_the_program_runs() {
    let mut dev = Dev::start(GREETER);
    dev.expect("says hello");
    for restart in ["0", ":continue"] {
        dev.press(CTRL_C);
        dev.expect("paused");
        dev.expect("0: continue");
        dev.ask("last", "=> \"hello\"");
        dev.ask(restart, "running\n");
    }
    dev.ask(":locals", "error: the program is not stopped");
}
