//! What the files that `link` forms name hold now. A file is looked into only if it, or a header of it, has been
//! written since the program or this client last did so.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use flan_codegen::link::{self, Contents, Library, LinkError, c_file};
use flan_mir::fingerprint;
use flan_wire::links::{Link, Source, Symbols};
use rustc_hash::FxHashMap;

use crate::watcher::Stamp;

pub(crate) struct Examined {
    pub link: Link,
    /// What to give the linker, or why there is nothing.
    pub input: Result<Library, LinkError>,
}

#[derive(Default)]
pub(crate) struct Linked {
    examined: FxHashMap<String, Arc<Examined>>,
    /// The symbols of the libraries that only the linker can find.
    found: FxHashMap<String, Arc<Symbols>>,
    /// The files of the C and maths libraries, which every program has, and what they define.
    standard: Option<(Vec<PathBuf>, Arc<BTreeSet<String>>)>,
    /// The files that the libraries last asked about are made from.
    pub sources: Vec<Source>,
}

fn stamp(path: &Path) -> u64 {
    fingerprint(&Stamp::of(path))
}

pub(crate) fn is_current(source: &Source) -> bool {
    source.stamp == stamp(Path::new(&source.path))
}

impl Linked {
    pub fn examine(&mut self, library: &Library, loaded: &[Link]) -> Arc<Examined> {
        let name = library.to_string();
        let is_fresh = |link: &Link| link.sources.iter().all(is_current);
        let same_name = loaded.iter().find(|link| link.name == name);
        let examined = match (self.examined.get(&name), same_name) {
            (Some(known), _) if is_fresh(&known.link) => known.clone(),
            (_, Some(link)) if is_fresh(link) => Arc::new(Examined {
                link: link.clone(),
                input: Ok(library.clone()),
            }),
            _ => Arc::new(examine(library, same_name)),
        };
        self.sources.extend_from_slice(&examined.link.sources);
        // A failure of the machine's, such as a full disk, may pass without a change to any source.
        if !matches!(examined.input, Err(LinkError::Other(_))) {
            self.examined.insert(name, examined.clone());
        }
        examined
    }

    /// What the C and maths libraries define.
    pub fn standard(&mut self) -> Arc<BTreeSet<String>> {
        let (_, names) = self.standard.get_or_insert_with(|| {
            let files = link::files_of(&["c", "m"].map(|name| Library::System(name.into())));
            let names = symbols_in(&files).strong.into_iter().collect();
            (files, Arc::new(names))
        });
        names.clone()
    }

    pub fn symbols(&mut self, link: &Link) -> Arc<Symbols> {
        if let Some(symbols) = link.symbols.as_ref().or(self.found.get(&link.name)) {
            return symbols.clone();
        }
        let library = if link.sources.is_empty() {
            Library::System(link.name.clone())
        } else {
            Library::File(link.name.clone().into())
        };
        let mut files = link::files_of(&[crate::vendor::provide(&library).unwrap_or(library)]);
        // It may be installed yet.
        if files.is_empty() {
            return Arc::default();
        }
        self.standard();
        if let Some((standard, _)) = &self.standard {
            files.retain(|file| !standard.contains(file));
        }
        let symbols = Arc::new(symbols_in(&files));
        self.found.insert(link.name.clone(), symbols.clone());
        symbols
    }
}

fn symbols_in(files: &[PathBuf]) -> Symbols {
    let mut symbols = Symbols {
        is_shared: true,
        ..Symbols::default()
    };
    for file in files {
        let bytes = std::fs::read(file).unwrap_or_default();
        let contents = Contents::of(&bytes).unwrap_or_default();
        symbols.strong.extend(contents.strong);
        symbols.strong.extend(contents.weak);
    }
    symbols
}

/// `loaded` is what the program has under the same name.
pub(crate) fn examine(library: &Library, loaded: Option<&Link>) -> Examined {
    let mut link = Link {
        name: library.to_string(),
        ..Link::default()
    };
    let Library::File(path) = library else {
        let input = Ok(library.clone());
        return Examined { link, input };
    };
    let start = SystemTime::now();
    let mut sources = vec![path.clone()];
    let input = if !path.is_file() {
        Err(LinkError::Library(0, "there is no such file".into()))
    } else if path.extension().is_some_and(|kind| kind == "c") {
        examine_c(path, loaded, &mut link, &mut sources)
    } else {
        examine_built(path, &mut link)
    };
    for path in sources {
        let mut stamp = stamp(&path);
        // There is no telling which text was read, so it is to be examined again.
        if Stamp::of(&path).is_some_and(|stamp| stamp.has_changed_since(start)) {
            stamp = 0;
            link.tokens = None;
        }
        let path = path.to_string_lossy().into();
        link.sources.push(Source { path, stamp });
    }
    Examined { link, input }
}

fn examine_c(
    path: &Path,
    loaded: Option<&Link>,
    link: &mut Link,
    sources: &mut Vec<PathBuf>,
) -> Result<Library, LinkError> {
    std::thread::scope(|scope| {
        // A file that is loaded may not need compiling.
        let compiling = loaded
            .is_none()
            .then(|| scope.spawn(|| c_file::compile(path)));
        let preprocessed = c_file::preprocess(path)?;
        *sources = preprocessed.sources;
        link.tokens = preprocessed.tokens;
        if loaded.is_some_and(|loaded| loaded.has_tokens_of(link)) {
            return Ok(Library::File(path.into()));
        }
        let mut bytes = match compiling {
            Some(thread) => thread.join().expect("compiling does not panic")?,
            None => c_file::compile(path)?,
        };
        let contents = Contents::of(&bytes).unwrap_or_default();
        contents.reveal(&mut bytes);
        describe(link, contents);
        Ok(Library::Built(path.into(), bytes.into()))
    })
}

fn examine_built(path: &Path, link: &mut Link) -> Result<Library, LinkError> {
    let mut bytes = std::fs::read(path).map_err(|why| LinkError::Library(0, why.to_string()))?;
    let Some(contents) = Contents::of(&bytes) else {
        link.code = Some(fingerprint(&bytes));
        return Ok(Library::File(path.into()));
    };
    let is_altered = contents.reveal(&mut bytes);
    describe(link, contents);
    if is_altered {
        Ok(Library::Built(path.into(), bytes.into()))
    } else {
        Ok(Library::File(path.into()))
    }
}

fn describe(link: &mut Link, contents: Contents) {
    link.code = Some(contents.code);
    link.symbols = Some(Arc::new(Symbols {
        is_shared: contents.is_shared,
        strong: contents.strong,
        weak: contents.weak,
        needs: contents.needs,
    }));
}
