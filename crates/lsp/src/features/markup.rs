//! Text for hovers and documentation, in Markdown if the client reads it. What users wrote never becomes markup.

use tower_lsp::lsp_types::{MarkupContent, MarkupKind};

pub struct Markup {
    is_markdown: bool,
    paragraphs: Vec<String>,
}

impl Markup {
    pub fn new(is_markdown: bool) -> Markup {
        Markup {
            is_markdown,
            paragraphs: Vec::new(),
        }
    }

    pub fn code(mut self, code: &str) -> Markup {
        let longest = code
            .split(|character| character != '`')
            .map(str::len)
            .max()
            .unwrap_or(0);
        let fence = "`".repeat(longest.max(2) + 1);
        self.paragraphs.push(if self.is_markdown {
            format!("{fence}flan\n{code}\n{fence}")
        } else {
            code.into()
        });
        self
    }

    pub fn text(mut self, text: &str) -> Markup {
        if !text.is_empty() {
            let escaped = || {
                text.split(['\n', '\r'])
                    .map(escape)
                    .collect::<Vec<_>>()
                    .join("\n")
            };
            self.paragraphs.push(if self.is_markdown {
                escaped()
            } else {
                text.into()
            });
        }
        self
    }

    pub fn finish(self) -> MarkupContent {
        let kind = if self.is_markdown {
            MarkupKind::Markdown
        } else {
            MarkupKind::PlainText
        };
        MarkupContent {
            kind,
            value: self.paragraphs.join("\n\n"),
        }
    }
}

/// Escapes a line, but keeps the code between a pair of backquotes as code, in which nothing is markup.
fn escape(line: &str) -> String {
    let pieces: Vec<&str> = line.trim_start().split('`').collect();
    let inner = pieces.get(1..pieces.len() - 1).unwrap_or_default();
    let has_code = pieces.len() % 2 == 1
        && inner
            .iter()
            .all(|piece| !piece.is_empty() && !piece.contains('|'));
    let mut escaped = String::new();
    for (index, piece) in pieces.into_iter().enumerate() {
        if index > 0 {
            escaped += if has_code { "`" } else { "\\`" };
        }
        for (at, character) in piece.char_indices() {
            let starts_block = index == 0
                && piece[..at].bytes().all(|byte| byte.is_ascii_digit())
                && "-+=.)".contains(character);
            if (starts_block || "\\*_[]<>#|&~".contains(character)) && !(has_code && index % 2 == 1)
            {
                escaped.push('\\');
            }
            escaped.push(character);
        }
    }
    escaped
}
