//! What clients ask of the program, and the state that it is in as a result.

pub mod attempts;
mod break_loop;
pub mod calls;
pub mod clients;
mod endings;
pub mod evaluate;
pub mod faults;
pub mod fork;
mod frames;
pub mod gathering;
pub mod install;
pub mod jobs;
pub mod journal;
mod leaks;
pub mod queue;
pub mod run;
pub mod safe_point;
pub mod sampler;
pub mod stale;
pub mod stop;
mod trap;
pub mod wait;
mod watchman;
mod window;
