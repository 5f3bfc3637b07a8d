//! Each program under `tests/programs` prints its `.out` file, however it is built.
//!
//! Its header may say `;; exit: N`, and `;; stderr: TEXT` for a part of what it writes there. One that says
//! `;; native-only` is not run on wasm32 or in the interpreter.

use std::fs::read_to_string;
use std::path::{Path, PathBuf};
use std::process::Output;

use crate::{MODES, flan_files, folder, in_project, interpreted, redefined, text, wasm};

fn complaint(path: &Path, output: &Output) -> Option<String> {
    let source = read_to_string(path).unwrap();
    let header = |name: &str| source.lines().find_map(|line| line.strip_prefix(name));
    let status = header(";; exit: ").map_or(0, |status| status.parse().unwrap());
    let is_right = output.status.code() == Some(status)
        && text(&output.stdout) == read_to_string(path.with_extension("out")).unwrap()
        && text(&output.stderr).contains(header(";; stderr: ").unwrap_or_default());
    let stdout = text(&output.stdout);
    let stderr = text(&output.stderr);
    (!is_right).then(|| format!("{}: {}\n{stdout}{stderr}", path.display(), output.status))
}

fn programs() -> impl Iterator<Item = PathBuf> {
    ["tests/programs/run", "tests/programs/apps", "bench/kernels"]
        .into_iter()
        .flat_map(flan_files)
}

fn portable() -> impl Iterator<Item = PathBuf> {
    programs().filter(|path| !read_to_string(path).unwrap().contains(";; native-only"))
}

fn check(paths: impl Iterator<Item = PathBuf>, run: impl Fn(&Path) -> Output) {
    let complaints: Vec<String> = paths
        .filter_map(|path| complaint(&path, &run(&path)))
        .collect();
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}

fn built(mode: &[&str]) -> impl Fn(&Path) -> Output {
    let scratch = folder(&[]);
    move |path| scratch.flan(&[&["run", path.to_str().unwrap()], mode].concat())
}

#[test]
fn unoptimised() {
    check(programs(), built(MODES[0]));
}

#[test]
fn optimised() {
    check(programs(), built(MODES[1]));
}

#[test]
fn through_the_x86_backend() {
    check(programs(), built(MODES[2]));
}

#[test]
fn as_dev_builds() {
    check(programs(), built(MODES[3]));
}

#[test]
fn as_dev_builds_through_llvm() {
    check(programs(), built(&["--dev", "-O0"]));
}

#[test]
fn with_debugging_information() {
    check(programs(), built(&["--debug"]));
}

#[test]
fn on_wasm32() {
    check(portable(), built(wasm::TARGET));
}

#[test]
fn with_every_function_redefined() {
    check(programs(), redefined::run);
}

#[test]
fn in_the_interpreter() {
    // These would take minutes.
    let quick = portable().filter(|path| {
        !path.starts_with(in_project("bench")) && !path.ends_with("lib-float-random.flan")
    });
    flan_analysis::on_large_stack(|| check(quick, interpreted::run));
}
