//! Tells when git is in the middle of changing a working tree.

use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

/// An older lock was left by a crash, or is held by a commit whose message is being written.
const LONGEST_CHECKOUT: Duration = Duration::from_secs(10);

/// Where git keeps the index of the working tree that holds `folder`.
fn git_folder(folder: &Path) -> Option<PathBuf> {
    for top in folder.ancestors() {
        let dot_git = top.join(".git");
        let Ok(found) = dot_git.metadata() else {
            continue;
        };
        if !found.is_file() {
            return Some(dot_git);
        }
        // A linked worktree or a submodule.
        let text = fs::read_to_string(dot_git).ok()?;
        return Some(top.join(text.strip_prefix("gitdir:")?.trim()));
    }
    None
}

/// Git locks its index before it writes the first file, and until after the last.
pub(super) fn is_at_work(folder: &Path) -> bool {
    let Some(git) = git_folder(folder) else {
        return false;
    };
    let Ok(locked_at) = fs::metadata(git.join("index.lock")).and_then(|lock| lock.modified())
    else {
        return false;
    };
    let age = locked_at.elapsed().unwrap_or_else(|ahead| ahead.duration());
    age < LONGEST_CHECKOUT
}
