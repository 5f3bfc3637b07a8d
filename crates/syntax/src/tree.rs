//! A file's text and tree, kept together so that an edit rereads only the forms it touched.

use std::sync::{Arc, OnceLock};

use rowan::{GreenNode, GreenNodeData, GreenTokenData, NodeOrToken};

use crate::{Kind, SyntaxNode, reader};

/// A borrowed green node or token.
pub type Element<'a> = NodeOrToken<&'a GreenNodeData, &'a GreenTokenData>;

/// The kind of a green node or token.
pub fn kind_of(element: Element) -> Kind {
    element.kind().into()
}

/// The forms directly inside a node, each with its offset from the node's start.
pub fn forms(node: &GreenNodeData) -> impl Iterator<Item = (u32, Element<'_>)> {
    let mut end = 0;
    node.children().filter_map(move |child| {
        let start = end;
        end += u32::from(child.text_len());
        let kind = kind_of(child);
        (!kind.is_trivia() && !matches!(kind, Kind::Open | Kind::Close | Kind::Prefix))
            .then_some((start, child))
    })
}

/// A place in a file as people count it: from 1, in characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LineColumn {
    pub line: u32,
    pub column: u32,
}

/// A file that has been read. Cheap to clone.
#[derive(Clone, Debug)]
pub struct Tree(Arc<Contents>);

#[derive(Debug)]
struct Contents {
    text: String,
    root: GreenNode,
    balanced: bool,
    line_starts: OnceLock<Vec<u32>>,
}

impl PartialEq for Tree {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl Eq for Tree {}

impl Tree {
    /// Reads a whole file.
    pub fn read(text: String) -> Tree {
        Tree::read_knowing(text, &[])
    }

    fn read_knowing(text: String, known: &[(usize, &GreenNodeData)]) -> Tree {
        let (mut children, balanced) = reader::read(&text, 0, text.len(), false, known);
        if !balanced {
            children = reader::read(&text, 0, text.len(), true, known).0;
        }
        Tree::new(text, GreenNode::new(Kind::Root.into(), children), balanced)
    }

    fn new(text: String, root: GreenNode, balanced: bool) -> Tree {
        Tree(Arc::new(Contents {
            text,
            root,
            balanced,
            line_starts: OnceLock::new(),
        }))
    }

    /// The same as [`Tree::read`], but sharing the top-level forms that `text` has in common with this tree.
    pub fn reread(&self, text: String) -> Tree {
        let old = self.text().as_bytes();
        let new = text.as_bytes();
        let prefix = common_prefix(old, new);
        let suffix = common_suffix(&old[prefix..], &new[prefix..]);
        match self.splice(&text, prefix, suffix) {
            Some(root) => Tree::new(text, root, true),
            None => {
                let known = self.untouched_lists(text.len(), prefix, suffix);
                Tree::read_knowing(text, &known)
            }
        }
    }

    /// The top-level lists that an edit left alone and that read the same whether or not the reader is recovering,
    /// each with its new offset. Half-typed code is mostly unbalanced, so this keeps its keystrokes cheap too.
    fn untouched_lists(
        &self,
        new_length: usize,
        prefix: usize,
        suffix: usize,
    ) -> Vec<(usize, &GreenNodeData)> {
        let old = self.text().as_bytes();
        let line_with_list = memchr::memmem::Finder::new("\n(");
        let mut lists = Vec::new();
        let mut end = 0;
        for child in self.green().children() {
            let start = end;
            end += usize::from(child.text_len());
            let Some(list) = child.into_node().filter(|_| kind_of(child) == Kind::List) else {
                continue;
            };
            let text = &old[start..end];
            let is_whole = || {
                list.children()
                    .next_back()
                    .is_some_and(|last| kind_of(last) == Kind::Close)
                    && (self.0.balanced
                        || memchr::memchr(b'"', text).is_none()
                        || !has_unclosed_string(child))
            };
            if (end <= prefix || start >= old.len() - suffix)
                && line_with_list.find(text).is_none()
                && is_whole()
            {
                lists.push((
                    if end <= prefix {
                        start
                    } else {
                        start + new_length - old.len()
                    },
                    list,
                ));
            }
        }
        lists
    }

    fn splice(&self, new: &str, prefix: usize, suffix: usize) -> Option<GreenNode> {
        if !self.0.balanced {
            return None;
        }
        let old = self.text();
        // The reader is in its initial state after each top-level list, so those are the places to cut.
        let mut first = 0;
        let mut start = 0;
        let mut last = self.green().children().len();
        let mut end = old.len();
        let mut offset = 0;
        for (index, child) in self.green().children().enumerate() {
            offset += usize::from(child.text_len());
            if kind_of(child) != Kind::List {
                continue;
            } else if offset <= prefix {
                first = index + 1;
                start = offset;
            } else if offset > old.len() - suffix {
                last = index + 1;
                end = offset;
                break;
            }
        }
        let new_end = end + new.len() - old.len();
        let (children, balanced) = reader::read(new, start, new_end, false, &[]);
        let ends_cleanly = new_end == new.len()
            || children
                .last()
                .is_some_and(|c| c.kind() == Kind::List.into());
        (balanced && ends_cleanly).then(|| self.green().splice_children(first..last, children))
    }

    pub fn text(&self) -> &str {
        &self.0.text
    }

    pub fn green(&self) -> &GreenNode {
        &self.0.root
    }

    /// The root, with parents and offsets, for walking.
    pub fn syntax(&self) -> SyntaxNode {
        SyntaxNode::new_root(self.0.root.clone())
    }

    /// The offset at which each line starts.
    pub fn line_starts(&self) -> &[u32] {
        self.0.line_starts.get_or_init(|| {
            let ends = memchr::memchr_iter(b'\n', self.text().as_bytes()).map(|at| at as u32 + 1);
            std::iter::once(0).chain(ends).collect()
        })
    }

    /// The line that holds a byte offset, from 1.
    pub fn line(&self, offset: u32) -> u32 {
        self.line_starts().partition_point(|&start| start <= offset) as u32
    }

    /// The line and column of a byte offset.
    pub fn line_column(&self, offset: u32) -> LineColumn {
        let line = self.line(offset);
        let start = self.line_starts()[line as usize - 1];
        let before = self
            .text()
            .get(start as usize..offset as usize)
            .unwrap_or_default();
        LineColumn {
            line,
            column: before.trim_start_matches('\u{feff}').chars().count() as u32 + 1,
        }
    }
}

fn has_unclosed_string(element: Element) -> bool {
    kind_of(element) == Kind::UnclosedString
        || element
            .into_node()
            .is_some_and(|node| node.children().any(has_unclosed_string))
}

/// Comparing a block at a time uses `memcmp`.
const BLOCK: usize = 256;

fn common_prefix(a: &[u8], b: &[u8]) -> usize {
    let blocks = a
        .chunks_exact(BLOCK)
        .zip(b.chunks_exact(BLOCK))
        .take_while(|(a, b)| a == b)
        .count()
        * BLOCK;
    blocks
        + a[blocks..]
            .iter()
            .zip(&b[blocks..])
            .take_while(|(a, b)| a == b)
            .count()
}

fn common_suffix(a: &[u8], b: &[u8]) -> usize {
    let blocks = a
        .rchunks_exact(BLOCK)
        .zip(b.rchunks_exact(BLOCK))
        .take_while(|(a, b)| a == b)
        .count()
        * BLOCK;
    let a = &a[..a.len() - blocks];
    let b = &b[..b.len() - blocks];
    blocks
        + a.iter()
            .rev()
            .zip(b.iter().rev())
            .take_while(|(a, b)| a == b)
            .count()
}
