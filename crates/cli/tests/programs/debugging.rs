//! Flan's code as gdb and profilers see it.

use std::process::Command;

use flan_harness::{Folder, Rig, Running};

use crate::{folder, stdout, text};

const GAME: &str = r#"(defenum Mood [calm angry])
(defunion Shape [Dot (Circle [radius f32])])
(defstruct Enemy [hit-points i32 mood Mood shape Shape next (Ptr Enemy) path [2 f64]])
(defvar high-score i64 40)

(defn wound [enemy Enemy by i32] i32
  (let [left (- (.hit-points enemy) by)]
    (let [by (* by 10)]
      (inc high-score)
      (println by))
    left))

(defn main [] Unit
  (let [boss (Enemy {:hit-points 9 :mood :angry :shape (Shape.Circle 1.5) :path [0.5 2.0]})
        name "ogre"
        scores (zeroed (Vec i64))]
    (set (.next boss) (addr boss))
    (push scores 77)
    (println name (wound boss 2))))
"#;

/// Runs gdb's commands, and checks that its output has these pieces in this order.
#[track_caller]
fn gdb(folder: &Folder, target: &[&str], commands: &[&str], pieces: &[&str]) {
    let mut gdb = Command::new("gdb");
    gdb.args(["--batch", "--nx"])
        .args(commands.iter().flat_map(|command| ["-ex", command]))
        .args(target);
    let output = gdb
        .current_dir(folder.path(""))
        .env_remove("DEBUGINFOD_URLS")
        .output()
        .expect("gdb is installed");
    let all = text(&output.stdout);
    pieces
        .iter()
        .fold(&*all, |rest, piece| match rest.split_once(piece) {
            Some((_, after)) => after,
            None => panic!("`{piece}` is missing:\n{all}{}", text(&output.stderr)),
        });
}

#[test]
fn gdb_steps_through_lines_and_reads_variables() {
    let folder = folder(&[("main.flan", GAME)]);
    folder.build(&["--debug"]);
    let script = [
        ("break wound", "main.flan, line 7"),
        ("run", "wound (enemy=..., by=2)"),
        (
            "print enemy",
            "hit-points = 9, mood = angry, shape = {case = Circle, Circle = {radius = 1.5}}",
        ),
        ("print enemy.next->next->path", "{0.5, 2}"),
        ("whatis enemy", "Enemy"),
        ("next", "8\t    (let [by (* by 10)]"),
        ("next", "9\t      (inc high-score)"),
        ("info locals", "by = 20\nleft = 7"),
        ("next", "10\t"),
        ("print 'high-score'", "= 41"),
        ("backtrace", "main.flan:19"),
        ("finish", "Value returned is $4 = 7"),
        ("print *name.data@name.length", "\"ogre\""),
        ("print scores.data[0]", "= 77"),
        ("whatis scores", "(Vec i64)"),
    ];
    gdb(
        &folder,
        &["program"],
        &script.map(|step| step.0),
        &script.map(|step| step.1),
    );
    folder.build(&["--debug", "-O2"]);
    gdb(
        &folder,
        &["program"],
        &["break main.flan:10", "run", "backtrace"],
        &["wound", "main.flan:10", "main.flan:19"],
    );
}

#[test]
fn gdb_shows_every_frame_of_a_release_build() {
    // Each of the two calls itself twice, so that neither is inlined away or made a loop.
    let source = r#"(extern random "random" [] i64) (extern abort "abort" [] Unit)
        (defn inner [n i64] i64 (if (< n 0) (/ 1 (>> (random) 40)) (bit-xor (inner (- n (random))) (* 3 (inner n)))))
        (defn outer [n i64] i64 (if (< n 0) (+ 1 (inner (random))) (bit-xor (outer (- n (random))) (* 3 (outer n)))))
        (defn main [] Unit (handler-bind [(DivideByZero [e] (abort))] (println (outer (random)))))"#;
    let folder = folder(&[("main.flan", source)]);
    for mode in ["-O0", "-O2", "-O3", "--x86"] {
        folder.build(&[mode]);
        let frames = [
            "abort",
            "flan::raise-error",
            "flan::divide-failed",
            "flan::inner",
            "flan::outer",
            " main ()",
        ];
        gdb(&folder, &["program"], &["run", "backtrace"], &frames);
    }
}

const WAITING: &str = r#"(import agent "core:agent")
    (defn idle [] Unit (agent/wait 10))
    (defn main [] Unit (while true (idle)))"#;
const PATCHED: (&str, &str) = (
    "(agent/wait 10))",
    "(rest-well)) (defn rest-well [] Unit (println 1) (agent/poll) (while true))",
);

#[test]
fn gdb_names_the_functions_of_a_patch_that_was_loaded_before_it_came() {
    let mut rig = Rig::start(folder(&[("main.flan", WAITING)]), &[]);
    rig.install(&[PATCHED]);
    rig.program.await_line("1");
    gdb(
        &rig.folder,
        &["-p", &rig.program.pid().to_string()],
        &["backtrace"],
        &["flan::rest-well", "flan::idle", "flan::main"],
    );
}

#[test]
fn patches_are_kept_as_files_for_a_profiler() {
    let folder = folder(&[("main.flan", WAITING)]);
    let program = Running::start(
        folder
            .command(folder.build(&["--dev"]))
            .env("FLAN_KEEP_PATCHES", "kept"),
    );
    let mut rig = Rig::attach(folder, program);
    rig.install(&[PATCHED]);
    let maps = std::fs::read_to_string(format!("/proc/{}/maps", rig.program.pid())).unwrap();
    let files = maps
        .lines()
        .filter_map(|line| line.split(' ').next_back())
        .filter(|path| path.contains("/kept/"));
    assert!(stdout(Command::new("nm").args(files).output().unwrap()).contains("flan::rest-well"));
}
