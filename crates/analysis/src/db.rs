//! The salsa database and its only inputs: the text of files, and which file each path leads to.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use flan_syntax::{GreenNode, Tree};
use rustc_hash::{FxHashMap, FxHashSet};
use salsa::{Durability, Setter};
use ustr::Ustr;

use crate::items::Def;
use crate::library::{self, Known};

/// How the database reaches files. This crate does no I/O of its own.
pub trait Loader: Send + Sync {
    /// The one name of the file at `path`, whether or not it exists.
    fn canonical(&self, path: &Path) -> PathBuf;
    fn read(&self, path: &Path) -> Result<String, Unreadable>;
    /// How messages name the file at a canonical path.
    fn display(&self, path: &Path) -> String;
}

/// Finds no file, so that the only ones are those given to [`Database::set_text`].
pub struct NoDisk;

impl Loader for NoDisk {
    fn canonical(&self, path: &Path) -> PathBuf {
        let mut canonical = PathBuf::new();
        for part in path {
            if part == ".." {
                _ = canonical.pop()
            } else {
                canonical.push(part)
            }
        }
        canonical
    }

    fn read(&self, _: &Path) -> Result<String, Unreadable> {
        Err(Unreadable::Missing("there is no such file".into()))
    }

    fn display(&self, path: &Path) -> String {
        path.display().to_string()
    }
}

/// Why a file has no text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Unreadable {
    Missing(String),
    TooLarge,
    /// The text before the first byte that is not UTF-8.
    NotUtf8(String),
}

/// A package: a canonical path, or a library name such as `core:math`.
#[salsa::interned(unsafe(no_lifetime), revisions = usize::MAX, debug)]
pub struct File {
    #[returns(copy)]
    pub name: Ustr,
}

impl File {
    pub fn named(db: &dyn Db, name: &str) -> File {
        File::new(db, Ustr::from(name))
    }

    /// The file at `path`, by whichever name it is given. A query must use [`File::reached_by`].
    pub fn at(db: &dyn Db, path: &Path) -> File {
        File::named(db, &db.shared().loader.canonical(path).to_string_lossy())
    }

    /// The file that `path` led to when it was last routed. A query that asks is rerun when that changes.
    pub fn reached_by(db: &dyn Db, path: &Path) -> File {
        let slot = lock(&db.shared().routes)
            .entry(path.into())
            .or_default()
            .clone();
        slot.get_or_init(|| Route::new(db, File::at(db, path)))
            .file(db)
    }

    pub fn path(self, db: &dyn Db) -> &'static Path {
        Path::new(self.name(db).as_str())
    }

    /// How messages name it.
    pub fn display(self, db: &dyn Db) -> String {
        db.shared().loader.display(self.path(db))
    }

    pub fn is_library(self, db: &dyn Db) -> bool {
        library::is_library_name(&self.name(db))
    }

    pub fn contents(self, db: &dyn Db) -> &Result<Tree, Unreadable> {
        self.input(db).contents(db)
    }

    pub fn tree(self, db: &dyn Db) -> Option<&Tree> {
        self.contents(db).as_ref().ok()
    }

    pub(crate) fn input(self, db: &dyn Db) -> Input {
        let slot = lock(&db.shared().inputs).entry(self).or_default().clone();
        // Reading happens outside the lock, so that threads read different files at once.
        *slot.get_or_init(|| {
            let (text, durability) = if self.is_library(db) {
                (library::source(&self.name(db)), Durability::HIGH)
            } else {
                (db.shared().loader.read(self.path(db)), Durability::LOW)
            };
            Input::builder(text.map(Tree::read), Vec::new(), Vec::new())
                .durability(durability)
                .new(db)
        })
    }
}

#[salsa::input]
pub(crate) struct Input {
    pub contents: Result<Tree, Unreadable>,
    /// Top-level forms sent without saving. Each replaces the definition of its name, or is added.
    pub unsaved: Vec<GreenNode>,
    /// Lines, from 1, at which a dev program stops.
    pub breakpoints: Vec<u32>,
}

/// Where a path leads, which a symbolic link can change.
#[salsa::input]
struct Route {
    #[returns(copy)]
    file: File,
}

#[salsa::db]
pub trait Db: salsa::Database {
    #[doc(hidden)]
    fn shared(&self) -> &Shared;
}

