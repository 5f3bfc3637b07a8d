//! The kinds of token and node in the tree.

macro_rules! kinds {
    ($($(#[$doc:meta])* $name:ident,)*) => {
        /// What a token or a node is.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub enum Kind { $($(#[$doc])* $name,)* }

        const KINDS: &[Kind] = &[$(Kind::$name,)*];
    };
}

kinds! {
    /// Spaces, line ends, commas and a leading byte-order mark.
    Whitespace,
    /// `; …` or a `#!` first line, without its line end.
    Comment,
    /// `(`, `[` or `{`.
    Open,
    /// `)`, `]` or `}`. It ends the innermost open form whether or not it matches.
    Close,
    /// `'`, `` ` ``, `~`, `~@` or `#_`.
    Prefix,
    /// Anything that starts like a number; [`crate::literal::number`] says whether it is one.
    Number,
    Character,
    String,
    /// A string with no closing quote. It ends with its first line.
    UnclosedString,
    Keyword,
    Symbol,
    /// The whole file.
    Root,
    List,
    Vector,
    Map,
    /// A quoting prefix and its form.
    Quoted,
    /// `#_` and the form that it drops.
    Discarded,
    /// A form nested too deeply to read, as a flat run of tokens.
    Error,
}

impl Kind {
    /// Whether this means nothing to the compiler.
    pub fn is_trivia(self) -> bool {
        matches!(self, Kind::Whitespace | Kind::Comment | Kind::Discarded)
    }

    /// Whether this is a node between brackets.
    pub fn is_bracketed(self) -> bool {
        matches!(self, Kind::List | Kind::Vector | Kind::Map)
    }
}

impl From<Kind> for rowan::SyntaxKind {
    fn from(kind: Kind) -> Self {
        Self(kind as u16)
    }
}

impl From<rowan::SyntaxKind> for Kind {
    fn from(raw: rowan::SyntaxKind) -> Self {
        KINDS[usize::from(raw.0)]
    }
}

/// The language, for rowan.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Flan {}

impl rowan::Language for Flan {
    type Kind = Kind;

    fn kind_from_raw(raw: rowan::SyntaxKind) -> Kind {
        raw.into()
    }

    fn kind_to_raw(kind: Kind) -> rowan::SyntaxKind {
        kind.into()
    }
}

pub type SyntaxNode = rowan::SyntaxNode<Flan>;
pub type SyntaxElement = rowan::SyntaxElement<Flan>;
