//! The hooks that allocate and free, and that explain a mistake with memory.

use flan_abi::View;

use super::with_thread;
use crate::code::{Version, program, sites};
use crate::debug::Mistake;
use crate::heap::{self, End, Identity, Kind, Way, ledger};
use crate::sys::{intern, memory};
use crate::world::Thread;

with_thread! {
    flan_allocate_one(ty: &Identity) -> usize = allocate_one;
    flan_allocate(ty: &Identity, count: usize, kind: Kind, filled: usize) -> usize = allocate;
    flan_release(block: usize, kind: Kind, way: Way) -> bool = release;
    flan_empty_ledger(start: usize) -> bool = empty_ledger;
    flan_new_local(ty: &Identity, site: usize, spare: usize) -> usize = new_local;
    flan_end_local(address: usize, site: usize) = end_local;
    flan_begin_mistake(address: usize, is_free: bool, places: &mut [View<u8>; 2]) = begin_mistake;
}

#[inline(always)]
fn allocate_one(thread: Thread, ty: &Identity) -> usize {
    let class = ty.class(sites::current(thread), Kind::Value);
    thread.allocate(class, 1).unwrap_or(0)
}

#[inline(always)]
fn allocate(thread: Thread, ty: &Identity, count: usize, kind: Kind, filled: usize) -> usize {
    let class = ty.class(sites::current(thread), kind);
    let block = thread.allocate(class, count);
    block
        .inspect(|&block| memory::populate(block, filled))
        .unwrap_or(0)
}

#[inline(always)]
fn release(thread: Thread, block: usize, kind: Kind, way: Way) -> bool {
    let site = sites::current(thread);
    // The library does not keep track of which arenas are temporary.
    let is_temporary = kind == Kind::Ledger && heap::is_in(block, Kind::TemporaryLedger);
    let kind = if is_temporary {
        Kind::TemporaryLedger
    } else {
        kind
    };
    heap::free(block, kind, End { way, site })
}

fn empty_ledger(thread: Thread, start: usize) -> bool {
    let end = End {
        way: Way::Reset,
        site: sites::current(thread),
    };
    ledger::empty(thread.memory, start, end)
}

#[inline(always)]
fn new_local(thread: Thread, ty: &Identity, site: usize, spare: usize) -> usize {
    let class = ty.class(Version::site_id(thread.memory, site), Kind::Local);
    thread.allocate(class, 1).unwrap_or(spare)
}

#[inline(always)]
fn end_local(thread: Thread, address: usize, site: usize) {
    let end = End {
        way: Way::Returned,
        site: Version::site_id(thread.memory, site),
    };
    heap::free(address, Kind::Local, end);
}

fn begin_mistake(_: Thread, address: usize, is_free: bool, places: &mut [View<u8>; 2]) {
    let mistake = if is_free {
        Mistake::of_free(address)
    } else {
        Mistake::of_use(address)
    };
    let program = program();
    // A handler may keep the condition.
    *places = [mistake.allocated(&program), mistake.freed(&program)]
        .map(intern)
        .map(|text| View {
            data: text.as_ptr(),
            length: text.len() as i64,
        });
    Mistake::set_being_raised(Some(mistake));
}

#[unsafe(no_mangle)]
pub extern "C" fn flan_end_mistake() {
    Mistake::set_being_raised(None);
}

#[unsafe(no_mangle)]
pub extern "C" fn flan_is_dead(address: usize) -> bool {
    heap::is_dead(address)
}
