//! Runs the system's C compiler to link an executable, or a library for a running program.

pub mod c_file;
mod contents;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};
use std::sync::Arc;
use std::{fmt, fs, io};

use flan_abi::STACK_BYTES;

pub use self::contents::Contents;

const AGENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent.o"));

/// What a `link` form names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Library {
    System(String),
    /// A C file, an object, an archive or a shared library.
    File(PathBuf),
    /// An object or an archive that has been made from this file.
    Built(PathBuf, Arc<[u8]>),
}

fn is_path(name: &str) -> bool {
    name.contains('/')
        || name.contains(".so.")
        || [".c", ".o", ".a", ".so"]
            .iter()
            .any(|end| name.ends_with(end))
}

impl Library {
    /// Finds what `name` means in a source file that is in `folder`.
    pub fn find(folder: &Path, name: &str) -> Library {
        let mut candidates = Library::candidates(folder, name).into_iter();
        match candidates.find(|path| is_path(name) || path.is_file()) {
            Some(path) => Library::File(path.canonicalize().unwrap_or(path)),
            None => Library::System(name.into()),
        }
    }

    /// The paths at which [`Library::find`] looks.
    pub fn candidates(folder: &Path, name: &str) -> Vec<PathBuf> {
        if is_path(name) {
            return vec![folder.join(name)];
        }
        ["so", "a"]
            .map(|kind| folder.join(format!("lib{name}.{kind}")))
            .into()
    }

    /// What is only in memory is written to `spare`.
    fn arguments(&self, spare: &Path) -> io::Result<Vec<OsString>> {
        Ok(match self {
            Library::Built(_, bytes) => {
                fs::write(spare, bytes)?;
                vec![spare.into()]
            }
            Library::System(name) => vec![format!("-l{name}").into()],
            Library::File(path)
                if path
                    .extension()
                    .is_some_and(|kind| kind == "c" || kind == "o" || kind == "a") =>
            {
                vec![path.into()]
            }
            // `-Xlinker`, unlike `-Wl,`, leaves a comma in a path alone.
            Library::File(path) => vec![
                path.into(),
                "-Xlinker".into(),
                "-rpath".into(),
                "-Xlinker".into(),
                path.parent().unwrap_or(path).into(),
            ],
        })
    }
}

impl fmt::Display for Library {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Library::System(name) => f.write_str(name),
            Library::File(path) | Library::Built(path, _) => write!(f, "{}", path.display()),
        }
    }
}

#[derive(Clone, Debug)]
pub enum LinkError {
    /// These C functions are in none of the libraries.
    Undefined(Vec<String>),
    /// This C function has other types than its `extern` says, which only wasm can tell.
    Signature(String),
    /// The library at this index cannot be found or compiled, for this reason.
    Library(usize, String),
    Other(String),
}

