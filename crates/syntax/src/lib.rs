//! Flan's reader: text to a lossless rowan tree.
//!
//! Reading never fails, and the tree's text is always the input. The tree carries no list of errors: a broken form
//! is recognised by its shape (a list with no closing bracket, an [`Kind::Error`] node), which keeps every green node
//! independent of its position.

mod format;
mod kind;
mod lexer;
pub mod literal;
mod reader;
mod tree;

pub use format::{format, indentation};
pub use kind::{Flan, Kind, SyntaxElement, SyntaxNode};
pub use lexer::is_space;
pub use rowan::{GreenNode, GreenNodeData, NodeOrToken, TextRange, TextSize};
pub use tree::{Element, LineColumn, Tree, forms, kind_of};

/// The largest source file, in bytes.
pub const MAX_FILE_BYTES: usize = 64 << 20;

/// How deeply forms may nest, as written or as expanded.
pub const MAX_DEPTH: usize = 1000;
