//! One string holds a program: `;;; NAME` starts another file than `main.flan`, and `|` marks the cursor.

use flan_analysis::diagnostics::{Diagnostic, Span};
use flan_analysis::{Database, File, NoDisk, program};
use flan_ide::Edit;

pub struct Fixture {
    pub db: Database,
    pub files: Vec<File>,
    /// The one with the cursor, or else the first.
    pub file: File,
    pub offset: u32,
}

impl Fixture {
    pub fn new(source: &str) -> Fixture {
        let mut db = Database::new(NoDisk);
        let mut files = Vec::new();
        let mut cursor = None;
        for part in format!("main.flan\n{source}").split(";;; ") {
            let (name, text) = part.split_once('\n').unwrap();
            let file = File::named(&db, &format!("/game/{name}"));
            cursor = cursor.or(text.find('|').map(|offset| (file, offset as u32)));
            db.set_text(file, Ok(text.replacen('|', "", 1)));
            files.push(file);
        }
        let (file, offset) = cursor.unwrap_or((files[0], 0));
        Fixture {
            db,
            files,
            file,
            offset,
        }
    }

    pub fn text(&self, file: File) -> &str {
        file.tree(&self.db).unwrap().text()
    }

    pub fn diagnostics(&self) -> Vec<Diagnostic> {
        program::diagnostics(&self.db, self.files[0])
    }

    pub fn errors(&self) -> Vec<String> {
        let all = self.diagnostics().into_iter();
        all.filter(Diagnostic::is_error)
            .map(|diagnostic| diagnostic.message)
            .collect()
    }

    /// The line of each span, with the span between `«` and `»`.
    pub fn draw(&self, spans: impl IntoIterator<Item = Span>) -> Vec<String> {
        let draw = |span: Span| {
            let text = self.text(span.file);
            let before = text[..span.range.start().into()]
                .rsplit('\n')
                .next()
                .unwrap();
            let after = text[span.range.end().into()..].split('\n').next().unwrap();
            format!("{}«{}»{after}", before.trim_start(), &text[span.range])
        };
        spans.into_iter().map(draw).collect()
    }

    pub fn apply(&mut self, file: File, mut edits: Vec<Edit>) {
        let mut text = self.text(file).to_string();
        edits.sort_by_key(|edit| edit.range.start());
        for edit in edits.iter().rev() {
            text.replace_range(std::ops::Range::<usize>::from(edit.range), &edit.text);
        }
        self.db.set_text(file, Ok(text));
    }
}
