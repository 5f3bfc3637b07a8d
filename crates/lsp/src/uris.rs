//! The client's names for files, and the compiler's. They differ where there are symbolic links, and for the library.

use std::path::{Path, PathBuf};
use std::sync::Mutex;

use flan_analysis::library::is_library_name;
use flan_live::disk::canonical;
use tower_lsp::lsp_types::Url;

use crate::{cache, lock};

#[derive(Default)]
pub struct Uris {
    roots: Mutex<Vec<Root>>,
    open: Mutex<Vec<OpenDocument>>,
}

/// A workspace folder.
struct Root {
    canonical: PathBuf,
    /// The client's path for it.
    given: PathBuf,
}

struct OpenDocument {
    canonical: PathBuf,
    url: Url,
}

impl Uris {
    /// Adds a workspace folder, and gives its canonical path.
    pub fn add_root(&self, url: &Url) -> Option<PathBuf> {
        let given = url.to_file_path().ok()?;
        let path = canonical(&given);
        lock(&self.roots).push(Root {
            canonical: path.clone(),
            given,
        });
        Some(path)
    }

    pub fn open(&self, url: &Url) -> PathBuf {
        self.close(url);
        let path = self.path(url);
        lock(&self.open).push(OpenDocument {
            canonical: path.clone(),
            url: url.clone(),
        });
        path
    }

    pub fn close(&self, url: &Url) {
        lock(&self.open).retain(|open| open.url != *url);
    }

    /// A canonical path, a library name, or for a buffer that has no file, its URI.
    pub fn path(&self, url: &Url) -> PathBuf {
        if let Some(open) = lock(&self.open).iter().find(|open| open.url == *url) {
            return open.canonical.clone();
        }
        // Another scheme with a path, such as `git:`, is some other version of that file.
        if url.scheme() == "file"
            && let Ok(path) = url.to_file_path()
        {
            let path = canonical(&path);
            cache::package_at(&path).map_or(path, PathBuf::from)
        } else {
            url.as_str().into()
        }
    }

    pub fn url(&self, path: &Path) -> Url {
        if let Some(open) = lock(&self.open).iter().find(|open| open.canonical == path) {
            return open.url.clone();
        }
        let name = path.to_string_lossy();
        let in_root = |root: &Root| Some(root.given.join(path.strip_prefix(&root.canonical).ok()?));
        let shown = if is_library_name(&name) {
            cache::package_path(&name)
        } else {
            lock(&self.roots)
                .iter()
                .find_map(in_root)
                .unwrap_or_else(|| path.into())
        };
        let url = Url::from_file_path(shown).or_else(|()| Url::parse(&name));
        url.unwrap_or_else(|_| Url::parse("untitled:unknown").expect("this is a URI"))
    }
}
