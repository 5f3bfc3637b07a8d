//! Byte offsets to the protocol's positions and back, in the encoding that the client chose.
//!
//! A position past the end of its line means that end, and one past the last line means the end of the text.

use std::borrow::Cow;

use flan_analysis::Db;
use flan_analysis::diagnostics::Span;
use flan_syntax::{TextRange, Tree};
use ropey::Rope;
use tower_lsp::lsp_types::{Position, PositionEncodingKind, Range};

/// What a column counts.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Encoding {
    Utf8,
    #[default]
    Utf16,
    Utf32,
}

impl Encoding {
    /// The client lists its encodings in the order that it prefers them.
    pub(crate) fn negotiate(offered: &[PositionEncodingKind]) -> Encoding {
        let all = [Encoding::Utf8, Encoding::Utf16, Encoding::Utf32];
        offered
            .iter()
            .find_map(|kind| all.into_iter().find(|own| own.kind() == *kind))
            .unwrap_or_default()
    }

    pub(crate) fn kind(self) -> PositionEncodingKind {
        match self {
            Encoding::Utf8 => PositionEncodingKind::UTF8,
            Encoding::Utf16 => PositionEncodingKind::UTF16,
            Encoding::Utf32 => PositionEncodingKind::UTF32,
        }
    }

    fn width(self, character: char) -> usize {
        match self {
            Encoding::Utf8 => character.len_utf8(),
            Encoding::Utf16 => character.len_utf16(),
            Encoding::Utf32 => 1,
        }
    }

    pub(crate) fn length(self, text: &str) -> u32 {
        if text.is_ascii() {
            text.len() as u32
        } else {
            text.chars().map(|c| self.width(c) as u32).sum()
        }
    }

    /// The characters of a line that come wholly before a column.
    fn before(self, line: impl Iterator<Item = char>, column: u32) -> impl Iterator<Item = char> {
        let mut used = 0;
        line.take_while(move |&character| {
            used += self.width(character);
            used <= column as usize && !matches!(character, '\r' | '\n')
        })
    }

    /// The index of the character at a position in a buffer.
    pub(crate) fn char_index(self, rope: &Rope, position: Position) -> usize {
        let Some(line) = rope.get_line(position.line as usize) else {
            return rope.len_chars();
        };
        rope.line_to_char(position.line as usize)
            + self.before(line.chars(), position.character).count()
    }

    /// The range of a span in the saved text of its file.
    pub fn range(self, db: &dyn Db, span: Span) -> Range {
        span.file
            .tree(db)
            .map(|tree| Lines::new(tree, self, false).range(span.range))
            .unwrap_or_default()
    }

    /// The range of the form, or if that takes several lines its first token, at a line
    /// and a column of a saved file, both counted from 1 and in characters.
    pub fn range_at(self, tree: &Tree, line: u32, column: u32) -> Range {
        let position = Position::new(line.saturating_sub(1), column.saturating_sub(1));
        let offset = Lines::new(tree, Encoding::Utf32, false)
            .offset(position)
            .into();
        let token = tree.syntax().token_at_offset(offset).right_biased();
        let own = token
            .as_ref()
            .map_or(TextRange::empty(offset), |own| own.text_range());
        let form = token
            .and_then(|own| own.parent())
            .map(|parent| parent.text_range());
        let is_here =
            |form: &TextRange| form.start() == offset && tree.line(form.end().into()) == line;
        let end = form.filter(is_here).unwrap_or(own).end();
        Lines::new(tree, self, false).range(TextRange::new(offset, end))
    }
}

/// The lines of a text, as the client counts them.
pub(crate) struct Lines<'a> {
    pub text: &'a str,
    starts: Cow<'a, [u32]>,
    encoding: Encoding,
    /// The length of a byte-order mark that the client drops when it reads the file.
    hidden: u32,
}

impl<'a> Lines<'a> {
    /// `is_open` says that the client sent this text, and so counts all of it.
    pub fn new(tree: &'a Tree, encoding: Encoding, is_open: bool) -> Lines<'a> {
        let text = tree.text();
        let mut starts = Cow::Borrowed(tree.line_starts());
        // The protocol ends a line at a lone carriage return too.
        let returns = memchr::memchr_iter(b'\r', text.as_bytes()).map(|at| at + 1);
        for at in returns.filter(|&at| !text[at..].starts_with('\n')) {
            starts.to_mut().push(at as u32);
        }
        if let Cow::Owned(starts) = &mut starts {
            starts.sort_unstable();
        }
        Lines {
            text,
            starts,
            encoding,
            hidden: if !is_open && text.starts_with('\u{feff}') {
                3
            } else {
                0
            },
        }
    }

    fn start(&self, line: usize) -> Option<usize> {
        self.starts
            .get(line)
            .map(|&start| start.max(self.hidden) as usize)
    }

    pub fn offset(&self, position: Position) -> u32 {
        let Some(start) = self.start(position.line as usize) else {
            return self.text.len() as u32;
        };
        let before = self
            .encoding
            .before(self.text[start..].chars(), position.character);
        (start + before.map(char::len_utf8).sum::<usize>()) as u32
    }

    pub fn position(&self, offset: u32) -> Position {
        let offset = self.text.floor_char_boundary(offset as usize);
        let line = self
            .starts
            .partition_point(|&start| start as usize <= offset)
            - 1;
        let before = self
            .start(line)
            .and_then(|start| self.text.get(start..offset))
            .unwrap_or_default();
        Position::new(line as u32, self.encoding.length(before))
    }

    pub fn range(&self, range: TextRange) -> Range {
        Range::new(
            self.position(range.start().into()),
            self.position(range.end().into()),
        )
    }

    pub fn offsets(&self, range: Range) -> TextRange {
        let start = self.offset(range.start);
        let end = self.offset(range.end);
        TextRange::new(start.min(end).into(), start.max(end).into())
    }
}
