//! The program's threads, and the one way to stop them all.
//!
//! A thread is in one of these states, which says who may touch its frames and the program's code and values.
//!
//! | state | its place | its frames are |
//! | --- | --- | --- |
//! | running Flan code, or the agent's on its behalf | its context, plus `RUNNING` | its own |
//! | outside: in C, waiting, or held at a safe point | its context | the holder's, if it must be held, and it is when it comes in |
//! | away: a thread of C's, between callbacks | 0 | gone |
//!
//! The safe points are a loop's poll, a function's prologue, a frame boundary, a wait, the return from C and the start of
//! a callback. At each, the frame records are complete. New code may go in at any of them. Whether a migration may is up to
//! the frames.

mod attention;
mod entries;
mod gate;
pub mod lot;
mod member;
mod stop;
mod thread;

pub use attention::{Reason as Attention, attention_address, set_attention, wants_attention};
pub use entries::{Entry, Purpose};
pub use gate::{Passed, Seated};
pub use member::{
    Activity, Kind, Member, become_main, find, forget, forget_others, main, main_pipe, members,
    own, rouse,
};
pub use stop::{Patience, Unstopped, World, holder, lock_members, stop_world};
pub use thread::{ABORT, Thread, sample};
