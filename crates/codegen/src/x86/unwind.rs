//! Unwind tables for this backend's functions, which all start with `push rbp; mov rbp, rsp` and save nothing else.

/// What the descriptions in an `.eh_frame` section share: its CIE.
#[rustfmt::skip]
pub(crate) const COMMON: [u8; 24] = [
    20, 0, 0, 0,        // The length of the rest.
    0, 0, 0, 0, 1,      // It is a CIE, of version 1.
    b'z', b'R', 0,      // It says how addresses are written.
    1, 0x78, 16,        // Code counts in bytes, the stack in steps of -8, and register 16 is the return address.
    1, 0x1b,            // An address is a 32-bit distance.
    0x0c, 7, 8,         // The frame's top is at `rsp + 8`,
    0x90, 1,            // and the return address is just below.
    0, 0,
];

/// Where a description needs the distance to its function.
pub(crate) const CODE_FIELD: u64 = 8;

#[rustfmt::skip]
const PROLOGUE: [u8; 12] = [
    0,                          // There is no extra data.
    0x41, 0x0e, 16, 0x86, 2,    // After the `push`, the top is at `rsp + 16`, and `rbp` is saved 16 below it.
    0x43, 0x0d, 6,              // After the `mov`, the top is found from `rbp`.
    0, 0, 0,
];

/// The FDE of a function of `size` bytes, to be put `distance` bytes after the start of [`COMMON`].
pub(crate) fn description(distance: u32, size: u32) -> Vec<u8> {
    let length = 12 + PROLOGUE.len() as u32;
    let fields = [length, distance + 4, 0, size].map(u32::to_le_bytes);
    [fields.as_flattened(), &PROLOGUE].concat()
}
