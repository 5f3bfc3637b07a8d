//! Runs a program as a dev build in which a patch has replaced every function.

use std::path::{Path, PathBuf};
use std::process::{Output, Stdio};

use flan_harness::eventually;
use flan_syntax::{Kind, Tree, forms, kind_of};

use crate::{folder, stdout};

/// Gives every function a first statement that does nothing, but that changes its code.
fn with_other_bodies(source: &str) -> String {
    let tree = Tree::read(source.into());
    let mut changed = source.to_string();
    for (start, form) in forms(tree.green()).collect::<Vec<_>>().into_iter().rev() {
        let Some(list) = form
            .as_node()
            .filter(|_| source[start as usize..].starts_with("(defn"))
        else {
            continue;
        };
        let body = forms(list)
            .skip_while(|part| kind_of(part.1) != Kind::Vector)
            .nth(2);
        if let Some((at, _)) = body {
            changed.insert_str((start + at) as usize, "(let [_before 1] ()) ");
        }
    }
    changed
}

/// Makes the program wait at a frame boundary, until its input ends. No line or column moves.
fn gated(source: &str) -> String {
    let header = source.split_once("(defn main ").unwrap().1;
    let (parameters, arguments) = if header.starts_with("[]") {
        ("[]", "")
    } else {
        ("[args [string]]", "args")
    };
    let result = header[parameters.len()..]
        .split_whitespace()
        .next()
        .unwrap();
    format!(
        "{}\n(import gate \"core:os\")\n(defn main {parameters} {result} (gate/read-line) (mane {arguments}))",
        source.replace("(defn main ", "(defn mane ")
    )
}

/// The program's other files are in `support`, beside it.
pub fn run(path: &Path) -> Output {
    let read = |path: &Path| std::fs::read_to_string(path).unwrap();
    let name = path.file_name().unwrap().to_str().unwrap();
    let support = std::fs::read_dir(path.with_file_name("support"))
        .into_iter()
        .flatten()
        .flatten();
    let files: Vec<(String, String)> = support
        .map(|file| {
            (
                format!("support/{}", file.file_name().display()),
                read(&file.path()),
            )
        })
        .chain([(name.into(), gated(&read(path)))])
        .collect();
    let folder = folder(&[]);
    for (name, text) in &files {
        folder.write(
            name,
            &if name.ends_with(".flan") {
                with_other_bodies(text)
            } else {
                text.clone()
            },
        );
    }
    stdout(folder.flan(&["build", "--dev", name, "-o", "program"]));
    let mut command = folder.command(folder.path("program"));
    let program = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    eventually("the program listened", || {
        folder.path(&format!("flan/{}.sock", program.id())).exists()
    });
    for (name, text) in &files {
        folder.write(name, text);
    }
    let report = stdout(folder.flan(&["reload", &program.id().to_string()]));
    assert!(report.starts_with("installed"), "{name}: {report}");
    // An error stops the program, and does not end it, until the agent has seen its client go.
    let threads = PathBuf::from(format!("/proc/{}/task", program.id()));
    let serves = |thread: std::fs::DirEntry| {
        std::fs::read(thread.path().join("comm")).is_ok_and(|name| name == b"flan-client\n")
    };
    eventually("its client had gone", || {
        !threads.read_dir().unwrap().flatten().any(serves)
    });
    program.wait_with_output().unwrap()
}
