//! The C library behind `vendor:raylib`. Its source is embedded here, and is built once into the user's cache.

mod compile;

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;

use anyhow::Context;
use xxhash_rust::xxh3::xxh3_64;

/// What the package's `link` form names.
pub const LINK_NAME: &str = "vendor:raylib";
pub const VERSION: &str = "6.0";

const SOURCE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/raylib.tar.gz"));
const STOPPED: &str = include_str!("stopped.c");

/// A linker script, so that one file stands for raylib and what it needs. The archive is found beside the script. Xlib
/// goes by its run-time name, and GLFW loads the rest of X11 and OpenGL by itself.
const SCRIPT: &str = "INPUT(libraylib-objects.a -l:libX11.so.6)\n";

type Listener = Box<dyn Fn(String) + Send + Sync>;

static LISTENER: OnceLock<Listener> = OnceLock::new();

/// Sends the news of a build to `listener` instead of stderr, with no count of the files. The first listener stays.
pub fn report_to(listener: impl Fn(String) + Send + Sync + 'static) {
    LISTENER.set(Box::new(listener)).ok();
}

fn say(news: String) {
    match LISTENER.get() {
        Some(listener) => listener(news),
        None => eprintln!("{news}"),
    }
}

/// The file to give to the linker. The first call on a machine builds raylib. An error says what to do about it.
pub fn library() -> anyhow::Result<PathBuf> {
    let recipe = xxh3_64(format!("{:?}{STOPPED}{SCRIPT}", compile::FLAGS).as_bytes());
    let folder = cache()?.join(format!("raylib-{VERSION}-{recipe:016x}"));
    let script = folder.join("libraylib.a");
    if script.is_file() {
        return Ok(script);
    }
    let cannot_write = || {
        format!(
            "cannot keep raylib in {}; set XDG_CACHE_HOME to a folder that can be written",
            folder.display()
        )
    };
    let lock = fs::create_dir_all(&folder)
        .and_then(|()| File::create(folder.join("lock")))
        .with_context(cannot_write)?;
    if lock.try_lock().is_err() {
        say(format!(
            "waiting for another process to build raylib {VERSION}"
        ));
        lock.lock()?;
    }
    if !script.is_file() {
        build(&folder, &script)?;
    }
    Ok(script)
}

fn cache() -> anyhow::Result<PathBuf> {
    let variable = |name| {
        std::env::var_os(name)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
    };
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    Ok(cache
        .context("there is nowhere to keep raylib: set HOME or XDG_CACHE_HOME")?
        .join("flan"))
}

/// The script is put in place last, so a build that is cut short is begun again.
fn build(folder: &Path, script: &Path) -> anyhow::Result<()> {
    compile::check_headers()?;
    say(format!(
        "building raylib {VERSION}, which is done only once"
    ));
    let started = std::time::Instant::now();
    let work = folder.join("work");
    fs::remove_dir_all(&work).ok();
    fs::create_dir(&work)?;
    unpack(&work)?;
    fs::write(work.join("src/stopped.c"), STOPPED)?;
    let archive = compile::archive(&work.join("src"), |progress| {
        if LISTENER.get().is_none() {
            eprintln!("  {progress}");
        }
    })?;
    fs::rename(archive, folder.join("libraylib-objects.a"))?;
    fs::rename(work.join("LICENSE"), folder.join("LICENSE"))?;
    fs::rename(work.join("src/raylib.h"), folder.join("raylib.h"))?;
    fs::write(work.join("script"), SCRIPT)?;
    fs::rename(work.join("script"), script)?;
    fs::remove_dir_all(work)?;
    say(format!(
        "built raylib {VERSION} in {:.0} s",
        started.elapsed().as_secs_f64()
    ));
    Ok(())
}

/// Writes raylib's `src`, its licence and its description of its API into an existing folder.
pub fn unpack(folder: &Path) -> anyhow::Result<()> {
    let archive = tempfile::NamedTempFile::new_in(folder)?;
    fs::write(&archive, SOURCE)?;
    let mut tar = Command::new("tar");
    compile::run(
        tar.args(["--no-same-owner", "-xzf"])
            .arg(archive.path())
            .current_dir(folder),
        "tar gzip",
    )
}
