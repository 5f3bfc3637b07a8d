//! Where a dev program's heap is, and how code tells whether an address in it is live.
//!
//! Each granule of the heap has a shadow byte, at the granule's address shifted right by [`GRANULE_BITS`]. The byte is
//! negative while the granule is in a live block. The addresses are fixed, so that the test needs no table.

pub const GRANULE_BITS: u32 = 4;
/// The heap's size, and its alignment.
pub const RANGE_BITS: u32 = 36;
/// Far from where Linux puts executables, libraries, stacks and C's heap.
pub const START: usize = 1 << 44;

pub const SHADOW: usize = START >> GRANULE_BITS;
