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

/// A server runs all day beside an editor and a game. These two save 100 MB on a project of 100,000 lines.
fn keep_memory_small() {
    // `mi_option_purge_delay`, which the bindings do not name. By default freed memory is kept for a second or more.
    const PURGE_DELAY_MS: libmimalloc_sys::mi_option_t = 15;
    // SAFETY: neither call takes a pointer, and no other thread exists yet.
    unsafe {
        libmimalloc_sys::mi_option_set(PURGE_DELAY_MS, 10);
        libc::prctl(libc::PR_SET_THP_DISABLE, 1u64, 0u64, 0u64, 0u64);
    }
}

fn main() -> ExitCode {
    keep_memory_small();
    let outcome = flan_lsp::run(Options::parse().attach);
    flan::ending::skip_destructors();
    outcome.unwrap_or_else(|error| {
        eprintln!("error: {error:#}");
        ExitCode::FAILURE
    })
}
