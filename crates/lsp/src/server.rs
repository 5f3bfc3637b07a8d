//! The protocol's methods. Each queues its message before its first `await`, and none awaits the client.

use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use tokio::sync::oneshot;
use tower_lsp::LanguageServer;
use tower_lsp::jsonrpc::{Error, Result};
use tower_lsp::lsp_types::*;

use crate::capabilities::{self, Client};
use crate::features::{actions, editing, information, navigation, structure, tokens};
use crate::lifecycle::FLAN_REQUESTS;
use crate::live::{Live, Settings};
use crate::outbox::Outbox;
use crate::snapshot::Snapshot;
use crate::workspace::{State, Workspace};
use crate::{cache, refused};

pub struct Server {
    outbox: Outbox,
    workspace: Workspace,
    live: Live,
    setup: OnceLock<Setup>,
    /// Until then, a save need not wake the workspace's thread, which would take a core from it.
    has_renamed: AtomicBool,
}

#[derive(Clone)]
struct Setup {
    client: Client,
    /// The workspace's folders.
    roots: Vec<PathBuf>,
}

impl Server {
    pub fn new(outbox: Outbox, attach: Option<u32>) -> Server {
        let live = Live::start(outbox.clone(), attach);
        let workspace = Workspace::start(outbox.clone(), live.clone());
        Server {
            outbox,
            workspace,
            live,
            setup: OnceLock::new(),
            has_renamed: AtomicBool::new(false),
        }
    }

    /// The canonical path of a document that is a file of the user's.
    fn on_disk(&self, url: &Url) -> Option<PathBuf> {
        Some(self.outbox.path(url)).filter(|path| path.is_absolute())
    }

    async fn read<P: Send + 'static, T: Send + 'static>(
        &self,
        about: Url,
        params: P,
        work: fn(&Snapshot, &P) -> T,
    ) -> Result<T> {
        self.workspace
            .read(Some(about), move |now| work(now, &params))
            .await
    }

    /// A read of the whole workspace. It looks at the disk first: a rename from stale text would damage files.
    async fn search<P: Send + 'static, T: Send + 'static>(
        &self,
        about: Option<Url>,
        params: P,
        work: fn(&Snapshot, &P) -> T,
    ) -> Result<T> {
        self.workspace.change(State::look_at_disk);
        self.workspace.change(State::look_around);
        self.workspace
            .read(about, move |now| work(now, &params))
            .await
    }

    /// Shows an expansion to a client that has no view of its own for one.
    fn show_expansion(&self, text: Option<&str>) {
        let shows_documents = self
            .setup
            .get()
            .is_some_and(|setup| setup.client.shows_documents);
        match text.filter(|_| shows_documents).and_then(cache::expansion) {
            Some(url) => self.outbox.request(
                "window/showDocument",
                Some(json!({"uri": url, "takeFocus": true})),
                drop,
            ),
            None => self.outbox.show(
                MessageType::INFO,
                text.unwrap_or("There is no macro call here to expand.")
                    .into(),
            ),
        }
    }

    pub async fn flan_request(&self, (name, params): (String, Value)) -> Result<Value> {
        let mut params = if params.is_null() { json!({}) } else { params };
        if name == "expand" {
            let at: TextDocumentPositionParams = parse(&params)?;
            let text = self
                .read(at.text_document.uri.clone(), at, actions::expand)
                .await?;
            return Ok(text.map(|text| json!({"text": text})).into());
        } else if name == "redefineForm" {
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
        form.await
            .ok()
            .flatten()
            .ok_or_else(|| Error::invalid_params("there is no top-level form here"))
    }
}

fn url_at(at: &TextDocumentPositionParams) -> Url {
    at.text_document.uri.clone()
}

fn parse<T: serde::de::DeserializeOwned>(params: &Value) -> Result<T> {
    let object = params
        .is_object()
        .then(|| T::deserialize(params).map_err(|error| error.to_string()));
    object
        .unwrap_or(Err("the parameters must be an object".into()))
        .map_err(Error::invalid_params)
}

#[tower_lsp::async_trait]
impl LanguageServer for Server {
    async fn initialize(&self, params: InitializeParams) -> Result<InitializeResult> {
        let client = Client::new(&params);
        let folders = params
            .workspace_folders
            .filter(|folders| !folders.is_empty());
        let urls = folders.map_or(Vec::from_iter(params.root_uri), |all| {
            all.into_iter().map(|own| own.uri).collect()
        });
        let roots: Vec<PathBuf> = urls
            .iter()
            .filter_map(|url| self.outbox.uris().add_root(url))
            .collect();
        let setup = Setup {
            client,
            roots: roots.clone(),
        };
        self.setup.set(setup).ok();
        self.workspace
            .change(move |state| state.initialize(client, roots));
        let server_info = ServerInfo {
            name: "flan-lsp".into(),
            version: Some(env!("CARGO_PKG_VERSION").into()),
        };
        Ok(InitializeResult {
            capabilities: capabilities::of_server(client),
            server_info: Some(server_info),
        })
    }

