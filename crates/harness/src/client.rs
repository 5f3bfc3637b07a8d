//! A synchronous LSP client. It reads on the calling thread, so a measurement includes no hand-over of its own.

use std::collections::{HashMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde_json::{Value, json};
use url::Url;

/// How long anything that ought to happen is waited for.
pub const PATIENCE: Duration = Duration::from_secs(180);

/// The URI of an absolute path. Anything else, such as `untitled:1`, is taken to be a URI already.
pub fn uri(path: &Path) -> String {
    Url::from_file_path(path).map_or_else(|()| path.display().to_string(), String::from)
}

pub fn path_of(uri: &str) -> PathBuf {
    Url::parse(uri)
        .ok()
        .and_then(|url| url.to_file_path().ok())
        .unwrap_or_else(|| uri.into())
}

/// The position of a byte offset, in UTF-16.
pub fn position_of(text: &str, offset: usize) -> Value {
    let line = text[..offset].rsplit('\n').next().unwrap_or_default();
    json!({"line": text[..offset].matches('\n').count(), "character": line.encode_utf16().count()})
}

/// A server process, which is killed when this is dropped.
pub struct Client {
    child: Child,
    input: Option<ChildStdin>,
    output: BufReader<ChildStdout>,
    last_id: u64,
    versions: HashMap<PathBuf, i64>,
    /// What has arrived and has not been waited for, oldest first.
    pub unread: VecDeque<Value>,
}

impl Client {
    /// Starts a server, and sends it nothing.
    pub fn spawn(command: &mut Command) -> Client {
        let spawned = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn();
        let mut child = spawned.unwrap_or_else(|error| panic!("cannot start {command:?}: {error}"));
        let output =
            BufReader::with_capacity(1 << 16, child.stdout.take().expect("stdout is piped"));
        let input = child.stdin.take();
        Client {
            child,
            input,
            output,
            last_id: 0,
            versions: HashMap::new(),
            unread: VecDeque::new(),
        }
    }

    /// Starts a server and initializes it with `root` as its workspace, as a client with no Flan plug-in.
    pub fn start(command: &mut Command, root: &Path) -> Client {
        let mut client = Client::spawn(command);
        client.initialize(json!({"rootUri": uri(root), "capabilities": {}}));
        client
    }

    /// Sends `initialize` and `initialized`, and gives the server's capabilities.
    pub fn initialize(&mut self, params: Value) -> Value {
        let mut result = self.request("initialize", params);
        self.notify("initialized", json!({}));
        result["capabilities"].take()
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn send(&mut self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        let body = message.to_string();
        let framed = format!("Content-Length: {}\r\n\r\n{body}", body.len());
        self.input
            .as_mut()
            .expect("stdin is open")
            .write_all(framed.as_bytes())
            .expect("the server is reading");
    }

    pub fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({"method": method, "params": params}));
    }

    /// Sends a request without waiting, and gives its id.
    pub fn begin(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(json!({"id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    /// The result of a request, or its error object.
    pub fn finish(&mut self, id: u64) -> Result<Value, Value> {
        let found = self.take(PATIENCE, |message| {
            message["id"] == id && message.get("method").is_none()
        });
        let mut response = found
            .unwrap_or_else(|| panic!("no answer to request {id}; unread: {:#?}", self.unread));
        if response.get("error").is_some() {
            Err(response["error"].take())
        } else {
            Ok(response["result"].take())
        }
    }

    pub fn try_request(&mut self, method: &str, params: Value) -> Result<Value, Value> {
        let id = self.begin(method, params);
        self.finish(id)
    }

    #[track_caller]
    pub fn request(&mut self, method: &str, params: Value) -> Value {
        match self.try_request(method, params) {
            Ok(result) => result,
            Err(error) => panic!("{method} failed: {error}"),
        }
    }

    /// Answers a request from the server, which [`Client::take`] gave.
    pub fn answer(&mut self, request: &Value, result: Value) {
        self.send(json!({"id": request["id"], "result": result}));
    }

    /// The oldest whole message that is `wanted`, or `None` if there is none in time.
    pub fn take(&mut self, timeout: Duration, wanted: impl Fn(&Value) -> bool) -> Option<Value> {
        if let Some(index) = self.unread.iter().position(&wanted) {
            return self.unread.remove(index);
        }
        let deadline = Instant::now() + timeout;
        loop {
            match self.receive(deadline)? {
                message if wanted(&message) => return Some(message),
                message => self.unread.push_back(message),
            }
        }
    }

    /// The parameters of the oldest notification of `method` that is `wanted`, if there is one in time.
    pub fn try_wait(
        &mut self,
        method: &str,
        timeout: Duration,
        wanted: impl Fn(&Value) -> bool,
    ) -> Option<Value> {
        Some(
            self.take(timeout, |message| {
                message["method"] == method && wanted(&message["params"])
            })?["params"]
                .take(),
        )
    }

    #[track_caller]
    pub fn wait_until(&mut self, method: &str, wanted: impl Fn(&Value) -> bool) -> Value {
        match self.try_wait(method, PATIENCE, wanted) {
            Some(params) => params,
            None => panic!("no such {method} came; unread: {:#?}", self.unread),
        }
    }

    #[track_caller]
    pub fn wait(&mut self, method: &str) -> Value {
        self.wait_until(method, |_| true)
    }

    /// The first diagnostics that are published for the latest version of an open document.
    #[track_caller]
    pub fn diagnostics(&mut self, path: &Path) -> Vec<Value> {
        let uri = uri(path);
        let version = self.versions[path];
        let wanted = |params: &Value| params["uri"] == uri && params["version"] == version;
        let params = self.wait_until("textDocument/publishDiagnostics", wanted);
        params["diagnostics"]
            .as_array()
            .cloned()
            .unwrap_or_default()
    }

    fn receive(&mut self, deadline: Instant) -> Option<Value> {
        if self.output.buffer().is_empty() {
            let wait = Timespec::try_from(deadline.saturating_duration_since(Instant::now()))
                .expect("the wait is short");
            if poll(
                &mut [PollFd::new(self.output.get_ref(), PollFlags::IN)],
                Some(&wait),
            ) == Ok(0)
            {
                return None;
            }
        }
        let mut line = String::new();
        let mut length = 0;
        while line != "\r\n" {
            line.clear();
            if self
                .output
                .read_line(&mut line)
                .expect("a header can be read")
                == 0
            {
                return None;
            } else if let Some(value) = line.strip_prefix("Content-Length:") {
                length = value.trim().parse().expect("the length is a number");
            }
        }
        let mut body = vec![0; length];
        self.output
            .read_exact(&mut body)
            .expect("the message is whole");
        Some(serde_json::from_slice(&body).expect("the message is JSON"))
    }

    /// Opens a document with this text, whatever is on disk.
    pub fn open(&mut self, path: &Path, text: &str) {
        self.versions.insert(path.into(), 1);
        let language = if path.extension().is_some_and(|extension| extension == "c") {
            "c"
        } else {
            "flan"
        };
        let document =
            json!({"uri": uri(path), "languageId": language, "version": 1, "text": text});
        self.notify("textDocument/didOpen", json!({"textDocument": document}));
    }

    /// Replaces the whole text of an open document.
    pub fn change(&mut self, path: &Path, text: &str) {
        self.edit(path, json!([{"text": text}]));
    }

    /// Sends `contentChanges` as the next version of an open document.
    pub fn edit(&mut self, path: &Path, changes: Value) {
        let version = self.versions.get_mut(path).expect("the document is open");
        *version += 1;
        let document = json!({"uri": uri(path), "version": *version});
        self.notify(
            "textDocument/didChange",
            json!({"textDocument": document, "contentChanges": changes}),
        );
    }

    /// Writes a file, and says that it has been saved. An editor would have sent [`Client::change`] first.
    pub fn save(&mut self, path: &Path, text: &str) {
        std::fs::write(path, text).expect("the file can be written");
        self.notify(
            "textDocument/didSave",
            json!({"textDocument": {"uri": uri(path)}}),
        );
    }

    pub fn close(&mut self, path: &Path) {
        self.versions.remove(path);
        self.notify(
            "textDocument/didClose",
            json!({"textDocument": {"uri": uri(path)}}),
        );
    }

    pub fn close_stdin(&mut self) {
        self.input = None;
    }

    /// Waits for the server to end by itself.
    pub fn status(&mut self) -> ExitStatus {
        let deadline = Instant::now() + PATIENCE;
        self.take(PATIENCE, |_| false);
        loop {
            match self.child.try_wait().expect("the server can be waited for") {
                Some(status) => return status,
                None => assert!(Instant::now() < deadline, "the server is still running"),
            }
            std::thread::sleep(Duration::from_millis(1));
        }
    }

    /// The server's resident memory, in bytes.
    pub fn memory(&self) -> u64 {
        crate::resident_bytes(self.pid())
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
