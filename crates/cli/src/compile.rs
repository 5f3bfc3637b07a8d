//! `flan check`, `build`, `run` and `emit`.

use std::ffi::OsString;
use std::io::Write;
use std::mem::ManuallyDrop;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};

use anyhow::bail;
use clap::{Args, ValueEnum};
use flan_analysis::diagnostics::Diagnostic;
use flan_analysis::lower::{Release, Start};
use flan_analysis::{Database, File, program};
use flan_codegen::{Backend, Output};
use flan_live::build::{self, Failure, Options};
use flan_live::disk::Disk;

use crate::executable::Executable;
use crate::{Outcome, report, status};

#[derive(Args, Clone, Debug, Default)]
pub struct BuildOptions {
    /// How much LLVM optimises, from 0 to 3 [default: 2]
    #[arg(
        short = 'O',
        value_name = "LEVEL",
        value_parser = clap::value_parser!(u8).range(0..=3),
        conflicts_with = "x86"
    )]
    pub level: Option<u8>,
    /// Build a program that takes patches
    #[arg(long, conflicts_with = "unchecked")]
    pub dev: bool,
    /// Compile everything with the direct x86-64 backend, which is quick to build but not to run
    #[arg(long)]
    pub x86: bool,
    /// Drop the index and null checks
    #[arg(long)]
    pub unchecked: bool,
    /// Describe lines, locals and types to gdb, and build at -O0 unless -O says otherwise
    #[arg(long, conflicts_with_all = ["dev", "x86", "target"])]
    pub debug: bool,
    /// Build for another machine than this one
    #[arg(long, value_enum, conflicts_with_all = ["dev", "x86"])]
    pub target: Option<Target>,
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Target {
    Wasm32Wasi,
}

impl BuildOptions {
    pub fn resolve(&self) -> Options {
        let backend = match self.level {
            None if self.x86 || self.dev => Backend::X86,
            _ => Backend::Llvm(self.level()),
        };
        let release = Release {
            unchecked: self.unchecked,
            debug: self.debug,
            wasm: self.target.is_some(),
            polls: false,
            threads: false,
        };
        Options { backend, release }
    }

    fn level(&self) -> u8 {
        self.level.unwrap_or(if self.debug { 0 } else { 2 })
    }
}

#[derive(Clone, Copy, Debug, ValueEnum)]
pub enum Emitted {
    Mir,
    Llvm,
    Asm,
}

/// A root file and the database that holds it. The process is about to end, so freeing it would be time wasted.
pub struct Project {
    pub db: ManuallyDrop<Database>,
    pub root: File,
    /// The root as the user named it.
    path: PathBuf,
}

impl Project {
    pub fn open(path: &Path) -> Project {
        let db = Database::new(Disk);
        Project {
            root: File::at(&db, path),
            path: path.into(),
            db: ManuallyDrop::new(db),
        }
    }

    /// Draws the errors, and the warnings if asked. Says whether there are no errors.
    pub fn check(&self, with_warnings: bool) -> bool {
        let diagnostics = program::diagnostics(&self.db, self.root);
        report::draw(
            &*self.db,
            diagnostics
                .iter()
                .filter(|diagnostic| with_warnings || diagnostic.is_error()),
        );
        !diagnostics.iter().any(Diagnostic::is_error)
    }

    /// Draws a failure that has a place in the source, and makes any other an error.
    pub fn explain<T>(&self, result: Result<T, Failure>) -> anyhow::Result<Option<T>> {
        match result {
            Ok(value) => Ok(Some(value)),
            Err(Failure::Diagnostics(diagnostics)) => {
                report::draw(&*self.db, &diagnostics);
                Ok(None)
            }
            Err(Failure::Other(why) | Failure::NeedsRestart(_, why)) => bail!("{why}"),
        }
    }

    fn start(&self) -> Result<Start, Failure> {
        Ok(Start::Main(program::main(&*self.db, self.root)?))
    }

    /// Writes the executable of a program with no errors, and says whether it could.
    pub fn build(&self, options: &BuildOptions, out: &Path) -> anyhow::Result<bool> {
        self.build_from(self.start(), options, out)
    }

    /// The same for one that starts in some other way than by its `main`.
    pub fn build_from(
        &self,
        start: Result<Start, Failure>,
        options: &BuildOptions,
        out: &Path,
    ) -> anyhow::Result<bool> {
        let built = start.and_then(|start| {
            if options.dev {
                flan_live::dev_executable(
                    &self.db,
                    &self.path,
                    &start,
                    options.resolve().backend,
                    out,
                )
            } else {
                build::release(&self.db, self.root, &start, options.resolve(), out)
            }
        });
        Ok(self.explain(built)?.is_some())
    }
}

pub fn check(path: &Path, as_json: bool) -> Outcome {
    let project = Project::open(path);
    if !as_json {
        return status(project.check(true));
    }
    let diagnostics = program::diagnostics(&project.db, project.root);
    let mut out = std::io::BufWriter::new(std::io::stdout().lock());
    for diagnostic in &diagnostics {
        writeln!(out, "{}", report::json(&*project.db, diagnostic))?;
    }
    out.flush()?;
    status(!diagnostics.iter().any(Diagnostic::is_error))
}

pub fn build(path: &Path, out: Option<PathBuf>, options: &BuildOptions) -> Outcome {
    let named = || {
        path.with_extension(options.target.map_or("", |_| "wasm"))
            .file_name()
            .unwrap_or_default()
            .into()
    };
    let out: PathBuf = out.unwrap_or_else(named);
    let project = Project::open(path);
    if !project.check(true) {
        return status(false);
    } else if program::files(&*project.db, project.root).contains(&File::at(&*project.db, &out))
        || out.is_dir()
    {
        bail!(
            "{} is a source file or a folder; name the executable with -o",
            out.display()
        );
    }
    status(project.build(options, &out)?)
}

/// Becomes the program, so that its signals and its exit status are the user's to see.
pub fn run(path: &Path, options: &BuildOptions, park: bool, arguments: &[OsString]) -> Outcome {
    let project = Project::open(path);
    let write = |out: &Path| Ok(project.check(false) && project.build(options, out)?);
    let Some(executable) = Executable::write(options, write)? else {
        return status(false);
    };
    let mut command = executable.command(path);
    command
        .args(arguments)
        .envs(park.then_some(("FLAN_PARK", "1")));
    Err(executable.cannot_start(command.exec()))
}

pub fn emit(path: &Path, what: Emitted, options: &BuildOptions) -> Outcome {
    let project = Project::open(path);
    if !project.check(false) {
        return status(false);
    }
    let lowered = project.start().and_then(|start| {
        build::release_program(&project.db, project.root, &start, options.resolve().release)
    });
    let Some(program) = project.explain(lowered)? else {
        return status(false);
    };
    let text = match what {
        Emitted::Mir => program
            .units
            .iter()
            .map(|unit| format!("{unit}\n"))
            .collect::<String>()
            .into_bytes(),
        Emitted::Llvm => program.through_llvm(options.level(), Output::Ir)?,
        Emitted::Asm => program.through_llvm(options.level(), Output::Assembly)?,
    };
    std::io::stdout().write_all(&text)?;
    status(true)
}