/// What all snapshots of a database have in common.
pub struct Shared {
    loader: Box<dyn Loader>,
    inputs: Mutex<FxHashMap<File, Arc<OnceLock<Input>>>>,
    routes: Mutex<FxHashMap<PathBuf, Arc<OnceLock<Route>>>>,
    pub(crate) known: OnceLock<Known>,
    /// The functions that have ever run at compile time. An edit to the body of any other affects only itself.
    pub(crate) interpreted: Mutex<FxHashSet<Def>>,
    /// How often each macro has run out of steps since the last edit.
    pub(crate) runaways: Mutex<FxHashMap<Def, u32>>,
}

/// A cancelled query unwinds, but never while it holds one of these locks half updated.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A clone is a snapshot for another thread. Changing the original cancels the snapshots' queries and waits for them.
#[salsa::db]
#[derive(Clone)]
pub struct Database {
    storage: salsa::Storage<Self>,
    shared: Arc<Shared>,
}

#[salsa::db]
impl salsa::Database for Database {}

#[salsa::db]
impl Db for Database {
    fn shared(&self) -> &Shared {
        &self.shared
    }
}

impl Database {
    pub fn new(loader: impl Loader + 'static) -> Database {
        Database::with_events(loader, None)
    }

    /// A database that tells `listener` what salsa does.
    pub fn with_events(
        loader: impl Loader + 'static,
        listener: Option<Box<dyn Fn(salsa::Event) + Send + Sync>>,
    ) -> Database {
        let shared = Arc::new(Shared {
            loader: Box::new(loader),
            routes: Mutex::default(),
            inputs: Mutex::default(),
            known: OnceLock::default(),
            interpreted: Mutex::default(),
            runaways: Mutex::default(),
        });
        Database {
            storage: salsa::Storage::new(listener),
            shared,
        }
    }

    /// Gives a file new text, and says whether it differs from what it had.
    pub fn set_text(&mut self, file: File, text: Result<String, Unreadable>) -> bool {
        let input = file.input(self);
        let contents = match (input.contents(self), text) {
            (Ok(old), Ok(text)) if old.text() == text => return false,
            (Err(old), Err(new)) if *old == new => return false,
            (Ok(old), Ok(text)) => Ok(old.reread(text)),
            (_, text) => text.map(Tree::read),
        };
        drop(input.set_contents(self).to(contents));
        lock(&self.shared.runaways).clear();
        true
    }

    /// Asks the loader for a file again, and says whether it has changed.
    pub fn reload(&mut self, file: File) -> bool {
        let text = self.shared.loader.read(file.path(self));
        self.set_text(file, text)
    }

    /// Asks the loader again where a path leads. If that has changed, gives where it led before.
    pub fn reroute(&mut self, path: &Path) -> Option<File> {
        self.route(path)?;
        self.set_route(path, File::at(self, path))
    }

    /// Makes a path that has been followed lead to `file`. If that is a change, gives where it led before.
    pub fn set_route(&mut self, path: &Path, file: File) -> Option<File> {
        let route = self.route(path)?;
        (route.file(self) != file).then(|| route.set_file(self).to(file))
    }

    fn route(&self, path: &Path) -> Option<Route> {
        lock(&self.shared.routes).get(path)?.get().copied()
    }

    /// The paths that have been followed, as they were written.
    pub fn routed_paths(&self) -> Vec<PathBuf> {
        lock(&self.shared.routes).keys().cloned().collect()
    }

    /// Sets the forms that were sent for a file without saving it, and says whether they have changed.
    pub fn set_unsaved(&mut self, file: File, forms: &[String]) -> bool {
        let first_node = |text: &String| {
            Some(
                Tree::read(text.clone())
                    .syntax()
                    .first_child()?
                    .green()
                    .into_owned(),
            )
        };
        let nodes: Vec<GreenNode> = forms.iter().filter_map(first_node).collect();
        let input = file.input(self);
        let changed = *input.unsaved(self) != nodes;
        if changed {
            input.set_unsaved(self).to(nodes);
        }
        changed
    }

    /// Sets the lines of a file at which a dev program stops, and says whether they have changed.
    pub fn set_breakpoints(&mut self, file: File, lines: &[u32]) -> bool {
        let input = file.input(self);
        let changed = input.breakpoints(self) != lines;
        if changed {
            input.set_breakpoints(self).to(lines.to_vec());
        }
        changed
    }

    /// Whether any query has asked for the file.
    pub fn is_loaded(&self, file: File) -> bool {
        lock(&self.shared.inputs).contains_key(&file)
    }

    /// The user's files that have been asked for, found or not.
    pub fn loaded_files(&self) -> Vec<File> {
        lock(&self.shared.inputs)
            .keys()
            .copied()
            .filter(|file| !file.is_library(self))
            .collect()
    }
}
