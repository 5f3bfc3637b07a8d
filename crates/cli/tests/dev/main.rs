//! `flan dev` as a user meets it, and the live loop when one of its two processes is killed.

mod break_loop;
mod endings;
mod files;
mod input;
mod kills;
mod memory;
mod plain;
mod pty;
mod raylib;
mod repl;
mod saves;
mod signals;
mod threads;

use std::path::Path;

use flan_harness::{Folder, eventually};

/// Prints its greeting whenever that changes.
const GREETER: &str = r#"(import time "core:time")
(defstruct Player [health i64])
(defvar player Player (Player 7))
(defvar frames i64)
(defn greeting [] string "hello")
(defn main [] Unit
  (let [last ""]
    (while true
      (inc frames)
      (unless (= last (greeting))
        (set last (greeting))
        (println "says" last))
      (time/sleep 2))))
"#;

fn folder(source: &str) -> Folder {
    Folder::new(
        Path::new(env!("CARGO_BIN_EXE_flan")).parent().unwrap(),
        &[("main.flan", source)],
    )
}

fn edit(folder: &Folder, from: &str, to: &str) {
    folder.write("main.flan", &folder.edited("main.flan", from, to));
}

/// One that has ended counts as gone even if nobody has waited for it yet.
fn is_gone(pid: u32) -> bool {
    std::fs::read_to_string(format!("/proc/{pid}/stat"))
        .ok()
        .is_none_or(|stat| stat.contains(") Z "))
}

fn signal(pid: u32, signal: rustix::process::Signal) {
    rustix::process::kill_process(rustix::process::Pid::from_raw(pid as i32).unwrap(), signal)
        .unwrap();
}