impl From<io::Error> for LinkError {
    fn from(error: io::Error) -> LinkError {
        LinkError::Other(error.to_string())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Release {
        debug: bool,
    },
    /// A module for WASI.
    Wasm,
    /// With the agent, and with every library whole, so that a patch can call what the program did not.
    Dev,
}

pub fn executable(
    objects: &[Vec<u8>],
    libraries: &[Library],
    kind: Kind,
    out: &Path,
) -> Result<(), LinkError> {
    let folder = tempfile::tempdir()?;
    let mut command = compiler(kind, out);
    for (index, bytes) in objects
        .iter()
        .map(Vec::as_slice)
        .chain((kind == Kind::Dev).then_some(AGENT))
        .enumerate()
    {
        let path = folder.path().join(format!("{index}.o"));
        fs::write(&path, bytes)?;
        command.arg(path);
    }
    match kind {
        Kind::Release { debug } => command.args([
            "-Wl,--gc-sections,--as-needed,-z,noseparate-code,-z,relro",
            if debug { "-g" } else { "-Wl,--strip-debug" },
        ]),
        Kind::Dev => command.arg("-rdynamic"),
        // With the stack first, an overflow traps instead of overwriting the globals. The only warning is of a call
        // with the wrong signature, which would trap too.
        Kind::Wasm => command.arg(format!(
            "-Wl,--stack-first,-z,stack-size={STACK_BYTES},--fatal-warnings,--strip-debug"
        )),
    };
    run(&command, libraries, kind)
}

/// A shared object that brings the whole of `libraries` into a running program, whatever kind they are.
pub fn loadable(libraries: &[Library]) -> Result<Vec<u8>, LinkError> {
    let folder = tempfile::tempdir()?;
    let out = folder.path().join("library.so");
    let mut command = compiler(Kind::Dev, &out);
    // As in an executable, its own definitions come before the C library's.
    command.args(["-shared", "-Wl,-Bsymbolic"]);
    run(&command, libraries, Kind::Dev)?;
    Ok(fs::read(out)?)
}

/// The files that the linker reads for `libraries`, as far as it finds them.
pub fn files_of(libraries: &[Library]) -> Vec<PathBuf> {
    let trace = || -> Result<Output, LinkError> {
        let folder = tempfile::tempdir()?;
        let mut command = compiler(Kind::Dev, &folder.path().join("library.so"));
        command.args(["-shared", "-nostdlib", "-Wl,--trace"]);
        for (index, library) in libraries.iter().enumerate() {
            command.args(library.arguments(&spare_path(folder.path(), index))?);
        }
        output_of(&mut command, Kind::Dev)
    };
    let listing = trace().map(|output| output.stdout).unwrap_or_default();
    let lines = listing.split(|&byte| byte == b'\n');
    lines
        .filter_map(|line| fs::canonicalize(OsStr::from_bytes(line)).ok())
        .collect()
}

fn spare_path(folder: &Path, index: usize) -> PathBuf {
    folder.join(format!("{index}.o"))
}

fn compiler(kind: Kind, out: &Path) -> Command {
    let [program, target] = if kind == Kind::Wasm {
        ["clang-19", "--target=wasm32-wasi"]
    } else {
        ["cc", "-fPIC"]
    };
    let mut command = in_english(program.as_ref());
    command.args(["-O2", target, "-o"]).arg(out);
    command
}

/// The compiler's messages are read below.
fn in_english(program: &OsStr) -> Command {
    let mut command = Command::new(program);
    command.env("LC_ALL", "C").stdin(Stdio::null());
    command
}

fn missing_tools(kind: Kind) -> LinkError {
    LinkError::Other(String::from(match kind {
        Kind::Wasm => {
            "Flan links wasm32 with clang and WASI's C library: install them with \
             `apt-get install clang-19 lld-19 wasi-libc libclang-rt-19-dev-wasm32`."
        }
        _ => {
            "Flan links with `cc` and the C library's files: install them with `apt-get install gcc libc6-dev`."
        }
    }))
}

fn output_of(command: &mut Command, kind: Kind) -> Result<Output, LinkError> {
    command.output().map_err(|error| match error.kind() {
        io::ErrorKind::NotFound => missing_tools(kind),
        _ => error.into(),
    })
}

fn run(start: &Command, libraries: &[Library], kind: Kind) -> Result<(), LinkError> {
    if let Some(index) = libraries
        .iter()
        .position(|library| matches!(library, Library::File(path) if !path.is_file()))
    {
        return Err(LinkError::Library(index, "there is no such file".into()));
    }
    let is_dev = kind == Kind::Dev;
    let is_system = |library: &Library| matches!(library, Library::System(_));
    let result = attempt(start, libraries, kind, |_| is_dev);
    // A system's archive may have members that cannot be linked without more libraries, or with each other.
    if result.is_err() && is_dev && libraries.iter().any(is_system) {
        return attempt(start, libraries, kind, |library| !is_system(library));
    }
    result
}

fn attempt(
    start: &Command,
    libraries: &[Library],
    kind: Kind,
    is_whole: impl Fn(&Library) -> bool,
) -> Result<(), LinkError> {
    let folder = tempfile::tempdir()?;
    let mut command = in_english(start.get_program());
    command.args(start.get_args());
    if kind == Kind::Dev {
        command.arg("-Wl,--no-as-needed");
    }
    for (index, library) in libraries.iter().enumerate() {
        let arguments = library.arguments(&spare_path(folder.path(), index))?;
        if is_whole(library) {
            command.arg("-Wl,--whole-archive").args(arguments);
            command.arg("-Wl,--no-whole-archive");
        } else {
            command.args(arguments);
        }
    }
    let output = output_of(command.arg("-lm"), kind)?;
    if output.status.success() {
        return Ok(());
    }
    let mut text = String::from_utf8_lossy(&output.stderr).trim().to_string();
    for (index, library) in libraries.iter().enumerate() {
        let spare = spare_path(folder.path(), index);
        text = text.replace(&*spare.to_string_lossy(), &library.to_string());
    }
    // How each compiler says that its linker or its start-up files are missing.
    if ["crt1", "libclang_rt", "posix_spawn", "cannot find 'ld'"]
        .iter()
        .any(|sign| text.lines().next().is_some_and(|line| line.contains(sign)))
    {
        return Err(missing_tools(kind));
    }
    let named_after = |start: &str| -> Vec<String> {
        text.split(start)
            .skip(1)
            .filter_map(|rest| Some(rest.split(['\'', '\n']).next()?.into()))
            .collect()
    };
    if let Some(name) = named_after("function signature mismatch: ").pop() {
        return Err(LinkError::Signature(name));
    }
    let mut undefined = [
        named_after("undefined reference to `"),
        named_after("undefined symbol: "),
    ]
    .concat();
    undefined.sort();
    undefined.dedup();
    let is_named = |library: &Library| match library {
        Library::System(name) => text.contains(&format!("cannot find -l{name}")),
        Library::File(path) | Library::Built(path, _) => text.contains(&*path.to_string_lossy()),
    };
    Err(match libraries.iter().position(is_named) {
        Some(index) if matches!(libraries[index], Library::System(_)) => LinkError::Library(
            index,
            "no library of that name is installed or beside this file".into(),
        ),
        _ if !undefined.is_empty() => LinkError::Undefined(undefined),
        Some(index) => LinkError::Library(index, text),
        None => LinkError::Other(text),
    })
}
