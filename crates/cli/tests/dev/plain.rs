//! Without a terminal, or without the REPL.

use std::io::Write;
use std::process::Stdio;

use flan_harness::Running;

use crate::pty::{CTRL_C, Dev};
use crate::{edit, eventually, folder};

const ECHO: &str = r#"(import os "core:os")
(defn answer [line string] Unit (println "heard" line))
(defn main [args [string]] i32
  (println (len args) "arguments")
  (while-let [(Some line) (os/read-line)]
    (answer line))
  5)
"#;

#[test]
fn it_follows_saves_passes_stdin_on_and_ends_with_the_programs_status() {
    let folder = folder(ECHO);
    let log = std::fs::File::create(folder.path("log")).unwrap();
    let mut dev = Running::start(
        folder
            .command("flan")
            .args(["dev", "main.flan", "--", "a", "b"])
            .stderr(log),
    );
    let mut input = dev.child.stdin.take().unwrap();
    writeln!(input, "one").unwrap();
    assert_eq!([dev.line(), dev.line()], ["2 arguments", "heard one"]);
    // An earlier edit would be part of attaching, and no save.
    eventually("it had attached", || {
        folder.read("log").contains("started in")
    });
    edit(&folder, "heard", "got");
    eventually("the save was reported", || {
        folder.read("log").contains("installed `answer` in ")
    });
    writeln!(input, "two").unwrap();
    assert_eq!(dev.line(), "got two");
    drop(input);
    assert_eq!(dev.child.wait().unwrap().code(), Some(5));
}

#[test]
fn a_program_that_ends_at_once_is_no_error() {
    let folder = folder("(defn main [] i32 (println \"done\") 4)");
    for _ in 0..10 {
        let output = folder
            .command("flan")
            .args(["dev", "main.flan"])
            .stdin(Stdio::null())
            .output()
            .unwrap();
        assert_eq!(
            (output.status.code(), &*output.stdout),
            (Some(4), &b"done\n"[..]),
            "{output:?}"
        );
        assert!(
            !String::from_utf8_lossy(&output.stderr).contains("error"),
            "{output:?}"
        );
    }
}

#[test]
fn a_program_with_errors_is_not_started() {
    let output = folder("(defn main [] Unit (missing))").flan(&["dev", "main.flan"]);
    assert_eq!(output.status.code(), Some(1));
    assert!(String::from_utf8_lossy(&output.stderr).contains("`missing`"));
}

#[test]
fn without_the_repl_the_program_has_the_terminal() {
    let mut dev = Dev::start_in(folder(ECHO), &["--no-repl"], "xterm");
    dev.type_ahead(":quit\n");
    dev.expect("heard :quit");
    dev.type_ahead(CTRL_C);
    assert_eq!(dev.finish().code(), Some(130));
}
