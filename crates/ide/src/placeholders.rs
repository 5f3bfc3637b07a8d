//! The names in a format string: `{name}`, and the `name$` of a width or a precision.
//!
//! The library's macros parse these strings, and the checker records what each name means. This only finds where in the
//! text they are, by the grammar in `core:internal/format-string`.

use std::ops::Range;

fn starts_name(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || byte == b'_' || !byte.is_ascii()
}

/// Where the name that starts at `start` ends. That is `start` if there is none.
fn name_end(text: &[u8], start: usize) -> usize {
    if !text.get(start).copied().is_some_and(starts_name) {
        return start;
    }
    let continues =
        |byte: &&u8| starts_name(**byte) || byte.is_ascii_digit() || b"-?/".contains(byte);
    start + text[start..].iter().take_while(continues).count()
}

/// Whether a placeholder can spell this name.
pub(crate) fn can_hold(name: &str) -> bool {
    name_end(name.as_bytes(), 0) == name.len()
}

/// Where the character or escape that starts at `start` ends.
fn character_end(token: &str, start: usize) -> usize {
    let rest = token.get(start..).unwrap_or_default();
    let length = if rest.starts_with("\\u{") {
        rest.find('}').map_or(rest.len(), |close| close + 1)
    } else {
        let characters = if rest.starts_with('\\') { 2 } else { 1 };
        rest.chars().take(characters).map(char::len_utf8).sum()
    };
    start + length.max(1)
}

/// The names in a string token, as it is written, with its quotes and escapes.
pub(crate) fn names(token: &str) -> Vec<Range<usize>> {
    let mut names = Vec::new();
    let mut at = 0;
    while at < token.len() {
        at = match token.as_bytes()[at..] {
            [b'{', b'{', ..] => at + 2,
            [b'{', ..] => read_placeholder(token, at + 1, &mut names),
            _ => character_end(token, at),
        };
    }
    names
}

/// Reads from after an opening brace to after the closing one.
fn read_placeholder(token: &str, start: usize, names: &mut Vec<Range<usize>>) -> usize {
    let text = token.as_bytes();
    let mut at = name_end(text, start);
    if at > start {
        names.push(start..at);
    }
    while text.get(at).is_some_and(u8::is_ascii_digit) {
        at += 1;
    }
    if text.get(at) == Some(&b':') {
        at += 1;
        // The filler may be any character, even a letter or a brace.
        let after_filler = character_end(token, at);
        if let Some(b'<' | b'^' | b'>') = text.get(after_filler) {
            at = after_filler + 1;
        }
    }
    while text.get(at).is_some_and(|&byte| byte != b'}') {
        let end = name_end(text, at);
        if end > at && text.get(end) == Some(&b'$') {
            names.push(at..end);
        }
        at = end.max(at + 1);
    }
    at + 1
}
