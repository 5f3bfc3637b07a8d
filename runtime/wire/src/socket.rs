//! Where a dev program's Unix socket is: in a folder that only its user can enter.

use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, fs, io};

/// A socket's path must fit `sockaddr_un`, with room for a pid.
const MAX_FOLDER_BYTES: usize = 90;

pub fn user() -> u32 {
    // SAFETY: it has no arguments and cannot fail.
    unsafe { libc::geteuid() }
}

/// Where sockets may be. A program uses the first; an editor may have been started with another environment.
pub fn folders() -> Vec<PathBuf> {
    let mut folders = Vec::new();
    if let Some(runtime) = env::var_os("XDG_RUNTIME_DIR").map(PathBuf::from) {
        let folder = runtime.join("flan");
        let fits = folder.as_os_str().len() <= MAX_FOLDER_BYTES;
        if runtime.is_absolute() && runtime.is_dir() && fits {
            folders.push(folder);
        }
    }
    folders.push(format!("/tmp/flan-{}", user()).into());
    let usual = PathBuf::from(format!("/run/user/{}/flan", user()));
    if !folders.contains(&usual) {
        folders.push(usual);
    }
    folders
}

/// Whether only this user can enter `folder`.
fn is_private(folder: &Path) -> bool {
    fs::symlink_metadata(folder)
        .is_ok_and(|found| found.is_dir() && found.uid() == user() && found.mode() & 0o077 == 0)
}

/// Where this process is to listen.
pub fn own_path() -> io::Result<PathBuf> {
    let folders = folders();
    for folder in &folders {
        fs::DirBuilder::new().mode(0o700).create(folder).ok();
        if is_private(folder) {
            return Ok(path(folder, std::process::id()));
        }
    }
    let first = folders[0].display();
    Err(io::Error::other(format!("{first} is not a private folder")))
}

/// Where the process `pid` may be listening.
pub fn paths(pid: u32) -> impl Iterator<Item = PathBuf> {
    folders()
        .into_iter()
        .filter(|folder| is_private(folder))
        .map(move |folder| path(&folder, pid))
}

pub fn path(folder: &Path, pid: u32) -> PathBuf {
    folder.join(format!("{pid}.sock"))
}
