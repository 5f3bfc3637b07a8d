//! What a retired function does once the layouts that it was compiled for are gone: it raises `StaleFunction`.

use flan_abi::{DefPath, UnitKey, View};

use super::{CellId, CellState, Program, program};
use crate::world::{self, Thread};

impl Program {
    pub fn trap(&mut self, id: CellId) {
        if self.cells[id].state == CellState::Retired {
            self.cells[id].state = CellState::Trapped;
            self.cells.point(id, raise as *const () as usize);
            let version = self.cells[id].version();
            self.unloadable
                .extend(version.map(|version| version.module));
        }
    }
}

extern "C" fn raise(_: usize) {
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
    let Some(code) = code.filter(|_| world::current() != 0) else {
        std::process::exit(flan_abi::UNHANDLED_STATUS);
    };
    // SAFETY: only Flan code, or C on its behalf, calls through a cell. A callback's first argument is not the context,
    // so the thread's own is used.
    let thread = unsafe { Thread::entered(world::current()) };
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
