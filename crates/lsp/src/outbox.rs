//! All that the server says unasked. Any thread may use it; messages leave at once, in the order of the calls.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;
use serde_json::{Value, json};
use tower_lsp::jsonrpc::{Id, Request, Response};
use tower_lsp::lsp_types::{Diagnostic, MessageType, Url};

use crate::lock;
use crate::stdio::Output;
use crate::uris::Uris;

#[derive(Clone)]
pub struct Outbox(Arc<Shared>);

struct Shared {
    output: Output,
    uris: Uris,
    questions: Mutex<Questions>,
    shown: Mutex<FxHashMap<PathBuf, Shown>>,
}

#[derive(Default)]
struct Questions {
    last_id: i64,
    waiting: FxHashMap<Id, Box<dyn FnOnce(Value) + Send>>,
}

/// What the client shows for one file.
#[derive(Default)]
struct Shown {
    /// Each name under which it is shown, with the version if it is open.
    documents: Vec<(Url, Option<i32>)>,
    checked: Vec<Diagnostic>,
    live: Vec<Diagnostic>,
}

impl Outbox {
    pub(crate) fn new(output: Output) -> Outbox {
        Outbox(Arc::new(Shared {
            output,
            uris: Uris::default(),
            questions: Mutex::default(),
            shown: Mutex::default(),
        }))
    }

    pub(crate) fn uris(&self) -> &Uris {
        &self.0.uris
    }

    /// What the client calls the file at a canonical path, or a library package such as `core:math`.
    pub fn url(&self, path: &Path) -> Url {
        self.0.uris.url(path)
    }

    /// The canonical path or library name of a document.
    pub fn path(&self, url: &Url) -> PathBuf {
        self.0.uris.path(url)
    }

    pub(crate) fn send(&self, message: impl serde::Serialize) {
        let body = serde_json::to_string(&message).unwrap_or_default();
        self.0
            .output
            .send(format!("Content-Length: {}\r\n\r\n{body}", body.len()).as_bytes());
    }

    pub fn notify(&self, method: &'static str, params: Value) {
        self.send(Request::build(method).params(params).finish());
    }

    pub fn show(&self, kind: MessageType, message: String) {
        self.notify(
            "window/showMessage",
            json!({"type": kind, "message": message}),
        );
    }

    /// Asks the user. `then` gets the index of the choice; it runs on the transport's thread, so it must not block.
    pub fn ask(
        &self,
        message: String,
        choices: Vec<String>,
        then: impl FnOnce(Option<usize>) + Send + 'static,
    ) {
        let actions: Vec<Value> = choices
            .iter()
            .map(|choice| json!({"title": choice}))
            .collect();
        let params = json!({"type": MessageType::INFO, "message": message, "actions": actions});
        self.request("window/showMessageRequest", Some(params), move |answer| {
            then(choices.iter().position(|choice| answer["title"] == *choice));
        });
    }

    /// `then` gets the result, or `null` for an error.
    pub(crate) fn request(
        &self,
        method: &'static str,
        params: Option<Value>,
        then: impl FnOnce(Value) + Send + 'static,
    ) {
        let mut questions = lock(&self.0.questions);
        questions.last_id += 1;
        let id = Id::Number(questions.last_id);
        questions.waiting.insert(id.clone(), Box::new(then));
        let request = Request::build(method).id(id);
        self.send(
            params
                .into_iter()
                .fold(request, |request, params| request.params(params))
                .finish(),
        );
    }

    pub(crate) fn answered(&self, response: Response) {
        let (id, result) = response.into_parts();
        let then = lock(&self.0.questions).waiting.remove(&id);
        if let Some(then) = then {
            then(result.unwrap_or_default());
        }
    }

    /// Replaces all the diagnostics about the running program. Each one's `data` lists the commands that it offers.
    pub fn set_live_diagnostics(&self, diagnostics: Vec<(PathBuf, Diagnostic)>) {
        let mut by_file: FxHashMap<PathBuf, Vec<Diagnostic>> = FxHashMap::default();
        for (path, diagnostic) in diagnostics {
            by_file.entry(path).or_default().push(diagnostic);
        }
        let mut all = lock(&self.0.shown);
        for (path, _) in all.iter().filter(|(_, shown)| !shown.live.is_empty()) {
            by_file.entry(path.clone()).or_default();
        }
        for (path, live) in by_file {
            let documents = vec![(self.url(&path), None)];
            let shown = all.entry(path).or_insert(Shown {
                documents,
                ..Shown::default()
            });
            if shown.live != live {
                shown.live = live;
                self.publish(shown);
            }
        }
    }

    pub(crate) fn live_diagnostics(&self, path: &Path) -> Vec<Diagnostic> {
        lock(&self.0.shown)
            .get(path)
            .map(|shown| shown.live.clone())
            .unwrap_or_default()
    }

    /// Replaces what checking has found in a file. Every new version of an open document is answered.
    pub(crate) fn set_diagnostics(
        &self,
        path: &Path,
        documents: Vec<(Url, Option<i32>)>,
        checked: Vec<Diagnostic>,
    ) {
        let mut all = lock(&self.0.shown);
        let shown = all.entry(path.into()).or_default();
        let is_new =
            shown.documents.is_empty() && documents.iter().all(|(_, version)| version.is_none());
        if checked == shown.checked && documents == shown.documents {
            return;
        }
        for (url, _) in shown
            .documents
            .iter()
            .filter(|(old, _)| documents.iter().all(|(new, _)| new != old))
        {
            self.notify(
                "textDocument/publishDiagnostics",
                json!({"uri": url, "diagnostics": []}),
            );
        }
        shown.documents = documents;
        shown.checked = checked;
        if !is_new || !shown.checked.is_empty() {
            self.publish(shown);
        }
    }

    fn publish(&self, shown: &Shown) {
        for (url, version) in &shown.documents {
            let diagnostics: Vec<&Diagnostic> = shown.checked.iter().chain(&shown.live).collect();
            let mut params = json!({"uri": url, "diagnostics": diagnostics});
            if let Some(version) = *version {
                params["version"] = version.into();
            }
            self.notify("textDocument/publishDiagnostics", params);
        }
    }
}
