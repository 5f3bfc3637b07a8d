//! Flan's language server.
//!
//! tower-lsp only routes messages. Its handlers overtake each other at any `await`, so each queues its message before
//! its first: to [`workspace`], whose thread owns the buffers' database, or to [`live`], which follows the saved files.

mod cache;
mod capabilities;
mod checker;
mod disk;
mod features;
mod lifecycle;
mod live;
mod outbox;
mod positions;
mod renames;
mod server;
mod snapshot;
mod stdio;
mod surroundings;
mod transport;
mod uris;
mod workspace;

use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::BufReader;
use tower_lsp::LspService;
use tower_lsp::jsonrpc::{Error, ErrorCode};

use crate::lifecycle::{Ending, Lifecycle};
use crate::outbox::Outbox;
use crate::server::Server;

/// How long answers that are under way may take once the client has said `exit` or has gone.
const LAST_ANSWERS: Duration = Duration::from_millis(500);

/// Serves one client on stdin and stdout. The status is success if the client asked for a shutdown first.
pub fn run(attach: Option<u32>) -> anyhow::Result<ExitCode> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let status = runtime.block_on(serve(attach));
    // A read of a terminal cannot be interrupted, so it is not waited for.
    runtime.shutdown_background();
    status
}

async fn serve(attach: Option<u32>) -> anyhow::Result<ExitCode> {
    let ending = Arc::new(Ending::default());
    let input = stdio::Input::new(ending.clone())?;
    let output = stdio::Output::new()?;
    let outbox = Outbox::new(output.clone());
    let (service, _) = LspService::build(|_| Server::new(outbox.clone(), attach))
        .custom_method(lifecycle::FLAN_REQUEST, Server::flan_request)
        .finish();
    let finished = async {
        transport::serve(
            BufReader::new(input),
            Lifecycle::new(service, ending.clone()),
            outbox,
        )
        .await;
        ending.end();
        output.drained().await;
    };
    let out_of_time = async {
        ending.ended().await;
        tokio::time::sleep(LAST_ANSWERS).await;
    };
    tokio::select! {
        () = finished => {}
        () = out_of_time => {}
    }
    Ok(ending.status())
}

/// The protocol's `RequestFailed`.
fn refused(why: String) -> Error {
    Error {
        code: ErrorCode::ServerError(-32803),
        message: why.into(),
        data: None,
    }
}

/// Starts a thread that may run queries.
fn spawn(name: &str, work: impl FnOnce() + Send + 'static) {
    let builder = std::thread::Builder::new()
        .name(name.into())
        .stack_size(flan_analysis::STACK_BYTES);
    builder.spawn(work).expect("a thread can be started");
}

/// No lock here guards anything that a panic could leave half updated.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
