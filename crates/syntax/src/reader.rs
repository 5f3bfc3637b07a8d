//! Builds green nodes from tokens.

use rowan::{GreenNode, GreenNodeData, GreenToken, NodeOrToken};
use rustc_hash::FxHashMap;

use crate::{Kind, MAX_DEPTH, lexer};

pub(crate) type Child = NodeOrToken<GreenNode, GreenToken>;

/// Reads `text[start..end]` as top-level children, and says whether its brackets and quotes all closed.
///
/// While `recovering`, a `(` in column 0 closes every open form. `known` are lists that need not be read again if a
/// token starts at their offset, in order.
pub(crate) fn read(
    text: &str,
    start: usize,
    end: usize,
    recovering: bool,
    mut known: &[(usize, &GreenNodeData)],
) -> (Vec<Child>, bool) {
    let mut reader = Reader {
        balanced: true,
        ..Reader::default()
    };
    let text = &text[..end];
    let mut at = start;
    while at < end {
        let (kind, length) = lexer::token(text, at, recovering);
        if recovering && text.as_bytes()[at] == b'(' && text[..at].ends_with('\n') {
            reader.close_all();
        }
        while known.first().is_some_and(|&(start, _)| start < at) {
            known = &known[1..];
        }
        at += match known.first() {
            Some(&(offset, list)) if offset == at && reader.has_room_for(list) => {
                reader.reuse(list)
            }
            _ => {
                reader.take(kind, &text[at..at + length]);
                length
            }
        };
    }
    reader.close_all();
    (reader.children, reader.balanced)
}

#[derive(Default)]
struct Reader<'a> {
    children: Vec<Child>,
    /// Each unfinished node, with the index of its first child.
    open: Vec<(Kind, usize)>,
    /// Brackets open inside a [`Kind::Error`] node.
    too_deep: usize,
    tokens: FxHashMap<&'a str, GreenToken>,
    balanced: bool,
}

impl<'a> Reader<'a> {
    fn take(&mut self, kind: Kind, text: &'a str) {
        if self.open.len() >= MAX_DEPTH
            && matches!(kind, Kind::Open | Kind::Prefix)
            && !self.in_error()
        {
            self.open.push((Kind::Error, self.children.len()));
        }
        if self.in_error() {
            return self.take_too_deep(kind, text);
        }
        match kind {
            Kind::Open | Kind::Prefix => {
                let node = match text {
                    "(" => Kind::List,
                    "[" => Kind::Vector,
                    "{" => Kind::Map,
                    "#_" => Kind::Discarded,
                    _ => Kind::Quoted,
                };
                self.open.push((node, self.children.len()));
                self.push(kind, text);
            }
            Kind::Close => {
                while self
                    .open
                    .last()
                    .is_some_and(|(kind, _)| !kind.is_bracketed())
                {
                    self.finish_node();
                }
                self.push(kind, text);
                if !self.open.is_empty() {
                    self.finish_node();
                    self.finish_form();
                }
            }
            Kind::Whitespace | Kind::Comment => self.push(kind, text),
            _ => {
                self.balanced &= kind != Kind::UnclosedString;
                self.push(kind, text);
                self.finish_form();
            }
        }
    }

    /// Whether a list that was read at the top level would not be nested too deeply here.
    fn has_room_for(&self, list: &GreenNodeData) -> bool {
        self.open.is_empty() || self.open.len() + usize::from(list.text_len()) < MAX_DEPTH
    }

    /// Gives its length.
    fn reuse(&mut self, list: &GreenNodeData) -> usize {
        self.children.push(NodeOrToken::Node(list.to_owned()));
        self.finish_form();
        list.text_len().into()
    }

    fn in_error(&self) -> bool {
        matches!(self.open.last(), Some((Kind::Error, _)))
    }

    fn take_too_deep(&mut self, kind: Kind, text: &'a str) {
        self.push(kind, text);
        match kind {
            Kind::Open => self.too_deep += 1,
            Kind::Close => self.too_deep = self.too_deep.saturating_sub(1),
            Kind::Prefix | Kind::Whitespace | Kind::Comment => return,
            _ => {}
        }
        if self.too_deep == 0 {
            self.finish_node();
            self.finish_form();
        }
    }

    fn push(&mut self, kind: Kind, text: &'a str) {
        let token = self
            .tokens
            .entry(text)
            .or_insert_with(|| GreenToken::new(kind.into(), text));
        // `#!` is the one text whose kind depends on where it stands.
        let token = if token.kind() == kind.into() {
            token.clone()
        } else {
            GreenToken::new(kind.into(), text)
        };
        self.children.push(NodeOrToken::Token(token));
    }

    fn finish_node(&mut self) {
        if let Some((kind, first)) = self.open.pop() {
            let node = GreenNode::new(kind.into(), self.children.drain(first..));
            self.children.push(NodeOrToken::Node(node));
        }
    }

    /// Ends the prefixes that were waiting for the form just read.
    fn finish_form(&mut self) {
        while let Some(&(kind @ (Kind::Quoted | Kind::Discarded), _)) = self.open.last() {
            self.finish_node();
            // What was discarded is no form to the prefix before it.
            if kind == Kind::Discarded {
                break;
            }
        }
    }

    fn close_all(&mut self) {
        self.too_deep = 0;
        while !self.open.is_empty() {
            self.balanced = false;
            self.finish_node();
        }
    }
}
