//! The protocol's methods. Each queues its message before its first `await`, and none awaits the client.

use std::path::PathBuf;
use std::sync::OnceLock;

use serde_json::{Value, json};
use tokio::sync::oneshot;
use tower_lsp::LanguageServer;
use tower_lsp::jsonrpc::{Error, Result};
use tower_lsp::lsp_types::*;

use crate::capabilities::{self, Client};
use crate::features::actions;
use crate::lifecycle::FLAN_REQUESTS;
use crate::live::{Live, Settings};
use crate::outbox::Outbox;
use crate::workspace::Workspace;

pub struct Server {
    outbox: Outbox,
    workspace: Workspace,
    live: Live,
    /// The client, and its workspace's folders.
    setup: OnceLock<(Client, Vec<PathBuf>)>,
}

impl Server {
    pub fn new(outbox: Outbox, attach: Option<u32>) -> Server {
        let (workspace, live) = (Workspace::start(outbox.clone()), Live::start(outbox.clone(), attach));
        Server { outbox, workspace, live, setup: OnceLock::new() }
    }

    /// The canonical path of a document that is a file of the user's.
    fn on_disk(&self, url: &Url) -> Option<PathBuf> {
        Some(self.outbox.path(url)).filter(|path| path.is_absolute())
    }

    pub async fn flan_request(&self, (name, params): (String, Value)) -> Result<Value> {
        let mut params = if params.is_null() { json!({}) } else { params };
        if name == "redefineForm" {
            params["form"] = self.form_at(parse(&params)?).await?.into();
        }
        self.live.request(&name, params).await
    }

    /// Asks the workspace's own thread, where no later edit can cancel the question.
    async fn form_at(&self, at: TextDocumentPositionParams) -> Result<String> {
        let (reply, form) = oneshot::channel();
        self.workspace.change(move |state| {
            let now = state.now();
            let form = now.place(&at).and_then(|(file, offset, _)| {
                flan_ide::structure::top_level_form(file.tree(&now.db)?, offset).map(String::from)
            });
            reply.send(form).ok();
        });
        form.await.ok().flatten().ok_or_else(|| Error::invalid_params("there is no top-level form here"))
    }
}

fn parse<T: serde::de::DeserializeOwned>(params: &Value) -> Result<T> {
    let object = params.is_object().then(|| T::deserialize(params).map_err(|error| error.to_string()));
    object.unwrap_or(Err("the parameters must be an object".into())).map_err(Error::invalid_params)
}

#[tower_lsp::async_trait]
impl LanguageServer for Server {
    async fn initialize(&self, params: InitializeParams) -> Result<InitializeResult> {
        let client = Client::new(&params);
        let folders = params.workspace_folders.filter(|folders| !folders.is_empty());
        let urls = folders.map_or(Vec::from_iter(params.root_uri), |all| all.into_iter().map(|own| own.uri).collect());
        let roots: Vec<PathBuf> = urls.iter().filter_map(|url| self.outbox.uris().add_root(url)).collect();
        self.setup.set((client, roots.clone())).ok();
        self.workspace.change(move |state| state.initialize(client, roots));
        let server_info = ServerInfo { name: "flan-lsp".into(), version: Some(env!("CARGO_PKG_VERSION").into()) };
        Ok(InitializeResult { capabilities: capabilities::of_server(client), server_info: Some(server_info) })
    }

    async fn initialized(&self, _: InitializedParams) {
        let Some((client, roots)) = self.setup.get().cloned() else { return };
        self.live.initialized(Settings { roots, plugin: client.is_plugin, encoding: client.encoding });
        if client.watches_files {
            let registration = json!({
                "id": "flan-files",
                "method": "workspace/didChangeWatchedFiles",
                "registerOptions": {"watchers": [{"globPattern": "**/*.flan"}]},
            });
            self.outbox.request("client/registerCapability", Some(json!({"registrations": [registration]})), drop);
        }
    }

    async fn shutdown(&self) -> Result<()> {
        Ok(())
    }

    async fn did_open(&self, params: DidOpenTextDocumentParams) {
        let TextDocumentItem { uri, version, text, .. } = params.text_document;
        let path = self.outbox.uris().open(&uri);
        if path.is_absolute() {
            self.live.opened(path.clone());
        }
        self.workspace.change(move |state| state.open(uri, path, version, text));
    }

    async fn did_change(&self, params: DidChangeTextDocumentParams) {
        let VersionedTextDocumentIdentifier { uri, version } = params.text_document;
        self.on_disk(&uri).into_iter().for_each(|path| self.live.edited(path));
        self.workspace.change(move |state| state.edit(&uri, version, params.content_changes));
    }

    async fn did_save(&self, params: DidSaveTextDocumentParams) {
        if let Some(path) = self.on_disk(&params.text_document.uri) {
            self.live.saved(path);
        }
    }

    async fn did_close(&self, params: DidCloseTextDocumentParams) {
        self.on_disk(&params.text_document.uri).into_iter().for_each(|path| self.live.closed(path));
        self.outbox.uris().close(&params.text_document.uri);
        self.workspace.change(move |state| state.close(&params.text_document.uri));
    }

    async fn did_change_watched_files(&self, params: DidChangeWatchedFilesParams) {
        let paths: Vec<PathBuf> = params.changes.iter().filter_map(|change| self.on_disk(&change.uri)).collect();
        self.live.changed_on_disk(paths.clone());
        self.workspace.change(move |state| state.changed_on_disk(&paths));
    }

    async fn did_change_workspace_folders(&self, params: DidChangeWorkspaceFoldersParams) {
        let added = params.event.added.iter().filter_map(|folder| self.outbox.uris().add_root(&folder.uri)).collect();
        let removed: Vec<PathBuf> =
            params.event.removed.iter().filter_map(|folder| self.on_disk(&folder.uri)).collect();
        self.workspace.change(move |state| state.change_roots(added, &removed));
    }

    async fn execute_command(&self, params: ExecuteCommandParams) -> Result<Option<Value>> {
        let name = params.command.strip_prefix("flan.server.").filter(|name| FLAN_REQUESTS.contains(name));
        let name = name.ok_or_else(|| Error::invalid_params(format!("there is no command `{}`", params.command)))?;
        self.flan_request((name.into(), params.arguments.into_iter().next().unwrap_or_default())).await.map(Some)
    }

    async fn code_action(&self, params: CodeActionParams) -> Result<Option<CodeActionResponse>> {
        self.workspace
            .read(Some(params.text_document.uri.clone()), move |now| actions::code_actions(now, &params))
            .await
    }
}
