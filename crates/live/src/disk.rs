//! Source files as they are on disk.

use std::fs;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};

use flan_analysis::{Loader, Unreadable};
use flan_syntax::MAX_FILE_BYTES;

pub struct Disk;

/// The canonical path of a file, or of where it would be.
pub fn canonical(path: &Path) -> PathBuf {
    let path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    if let Ok(found) = path.canonicalize() {
        return found;
    }
    let (Some(folder), Some(last)) = (path.parent(), path.components().next_back()) else {
        return path;
    };
    let mut found = canonical(folder);
    if last == Component::ParentDir {
        found.pop();
    } else {
        found.push(last);
    }
    found
}

/// What a file's text is known by, or its lack of one.
pub fn hash_of(text: Option<&str>) -> u64 {
    flan_mir::fingerprint(&text)
}

fn missing(error: io::Error) -> Unreadable {
    Unreadable::Missing(match error.kind() {
        io::ErrorKind::NotFound => "there is no such file".into(),
        kind => kind.to_string(),
    })
}

impl Loader for Disk {
    fn canonical(&self, path: &Path) -> PathBuf {
        canonical(path)
    }

    fn read(&self, path: &Path) -> Result<String, Unreadable> {
        let metadata = fs::metadata(path).map_err(missing)?;
        // Opening a pipe or a device could wait for ever.
        if !metadata.is_file() {
            return Err(Unreadable::Missing("it is not a file".into()));
        } else if metadata.len() > MAX_FILE_BYTES as u64 {
            return Err(Unreadable::TooLarge);
        }
        let mut bytes = Vec::with_capacity(metadata.len() as usize + 1);
        fs::File::open(path)
            .and_then(|file| file.take(MAX_FILE_BYTES as u64).read_to_end(&mut bytes))
            .map_err(missing)?;
        String::from_utf8(bytes).map_err(|error| {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            Unreadable::NotUtf8(String::from_utf8_lossy(valid).into())
        })
    }

    fn display(&self, path: &Path) -> String {
        flan_wire::shorten(path, &std::env::current_dir().unwrap_or_default())
    }
}
