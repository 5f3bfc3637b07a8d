//! Patterns for structs and arrays, and those in `let` and `for`, which cannot fail.

use super::{Checker, ExprId, ExprKind, LocalKind};
use crate::diagnostics::{Code, Target, count};
use crate::form::{Form, Group, Literal, Symbol};
use crate::items::Meaning;
use crate::types::{Shape, Ty, TyKind};

/// A field or an element, and the pattern for it.
pub(super) struct Piece<'f> {
    pub index: u32,
    pub ty: Ty,
    pub pattern: &'f Form,
}

/// The names of one `let` or `for` pattern, as they are bound.
pub(super) struct Binder<'s> {
    pub kind: LocalKind,
    pub by_pointer: bool,
    pub statements: &'s mut Vec<ExprId>,
    pub bound: Vec<Symbol>,
}

impl Checker<'_> {
    /// Whether a pattern takes an array or a struct apart.
    pub(super) fn is_aggregate_pattern(&self, form: &Form, ty: Ty) -> bool {
        let is_union = matches!(ty.declared(self.db), Some((_, Shape::Union(_), _)));
        let names_type = |(head, _): (Symbol, _)| {
            let meaning = self.names.peek(head).map(|found| found.meaning);
            head.name.starts_with('$')
                || matches!(meaning, Ok(Meaning::Item(item)) if item.kind.is_type())
        };
        form.vector().is_some() || !is_union && form.call().is_some_and(names_type)
    }

    /// The pieces of such a pattern, unless it is wrong.
    pub(super) fn pieces<'f>(&mut self, form: &'f Form, ty: Ty) -> Option<Vec<Piece<'f>>> {
        match form.vector() {
            Some(patterns) => self.elements(form, patterns, ty),
            None => self.struct_pieces(form, ty),
        }
    }

    fn elements<'f>(
        &mut self,
        form: &Form,
        patterns: &'f [Form],
        ty: Ty,
    ) -> Option<Vec<Piece<'f>>> {
        let help = match *ty.kind() {
            TyKind::Array(length, ty) if length.count == patterns.len() as u64 => {
                let piece = |(index, pattern)| Piece { index, ty, pattern };
                return Some((0..).zip(patterns).map(piece).collect());
            }
            _ if self.is_broken(ty) || ty == Ty::NEVER => return None,
            TyKind::Array(..) => {
                "write a pattern for each element, with `_` for any that you do not need"
            }
            _ if ty.element(self.db).is_some() => {
                "only an array's length is known beforehand; use `at`"
            }
            _ => "a struct's pattern starts with its name, as in `(Vec2 x y)`",
        };
        let elements = count(patterns.len(), "element");
        let message = format!(
            "this pattern is for an array of {elements}, but the value is {}",
            self.describe(ty)
        );
        self.error(Code::TypeMismatch, form.at, message).help(help);
        None
    }

    fn struct_pieces<'f>(&mut self, form: &'f Form, ty: Ty) -> Option<Vec<Piece<'f>>> {
        let head = form.children().first()?;
        let symbol = head.symbol()?;
        let named = if symbol.name.starts_with('$') {
            self.names.type_variable(head, symbol.name)
        } else if let Meaning::Item(item) = self.resolve(symbol, head.at)? {
            self.fresh_instance(item)
        } else {
            return None;
        };
        if self.is_broken(named) || self.is_broken(ty) || ty == Ty::NEVER {
            return None;
        }
        let (message, help) = match named.declared(self.db) {
            Some((def, Shape::Struct(_), _)) if self.sees_fields(def, head) => {
                if self.unify(named, ty) {
                    return self.field_pieces(form, self.shallow(ty), None);
                }
                let help = match ty.kind() {
                    TyKind::Ptr(_) => "match on `(deref …)`",
                    _ => "name the value's own type",
                };
                (
                    format!(
                        "this pattern is for a `{head}`, but the value is {}",
                        self.describe(ty)
                    ),
                    help,
                )
            }
            _ => (
                format!("`{head}` has no fields to take apart"),
                "bind the whole value to a name",
            ),
        };
        self.error(Code::TypeMismatch, head.at, message).help(help);
        None
    }

    /// The fields of a struct or a case: all in order, or some by name.
    pub(super) fn field_pieces<'f>(
        &mut self,
        form: &'f Form,
        ty: Ty,
        case: Option<u32>,
    ) -> Option<Vec<Piece<'f>>> {
        let (def, shape, arguments) = ty.declared(self.db)?;
        let fields = shape.fields(case);
        let piece = |index: usize, pattern| Piece {
            index: index as u32,
            ty: fields[index].ty.substitute(arguments),
            pattern,
        };
        let patterns = form.children().get(1..).unwrap_or_default();
        if let [map] = patterns
            && let Some(items) = map.items_of(Group::Map)
        {
            let (pairs, []) = items.as_chunks() else {
                self.malformed(map, "a pattern after each field", "{:x x :y 0}");
                return None;
            };
            let mut pieces: Vec<Piece> = Vec::new();
            for [key, pattern] in pairs {
                let index = self.names.field_index(def, fields, key)?;
                self.names
                    .report
                    .refer(key.at, Target::Field(def, case, index as u32));
                if pieces.iter().any(|earlier| earlier.index == index as u32) {
                    self.error(
                        Code::DuplicateDefinition,
                        key.at,
                        format!("`{key}` is given twice"),
                    );
                    return None;
                }
                pieces.push(piece(index, pattern));
            }
            return Some(pieces);
        } else if patterns.len() == fields.len() {
            return Some(
                patterns
                    .iter()
                    .enumerate()
                    .map(|(index, pattern)| piece(index, pattern))
                    .collect(),
            );
        }
        let head = form.children().first().unwrap_or(form);
        let names: String = fields.iter().map(|own| format!(" {}", own.name)).collect();
        let message = format!(
            "`{head}` has {}, but this pattern has {}",
            count(fields.len(), "field"),
            patterns.len()
        );
        self.error(Code::Arity, form.at, message)
            .help(if fields.is_empty() {
                format!("write `{head}`")
            } else {
                format!("write `({head}{names})`, with `_` for any that you do not need")
            });
        None
    }

    /// Binds a pattern's names to the parts of a value. Unless it is a lone name, that must be a place.
    pub(super) fn destructure(&mut self, form: &Form, value: ExprId, binder: &mut Binder) {
        let ty = self.type_of(value);
        if form.symbol().is_some() {
            return self.bind_part(form, value, binder);
        }
        self.remember(form);
        self.seek_in_pattern(form, ty);
        let pieces = if self.is_aggregate_pattern(form, ty) {
            self.pieces(form, ty)
        } else {
            self.refuse_pattern(form, ty);
            None
        };
        let Some(pieces) = pieces else {
            let wrong = self.wrong(form.at);
            for name in loose_names(form) {
                self.bind_part(name, wrong, binder);
            }
            return;
        };
        for Piece { index, ty, pattern } in pieces {
            let kind = if form.vector().is_some() {
                let index = self.add(
                    ExprKind::Number(Literal::integer(index.into())),
                    Ty::I64,
                    pattern.at,
                );
                ExprKind::Index {
                    base: value,
                    index,
                    checked: false,
                }
            } else {
                ExprKind::Field {
                    base: value,
                    case: None,
                    index,
                }
            };
            if !pattern.is_named("_") {
                let part = self.add(kind, ty, pattern.at);
                self.destructure(pattern, part, binder);
            }
        }
    }

    fn refuse_pattern(&mut self, form: &Form, ty: Ty) {
        let is_union = matches!(ty.declared(self.db), Some((_, Shape::Union(_), _)));
        match form.call() {
            Some((head, _)) if !is_union && head.name != "or" && self.names.peek(head).is_err() => {
                self.resolve(head, form.children()[0].at);
            }
            None if !form.children().is_empty() || form.kind == crate::form::FormKind::Error => {
                self.names.expected(form, "a name or a pattern").help(
                    "patterns here look like `(Vec2 x y)`, `(Enemy {:hp hp})` and `[low high]`",
                );
            }
            _ => {
                let message = "this pattern may not match, and nothing here says what happens then";
                self.error(Code::NonExhaustiveMatch, form.at, message)
                    .help("use `match`, `if-let` or `when-let`");
            }
        }
    }

    fn bind_part(&mut self, name: &Form, mut value: ExprId, binder: &mut Binder) {
        if let Some(symbol) = name.symbol().filter(|symbol| symbol.name != "_") {
            if binder.bound.contains(&symbol) {
                let message = format!("this pattern binds `{name}` twice");
                self.error(Code::DuplicateDefinition, name.at, message);
            }
            binder.bound.push(symbol);
        }
        if binder.by_pointer {
            value = self.add(
                ExprKind::Address(value),
                self.type_of(value).pointer(),
                name.at,
            );
        }
        let local = self.bind_name(name, self.type_of(value), binder.kind);
        binder
            .statements
            .push(self.add(ExprKind::Let(local, value), Ty::UNIT, name.at));
    }
}

/// The names in a pattern that is wrong. They are bound all the same, so that their uses are not reported too.
pub(super) fn loose_names(form: &Form) -> Vec<&Form> {
    let mut names: Vec<&Form> = Vec::new();
    for part in form
        .children()
        .iter()
        .skip(usize::from(form.list().is_some()))
    {
        let is_name = |symbol: Symbol| {
            !symbol.name.starts_with(char::is_uppercase)
                && !symbol.name.contains(['.', '/', '&', '$'])
        };
        let found = if part.symbol().is_some_and(is_name) {
            vec![part]
        } else {
            loose_names(part)
        };
        for name in found {
            if names.iter().all(|known| known.symbol() != name.symbol()) {
                names.push(name);
            }
        }
    }
    names
}
