//! A dev program's arenas. Their blocks are the heap's like any other, and each chunk of an arena only lists their
//! addresses, which is a ledger. `core:internal/memory` writes the entries.

use super::blocks::{kill, note_freed, touch};
use super::{End, Kind, Live, each_live, find, shadow};
use crate::sys::memory::Memory;

/// The arena's own header comes first.
const HEADER_BYTES: usize = 16;
const ENTRY_BYTES: usize = size_of::<usize>();

/// The address of each entry. The first zero ends them.
pub fn entries(memory: Memory, ledger: Live) -> impl Iterator<Item = usize> {
    let all = ledger.start + HEADER_BYTES..ledger.start + ledger.block.bytes;
    all.step_by(ENTRY_BYTES)
        .take_while(move |&entry| memory.read::<usize>(entry) != 0)
}

/// Frees all that a ledger lists, and leaves it empty. Says whether there is a live one here.
pub fn empty(memory: Memory, start: usize, end: End) -> bool {
    let Some(ledger) = find(start).filter(|found| found.class.kind.is_ledger()) else {
        return false;
    };
    let mut freed = 0;
    for entry in entries(memory, ledger) {
        let block: usize = memory.read(entry);
        memory.write(entry, 0usize);
        // Threads that share an arena without a lock can leave anything here.
        if !super::contains(block) {
            continue;
        }
        let byte = shadow::get(block);
        if shadow::is_first(byte) {
            freed += kill(block, end, false);
        } else if !shadow::is_live(byte) {
            shadow::set(block, byte & !shadow::LISTED);
            touch(block);
        }
    }
    note_freed(freed);
    true
}

/// Lists each block that has moved at its new address.
pub fn redirect(memory: Memory, moved: impl Fn(usize) -> Option<usize>) {
    each_live(Kind::is_ledger, |ledger| {
        for entry in entries(memory, ledger) {
            if let Some(address) = moved(memory.read(entry)) {
                memory.write(entry, address);
            }
        }
    });
}
