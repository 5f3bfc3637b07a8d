//! A scratch folder with a server on it.

use std::ops::{Deref, DerefMut};
use std::path::PathBuf;
use std::process::Command;

use flan_harness::{Client, uri};
use serde_json::{Value, json};
use tempfile::TempDir;

pub fn server() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_flan-lsp"));
    command.env("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"));
    command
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
        let (client, folder) = (Client::spawn(&mut server()), TempDir::new().unwrap());
        let mut project = Project { client, folder, capabilities: Value::Null };
        files.iter().for_each(|(name, text)| project.write(name, text));
        let mut all = json!({"rootUri": uri(&project.path("")), "capabilities": {}});
        all.as_object_mut().unwrap().extend(params.as_object().unwrap().clone());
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
