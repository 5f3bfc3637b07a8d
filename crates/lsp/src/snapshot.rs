//! The workspace at one moment, for a thread that reads it. An edit cancels the reader's queries.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use flan_analysis::diagnostics::Span;
use flan_analysis::{Cancelled, Database, File};
use tower_lsp::lsp_types::{Location, TextDocumentPositionParams, Url};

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
        Some(Lines::new(file.tree(&self.db)?, self.client.encoding, self.is_open(file)))
    }

    /// The file and offset that a request is about.
    pub fn place(&self, at: &TextDocumentPositionParams) -> Option<(File, u32, Lines<'_>)> {
        let file = self.file(&at.text_document.uri);
        self.lines(file).map(|lines| (file, lines.offset(at.position), lines))
    }

    pub fn location(&self, span: Span) -> Location {
        Location::new(
            self.url(span.file),
            self.lines(span.file).map(|lines| lines.range(span.range)).unwrap_or_default(),
        )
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
        let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        match panic.is::<Cancelled>() {
            true => Interrupted::Cancelled,
            false => Interrupted::Panicked(message.unwrap_or("no message").into()),
        }
    })
}
