//! What the `flan` command does. Its binary only parses the command line.

pub mod attach;
pub mod compile;
pub mod dev;
mod drafts;
pub mod ending;
mod executable;
pub mod report;
pub mod signals;
pub mod sources;
pub mod testing;

use std::process::ExitCode;

/// A command's outcome. An error is printed, and is exit status 1.
pub type Outcome = anyhow::Result<ExitCode>;

/// Status 0 if `succeeded`, and 1 if not.
pub fn status(succeeded: bool) -> Outcome {
    Ok(if succeeded {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    })
}
