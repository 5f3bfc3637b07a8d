//! What the client can do, and what the server tells it that it can.

use serde_json::json;
use tower_lsp::lsp_types::*;

use crate::features::tokens;
use crate::lifecycle::FLAN_REQUESTS;
use crate::positions::Encoding;

#[derive(Clone, Copy, Default)]
pub struct Client {
    pub encoding: Encoding,
    /// Whether it is Flan's own extension or mode, which has commands to run programs and views for their state.
    pub is_plugin: bool,
    pub watches_files: bool,
    pub markdown_hovers: bool,
    pub markdown_completions: bool,
    pub label_offsets: bool,
    pub nested_symbols: bool,
    pub shows_documents: bool,
}

impl Client {
    pub fn new(params: &InitializeParams) -> Client {
        let all = json!(params.capabilities);
        let has = |path: &str| all.pointer(path).is_some_and(|value| value == true);
        let has_markdown = |path: &str| {
            all.pointer(path)
                .and_then(|formats| formats.as_array())
                .is_some_and(|all| all.contains(&json!("markdown")))
        };
        let encodings = params
            .capabilities
            .general
            .as_ref()
            .and_then(|general| general.position_encodings.as_deref());
        Client {
            encoding: Encoding::negotiate(encodings.unwrap_or_default()),
            is_plugin: params
                .initialization_options
                .as_ref()
                .is_some_and(|options| options["plugin"] == true),
            watches_files: has("/workspace/didChangeWatchedFiles/dynamicRegistration"),
            markdown_hovers: has_markdown("/textDocument/hover/contentFormat"),
            markdown_completions: has_markdown(
                "/textDocument/completion/completionItem/documentationFormat",
            ),
            label_offsets: has(
                "/textDocument/signatureHelp/signatureInformation/parameterInformation/labelOffsetSupport",
            ),
            nested_symbols: has("/textDocument/documentSymbol/hierarchicalDocumentSymbolSupport"),
            shows_documents: has("/window/showDocument/support"),
        }
    }
}

pub fn of_server(client: Client) -> ServerCapabilities {
    let characters = |all: &str| Some(all.chars().map(String::from).collect());
    ServerCapabilities {
        position_encoding: Some(client.encoding.kind()),
        text_document_sync: Some(TextDocumentSyncCapability::Options(
            TextDocumentSyncOptions {
                open_close: Some(true),
                change: Some(TextDocumentSyncKind::INCREMENTAL),
                save: Some(
                    SaveOptions {
                        include_text: Some(false),
                    }
                    .into(),
                ),
                ..Default::default()
            },
        )),
        completion_provider: Some(CompletionOptions {
            trigger_characters: characters(".:/'\""),
            ..Default::default()
        }),
        signature_help_provider: Some(SignatureHelpOptions {
            trigger_characters: characters(" "),
            ..Default::default()
        }),
        hover_provider: Some(true.into()),
        definition_provider: Some(OneOf::Left(true)),
        type_definition_provider: Some(true.into()),
        implementation_provider: Some(true.into()),
        references_provider: Some(OneOf::Left(true)),
        document_highlight_provider: Some(OneOf::Left(true)),
        document_symbol_provider: Some(OneOf::Left(true)),
        workspace_symbol_provider: Some(OneOf::Left(true)),
        call_hierarchy_provider: Some(true.into()),
        rename_provider: Some(OneOf::Right(RenameOptions {
            prepare_provider: Some(true),
            work_done_progress_options: Default::default(),
        })),
        document_formatting_provider: Some(OneOf::Left(true)),
        document_on_type_formatting_provider: Some(DocumentOnTypeFormattingOptions {
            first_trigger_character: "\n".into(),
            more_trigger_character: None,
        }),
        semantic_tokens_provider: Some(
            SemanticTokensOptions {
                legend: tokens::legend(),
                range: Some(true),
                full: Some(SemanticTokensFullOptions::Bool(true)),
                ..Default::default()
            }
            .into(),
        ),
        inlay_hint_provider: Some(OneOf::Left(true)),
        folding_range_provider: Some(true.into()),
        selection_range_provider: Some(true.into()),
        code_lens_provider: client.is_plugin.then_some(CodeLensOptions {
            resolve_provider: Some(false),
        }),
        code_action_provider: Some(true.into()),
        execute_command_provider: Some(ExecuteCommandOptions {
            commands: FLAN_REQUESTS
                .iter()
                .map(|name| format!("flan.server.{name}"))
                .collect(),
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
