//! The formatter. The author chooses where lines break; it chooses the rest of the white space.
//!
//! `editors/emacs/flan-indent.el` follows the same indentation rules, and its tests compare the two.

use rowan::{GreenNodeData, NodeOrToken};

use crate::{Kind, Tree, kind_of, lexer};

/// Forms whose later lines are a body, indented by two, rather than arguments, lined up under the first.
const BODY_FORMS: &[&str] = &[
    "dotimes",
    "each-case",
    "each-field",
    "each-field-ptr",
    "errdefer",
    "extern",
    "fn",
    "for",
    "for-ptr",
    "handler-bind",
    "handler-case",
    "if",
    "if-let",
    "let",
    "match",
    "match-ptr",
    "parallel-for",
    "restart-case",
    "type-case",
    "unless",
    "when",
    "when-let",
    "while",
    "while-let",
];

/// The file's text, formatted. `None` if its brackets or strings do not balance, or it is nested too deeply to read:
/// its structure is then a guess.
pub fn format(tree: &Tree) -> Option<String> {
    let mut tokens = Vec::new();
    flatten(tree.green(), &mut tokens)?;
    let first_break = tokens
        .iter()
        .find(|(kind, text)| *kind == Kind::Whitespace && text.contains('\n'));
    let line_end = if first_break.is_some_and(|(_, text)| text.contains("\r\n")) {
        "\r\n"
    } else {
        "\n"
    };
    let mut printer = Printer {
        line_end,
        text: String::with_capacity(tree.text().len()),
        ..Printer::default()
    };
    if tree.text().starts_with('\u{feff}') {
        printer.text.push('\u{feff}');
    }
    for (kind, text) in tokens {
        printer.take(kind, text)?;
    }
    printer.finish()
}

/// The indentation for a line that starts at byte `offset`, given the text before it as it stands, balanced or not.
/// `None` inside a string.
pub fn indentation(tree: &Tree, offset: u32) -> Option<usize> {
    let text = tree.text();
    let offset = (offset as usize).min(tree.text().len());
    // A top-level list is where the reader recovers from an unclosed bracket.
    let mut at = 0;
    let mut end = 0;
    for child in tree.green().children() {
        if kind_of(child) == Kind::List && end < offset && text[..end].ends_with('\n') {
            at = end;
        }
        end += usize::from(child.text_len());
    }
    let mut printer = Printer::default();
    let mut starts_line = true;
    while at < offset {
        let (kind, length) = lexer::token(text, at, true);
        let token = &text[at..at + length];
        at += length;
        match kind {
            Kind::String if at > offset => return None,
            Kind::Whitespace | Kind::Comment => {}
            Kind::Close => _ = printer.close(),
            _ => printer.start_form(kind, token, starts_line),
        }
        printer.write(token.trim_start_matches('\u{feff}'));
        starts_line = kind == Kind::Whitespace && token.contains('\n');
    }
    Some(printer.indent())
}

fn flatten<'a>(node: &'a GreenNodeData, tokens: &mut Vec<(Kind, &'a str)>) -> Option<()> {
    for child in node.children() {
        match (kind_of(child), child) {
            (Kind::Error | Kind::UnclosedString, _) => return None,
            (_, NodeOrToken::Node(node)) => flatten(node, tokens)?,
            (kind, NodeOrToken::Token(token)) => tokens.push((kind, token.text())),
        }
    }
    Some(())
}

/// What a bracketed form is to the form around it.
#[derive(Clone, Copy, PartialEq)]
enum Role {
    Plain,
    /// The vector of a `handler-bind`.
    Clauses,
    /// `(name [params] body…)`, a restart or a handler.
    Clause,
}

/// A bracket that is still open.
struct Frame<'a> {
    closer: &'static str,
    column: usize,
    role: Role,
    /// A list's leading symbol, without its package.
    head: Option<&'a str>,
    /// How many forms have started inside it.
    forms: usize,
    /// The column of the second form, if that is on the line of the first.
    argument: Option<usize>,
}

impl Frame<'_> {
    fn indent(&self) -> usize {
        match self.head {
            _ if self.role == Role::Clause => self.column + 2,
            None => self.column + 1,
            Some(head) if has_body(head) => self.column + 2,
            Some(_) => self.argument.unwrap_or(self.column + 2),
        }
    }

    /// The role of the latest form inside this one.
    fn role_of(&self, opener: &str) -> Role {
        match (opener, self.head) {
            ("(", _) if self.role == Role::Clauses => Role::Clause,
            ("(", Some("restart-case" | "handler-case")) if self.forms > 2 => Role::Clause,
            ("[", Some("handler-bind")) if self.forms == 2 => Role::Clauses,
            _ => Role::Plain,
        }
    }
}

