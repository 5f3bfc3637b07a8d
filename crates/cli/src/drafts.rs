//! Replaces a file by writing its new text beside it first, so that a full disk leaves it as it was.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, fchown};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

/// Dropping one leaves the file untouched.
pub struct Draft {
    /// With its links resolved.
    path: PathBuf,
    text: String,
    /// `None` if no other file could stand in for this one, which must then be written in place.
    aside: Option<TempPath>,
}

impl Draft {
    /// `path` must lead to a regular file.
    pub fn write(path: &Path, text: String) -> io::Result<Draft> {
        let path = path.canonicalize()?;
        // Renaming would replace even a file that may not be written.
        rustix::fs::access(&path, rustix::fs::Access::WRITE_OK)?;
        let aside = write_aside(&path, &text)?;
        Ok(Draft { path, text, aside })
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn commit(self) -> io::Result<()> {
        // A file that is a mount of its own cannot be renamed over.
        if self
            .aside
            .is_some_and(|aside| aside.persist(&self.path).is_ok())
        {
            return Ok(());
        }
        fs::write(self.path, self.text)
    }
}

/// Even a copy that cannot be used shows that there is room for the text.
fn write_aside(path: &Path, text: &str) -> io::Result<Option<TempPath>> {
    let old = path.metadata()?;
    let folder = path.parent().unwrap_or(path);
    let mut aside = match tempfile::Builder::new()
        .prefix(".flan-draft-")
        .tempfile_in(folder)
    {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => return Ok(None),
        created => created?,
    };
    let file = aside.as_file_mut();
    file.write_all(text.as_bytes())?;
    // A network file system may say only now that it is full.
    file.sync_data()?;
    let can_stand_in = old.nlink() == 1
        && fchown(&*file, Some(old.uid()), Some(old.gid())).is_ok()
        && file.set_permissions(old.permissions()).is_ok();
    Ok(can_stand_in.then(|| aside.into_temp_path()))
}
