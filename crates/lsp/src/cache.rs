//! Real files for what is embedded in the server, since every editor can open a `file:` URI.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Once};

use flan_analysis::diagnostics::Code;
use flan_analysis::library::PACKAGES;
use flan_live::disk::canonical;
use tower_lsp::lsp_types::Url;
use xxhash_rust::xxh3::Xxh3;

const EXPLANATIONS: &str = include_str!("../../../docs/diagnostics.md");

/// Named after its contents, so that two versions of Flan never show each other's.
static FOLDER: LazyLock<PathBuf> = LazyLock::new(|| {
    let mut hash = Xxh3::new();
    for text in PACKAGES
        .iter()
        .flat_map(|&(name, text)| [name, text])
        .chain([EXPLANATIONS])
    {
        hash.update(text.as_bytes());
    }
    let variable = |name| {
        std::env::var_os(name)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
    };
    let caches = [
        variable("XDG_CACHE_HOME"),
        variable("HOME").map(|home| home.join(".cache")),
    ];
    let usable = caches
        .into_iter()
        .flatten()
        .map(|cache| cache.join("flan"))
        .find(|own| fs::create_dir_all(own).is_ok());
    let own = usable
        .unwrap_or_else(|| std::env::temp_dir().join(format!("flan-lsp-{}", std::process::id())));
    canonical(&own).join(format!("{:016x}", hash.digest()))
});

/// Writes a read-only file unless it is there already. Another server may be doing the same.
fn write(path: &Path, text: &str) -> std::io::Result<()> {
    if fs::read(path).is_ok_and(|present| present == text.as_bytes()) {
        return Ok(());
    }
    let partial = path.with_extension(format!("{}.partial", std::process::id()));
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    fs::write(&partial, text)?;
    fs::set_permissions(&partial, fs::Permissions::from_mode(0o444))?;
    fs::rename(partial, path)
}

/// Without the file a link leads nowhere, but all else works.
fn provide(path: PathBuf, text: &str) -> PathBuf {
    if let Err(error) = write(&path, text) {
        eprintln!("flan-lsp: cannot write {}: {error}", path.display());
    }
    path
}

/// The file that holds a library package, such as `core:math`.
pub fn package_path(name: &str) -> PathBuf {
    let path = FOLDER.join(format!("{}.flan", name.replacen(':', "/", 1)));
    match PACKAGES.iter().find(|&&(package, _)| package == name) {
        Some((_, text)) => provide(path, text),
        None => path,
    }
}

/// The library package that the file at a canonical path holds. An expansion counts as one that is missing, which
/// keeps it from being checked.
pub fn package_at(path: &Path) -> Option<String> {
    let name = path
        .strip_prefix(&*FOLDER)
        .ok()?
        .to_str()?
        .strip_suffix(".flan")?;
    Some(name.replacen('/', ":", 1))
}

/// Where a diagnostic's code is explained.
pub fn explanation(code: Code) -> Option<Url> {
    static WRITTEN: Once = Once::new();
    let path = FOLDER.join("diagnostics.md");
    WRITTEN.call_once(|| drop(provide(path.clone(), EXPLANATIONS)));
    let mut url = Url::from_file_path(path).ok()?;
    url.set_fragment(Some(code.name()));
    Some(url)
}

/// A file to show a macro's expansion in. It is named after the text, so that no editor shows an older one.
pub fn expansion(text: &str) -> Option<Url> {
    let name = format!(
        "core/expansions/{:016x}.flan",
        xxhash_rust::xxh3::xxh3_64(text.as_bytes())
    );
    Url::from_file_path(provide(FOLDER.join(name), text)).ok()
}
