//! The workspace at one moment, for a thread that reads it. An edit cancels the reader's queries.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use flan_analysis::diagnostics::Span;
use flan_analysis::items::imported_files;
use flan_analysis::{Cancelled, Database, File};
use rustc_hash::{FxHashMap, FxHashSet};
use tower_lsp::lsp_types::{Location, TextDocumentIdentifier, TextDocumentPositionParams, Url};

use crate::capabilities::Client;
use crate::outbox::Outbox;
use crate::positions::Lines;

/// A document that the client has open.
#[derive(Clone)]
pub struct Open {
    pub url: Url,
    pub file: File,
    pub version: i32,
}

#[derive(Clone)]
pub struct Snapshot {
    pub db: Database,
    pub client: Client,
    pub outbox: Outbox,
    pub open: Arc<Vec<Open>>,
    /// The files in the workspace's folders.
    pub listed: Arc<Vec<File>>,
    /// The files around the open ones that are outside those folders. Most may belong to other projects.
    pub nearby: Arc<Vec<File>>,
}

impl Snapshot {
    pub fn file(&self, url: &Url) -> File {
        match self.open.iter().find(|open| open.url == *url) {
            Some(open) => open.file,
            None => File::named(&self.db, &self.outbox.path(url).to_string_lossy()),
        }
    }

    pub fn is_open(&self, file: File) -> bool {
        self.open.iter().any(|open| open.file == file)
    }

    pub fn url(&self, file: File) -> Url {
        self.outbox.url(file.path(&self.db))
    }

    /// `None` if the file cannot be read.
    pub fn lines(&self, file: File) -> Option<Lines<'_>> {
        Some(Lines::new(
            file.tree(&self.db)?,
            self.client.encoding,
            self.is_open(file),
        ))
    }

    /// The file and offset that a request is about.
    pub fn place(&self, at: &TextDocumentPositionParams) -> Option<(File, u32, Lines<'_>)> {
        let file = self.file(&at.text_document.uri);
        self.lines(file)
            .map(|lines| (file, lines.offset(at.position), lines))
    }

    pub fn document(&self, document: &TextDocumentIdentifier) -> Option<(File, Lines<'_>)> {
        let file = self.file(&document.uri);
        Some((file, self.lines(file)?))
    }

    /// Cheapest when the spans of each file are together.
    pub fn locations(&self, spans: &[Span]) -> Vec<Location> {
        let mut locations = Vec::with_capacity(spans.len());
        for spans in spans.chunk_by(|a, b| a.file == b.file) {
            let url = self.url(spans[0].file);
            let lines = self.lines(spans[0].file);
            let range = |span: &Span| {
                lines
                    .as_ref()
                    .map(|lines| lines.range(span.range))
                    .unwrap_or_default()
            };
            locations.extend(
                spans
                    .iter()
                    .map(|span| Location::new(url.clone(), range(span))),
            );
        }
        locations
    }

    /// The user's files: those in the workspace, those that are open, those nearby that import any, and their imports.
    pub fn files(&self) -> Vec<File> {
        // Another scheme's document, such as one side of a diff, is a copy that searches must not find twice.
        let open = self
            .open
            .iter()
            .filter(|open| matches!(open.url.scheme(), "file" | "untitled"));
        let own = open
            .map(|open| open.file)
            .chain(self.listed.iter().copied());
        let own = flan_ide::reach(&self.db, own);
        if self.nearby.is_empty() {
            return own;
        }
        flan_ide::reach(&self.db, self.with_importers(own, &self.nearby))
    }

    /// `files`, and those of `others` and their imports that lead to one of them.
    pub fn with_importers(&self, mut files: Vec<File>, others: &[File]) -> Vec<File> {
        let mut importers: FxHashMap<File, Vec<File>> = FxHashMap::default();
        for file in flan_ide::reach(&self.db, files.iter().chain(others).copied()) {
            for &imported in imported_files(&self.db, file) {
                importers.entry(imported).or_default().push(file);
            }
        }
        let mut seen = FxHashSet::from_iter(files.iter().copied());
        let mut next = 0;
        while let Some(file) = files.get(next) {
            let direct = importers.remove(file).unwrap_or_default();
            files.extend(direct.into_iter().filter(|&importer| seen.insert(importer)));
            next += 1;
        }
        files
    }
}

/// Why work on the database gave no result.
pub enum Interrupted {
    Cancelled,
    /// A bug in the server, with the panic's message.
    Panicked(String),
}

pub fn guarded<T>(work: impl FnOnce() -> T) -> Result<T, Interrupted> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|panic| {
        let message = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        if panic.is::<Cancelled>() {
            Interrupted::Cancelled
        } else {
            Interrupted::Panicked(message.unwrap_or("no message").into())
        }
    })
}
