//! The `flan` command.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use flan::compile::{self, BuildOptions, Emitted};
use flan::{Outcome, attach, dev, sources, testing};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[used]
// SAFETY: the function only makes system calls and sets an atomic, so it needs nothing of Rust's runtime.
#[unsafe(link_section = ".init_array")]
static BEFORE_MAIN: extern "C" fn() = flan::signals::note_ignored;

const EXAMPLES: &str = "Examples:
  flan new game --raylib          start a game in a window
  flan dev game/main.flan         run it, and apply every save
  flan run game/main.flan -- -v   run it once, with an argument
  flan build game/main.flan -o g  make a release executable";

/// A statically typed native Lisp for games. Save a file, and the running program changes.
#[derive(Parser)]
#[command(name = "flan", version, after_help = EXAMPLES)]
enum Command {
    /// Start a project: a folder with a main.flan
    New {
        folder: PathBuf,
        /// Make it a game in a window
        #[arg(long)]
        raylib: bool,
    },
    /// Run a program and apply every save, with a REPL and a break loop in a terminal
    Dev {
        file: PathBuf,
        /// Leave the terminal to the program, and only follow saves
        #[arg(long)]
        no_repl: bool,
        #[arg(last = true)]
        arguments: Vec<OsString>,
    },
    /// Build and run a program
    Run {
        file: PathBuf,
        #[command(flatten)]
        options: BuildOptions,
        /// Keep a dev program alive when its main returns, so that it can be run again
        #[arg(long, requires = "dev")]
        park: bool,
        #[arg(last = true)]
        arguments: Vec<OsString>,
    },
    /// Build an executable
    Build {
        file: PathBuf,
        /// Where to write it [default: the file's name without .flan]
        #[arg(short, long)]
        output: Option<PathBuf>,
        #[command(flatten)]
        options: BuildOptions,
    },
    /// Report a program's errors and warnings
    Check {
        file: PathBuf,
        /// Write one JSON object a line to stdout
        #[arg(long)]
        json: bool,
    },
    /// List your running dev programs: pid, state and root file
    Ps,
    /// Bring a running dev program up to date with its files
    Reload {
        pid: u32,
        /// If a name is gone and another of its type is new, take it as a rename and keep the values
        #[arg(long)]
        rename: bool,
        /// Take it as a replacement instead
        #[arg(long, conflicts_with = "rename")]
        replace: bool,
        /// C no longer holds the pointers that it was given, so what they point to may move
        #[arg(long)]
        let_go: bool,
    },
    /// Evaluate expressions or definitions in a running dev program
    Eval {
        pid: u32,
        #[arg(allow_hyphen_values = true)]
        code: String,
        /// See the locals of this frame of a stopped program; 0 is the innermost
        #[arg(long)]
        frame: Option<usize>,
        /// Take the frame from this thread; 1 is main's [default: the one that stopped the program]
        #[arg(long)]
        thread: Option<u32>,
    },
    /// Run the deftests of a file and of those that it imports
    Test {
        #[arg(default_value = "main.flan")]
        file: PathBuf,
        /// Only the test of this name, or else those whose names contain it
        name: Option<String>,
        #[command(flatten)]
        options: BuildOptions,
    },
    /// Format files or folders in place, or with - from stdin to stdout
    Fmt {
        #[arg(default_value = ".")]
        paths: Vec<PathBuf>,
        /// Change nothing, and list the files that would change
        #[arg(long)]
        check: bool,
    },
    /// Show a file, or one definition, with its macros expanded
    Expand { file: PathBuf, name: Option<String> },
    /// Show the code that a release build makes
    Emit {
        file: PathBuf,
        #[arg(value_enum, default_value = "llvm")]
        what: Emitted,
        #[command(flatten)]
        options: BuildOptions,
    },
    /// Write a shell's completions to stdout
    Completions { shell: clap_complete::Shell },
}

fn execute(command: Command) -> Outcome {
    match command {
        Command::New { folder, raylib } => sources::new_project(&folder, raylib),
        Command::Dev {
            file,
            no_repl,
            arguments,
        } => dev::run(&file, no_repl, &arguments),
        Command::Run {
            file,
            options,
            park,
            arguments,
        } => compile::run(&file, &options, park, &arguments),
        Command::Build {
            file,
            output,
            options,
        } => compile::build(&file, output, &options),
        Command::Check { file, json } => compile::check(&file, json),
        Command::Ps => attach::list(),
        Command::Reload {
            pid,
            rename,
            replace,
            let_go,
        } => {
            let answers = attach::Answers {
                is_rename: (rename || replace).then_some(rename),
                has_c_let_go: let_go,
            };
            attach::reload(pid, answers)
        }
        Command::Eval {
            pid,
            code,
            frame,
            thread,
        } => attach::evaluate(pid, &code, thread, frame),
        Command::Test {
            file,
            name,
            options,
        } => testing::test(&file, name.as_deref(), &options),
        Command::Fmt { paths, check } => sources::format(paths, check),
        Command::Expand { file, name } => sources::expand(&file, name.as_deref()),
        Command::Emit {
            file,
            what,
            options,
        } => compile::emit(&file, what, &options),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Command::command(), "flan", &mut script);
            std::io::Write::write_all(&mut std::io::stdout(), &script)?;
            flan::status(true)
        }
    }
}

fn main() -> ExitCode {
    let command = Command::parse();
    let outcome = flan_analysis::on_large_stack(|| execute(command));
    flan::ending::skip_destructors();
    outcome.unwrap_or_else(|error| {
        // A reader that has seen enough, such as `head`, is no failure to report.
        if error
            .downcast_ref::<std::io::Error>()
            .is_none_or(|error| error.kind() != std::io::ErrorKind::BrokenPipe)
        {
            eprintln!("error: {error:#}");
        }
        ExitCode::FAILURE
    })
}
