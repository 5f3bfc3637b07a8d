//! What the client can do, and what the server tells it that it can.

use serde_json::json;
use tower_lsp::lsp_types::*;

use crate::lifecycle::FLAN_REQUESTS;
use crate::positions::Encoding;

#[derive(Clone, Copy, Default)]
pub struct Client {
    pub encoding: Encoding,
    /// Whether it is Flan's own extension or mode, which has commands to run programs and views for their state.
    pub is_plugin: bool,
    pub watches_files: bool,
}

impl Client {
    pub fn new(params: &InitializeParams) -> Client {
        let all = json!(params.capabilities);
        let has = |path: &str| all.pointer(path).is_some_and(|value| value == true);
        let encodings = params.capabilities.general.as_ref().and_then(|general| general.position_encodings.as_deref());
        Client {
            encoding: Encoding::negotiate(encodings.unwrap_or_default()),
            is_plugin: params.initialization_options.as_ref().is_some_and(|options| options["plugin"] == true),
            watches_files: has("/workspace/didChangeWatchedFiles/dynamicRegistration"),
        }
    }
}

pub fn of_server(client: Client) -> ServerCapabilities {
    ServerCapabilities {
        position_encoding: Some(client.encoding.kind()),
        text_document_sync: Some(TextDocumentSyncCapability::Options(TextDocumentSyncOptions {
            open_close: Some(true),
            change: Some(TextDocumentSyncKind::INCREMENTAL),
            save: Some(SaveOptions { include_text: Some(false) }.into()),
            ..Default::default()
        })),
        code_action_provider: Some(true.into()),
        execute_command_provider: Some(ExecuteCommandOptions {
            commands: FLAN_REQUESTS.iter().map(|name| format!("flan.server.{name}")).collect(),
            ..Default::default()
        }),
        workspace: Some(WorkspaceServerCapabilities {
            workspace_folders: Some(WorkspaceFoldersServerCapabilities {
                supported: Some(true),
                change_notifications: Some(OneOf::Left(true)),
            }),
            file_operations: None,
        }),
        ..Default::default()
    }
}
