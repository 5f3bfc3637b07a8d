//! What Flan's tests and benchmarks share. It drives the real binaries, and panics when they misbehave.

mod client;
mod display;
pub mod project;
mod rig;

pub use client::{Client, PATIENCE, path_of, position_of, uri};
pub use display::{Display, Picture};
pub use rig::{Folder, Rig, Running};

/// The seeds of a property test that usually has `count`. `FLAN_SEEDS=100..5000` asks for a longer run.
pub fn seeds(count: u64) -> std::ops::Range<u64> {
    let asked = |text: String| {
        text.split_once("..")
            .and_then(|(from, to)| Some(from.parse().ok()?..to.parse().ok()?))
    };
    std::env::var("FLAN_SEEDS")
        .ok()
        .and_then(asked)
        .unwrap_or(0..count)
}

/// The folder of the running executable. Cargo puts `flan` and `flan-lsp` there too.
pub fn own_folder() -> std::path::PathBuf {
    std::env::current_exe()
        .expect("it has a path")
        .parent()
        .expect("it is in a folder")
        .into()
}

pub fn resident_bytes(pid: u32) -> u64 {
    let status =
        std::fs::read_to_string(format!("/proc/{pid}/status")).expect("the process is running");
    let line = status
        .lines()
        .find_map(|line| line.strip_prefix("VmRSS:"))
        .expect("the process is resident");
    line.trim_end_matches("kB")
        .trim()
        .parse::<u64>()
        .expect("the size is a number")
        * 1024
}

/// Waits for something that ought to happen.
#[track_caller]
pub fn eventually(what: &str, mut is_so: impl FnMut() -> bool) {
    let deadline = std::time::Instant::now() + PATIENCE;
    while !is_so() {
        assert!(
            std::time::Instant::now() < deadline,
            "it never happened that {what}"
        );
        std::thread::sleep(std::time::Duration::from_millis(2));
    }
}

/// The stdout of a command that must succeed.
#[track_caller]
pub fn stdout(output: std::process::Output) -> String {
    let [stdout, stderr] =
        [&output.stdout, &output.stderr].map(|bytes| String::from_utf8_lossy(bytes));
    assert!(
        output.status.success(),
        "{}\n{stdout}{stderr}",
        output.status
    );
    String::from_utf8(output.stdout).expect("the output is UTF-8")
}
