//! What clients ask of the program, and the state that it is in as a result.

pub mod clients;
pub mod evaluate;
pub mod faults;
pub mod install;
pub mod jobs;
pub mod queue;
pub mod run;
pub mod sampler;
pub mod stale;
pub mod stop;
mod window;
