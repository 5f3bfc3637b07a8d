//! Where a dev program's heap is, and how code tells whether an address in it is live.
//!
//! Each granule of the heap has a shadow byte, which is negative while the granule is in a live block. The addresses are
//! fixed, so that the test needs no table: the byte is at [`SHADOW`] plus the low 32 bits of the granule's number. Any
//! address at all leads to some byte that can be read, so only the answer "dead" needs a test of the range.

pub const GRANULE_BITS: u32 = 4;
/// The heap's size, and its alignment.
pub const RANGE_BITS: u32 = 36;
/// Far from where Linux puts executables, libraries, stacks and C's heap.
pub const START: usize = 1 << 44;

/// The highest page that fits an instruction's displacement.
pub const SHADOW: usize = 0x7fff_f000;
pub const SHADOW_BYTES: usize = 1 << (RANGE_BITS - GRANULE_BITS);
