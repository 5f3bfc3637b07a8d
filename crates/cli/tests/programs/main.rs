//! Flan programs, given to the real `flan` command.

mod benchmarks;
mod c_abi;
mod cases;
mod commands;
mod constants;
mod debugging;
mod docs;
mod examples;
mod exits;
mod generated;
mod interpreted;
mod last_words;
mod redefined;
mod refusals;
mod signals;
mod testing;
mod wasm;
mod writing;

use std::path::{Path, PathBuf};

use flan_harness::{Folder, stdout};

/// Each way to build a program. They must all behave the same.
const MODES: [&[&str]; 4] = [&["-O0"], &["-O2"], &["--x86"], &["--dev"]];

fn folder(files: &[(&str, &str)]) -> Folder {
    Folder::new(
        Path::new(env!("CARGO_BIN_EXE_flan")).parent().unwrap(),
        files,
    )
}

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
        .canonicalize()
        .unwrap()
}

fn flan_files(folder: &str) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(in_project(folder))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut paths: Vec<PathBuf> = paths
        .filter(|path| path.extension().is_some_and(|end| end == "flan"))
        .collect();
    paths.sort();
    assert!(!paths.is_empty(), "{folder} has no programs");
    paths
}

fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

#[track_caller]
fn run(folder: &Folder, mode: &[&str]) -> String {
    stdout(folder.flan(&[&["run", "main.flan"], mode].concat()))
}
