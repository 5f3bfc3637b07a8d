//! `make bench`: times the real binaries beside their peers, and prints a Markdown table for each subject.

mod builds;
mod editor;
mod json;
mod kernels;
mod memory;
mod migration;
mod saves;
mod threads;

use std::process::{Command, Stdio};
use std::time::Instant;

use flan_harness::Folder;

const TABLES: [(&str, fn()); 10] = [
    ("saves", saves::run),
    ("migration", migration::run),
    ("memory", memory::run),
    ("builds", builds::run),
    ("kernels", kernels::run),
    ("operators", kernels::operators),
    ("conditions", kernels::conditions),
    ("threads", threads::run),
    ("json", json::run),
    ("editor", editor::run),
];

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).collect();
    for (name, run) in TABLES {
        if wanted.is_empty() || wanted.iter().any(|table| table == name) {
            println!("\n## {name}\n");
            run();
        }
    }
}

fn folder(files: &[(&str, &str)]) -> Folder {
    Folder::new(&flan_harness::own_folder(), files)
}

fn milliseconds(since: Instant) -> f64 {
    since.elapsed().as_secs_f64() * 1000.0
}

fn median(times: impl Iterator<Item = f64>) -> f64 {
    let mut times: Vec<f64> = times.collect();
    times.sort_by(f64::total_cmp);
    times[times.len() / 2]
}

struct Executed {
    milliseconds: f64,
    output: String,
}

/// Runs a command in a folder. `flan` is the one being measured.
fn execute(folder: &Folder, line: &str) -> Executed {
    let mut words = line.split_whitespace();
    let program = words.next().expect("a command has a name");
    let mut command = if program == "flan" {
        folder.command(program)
    } else {
        Command::new(program)
    };
    let start = Instant::now();
    let output = command
        .args(words)
        .current_dir(folder.path(""))
        .stdin(Stdio::null())
        .output()
        .expect(line);
    let time = milliseconds(start);
    assert!(
        output.status.success(),
        "{line}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Executed {
        milliseconds: time,
        output: String::from_utf8_lossy(&output.stdout).into_owned(),
    }
}

/// The median time of a command.
fn time(folder: &Folder, line: &str, runs: usize) -> f64 {
    median((0..runs).map(|_| execute(folder, line).milliseconds))
}

fn heading() {
    println!("| what | Flan | beside | its figure | ratio |\n| --- | ---: | --- | ---: | ---: |");
}

fn row(what: &str, ours: f64, unit: &str, peer: Option<(&str, f64)>) {
    let show = |figure: f64| format!("{figure:.*} {unit}", if figure < 10.0 { 2 } else { 0 });
    let beside = peer.map_or(" | | ".into(), |(name, theirs)| {
        format!("{name} | {} | {:.3}", show(theirs), ours / theirs)
    });
    println!("| {what} | {} | {beside} |", show(ours));
}
