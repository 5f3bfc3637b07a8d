//! Runs the system's C compiler to link an executable, or a library for a running program.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{fmt, fs, io};

use flan_abi::STACK_BYTES;

const AGENT: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/agent.o"));

/// What a `link` form names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Library {
    System(String),
    /// A C file, an object, an archive or a shared library.
    File(PathBuf),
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

    fn arguments(&self) -> Vec<OsString> {
        match self {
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
        }
    }
}

impl fmt::Display for Library {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Library::System(name) => f.write_str(name),
            Library::File(path) => write!(f, "{}", path.display()),
        }
    }
}

#[derive(Debug)]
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
            "-Wl,--gc-sections,--as-needed,-z,noseparate-code",
            if debug { "-g" } else { "-Wl,--strip-debug" },
        ]),
        Kind::Dev => command.arg("-rdynamic"),
        // With the stack first, an overflow traps instead of overwriting the globals. The only warning is of a call
        // with the wrong signature, which would trap too.
        Kind::Wasm => command.arg(format!(
            "-Wl,--stack-first,-z,stack-size={STACK_BYTES},--fatal-warnings,--strip-debug"
        )),
    };
    run(command, libraries, kind)
}

/// A shared object that brings the whole of `library` into a running program, whatever kind it is.
pub fn loadable(library: &Library) -> Result<Vec<u8>, LinkError> {
    let folder = tempfile::tempdir()?;
    let out = folder.path().join("library.so");
    let mut command = compiler(Kind::Dev, &out);
    command.arg("-shared");
    run(command, std::slice::from_ref(library), Kind::Dev)?;
    Ok(fs::read(out)?)
}

fn compiler(kind: Kind, out: &Path) -> Command {
    let [program, target] = if kind == Kind::Wasm {
        ["clang-19", "--target=wasm32-wasi"]
    } else {
        ["cc", "-fPIC"]
    };
    let mut command = Command::new(program);
    // Its messages are read below, so they must be in English.
    command
        .args(["-O2", target, "-o"])
        .arg(out)
        .env("LC_ALL", "C")
        .stdin(Stdio::null());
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

fn run(mut command: Command, libraries: &[Library], kind: Kind) -> Result<(), LinkError> {
    let whole = kind == Kind::Dev;
    if let Some(index) = libraries
        .iter()
        .position(|library| matches!(library, Library::File(path) if !path.is_file()))
    {
        return Err(LinkError::Library(index, "there is no such file".into()));
    }
    command.args(whole.then_some("-Wl,--no-as-needed"));
    for library in libraries {
        let is_whole = whole && matches!(library, Library::File(_));
        command
            .args(is_whole.then_some("-Wl,--whole-archive"))
            .args(library.arguments())
            .args(is_whole.then_some("-Wl,--no-whole-archive"));
    }
    let output = command
        .arg("-lm")
        .output()
        .map_err(|error| match error.kind() {
            io::ErrorKind::NotFound => missing_tools(kind),
            _ => error.into(),
        })?;
    if output.status.success() {
        return Ok(());
    }
    let text = String::from_utf8_lossy(&output.stderr).trim().to_string();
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
        Library::File(path) => text.contains(&*path.to_string_lossy()),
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
