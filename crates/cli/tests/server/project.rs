//! A scratch folder with a server on it.

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::process::Command;

use flan_harness::{Client, position_of, uri};
use serde_json::{Value, json};
use tempfile::TempDir;

pub fn server() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_flan-lsp"));
    command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    command
}

pub fn codes(diagnostics: &[Value]) -> Vec<&str> {
    diagnostics
        .iter()
        .map(|diagnostic| diagnostic["code"].as_str().unwrap())
        .collect()
}

pub fn range(line: u32, from: u32, to: u32) -> Value {
    json!({"start": {"line": line, "character": from}, "end": {"line": line, "character": to}})
}

pub struct Project {
    client: Client,
    folder: TempDir,
    /// What the server said that it can do.
    pub capabilities: Value,
}

impl Project {
    pub fn new(files: &[(&str, &str)]) -> Project {
        Project::with(files, json!({}))
    }

    /// `params` are added to those of `initialize`.
    pub fn with(files: &[(&str, &str)], params: Value) -> Project {
        let client = Client::spawn(&mut server());
        let folder = TempDir::new().unwrap();
        let mut project = Project {
            client,
            folder,
            capabilities: Value::Null,
        };
        for (name, text) in files {
            project.write(name, text);
        }
        let mut all = json!({"rootUri": uri(&project.path("")), "capabilities": {}});
        all.as_object_mut()
            .unwrap()
            .extend(params.as_object().unwrap().clone());
        project.capabilities = project.initialize(all);
        project
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().canonicalize().unwrap().join(name)
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        std::fs::write(self.path(name), text).unwrap();
    }

    /// Opens a file as it is on disk.
    pub fn visit(&mut self, name: &str) -> PathBuf {
        let path = self.path(name);
        self.open(&path, &std::fs::read_to_string(&path).unwrap());
        path
    }

    /// The parameters of a request about the start of `needle` in a file as it is on disk.
    pub fn at(&self, name: &str, needle: &str) -> Value {
        let text = std::fs::read_to_string(self.path(name)).unwrap();
        json!({"textDocument": {"uri": uri(&self.path(name))}, "position": position_of(&text, text.find(needle).unwrap())})
    }

    /// Sends `textDocument/METHOD` about the start of `needle`, with `more` parameters.
    #[track_caller]
    pub fn ask(&mut self, method: &str, name: &str, needle: &str, more: Value) -> Value {
        let mut params = self.at(name, needle);
        params
            .as_object_mut()
            .unwrap()
            .extend(more.as_object().unwrap().clone());
        self.request(&format!("textDocument/{method}"), params)
    }

    /// Waits until a file's diagnostics have exactly these codes, and gives them.
    #[track_caller]
    pub fn shows(&mut self, name: &str, wanted: &[&str]) -> Value {
        let uri = uri(&self.path(name));
        loop {
            let mut params = self.wait_until("textDocument/publishDiagnostics", |params| {
                params["uri"] == uri
            });
            if codes(params["diagnostics"].as_array().unwrap()) == wanted {
                return params["diagnostics"].take();
            }
        }
    }
}

impl Deref for Project {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl DerefMut for Project {
    fn deref_mut(&mut self) -> &mut Client {
        &mut self.client
    }
}
