//! Top-level forms: their identities, their forms, and the names that they bring into scope.
//!
//! Each query here is a firewall. An edit reruns [`written`] for its file, but the others give equal results for all
//! that the edit did not touch, so salsa stops there.

mod builtin;
mod expansions;
mod headers;
mod read;
mod receivers;
mod scopes;

pub use builtin::{
    Builtin, FormOperation, Intrinsic, Operator, Special, TypeWord, is_control_macro,
};
pub use expansions::{expansion_of, generated};
pub use headers::{Header, Written, WrittenItem, item_syntax, outline, written};
pub use read::{item_ranges, read_form, syntax_problem};
pub use receivers::{mentions_receive, receives};
pub use scopes::{
    Import, Item, Meaning, Resolution, Scope, Unresolved, import, imported_files, operators,
    resolve, scope, visible_names,
};

use crate::db::{Db, File};
use crate::form::{Form, FormKind, Name, Pos};

/// A file, either whole or as it stands after some rounds of expanding its top-level macro calls.
///
/// A macro that is called at top level must be compiled before the file's definitions are all known. It is compiled
/// in an early view, so that no query depends on itself. Everything else uses the whole file.
#[salsa::interned(unsafe(no_lifetime), revisions = usize::MAX, debug)]
pub struct View {
    #[returns(copy)]
    pub file: File,
    #[returns(copy)]
    pub round: Option<u8>,
}

impl View {
    pub fn whole(db: &dyn Db, file: File) -> View {
        View::new(db, file, None)
    }

    /// Another file, as code in this view sees it.
    pub fn of(self, db: &dyn Db, file: File) -> View {
        let round = self
            .round(db)
            .filter(|_| !file.is_library(db) && scopes::reaches(db, file, self.file(db)));
        View::new(db, file, round)
    }
}

/// A top-level form, known by its name, so that it keeps its identity when it moves or its neighbours change.
#[salsa::interned(unsafe(no_lifetime), revisions = usize::MAX, debug)]
pub struct Def {
    #[returns(copy)]
    pub view: View,
    /// For a form that defines no name, one made up from its first words.
    #[returns(copy)]
    pub name: Name,
    /// How many forms before it have the same name.
    #[returns(copy)]
    pub duplicate: u32,
}

impl Def {
    pub fn named(db: &dyn Db, view: View, name: Name) -> Def {
        Def::new(db, view, name, 0)
    }

    pub fn file(self, db: &dyn Db) -> File {
        self.view(db).file(db)
    }

    pub fn is_library(self, db: &dyn Db) -> bool {
        self.file(db).is_library(db)
    }

    pub fn kind(self, db: &dyn Db) -> ItemKind {
        source(db, self).kind
    }

    /// Whether it is a `defop`.
    pub fn is_operator(self, db: &dyn Db) -> bool {
        self.name(db).contains(' ') && self.kind(db).is_function()
    }

    pub fn form(self, db: &dyn Db) -> &Form {
        &source(db, self).form
    }

    /// The form in the file that positions in this one count from: itself, or the macro call that gave it.
    pub fn origin(self, db: &dyn Db) -> Def {
        source(db, self).origin.unwrap_or(self)
    }

