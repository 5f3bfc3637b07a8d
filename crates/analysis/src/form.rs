//! Forms: what the checker reads and macros pass around.
//!
//! A form holds no offset. Its [`Pos`] counts forms from the start of its top-level form, so an edit to comments,
//! layout or another definition leaves it equal, and nothing that depends on it runs again.

use std::fmt;
use std::sync::Arc;

use ustr::Ustr;

use crate::db::File;

pub type Name = Ustr;

/// Which form of a top-level form, counting each before the forms inside it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Pos {
    pub index: u32,
    /// The macro whose template made this form. `index` is then that of the call.
    pub via: Option<Name>,
    /// The macro read this name from a string that the user wrote. `index` is then that of the string.
    pub is_in_string: bool,
}

impl Pos {
    /// Whether the form is in the source at `index`, and not only made by a macro that is called there.
    pub fn is_written(self) -> bool {
        self.via.is_none() || self.is_in_string
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Form {
    pub kind: FormKind,
    pub at: Pos,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum FormKind {
    Number(Literal),
    Bool(bool),
    Nil,
    String(Arc<str>),
    Keyword(Name),
    Symbol(Symbol),
    /// With how deep and how many forms it is, so that limits cost nothing to check.
    Group {
        kind: Group,
        depth: u16,
        size: u32,
        items: Arc<[Form]>,
    },
    /// Reported when it was read.
    Error,
}

/// A number that has no type yet.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Literal {
    Integer {
        negative: bool,
        magnitude: u64,
    },
    Character(char),
    /// The bits at each width.
    Float(u64, u32),
}

impl Literal {
    pub fn integer(value: i128) -> Literal {
        Literal::Integer {
            negative: value < 0,
            magnitude: value.unsigned_abs() as u64,
        }
    }

    pub fn float(double: f64, single: f32) -> Literal {
        Literal::Float(double.to_bits(), single.to_bits())
    }

    pub fn as_integer(self) -> Option<i128> {
        match self {
            Literal::Integer {
                negative: true,
                magnitude,
            } => Some(-i128::from(magnitude)),
            Literal::Integer {
                negative: false,
                magnitude,
            } => Some(magnitude.into()),
            Literal::Character(c) => Some(u32::from(c).into()),
            Literal::Float(..) => None,
        }
    }

    pub fn as_floats(self) -> (f64, f32) {
        match (self, self.as_integer().unwrap_or(0)) {
            (Literal::Float(double, single), _) => (f64::from_bits(double), f32::from_bits(single)),
            (_, integer) => (integer as f64, integer as f32),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Group {
    List,
    Vector,
    Map,
    /// The four prefixes, each with one item.
    Quote,
    Template,
    Unquote,
    Splice,
}

/// A name with its hygiene context.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Symbol {
    pub name: Name,
    /// Where it is looked up if no local has it: a template's file, or with `None` the file that it now stands in.
    pub home: Option<File>,
    /// The expansion that made it, or 0. A local is found only by its own mark.
    pub mark: u32,
}

impl Form {
    pub fn group(kind: Group, items: impl Into<Arc<[Form]>>, at: Pos) -> Form {
        let items: Arc<[Form]> = items.into();
        let depth = items
            .iter()
            .map(Form::depth)
            .max()
            .unwrap_or(0)
            .saturating_add(1);
        let size = items.iter().map(Form::size).fold(1, u32::saturating_add);
        Form {
            kind: FormKind::Group {
                kind,
                depth,
                size,
                items,
            },
            at,
        }
    }

    pub fn depth(&self) -> u16 {
        if let FormKind::Group { depth, .. } = self.kind {
            depth
        } else {
            0
        }
    }

    pub fn size(&self) -> u32 {
        if let FormKind::Group { size, .. } = self.kind {
            size
        } else {
            1
        }
    }

    pub fn items_of(&self, wanted: Group) -> Option<&[Form]> {
        match &self.kind {
            FormKind::Group { kind, items, .. } if *kind == wanted => Some(items),
            _ => None,
        }
    }

    /// The forms directly inside this one.
    pub fn children(&self) -> &[Form] {
        if let FormKind::Group { items, .. } = &self.kind {
            items
        } else {
            &[]
        }
    }

    pub fn list(&self) -> Option<&[Form]> {
        self.items_of(Group::List)
    }

    pub fn vector(&self) -> Option<&[Form]> {
        self.items_of(Group::Vector)
    }

    pub fn symbol(&self) -> Option<Symbol> {
        if let FormKind::Symbol(symbol) = self.kind {
            Some(symbol)
        } else {
            None
        }
    }

    pub fn name(&self) -> Option<Name> {
        self.symbol().map(|symbol| symbol.name)
    }

    pub fn is_named(&self, name: &str) -> bool {
        self.name().is_some_and(|own| own == name)
    }

    pub fn keyword(&self) -> Option<Name> {
        if let FormKind::Keyword(name) = self.kind {
            Some(name)
        } else {
            None
        }
    }

    pub fn string(&self) -> Option<&Arc<str>> {
        if let FormKind::String(text) = &self.kind {
            Some(text)
        } else {
            None
        }
    }

    /// The name at the head of a list, and the forms after it.
    pub fn call(&self) -> Option<(Symbol, &[Form])> {
        let (head, arguments) = self.list()?.split_first()?;
        Some((head.symbol()?, arguments))
    }

    /// Visits this form and all inside it, in the order written.
    pub fn walk<'a>(&'a self, visit: &mut impl FnMut(&'a Form)) {
        visit(self);
        for child in self.children() {
            child.walk(visit);
        }
    }

    /// A copy with each symbol changed.
    pub fn map_symbols(&self, change: &impl Fn(Symbol) -> Symbol) -> Form {
        match &self.kind {
            FormKind::Symbol(symbol) => Form {
                kind: FormKind::Symbol(change(*symbol)),
                at: self.at,
            },
            FormKind::Group { kind, items, .. } => Form::group(
                *kind,
                items
                    .iter()
                    .map(|item| item.map_symbols(change))
                    .collect::<Arc<_>>(),
                self.at,
            ),
            _ => self.clone(),
        }
    }
}

impl Group {
    pub fn delimiters(self) -> (&'static str, &'static str) {
        match self {
            Group::List => ("(", ")"),
            Group::Vector => ("[", "]"),
            Group::Map => ("{", "}"),
            Group::Quote => ("'", ""),
            Group::Template => ("`", ""),
            Group::Unquote => ("~", ""),
            Group::Splice => ("~@", ""),
        }
    }
}

impl fmt::Display for Literal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match *self {
            Literal::Character(' ') => write!(f, "\\space"),
            Literal::Character('\n') => write!(f, "\\newline"),
            Literal::Character('\t') => write!(f, "\\tab"),
            Literal::Character('\r') => write!(f, "\\return"),
            Literal::Character(c) => write!(f, "\\{c}"),
            Literal::Integer {
                negative,
                magnitude,
            } => write!(f, "{}{magnitude}", if negative { "-" } else { "" }),
            Literal::Float(bits, _) => write!(f, "{:?}", f64::from_bits(bits)),
        }
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.kind {
            FormKind::Number(literal) => write!(f, "{literal}"),
            FormKind::Bool(value) => write!(f, "{value}"),
            FormKind::Nil => write!(f, "nil"),
            FormKind::String(text) => write!(f, "{}", flan_syntax::literal::quote(text)),
            FormKind::Keyword(name) => write!(f, ":{name}"),
            FormKind::Symbol(symbol) => write!(f, "{}", symbol.name),
            FormKind::Error => write!(f, "…"),
            FormKind::Group { kind, items, .. } => {
                let (open, close) = kind.delimiters();
                f.write_str(open)?;
                for (index, item) in items.iter().enumerate() {
                    write!(f, "{}{item}", if index == 0 { "" } else { " " })?;
                }
                f.write_str(close)
            }
        }
    }
}
