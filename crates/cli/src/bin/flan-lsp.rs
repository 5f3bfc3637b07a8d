//! The `flan-lsp` command.

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Flan's language server. It speaks LSP on stdin and stdout, and applies each save to the running program.
#[derive(Parser)]
#[command(name = "flan-lsp", version)]
struct Options {
    /// Attach to this dev program [default: the one that was built from the open project]
    #[arg(long, value_name = "PID")]
    attach: Option<u32>,
    /// Some clients pass this. There is no other transport
    #[arg(long, hide = true)]
    stdio: bool,
}

fn main() -> ExitCode {
    flan_lsp::run(Options::parse().attach).unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
