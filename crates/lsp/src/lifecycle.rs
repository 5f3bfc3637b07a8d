//! The layer in front of tower-lsp, which mends `shutdown` and `exit`, and routes the `flan/` requests.
//!
//! tower-lsp 0.20 rejects a `shutdown` with `null` or `{}` parameters, which Eglot sends, and runs on after `exit`.

use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::task::{Context, Poll};

use futures::future::{Either, Ready, ok};
use serde_json::json;
use tokio::sync::Notify;
use tower::Service;
use tower_lsp::jsonrpc::{Request, Response};

/// The one method that stands for each of [`FLAN_REQUESTS`]. Its parameters are the name and the original ones.
pub const FLAN_REQUEST: &str = "flan/*";

/// Each is both the request `flan/NAME` and the command `flan.server.NAME`.
pub const FLAN_REQUESTS: &[&str] = &[
    "expand",
    "programs",
    "attach",
    "detach",
    "eval",
    "redefineForm",
    "answer",
    "pause",
    "locals",
    "heap",
    "invokeRestart",
    "rerun",
    "reset",
    "watch",
    "setBreakpoints",
];

/// How far the conversation is from its end.
#[derive(Default)]
pub struct Ending {
    shut_down: AtomicBool,
    ended: AtomicBool,
    notify: Notify,
}

impl Ending {
    pub fn end(&self) {
        self.ended.store(true, Relaxed);
        self.notify.notify_one();
    }

    pub fn has_ended(&self) -> bool {
        self.ended.load(Relaxed)
    }

    pub async fn ended(&self) {
        self.notify.notified().await;
    }

    pub fn status(&self) -> ExitCode {
        if self.shut_down.load(Relaxed) {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        }
    }
}

pub struct Lifecycle<S> {
    inner: S,
    ending: Arc<Ending>,
}

impl<S> Lifecycle<S> {
    pub fn new(inner: S, ending: Arc<Ending>) -> Self {
        Lifecycle { inner, ending }
    }
}

impl<S: Service<Request, Response = Option<Response>>> Service<Request> for Lifecycle<S> {
    type Response = S::Response;
    type Error = S::Error;
    type Future = Either<S::Future, Ready<Result<S::Response, S::Error>>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), S::Error>> {
        self.inner.poll_ready(context)
    }

    fn call(&mut self, request: Request) -> Self::Future {
        let name = request
            .method()
            .strip_prefix("flan/")
            .filter(|name| FLAN_REQUESTS.contains(name));
        let request = match (request.method(), request.id().cloned(), name) {
            // Passing it on would cancel the answer to a `shutdown` that came just before.
            ("exit", ..) => {
                self.ending.end();
                return Either::Right(ok(None));
            }
            ("shutdown", Some(id), _) => {
                self.ending.shut_down.store(true, Relaxed);
                Request::build("shutdown").id(id).finish()
            }
            (_, Some(id), Some(name)) => Request::build(FLAN_REQUEST)
                .id(id)
                .params(json!([name, request.params()]))
                .finish(),
            _ => request,
        };
        Either::Left(self.inner.call(request))
    }
}
