//! The top-level forms that are written in a file, named from their first two words.

use flan_syntax::{Element, GreenNode, Kind, NodeOrToken, forms, kind_of};
use rowan::GreenToken;
use rustc_hash::FxHashMap;

use super::{Builtin, Def, ItemKind};
use crate::db::{Db, File};
use crate::form::{Form, Name};

/// All that name resolution needs to know about a top-level form.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub kind: ItemKind,
    pub name: Name,
    pub duplicate: u32,
}

impl Header {
    pub fn is_operator(self) -> bool {
        self.kind.is_function() && self.name.contains(' ')
    }

    /// Names a list from its head and the name or string that follows.
    pub(super) fn new(head: Option<&str>, subject: Option<&str>, is_name: bool) -> Header {
        let kind = match head.map_or(ItemKind::Junk, ItemKind::from_head) {
            kind if (kind.defines_name() || kind == ItemKind::Test) && !is_name => ItemKind::Junk,
            kind => kind,
        };
        let head = head.unwrap_or_default();
        let subject = subject.unwrap_or_default();
        let name = if kind.defines_name() {
            subject.into()
        } else {
            format!("{head} {subject}").into()
        };
        Header {
            kind,
            name,
            duplicate: 0,
        }
    }

    /// A `defop` is a function that is named by its operator and the types of its operands, as in `* Vec2 f32`.
    pub(super) fn of_operator(form: &Form) -> Option<Header> {
        let (head, [operator, rest @ ..]) = form.call().filter(|(head, _)| head.name == "defop")?
        else {
            return None;
        };
        let Some(Builtin::Operator(_)) = Builtin::named(operator.name()?) else {
            return None;
        };
        let mut name = operator.to_string();
        let parameters = rest
            .iter()
            .take(2)
            .find_map(Form::vector)
            .unwrap_or_default();
        for [_, ty] in parameters.as_chunks().0 {
            name += &format!(" {ty}");
        }
        if !name.contains(' ') {
            name += &format!(" {}", head.name);
        }
        Some(Header {
            kind: ItemKind::Function,
            name: name.into(),
            duplicate: 0,
        })
    }

    fn of(element: Element) -> Header {
        fn parts<'a>(element: Element<'a>) -> impl Iterator<Item = Element<'a>> {
            let list = element
                .into_node()
                .filter(|_| kind_of(element) == Kind::List);
            list.into_iter().flat_map(forms).map(|(_, part)| part)
        }
        let mut words = parts(element);
        let head = words
            .next()
            .filter(|&head| kind_of(head) == Kind::Symbol)
            .and_then(Element::into_token);
        if head.is_some_and(|head| head.text() == "defop")
            && let Some(header) = Header::of_operator(&super::read::item_form(element))
        {
            return header;
        }
        let subject = words
            .next()
            .map(|subject| parts(subject).next().unwrap_or(subject))
            .and_then(Element::into_token);
        let is_name = subject.is_some_and(|token| {
            token.kind() == Kind::Symbol.into() && !matches!(token.text(), "true" | "false" | "nil")
        });
        Header::new(
            head.map(|token| token.text()),
            subject.map(|token| token.text()),
            is_name,
        )
    }
}

/// A top-level form's tree. Equal wherever in the file it stands.
#[derive(Clone, Debug, Eq)]
pub struct WrittenItem {
    pub kind: ItemKind,
    green: NodeOrToken<GreenNode, GreenToken>,
}

impl PartialEq for WrittenItem {
    fn eq(&self, other: &WrittenItem) -> bool {
        crate::edits::is_same(self.element(), other.element())
    }
}

impl WrittenItem {
    pub fn element(&self) -> Element<'_> {
        match &self.green {
            NodeOrToken::Node(node) => NodeOrToken::Node(node),
            NodeOrToken::Token(token) => NodeOrToken::Token(token),
        }
    }
}

#[derive(Debug, Default)]
pub struct Written {
    /// In the order of the file, each with its offset.
    pub items: Vec<(Header, u32, WrittenItem)>,
    /// The offset of each closing bracket that closes nothing.
    pub strays: Vec<u32>,
    indices: FxHashMap<(Name, u32), usize>,
    counts: FxHashMap<Name, u32>,
}

impl Written {
    pub fn get(&self, db: &dyn Db, def: Def) -> Option<&(Header, u32, WrittenItem)> {
        self.indices
            .get(&(def.name(db), def.duplicate(db)))
            .map(|&index| &self.items[index])
    }

    /// The index of the last top-level form that starts at or before `offset`.
    pub fn index_at(&self, offset: u32) -> Option<usize> {
        self.items
            .partition_point(|&(_, start, _)| start <= offset)
            .checked_sub(1)
    }

    fn add(&mut self, mut header: Header, offset: u32, item: WrittenItem) {
        let count = self.counts.entry(header.name).or_default();
        header.duplicate = std::mem::replace(count, *count + 1);
        self.indices
            .insert((header.name, header.duplicate), self.items.len());
        self.items.push((header, offset, item));
    }
}

/// Runs again on every edit of the file. A query that reads it directly does too.
#[salsa::tracked(no_eq)]
pub fn written(db: &dyn Db, file: File) -> Written {
    let mut written = Written::default();
    let Some(tree) = file.tree(db) else {
        return written;
    };
    let mut offset = 0;
    for child in tree.green().children() {
        match kind_of(child) {
            Kind::Close => written.strays.push(offset),
            // An unclosed `#_(` would otherwise swallow forms in silence.
            Kind::Discarded if super::syntax_problem(child).is_none() => {}
            Kind::Whitespace | Kind::Comment => {}
            _ => {
                let header = Header::of(child);
                written.add(
                    header,
                    offset,
                    WrittenItem {
                        kind: header.kind,
                        green: child.to_owned(),
                    },
                );
            }
        }
        offset += u32::from(child.text_len());
    }
    for node in file.input(db).unsaved(db) {
        let header = Header::of(NodeOrToken::Node(node));
        let item = WrittenItem {
            kind: header.kind,
            green: NodeOrToken::Node(node.clone()),
        };
        match written.indices.get(&(header.name, 0)) {
            Some(&index) => written.items[index] = (header, written.items[index].1, item),
            None => written.add(header, offset, item),
        }
    }
    written
}

/// Changes only when a form is added, removed, renamed or moved.
#[salsa::tracked]
pub fn outline(db: &dyn Db, file: File) -> Vec<Header> {
    written(db, file)
        .items
        .iter()
        .map(|&(header, _, _)| header)
        .collect()
}

/// Changes only when this form's own text does. `None` for a form that a macro gave.
#[salsa::tracked(returns(as_ref))]
pub fn item_syntax(db: &dyn Db, def: Def) -> Option<WrittenItem> {
    written(db, def.file(db))
        .get(db, def)
        .map(|(_, _, item)| item.clone())
}
