//! What a retired function does once the layouts that it was compiled for are gone: it raises `StaleFunction`.

use flan_abi::{DefPath, RUNNING, UnitKey, View};

use super::calls;
use crate::code::{CellState, program};
use crate::world::{self, Seated, Thread};

pub(super) extern "C" fn raise() -> usize {
    let place = world::own().map_or(0, |member| {
        member.place().load(std::sync::atomic::Ordering::Relaxed)
    });
    // SAFETY: only Flan code calls through a cell, in its thread's innermost context, or else C as it would a callback.
    unsafe {
        if place & RUNNING != 0 {
            raise_in(Thread::entered(place & !RUNNING));
        } else {
            calls::call_back(raise_in);
        }
    }
    0
}

fn raise_in(thread: Thread) {
    let path = DefPath::new("core:internal/checks", "stale-function");
    let program = program();
    let code = program
        .cells
        .find(&UnitKey::library_function(path, Vec::new()));
    // The trap is not told which cell led to it.
    let mut names: Vec<&str> = (program.maybe_stored.iter())
        .filter_map(|&id| program.cells.get(id))
        .filter(|cell| cell.state == CellState::Trapped)
        .map(|cell| &*cell.label)
        .collect();
    names.sort_unstable();
    names.dedup();
    let name = keep_text(names.join(" or "));
    drop(program);
    let Some(code) = code else {
        std::process::exit(flan_abi::UNHANDLED_STATUS);
    };
    let view = View {
        data: name.as_ptr(),
        length: name.len() as i64,
    };
    thread.call(code.stub(), [&raw const view as usize, 0, 0]);
}

/// The condition may be kept for ever.
fn keep_text(text: String) -> &'static str {
    static KEPT: std::sync::Mutex<Vec<&'static str>> = std::sync::Mutex::new(Vec::new());
    let mut kept = crate::sys::lock(&KEPT);
    match kept.iter().find(|known| ***known == *text) {
        Some(known) => known,
        None => kept.push_mut(text.leak()),
    }
}
