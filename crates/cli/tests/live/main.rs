//! Scenarios against the real server and a real running program.

mod attaching;
mod evaluation;
mod files;
mod frame_loops;
mod growth;
mod holders;
mod identity;
mod language;
mod linking;
mod memory;
mod migration;
mod model;
mod prompt;
mod refusals;
mod reports;
mod saves;
mod stops;
mod threads;
mod tiers;

use std::path::Path;

use flan_harness::{Folder, Rig};
use serde_json::Value;

/// A `main` that only waits, so that a test sees the program's state by evaluating.
const IDLE: &str =
    "\n(import agent \"core:agent\")\n(defn main [] Unit (while true (agent/wait 10000)))\n";

fn binaries() -> &'static Path {
    Path::new(env!("CARGO_BIN_EXE_flan")).parent().unwrap()
}

fn folder(files: &[(&str, &str)]) -> Folder {
    Folder::new(binaries(), files)
}

#[track_caller]
fn running(source: &str) -> Rig {
    Rig::start(folder(&[("main.flan", source)]), &[])
}

/// A program of these definitions and an idle `main`.
#[track_caller]
fn idle(definitions: &str) -> Rig {
    running(&format!("{definitions}{IDLE}"))
}

/// The `name` of each item of a JSON array, or the items themselves if they are strings.
fn names(items: &Value) -> Vec<&str> {
    items
        .as_array()
        .unwrap()
        .iter()
        .map(|item| item.as_str().or(item["name"].as_str()).unwrap())
        .collect()
}

#[track_caller]
fn assert_mentions(text: &str, pieces: &[&str]) {
    for piece in pieces {
        assert!(text.contains(piece), "`{text}` does not mention `{piece}`");
    }
}