/// Macros are known by the usual prefixes, since formatting a file must not depend on any other.
fn has_body(head: &str) -> bool {
    BODY_FORMS.contains(&head)
        || head.starts_with("with-")
        || head.starts_with("def") && !head.starts_with("default")
}

#[derive(Default)]
struct Printer<'a> {
    text: String,
    line_end: &'static str,
    /// In characters.
    column: usize,
    open: Vec<Frame<'a>>,
    /// The last token written.
    previous: Option<(Kind, &'a str)>,
    /// The author's white space since then.
    gap: &'a str,
    /// Whether a prefix has begun a form that is still to come.
    prefixed: bool,
}

impl<'a> Printer<'a> {
    fn take(&mut self, kind: Kind, text: &'a str) -> Option<()> {
        if kind == Kind::Whitespace {
            self.gap = text;
            return Some(());
        }
        let starts_line = self.separate(kind, text);
        match kind {
            Kind::Comment => {}
            Kind::Close => _ = self.close().filter(|frame| frame.closer == text)?,
            _ => self.start_form(kind, text, starts_line),
        }
        self.write(if kind == Kind::Comment {
            text.trim_end()
        } else {
            text
        });
        self.previous = Some((kind, text));
        Some(())
    }

    /// Writes what goes before a token, and says whether that began a line.
    fn separate(&mut self, kind: Kind, text: &str) -> bool {
        let gap = std::mem::take(&mut self.gap);
        let Some((previous, previous_text)) = self.previous else {
            // At the very start this symbol would read as a comment.
            self.pad(usize::from(kind == Kind::Symbol && text.starts_with("#!")));
            return true;
        };
        if kind == Kind::Close && previous != Kind::Comment {
            return false;
        }
        if gap.contains(',') && !matches!(previous, Kind::Open | Kind::Prefix | Kind::Comment) {
            self.write(",");
        }
        let breaks = gap
            .matches('\n')
            .count()
            .max(usize::from(gap.contains('\r')));
        if breaks > 0 {
            let blank = breaks > 1 && previous != Kind::Open && kind != Kind::Close;
            self.write(self.line_end);
            if blank {
                self.write(self.line_end);
            }
            self.pad(self.indent());
            return true;
        }
        self.pad(match previous {
            // Authors line these up in a column.
            _ if kind == Kind::Comment => gap.matches(' ').count().max(1),
            Kind::Open => 0,
            Kind::Prefix => usize::from(previous_text == "~" && text.starts_with('@')),
            _ => 1,
        });
        false
    }

    fn start_form(&mut self, kind: Kind, text: &'a str, starts_line: bool) {
        if let Some(frame) = self.open.last_mut().filter(|_| !self.prefixed) {
            match frame.forms {
                0 if kind == Kind::Symbol && frame.closer == ")" => {
                    frame.head = text.rsplit('/').next()
                }
                1 if !starts_line => frame.argument = Some(self.column),
                _ => {}
            }
            frame.forms += 1;
        }
        self.prefixed = kind == Kind::Prefix;
        if kind == Kind::Open {
            let role = self
                .open
                .last()
                .map_or(Role::Plain, |frame| frame.role_of(text));
            let closer = match text {
                "(" => ")",
                "[" => "]",
                _ => "}",
            };
            self.open.push(Frame {
                closer,
                column: self.column,
                role,
                head: None,
                forms: 0,
                argument: None,
            });
        }
    }

    fn close(&mut self) -> Option<Frame<'a>> {
        self.prefixed = false;
        self.open.pop()
    }

    fn indent(&self) -> usize {
        self.open.last().map_or(0, Frame::indent)
    }

    fn pad(&mut self, spaces: usize) {
        self.text.extend(std::iter::repeat_n(' ', spaces));
        self.column += spaces;
    }

    fn write(&mut self, text: &str) {
        self.text.push_str(text);
        self.column = match text.rsplit_once('\n') {
            Some((_, last_line)) => last_line.chars().count(),
            None => self.column + text.chars().count(),
        };
    }

    fn finish(mut self) -> Option<String> {
        // A final lone backslash would take the line end as its character.
        if self.previous.is_some_and(|(_, text)| text != "\\") {
            self.write(self.line_end);
        }
        self.open.is_empty().then_some(self.text)
    }
}
