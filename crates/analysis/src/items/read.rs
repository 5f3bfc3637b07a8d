//! From a top-level form's tree to its [`Form`], the range of each form in it, and its first syntax error.

use flan_syntax::literal::{self, Number};
use flan_syntax::{
    Element, GreenNodeData, Kind, MAX_DEPTH, NodeOrToken, TextRange, Tree, forms, kind_of,
};

use super::{Def, item_syntax};
use crate::db::Db;
use crate::diagnostics::Code;
use crate::form::{Form, FormKind, Group, Literal, Pos, Symbol};

pub(super) fn item_form(element: Element) -> Form {
    convert(element, &mut 0, &mut Vec::new())
}

/// The first form in `text`.
pub fn read_form(text: &str) -> Option<Form> {
    forms(Tree::read(text.into()).green())
        .next()
        .map(|(_, element)| item_form(element))
}

/// Whether the forms inside a node are numbered.
fn is_group(element: Element) -> bool {
    kind_of(element).is_bracketed() || kind_of(element) == Kind::Quoted
}

fn convert(element: Element, next: &mut u32, scratch: &mut Vec<Form>) -> Form {
    let at = Pos {
        index: std::mem::replace(next, *next + 1),
        ..Pos::default()
    };
    let node = match element {
        NodeOrToken::Token(token) => {
            return Form {
                kind: atom(kind_of(element), token.text()).unwrap_or(FormKind::Error),
                at,
            };
        }
        NodeOrToken::Node(_) if !is_group(element) => {
            return Form {
                kind: FormKind::Error,
                at,
            };
        }
        NodeOrToken::Node(node) => node,
    };
    let first = scratch.len();
    for (_, child) in forms(node) {
        let form = convert(child, next, scratch);
        scratch.push(form);
    }
    let kind = match opener(node) {
        "(" => Group::List,
        "[" => Group::Vector,
        "{" => Group::Map,
        _ if scratch.len() == first => {
            return Form {
                kind: FormKind::Error,
                at,
            };
        }
        "'" => Group::Quote,
        "`" => Group::Template,
        "~" => Group::Unquote,
        _ => Group::Splice,
    };
    Form::group(
        kind,
        scratch.drain(first..).collect::<std::sync::Arc<_>>(),
        at,
    )
}

fn opener(node: &GreenNodeData) -> &str {
    node.children()
        .next()
        .and_then(Element::into_token)
        .map_or("", |token| token.text())
}

fn atom(kind: Kind, text: &str) -> Result<FormKind, (Code, String)> {
    let syntax = |message: String| (Code::Syntax, message);
    let too_large = || {
        (
            Code::LiteralOutOfRange,
            format!("`{text}` is too large for any number type"),
        )
    };
    Ok(match (kind, text) {
        (Kind::Symbol, "true") => FormKind::Bool(true),
        (Kind::Symbol, "false") => FormKind::Bool(false),
        (Kind::Symbol, "nil") => FormKind::Nil,
        (Kind::Symbol, _) => FormKind::Symbol(Symbol {
            name: text.into(),
            home: None,
            mark: 0,
        }),
        (Kind::Keyword, ":") => return Err(syntax("a keyword needs a name after its `:`".into())),
        (Kind::Keyword, _) => FormKind::Keyword(text[1..].into()),
        (Kind::Number, _) => FormKind::Number(match literal::number(text) {
            Some(Number::Integer(value)) if value.unsigned_abs() <= u64::MAX.into() => {
                Literal::integer(value)
            }
            Some(Number::Float(double, single)) if double.is_finite() => {
                Literal::float(double, single)
            }
            Some(_) => return Err(too_large()),
            None => {
                return Err(syntax(format!(
                    "`{text}` is not a number, and a name cannot start with a digit"
                )));
            }
        }),
        (Kind::Character, _) => match literal::character(text) {
            Some(character) => FormKind::Number(Literal::Character(character)),
            None => {
                return Err(syntax(format!(
                    "`{text}` is not a character; write one character, \
                     or `\\space`, `\\newline`, `\\tab` or `\\return`"
                )));
            }
        },
        (Kind::String, _) => match literal::string(text) {
            Ok(string) => FormKind::String(string.into()),
            Err(escape) => {
                return Err(syntax(format!(
                    "`{escape}` is not an escape; \
                     a string has `\\n \\t \\r \\0 \\\\ \\\"` and `\\u{{…}}`"
                )));
            }
        },
        _ => return Err(syntax("this string is never closed; add a `\"`".into())),
    })
}

/// The range of each form, by [`Pos::index`], from the start of the top-level form.
#[salsa::tracked]
pub fn item_ranges(db: &dyn Db, def: Def) -> Vec<TextRange> {
    fn collect(element: Element, start: u32, ranges: &mut Vec<TextRange>) {
        ranges.push(TextRange::at(start.into(), element.text_len()));
        if let Some(node) = element.into_node().filter(|_| is_group(element)) {
            for (offset, child) in forms(node) {
                collect(child, start + offset, ranges);
            }
        }
    }
    let mut ranges = Vec::new();
    if let Some(item) = item_syntax(db, def) {
        collect(item.element(), 0, &mut ranges);
    }
    ranges
}

/// The first thing wrong with how a form is written, with its range from the form's start.
///
/// Only the first, because one missing bracket makes everything around it look wrong.
pub fn syntax_problem(element: Element) -> Option<(Code, TextRange, String)> {
    problem_in(element, 0, false)
}

fn problem_in(element: Element, start: u32, discarded: bool) -> Option<(Code, TextRange, String)> {
    let kind = kind_of(element);
    let byte_at = |offset: u32| TextRange::at(offset.into(), 1.into());
    let node = match element {
        NodeOrToken::Node(_) if kind == Kind::Error => {
            return Some((
                Code::Limit,
                byte_at(start),
                format!("forms are nested over {MAX_DEPTH} deep"),
            ));
        }
        NodeOrToken::Node(node) => node,
        NodeOrToken::Token(token) => {
            let may_be_wrong = match kind {
                Kind::UnclosedString => true,
                Kind::String => !discarded && token.text().contains('\\'),
                Kind::Number => {
                    !discarded
                        && (token.text().len() > 18
                            || !token.text().bytes().all(|b| b.is_ascii_digit()))
                }
                Kind::Character | Kind::Keyword => !discarded,
                _ => false,
            };
            let (code, message) = may_be_wrong.then(|| atom(kind, token.text()).err())??;
            return Some((code, TextRange::at(start.into(), token.text_len()), message));
        }
    };
    let mut end = start;
    for child in node.children() {
        if let Some(problem) = problem_in(child, end, discarded || kind == Kind::Discarded) {
            return Some(problem);
        }
        end += u32::from(child.text_len());
    }
    let last = node
        .children()
        .next_back()
        .filter(|&last| kind_of(last) == Kind::Close)
        .and_then(Element::into_token);
    let open = opener(node);
    let expected = match open {
        "(" => ")",
        "[" => "]",
        "{" => "}",
        _ if forms(node).next().is_some() => return None,
        _ => {
            return Some((
                Code::Syntax,
                byte_at(start),
                format!("`{open}` needs a form after it"),
            ));
        }
    };
    match last.map(|token| token.text()) {
        Some(close) if close == expected => None,
        Some(close) => Some((
            Code::Syntax,
            byte_at(end - 1),
            format!("expected `{expected}` to close the `{open}`, but this is `{close}`"),
        )),
        None => Some((
            Code::Syntax,
            byte_at(start),
            format!("this `{open}` is never closed; add a `{expected}`"),
        )),
    }
}
