//! Mistakes with memory, leaks, and the heap's own size.

mod generated;
mod leaks;
mod mistakes;
mod program;
mod size;

use serde_json::Value;

/// The line that has this piece, from 1.
#[track_caller]
fn line_of(source: &str, piece: &str) -> u64 {
    let mut lines = (1..).zip(source.lines());
    lines.find(|(_, line)| line.contains(piece)).unwrap().0
}

/// The line of a protocol's location, from 1.
fn line_at(location: &Value) -> u64 {
    location["range"]["start"]["line"].as_u64().unwrap() + 1
}
