//! The values that literal tokens stand for.

/// A number as written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Integer(i128),
    /// Read at both widths, since rounding through an `f64` can give the wrong `f32`.
    Float(f64, f32),
}

/// Reads a number token. An integer too large for any type saturates, so that it fits none.
pub fn number(text: &str) -> Option<Number> {
    let plain = text.replace('_', "");
    let unsigned = plain.trim_start_matches(['-', '+']);
    let (radix, digits) = match unsigned.get(..2) {
        Some("0x") => (16, &unsigned[2..]),
        Some("0b") => (2, &unsigned[2..]),
        _ => (10, unsigned),
    };
    if !digits.is_empty() && digits.chars().all(|c| c.is_digit(radix)) {
        return Some(match i128::from_str_radix(digits, radix) {
            Ok(magnitude) if plain.starts_with('-') => Number::Integer(-magnitude),
            magnitude => Number::Integer(magnitude.unwrap_or(i128::MAX)),
        });
    }
    Some(Number::Float(plain.parse().ok()?, plain.parse().ok()?))
}

/// Reads a character token, backslash included.
pub fn character(text: &str) -> Option<char> {
    match &text[1..] {
        "space" => Some(' '),
        "newline" => Some('\n'),
        "tab" => Some('\t'),
        "return" => Some('\r'),
        name => name.parse().ok(),
    }
}

/// Reads a string token, quotes included. The error is the escape that it does not know.
pub fn string(text: &str) -> Result<String, String> {
    let mut value = String::with_capacity(text.len());
    let mut rest = &text[1..text.len() - 1];
    while let Some(at) = rest.find(['\\', '\r']) {
        value.push_str(&rest[..at]);
        rest = &rest[at..];
        let (c, length) = match rest.as_bytes() {
            [b'\r', b'\n', ..] => ('\n', 2),
            [b'\r', ..] => ('\r', 1),
            _ => escape(rest).ok_or_else(|| rest.chars().take(2).collect::<String>())?,
        };
        value.push(c);
        rest = &rest[length..];
    }
    value.push_str(rest);
    Ok(value)
}

fn escape(text: &str) -> Option<(char, usize)> {
    let c = match text.as_bytes().get(1)? {
        b'n' => '\n',
        b't' => '\t',
        b'r' => '\r',
        b'0' => '\0',
        b'\\' => '\\',
        b'"' => '"',
        b'u' => {
            let (digits, _) = text[2..].strip_prefix('{')?.split_once('}')?;
            return Some((
                char::from_u32(u32::from_str_radix(digits, 16).ok()?)?,
                digits.len() + 4,
            ));
        }
        _ => return None,
    };
    Some((c, 2))
}

/// Writes `value` as a string token.
pub fn quote(value: &str) -> String {
    let mut text = String::from('"');
    for c in value.chars() {
        match c {
            '\n' => text.push_str("\\n"),
            '\t' => text.push_str("\\t"),
            '\r' => text.push_str("\\r"),
            '\0' => text.push_str("\\0"),
            '\\' | '"' => text.extend(['\\', c]),
            c if c.is_control() => text.extend(c.escape_unicode()),
            c => text.push(c),
        }
    }
    text + "\""
}
