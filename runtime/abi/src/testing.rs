//! The journal that a program keeps for `flan test`. `core:internal/testing` writes all but the last words.

/// The descriptor that it has open.
pub const JOURNAL: i32 = 200;
/// Set for a program that has one. A dev program then takes no clients.
pub const VARIABLE: &str = "FLAN_TESTING";

pub const STARTED: u8 = b'(';
pub const PASSED: u8 = b'+';
pub const FAILED: u8 = b'-';
/// Why a dev program cannot go on, as text to the end of the journal.
pub const LAST_WORDS: u8 = b'!';
