//! The server's side of the live loop. Handlers call it directly, so each method only queues.

mod memory;
mod notices;
mod requests;
mod stops;
mod worker;

use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;

use flan_wire::messages::Hint;
use serde_json::{Value, json};
use tokio::sync::oneshot;
use tower_lsp::jsonrpc;

use self::worker::{Task, Worker};
use crate::outbox::Outbox;
use crate::positions::Encoding;

/// A hover does not wait longer than this for a program to reach a frame boundary.
const HOVER_PATIENCE: Duration = Duration::from_millis(150);

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The workspace's folders, by canonical path.
    pub roots: Vec<PathBuf>,
    /// Whether the client is Flan's own extension or mode.
    pub plugin: bool,
    pub encoding: Encoding,
}

/// Every path that it is given is canonical.
#[derive(Clone)]
pub struct Live(Sender<Task>);

/// Cancels a request's evaluation if its future is dropped, which is what `$/cancelRequest` does.
struct Cancellation {
    live: Live,
    number: u64,
}

impl Drop for Cancellation {
    fn drop(&mut self) {
        let number = self.number;
        self.live.queue(move |worker| worker.cancel(number));
    }
}

impl Live {
    pub fn start(outbox: Outbox, attach: Option<u32>) -> Live {
        let (sender, tasks) = channel();
        let live = Live(sender);
        let own = live.clone();
        let news = outbox.clone();
        flan_live::vendor::report_builds_to(move |text| {
            news.show(tower_lsp::lsp_types::MessageType::INFO, text)
        });
        crate::spawn("flan-live", move || {
            Worker::new(own, outbox, attach).run(&tasks)
        });
        live
    }

    fn queue(&self, task: impl FnOnce(&mut Worker) + Send + 'static) {
        self.0.send(Box::new(task)).ok();
    }

    pub fn initialized(&self, settings: Settings) {
        self.queue(|worker| worker.initialized(settings));
    }

    pub fn opened(&self, path: PathBuf) {
        self.queue(|worker| worker.opened(path));
    }

    /// A buffer may now differ from its file.
    pub fn edited(&self, path: PathBuf) {
        self.queue(|worker| _ = worker.unsaved.insert(path));
    }

    /// An edited buffer has been checked, and has no errors.
    pub fn checked(&self, path: PathBuf, text: flan_syntax::Tree) {
        self.queue(|worker| worker.typed = Some((path, text)));
    }

    pub fn closed(&self, path: PathBuf) {
        self.queue(move |worker| _ = worker.unsaved.remove(&path));
    }

    pub fn saved(&self, path: PathBuf) {
        self.queue(|worker| worker.saved(path));
    }

    /// The editor has been given the edits that make this rename.
    pub fn hint(&self, hint: Hint) {
        self.queue(move |worker| {
            if let Some(session) = &mut worker.session {
                session.hint(hint);
            }
        });
    }

    pub fn withdraw_hints(&self, ids: Vec<u64>) {
        self.queue(|worker| {
            if let Some(session) = &mut worker.session {
                session.withdraw_hints(ids);
            }
        });
    }

    /// Answers `flan/NAME`.
    pub fn request(
        &self,
        name: &str,
        params: Value,
    ) -> impl Future<Output = jsonrpc::Result<Value>> + Send + use<> {
        static REQUESTS: AtomicU64 = AtomicU64::new(0);
        let (reply, answer) = oneshot::channel();
        let name = name.to_string();
        let number = REQUESTS.fetch_add(1, Ordering::Relaxed);
        self.queue(move |worker| worker.request(number, &name, params, reply));
        let cancellation = Cancellation {
            live: self.clone(),
            number,
        };
        async move {
            let _cancellation = cancellation;
            answer
                .await
                .unwrap_or_else(|_| Err(jsonrpc::Error::internal_error()))
        }
    }

    /// A global's value in the attached program, as printed.
    pub fn global_value(
        &self,
        path: PathBuf,
        name: String,
    ) -> impl Future<Output = Option<String>> + Send + use<> {
        let value = self.request("hover", json!({"path": path, "code": name}));
        async {
            let reply = tokio::time::timeout(HOVER_PATIENCE, value).await.ok()?;
            let variable = reply.ok()?;
            Some(variable["value"].as_str()?.into())
        }
    }
}