    async fn initialized(&self, _: InitializedParams) {
        let Some(Setup { client, roots }) = self.setup.get().cloned() else {
            return;
        };
        self.live.initialized(Settings {
            roots,
            plugin: client.is_plugin,
            encoding: client.encoding,
        });
        if client.watches_files {
            let registration = json!({
                "id": "flan-files",
                "method": "workspace/didChangeWatchedFiles",
                "registerOptions": {"watchers": [{"globPattern": "**/*.flan"}]},
            });
            self.outbox.request(
                "client/registerCapability",
                Some(json!({"registrations": [registration]})),
                drop,
            );
        }
    }

    async fn shutdown(&self) -> Result<()> {
        Ok(())
    }

    async fn did_open(&self, params: DidOpenTextDocumentParams) {
        let TextDocumentItem {
            uri, version, text, ..
        } = params.text_document;
        let path = self.outbox.uris().open(&uri);
        if path.is_absolute() {
            self.live.opened(path.clone());
        }
        self.workspace
            .change(move |state| state.open(uri, path, version, text));
    }

    async fn did_change(&self, params: DidChangeTextDocumentParams) {
        let VersionedTextDocumentIdentifier { uri, version } = params.text_document;
        if let Some(path) = self.on_disk(&uri) {
            self.live.edited(path);
        }
        self.workspace
            .change(move |state| state.edit(&uri, version, params.content_changes));
    }

    async fn did_save(&self, params: DidSaveTextDocumentParams) {
        if let Some(path) = self.on_disk(&params.text_document.uri) {
            self.live.saved(path.clone());
            if self.has_renamed.load(Ordering::Relaxed) {
                self.workspace
                    .change(move |state| state.renames.saved(&path.to_string_lossy()));
            }
        }
    }

    async fn did_close(&self, params: DidCloseTextDocumentParams) {
        if let Some(path) = self.on_disk(&params.text_document.uri) {
            self.live.closed(path);
        }
        self.outbox.uris().close(&params.text_document.uri);
        self.workspace
            .change(move |state| state.close(&params.text_document.uri));
    }

    async fn did_change_watched_files(&self, params: DidChangeWatchedFilesParams) {
        let paths: Vec<PathBuf> = params
            .changes
            .iter()
            .filter_map(|change| self.on_disk(&change.uri))
            .collect();
        self.workspace
            .change(move |state| state.changed_on_disk(&paths));
    }

    async fn did_change_workspace_folders(&self, params: DidChangeWorkspaceFoldersParams) {
        let added = params
            .event
            .added
            .iter()
            .filter_map(|folder| self.outbox.uris().add_root(&folder.uri))
            .collect();
        let removed: Vec<PathBuf> = params
            .event
            .removed
            .iter()
            .filter_map(|folder| self.on_disk(&folder.uri))
            .collect();
        self.workspace
            .change(move |state| state.change_roots(added, &removed));
    }

    async fn execute_command(&self, params: ExecuteCommandParams) -> Result<Option<Value>> {
        let name = params
            .command
            .strip_prefix("flan.server.")
            .filter(|name| FLAN_REQUESTS.contains(name));
        let name = name.ok_or_else(|| {
            Error::invalid_params(format!("there is no command `{}`", params.command))
        })?;
        let result = self
            .flan_request((
                name.into(),
                params.arguments.into_iter().next().unwrap_or_default(),
            ))
            .await?;
        if name == "expand" {
            self.show_expansion(result["text"].as_str());
        }
        Ok(Some(result))
    }

    async fn hover(&self, params: HoverParams) -> Result<Option<Hover>> {
        let url = url_at(&params.text_document_position_params);
        let Some(mut draft) = self.read(url, params, information::hover).await? else {
            return Ok(None);
        };
        let value = match draft.global.take() {
            Some((path, name)) => self.live.global_value(path, name).await,
            None => None,
        };
        Ok(Some(draft.finish(value)))
    }

    async fn completion(&self, params: CompletionParams) -> Result<Option<CompletionResponse>> {
        let url = url_at(&params.text_document_position);
        self.read(url, params, information::completion).await
    }

    async fn signature_help(&self, params: SignatureHelpParams) -> Result<Option<SignatureHelp>> {
        let url = url_at(&params.text_document_position_params);
        self.read(url, params, information::signature_help).await
    }

    async fn inlay_hint(&self, params: InlayHintParams) -> Result<Option<Vec<InlayHint>>> {
        let url = params.text_document.uri.clone();
        self.read(url, params, information::inlay_hints).await
    }

    async fn goto_definition(
        &self,
        params: GotoDefinitionParams,
    ) -> Result<Option<GotoDefinitionResponse>> {
        let url = url_at(&params.text_document_position_params);
        self.read(url, params, navigation::definition).await
    }

    async fn goto_type_definition(
        &self,
        params: GotoDefinitionParams,
    ) -> Result<Option<GotoDefinitionResponse>> {
        let url = url_at(&params.text_document_position_params);
        self.read(url, params, navigation::type_definition).await
    }