    /// The name that a `deftest` was given.
    pub fn test_name(self, db: &dyn Db) -> &'static str {
        self.name(db)
            .as_str()
            .strip_prefix("deftest ")
            .unwrap_or_default()
    }

    /// Where its name is written.
    pub fn name_pos(self, db: &dyn Db) -> Pos {
        let form = self.form(db);
        defined_name(form).map_or(form.at, |name| name.at)
    }

    /// The forms after its name and docstring.
    pub fn contents(self, db: &dyn Db) -> &[Form] {
        let (_, contents) = self.documented(db);
        contents
    }

    /// The docstring, and the forms after it.
    pub fn documented(self, db: &dyn Db) -> (Option<&str>, &[Form]) {
        let rest = self.form(db).children().get(2..).unwrap_or_default();
        match rest {
            // An extern's only string is its C name.
            [_, next, ..] if self.kind(db) == ItemKind::Extern && next.string().is_none() => {
                (None, rest)
            }
            [
                Form {
                    kind: FormKind::String(text),
                    ..
                },
                _,
                ..,
            ] => (Some(text), &rest[1..]),
            _ => (None, rest),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ItemKind {
    Function,
    PrivateFunction,
    Macro,
    Const,
    Global,
    Alias,
    Struct,
    Union,
    Enum,
    Extern,
    Test,
    Import,
    Use,
    Export,
    Link,
    /// A macro call or a `do`.
    Call,
    /// Anything else, or a definition with no name.
    Junk,
}

impl ItemKind {
    pub fn from_head(head: &str) -> ItemKind {
        match head {
            "defn" => ItemKind::Function,
            "defn-" => ItemKind::PrivateFunction,
            "defmacro" => ItemKind::Macro,
            "defconst" => ItemKind::Const,
            "defvar" => ItemKind::Global,
            "defalias" => ItemKind::Alias,
            "defstruct" => ItemKind::Struct,
            "defunion" => ItemKind::Union,
            "defenum" => ItemKind::Enum,
            "extern" => ItemKind::Extern,
            "deftest" => ItemKind::Test,
            "import" => ItemKind::Import,
            "use" => ItemKind::Use,
            "export" => ItemKind::Export,
            "link" => ItemKind::Link,
            _ => ItemKind::Call,
        }
    }

    pub fn is_function(self) -> bool {
        matches!(self, ItemKind::Function | ItemKind::PrivateFunction)
    }

    pub fn is_type(self) -> bool {
        matches!(
            self,
            ItemKind::Alias | ItemKind::Struct | ItemKind::Union | ItemKind::Enum
        )
    }

    pub fn is_value(self) -> bool {
        matches!(self, ItemKind::Const | ItemKind::Global)
    }

    /// Whether it has code for [`crate::check::body`] to check.
    pub fn has_body(self) -> bool {
        self.is_function() || self.is_value() || matches!(self, ItemKind::Macro | ItemKind::Test)
    }

    pub fn is_import(self) -> bool {
        matches!(self, ItemKind::Import | ItemKind::Use | ItemKind::Export)
    }

    /// Whether it puts a name in the file's namespace.
    pub fn defines_name(self) -> bool {
        !self.is_import()
            && !matches!(
                self,
                ItemKind::Test | ItemKind::Link | ItemKind::Call | ItemKind::Junk
            )
    }

    /// What to call it in a message.
    pub fn noun(self) -> &'static str {
        match self {
            ItemKind::Function | ItemKind::PrivateFunction => "a function",
            ItemKind::Extern => "a C function",
            ItemKind::Macro => "a macro",
            ItemKind::Const => "a constant",
            ItemKind::Global => "a global",
            _ if self.is_type() => "a type",
            _ => "a top-level form",
        }
    }
}

/// The symbol that a definition defines: `Pair` in `(defstruct (Pair $A $B) …)`.
pub fn defined_name(form: &Form) -> Option<&Form> {
    let name = form.list()?.get(1)?;
    Some(name.list().and_then(<[Form]>::first).unwrap_or(name))
        .filter(|name| name.symbol().is_some())
}

#[derive(Debug, PartialEq, Eq)]
struct Source {
    kind: ItemKind,
    form: Form,
    origin: Option<Def>,
}

/// Unchanged by comments and layout, even inside the form.
#[salsa::tracked]
fn source(db: &dyn Db, def: Def) -> Source {
    if let Some(item) = item_syntax(db, def) {
        return Source {
            kind: item.kind,
            form: read::item_form(item.element()),
            origin: None,
        };
    }
    match generated(db, def.view(db)).find(db, def) {
        Some((header, form, call)) => Source {
            kind: header.kind,
            form: form.clone(),
            origin: Some(call),
        },
        None => Source {
            kind: ItemKind::Junk,
            form: Form {
                kind: FormKind::Error,
                at: Pos::default(),
            },
            origin: None,
        },
    }
}
