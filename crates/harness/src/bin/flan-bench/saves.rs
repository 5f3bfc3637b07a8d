//! From writing a file to `flan/didReload`, through the real server.

use std::io::Write;
use std::process::Command;
use std::time::{Duration, Instant};

use flan_harness::{Folder, Rig, Running, project};

use crate::{execute, folder, heading, median, milliseconds, row, time};

const FLAN: &str = include_str!("../../../../../bench/save/step.flan");
const C: &str = include_str!("../../../../../bench/save/step.c");
const LISP: &str = include_str!("../../../../../bench/save/step.lisp");
const MAIN: &str =
    "(import agent \"core:agent\")\n(defn main [] Unit (while true (agent/wait 1000)))\n";
const SAVES: usize = 101;
const DEPENDANTS: usize = 1000;

pub struct Save {
    milliseconds: f64,
    pub pause_microseconds: f64,
}

/// Saves a file again and again with another number for `1000`.
/// An edit that `is_typed` is shown to the server before it is saved, as in an editor.
pub fn edit_repeatedly(rig: &mut Rig, name: &str, saves: usize, is_typed: bool) -> Vec<Save> {
    let path = rig.folder.path(name);
    let source = rig.folder.read(name);
    if is_typed {
        rig.client.open(&path, &source);
    }
    let save = |number: usize| {
        let text = source.replacen(" 1000)", &format!(" {})", 1001 + number), 1);
        if is_typed {
            rig.client.change(&path, &text);
        }
        // A person takes longer than this between the last key and saving.
        std::thread::sleep(Duration::from_millis(if number == 0 { 300 } else { 20 }));
        let start = Instant::now();
        let report = rig.save(name, &text);
        assert_eq!(report["status"], "installed", "{report}");
        Save {
            milliseconds: milliseconds(start),
            pause_microseconds: report["pauseMicros"]
                .as_f64()
                .expect("the pause isreported"),
        }
    };
    (0..saves).map(save).collect()
}

fn usual(saves: &[Save]) -> f64 {
    median(saves.iter().map(|save| save.milliseconds))
}

/// `compile-file` and `load` in an SBCL that is already running.
fn sbcl(folder: &Folder) -> f64 {
    let mut lisp = Running::start(
        Command::new("sbcl")
            .args(["--script", "/dev/stdin"])
            .current_dir(folder.path("")),
    );
    let mut input = lisp.child.stdin.take().expect("it is piped");
    let form = "(progn (load (compile-file \"step.lisp\" :verbose nil)) (write-line \"loaded\") (finish-output))\n";
    input.write_all(b"(declaim (sb-ext:muffle-conditions warning)) (setf sb-ext:*muffled-warnings* 'warning)\n").ok();
    median((0..21).map(|_| {
        let start = Instant::now();
        input.write_all(form.as_bytes()).expect("SBCL is running");
        lisp.await_line("loaded");
        milliseconds(start)
    }))
}

fn with_dependants(definition: &str, usage: &str) -> f64 {
    let users: String = (0..DEPENDANTS)
        .map(|n| format!("(defn use-{n} [x i64] i64 (+ x {n} {usage}))\n"))
        .collect();
    let mut rig = Rig::start(
        folder(&[("main.flan", &format!("{definition}\n{users}{MAIN}"))]),
        &[],
    );
    usual(&edit_repeatedly(&mut rig, "main.flan", 11, true))
}

pub fn run() {
    let files = [
        ("main.flan", &*format!("{FLAN}{MAIN}")),
        ("step.c", C),
        ("step.lisp", LISP),
    ];
    let mut rig = Rig::start(folder(&files), &[]);
    let saves = edit_repeatedly(&mut rig, "main.flan", SAVES, true);
    let evaluation = median((0..SAVES).map(|number| {
        std::thread::sleep(Duration::from_millis(20));
        let start = Instant::now();
        rig.eval(&format!("(step (zeroed [4 Body]) 0.5 {number})"));
        milliseconds(start)
    }));
    let ours = usual(&saves);
    let scratch = &rig.folder;
    execute(scratch, "clang-19 -O2 -fPIC -S -emit-llvm step.c");
    let llc = time(
        scratch,
        "llc-19 -O2 -relocation-model=pic -filetype=obj step.ll",
        21,
    );
    let ld = time(scratch, "ld -shared step.o -o step.so", 21);
    heading();
    row(
        "save of a 15-line function",
        ours,
        "ms",
        Some(("`llc -O2` and `ld -shared`", llc + ld)),
    );
    let tcc = Some((
        "`tcc -shared`",
        time(scratch, "tcc -shared step.c -o step.so", SAVES),
    ));
    row("", ours, "ms", tcc);
    row(
        "",
        ours,
        "ms",
        Some(("SBCL, `compile-file` and `load`", sbcl(scratch))),
    );
    let unseen = edit_repeatedly(
        &mut Rig::start(folder(&files), &[]),
        "main.flan",
        SAVES,
        false,
    );
    row(
        "the same, of a file that was not typed in an editor",
        usual(&unseen),
        "ms",
        tcc,
    );
    let firsts = (0..7).map(|_| {
        edit_repeatedly(&mut Rig::start(folder(&files), &[]), "main.flan", 1, true)[0].milliseconds
    });
    row(
        "first save after attaching",
        median(firsts),
        "ms",
        Some(("later saves", ours)),
    );
    row(
        "the program's pause",
        median(saves.iter().map(|save| save.pause_microseconds)),
        "µs",
        None,
    );
    row(
        "evaluation's round trip",
        evaluation,
        "ms",
        Some(("a save", ours)),
    );

    let large = folder(&[("step.flan", FLAN)]);
    let root = project::generate(&large.path("large"), 100_000, 100).root;
    let name = root.file_name().expect("it is a file").display();
    large.write(
        "main.flan",
        &format!("(import _large \"large/{name}\") (import _step \"step.flan\")\n{MAIN}"),
    );
    let mut rig = Rig::start(large, &[]);
    let in_large = usual(&edit_repeatedly(&mut rig, "step.flan", SAVES, true));
    row(
        "the same save among 100,000 lines",
        in_large,
        "ms",
        Some(("the small project", ours)),
    );
    row(
        "the server's memory there",
        rig.client.memory() as f64 / 1e6,
        "MB",
        None,
    );
    row(
        "a constant with 1,000 dependants",
        with_dependants("(defconst limit 1000)", "limit"),
        "ms",
        None,
    );
    row(
        "a macro with 1,000 dependants",
        with_dependants("(defmacro scaled [x] `(* ~x 1000))", "(scaled x)"),
        "ms",
        None,
    );
}
