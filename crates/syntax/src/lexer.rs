//! Splits text into tokens.

use crate::Kind;

const BOM: &str = "\u{feff}";

/// The kind and length of the token at byte `start`, which is before the end of `text`.
///
/// While `recovering`, a string stops short of a definition in column 0, so that one missing quote does not turn the
/// rest of the file inside out.
pub(crate) fn token(text: &str, start: usize, recovering: bool) -> (Kind, usize) {
    let rest = &text[start..];
    let bytes = rest.as_bytes();
    let second = bytes.get(1).copied();
    match bytes[0] {
        b'(' | b'[' | b'{' => (Kind::Open, 1),
        b')' | b']' | b'}' => (Kind::Close, 1),
        b';' => (Kind::Comment, line_length(bytes)),
        b'#' if second == Some(b'!') && matches!(&text[..start], "" | BOM) => {
            (Kind::Comment, line_length(bytes))
        }
        b'#' if second == Some(b'_') => (Kind::Prefix, 2),
        b'~' if second == Some(b'@') => (Kind::Prefix, 2),
        b'\'' | b'`' | b'~' => (Kind::Prefix, 1),
        b'"' => string(rest, recovering),
        b'\\' => (Kind::Character, character_length(rest)),
        b':' => (Kind::Keyword, word_length(rest)),
        b'0'..=b'9' => (Kind::Number, word_length(rest)),
        b'-' | b'+' if second.is_some_and(|byte| byte.is_ascii_digit()) => {
            (Kind::Number, word_length(rest))
        }
        _ => match rest.find(|c| !is_space(c)).unwrap_or(rest.len()) {
            0 => (Kind::Symbol, word_length(rest)),
            spaces => (Kind::Whitespace, spaces),
        },
    }
}

/// Whether a character only separates tokens.
pub fn is_space(c: char) -> bool {
    c.is_whitespace() || c == ',' || c == '\u{feff}'
}

fn word_length(text: &str) -> usize {
    let ends =
        |c| matches!(c, '(' | ')' | '[' | ']' | '{' | '}' | '"' | ';' | '`' | '~') || is_space(c);
    text.find(ends).unwrap_or(text.len())
}

fn line_length(bytes: &[u8]) -> usize {
    memchr::memchr2(b'\n', b'\r', bytes).unwrap_or(bytes.len())
}

fn character_length(text: &str) -> usize {
    match text[1..].chars().next() {
        None => 1,
        Some(c) if c.is_alphanumeric() => 1 + word_length(&text[1..]),
        Some(c) => 1 + c.len_utf8(),
    }
}

fn string(text: &str, recovering: bool) -> (Kind, usize) {
    let bytes = text.as_bytes();
    let mut at = 1;
    while at < bytes.len() {
        match bytes[at] {
            b'"' => return (Kind::String, at + 1),
            b'\\' => at += 2,
            b'\n' if recovering && bytes[at..].starts_with(b"\n(def") => break,
            _ => at += 1,
        }
    }
    (
        Kind::UnclosedString,
        if recovering {
            line_length(bytes)
        } else {
            bytes.len()
        },
    )
}