    async fn goto_implementation(
        &self,
        params: GotoDefinitionParams,
    ) -> Result<Option<GotoDefinitionResponse>> {
        let url = url_at(&params.text_document_position_params);
        self.search(Some(url), params, navigation::implementation)
            .await
    }

    async fn references(&self, params: ReferenceParams) -> Result<Option<Vec<Location>>> {
        let url = url_at(&params.text_document_position);
        self.search(Some(url), params, navigation::references).await
    }

    async fn document_highlight(
        &self,
        params: DocumentHighlightParams,
    ) -> Result<Option<Vec<DocumentHighlight>>> {
        let url = url_at(&params.text_document_position_params);
        self.read(url, params, navigation::highlights).await
    }

    async fn document_symbol(
        &self,
        params: DocumentSymbolParams,
    ) -> Result<Option<DocumentSymbolResponse>> {
        let url = params.text_document.uri.clone();
        self.read(url, params, navigation::document_symbols).await
    }

    async fn symbol(
        &self,
        params: WorkspaceSymbolParams,
    ) -> Result<Option<Vec<SymbolInformation>>> {
        self.search(None, params, navigation::workspace_symbols)
            .await
    }

    async fn prepare_call_hierarchy(
        &self,
        params: CallHierarchyPrepareParams,
    ) -> Result<Option<Vec<CallHierarchyItem>>> {
        let url = url_at(&params.text_document_position_params);
        self.read(url, params, navigation::prepare_calls).await
    }

    async fn incoming_calls(
        &self,
        params: CallHierarchyIncomingCallsParams,
    ) -> Result<Option<Vec<CallHierarchyIncomingCall>>> {
        let url = params.item.uri.clone();
        self.search(Some(url), params.item, navigation::incoming_calls)
            .await
    }

    async fn outgoing_calls(
        &self,
        params: CallHierarchyOutgoingCallsParams,
    ) -> Result<Option<Vec<CallHierarchyOutgoingCall>>> {
        let url = params.item.uri.clone();
        self.read(url, params.item, navigation::outgoing_calls)
            .await
    }

    async fn prepare_rename(
        &self,
        params: TextDocumentPositionParams,
    ) -> Result<Option<PrepareRenameResponse>> {
        let url = params.text_document.uri.clone();
        self.read(url, params, editing::prepare_rename)
            .await?
            .map(Some)
            .map_err(refused)
    }

    async fn rename(&self, params: RenameParams) -> Result<Option<WorkspaceEdit>> {
        let url = url_at(&params.text_document_position);
        let renamed = self
            .search(Some(url), params, editing::rename)
            .await?
            .map_err(refused)?;
        if let Some(made) = renamed.made {
            self.has_renamed.store(true, Ordering::Relaxed);
            self.live.hint(made.hint.clone());
            self.workspace.change(|state| state.renames.add(made));
        }
        Ok(Some(renamed.edit))
    }

    async fn formatting(&self, params: DocumentFormattingParams) -> Result<Option<Vec<TextEdit>>> {
        let url = params.text_document.uri.clone();
        self.read(url, params, editing::format).await
    }

    async fn on_type_formatting(
        &self,
        params: DocumentOnTypeFormattingParams,
    ) -> Result<Option<Vec<TextEdit>>> {
        let url = url_at(&params.text_document_position);
        self.read(url, params, editing::indent_new_line).await
    }

    async fn semantic_tokens_full(
        &self,
        params: SemanticTokensParams,
    ) -> Result<Option<SemanticTokensResult>> {
        let url = params.text_document.uri.clone();
        self.read(url, params, |now, params| {
            tokens::tokens(now, &params.text_document, None).map(Into::into)
        })
        .await
    }

    async fn semantic_tokens_range(
        &self,
        params: SemanticTokensRangeParams,
    ) -> Result<Option<SemanticTokensRangeResult>> {
        let url = params.text_document.uri.clone();
        self.read(url, params, |now, params| {
            tokens::tokens(now, &params.text_document, Some(params.range)).map(Into::into)
        })
        .await
    }

    async fn folding_range(&self, params: FoldingRangeParams) -> Result<Option<Vec<FoldingRange>>> {
        let url = params.text_document.uri.clone();
        self.read(url, params, structure::folding_ranges).await
    }

    async fn selection_range(
        &self,
        params: SelectionRangeParams,
    ) -> Result<Option<Vec<SelectionRange>>> {
        let url = params.text_document.uri.clone();
        self.read(url, params, structure::selection_ranges).await
    }

    async fn code_lens(&self, params: CodeLensParams) -> Result<Option<Vec<CodeLens>>> {
        let url = params.text_document.uri.clone();
        self.read(url, params, actions::code_lenses).await
    }

    async fn code_action(&self, params: CodeActionParams) -> Result<Option<CodeActionResponse>> {
        let url = params.text_document.uri.clone();
        self.read(url, params, actions::code_actions).await
    }
}
