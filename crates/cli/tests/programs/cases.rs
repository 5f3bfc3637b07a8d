//! Each program under `tests/programs` prints its `.out` file, however it is built.
//!
//! Its header may say `;; exit: N`, and `;; stderr: TEXT` for a part of what it writes there.

use std::fs::read_to_string;
use std::path::Path;
use std::process::Output;

use crate::{MODES, flan_files, folder, text};

fn complaint(path: &Path, output: &Output) -> Option<String> {
    let source = read_to_string(path).unwrap();
    let header = |name: &str| source.lines().find_map(|line| line.strip_prefix(name));
    let status = header(";; exit: ").map_or(0, |status| status.parse().unwrap());
    let is_right = output.status.code() == Some(status)
        && text(&output.stdout) == read_to_string(path.with_extension("out")).unwrap()
        && text(&output.stderr).contains(header(";; stderr: ").unwrap_or_default());
    let (stdout, stderr) = (text(&output.stdout), text(&output.stderr));
    (!is_right).then(|| format!("{}: {}\n{stdout}{stderr}", path.display(), output.status))
}

fn check_all(mode: &[&str]) {
    let scratch = folder(&[]);
    let paths = ["tests/programs/run", "tests/programs/apps", "bench/kernels"].into_iter().flat_map(flan_files);
    let run = |path: &Path| scratch.flan(&[&["run", path.to_str().unwrap()], mode].concat());
    let complaints: Vec<String> = paths.filter_map(|path| complaint(&path, &run(&path))).collect();
    assert!(complaints.is_empty(), "{}", complaints.join("\n"));
}

#[test]
fn unoptimised() {
    check_all(MODES[0]);
}

#[test]
fn optimised() {
    check_all(MODES[1]);
}

#[test]
fn through_the_x86_backend() {
    check_all(MODES[2]);
}

#[test]
fn as_dev_builds() {
    check_all(MODES[3]);
}

#[test]
fn as_dev_builds_through_llvm() {
    check_all(&["--dev", "-O0"]);
}
