//! The server's side of the live loop. Handlers call it directly, so each method only queues.

use std::path::PathBuf;

use serde_json::Value;
use tower_lsp::jsonrpc;

use crate::outbox::Outbox;
use crate::positions::Encoding;

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// The workspace's folders, by canonical path.
    pub roots: Vec<PathBuf>,
    /// Whether the client is Flan's own extension or mode.
    pub plugin: bool,
    pub encoding: Encoding,
}

/// Every path that it is given is canonical.
pub struct Live;

impl Live {
    pub fn start(_outbox: Outbox, _attach: Option<u32>) -> Live {
        Live
    }

    pub fn initialized(&self, _settings: Settings) {}

    pub fn opened(&self, _path: PathBuf) {}

    pub fn saved(&self, _path: PathBuf) {}

    pub fn changed_on_disk(&self, _paths: Vec<PathBuf>) {}

    /// The editor has been given the edits that rename a definition in `path`, or a field, case or member of `owner`.
    pub fn renamed(&self, _path: PathBuf, _owner: Option<String>, _old: String, _new: String) {}

    /// Answers `flan/NAME`.
    pub fn request(&self, _name: &str, _params: Value) -> impl Future<Output = jsonrpc::Result<Value>> + Send + use<> {
        std::future::ready(Err(jsonrpc::Error::method_not_found()))
    }

    /// A global's value in the attached program, as printed.
    pub fn global_value(&self, _path: PathBuf, _name: String) -> impl Future<Output = Option<String>> + Send + use<> {
        std::future::ready(None)
    }
}
