//! Compiles a linked C file by itself, and finds what it is made from.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use super::{Kind, LinkError, compiler, output_of};

/// What a comment or the clock would change. `assert` uses the first.
const FIXED_MACROS: [&str; 4] = [
    "-D__LINE__=0",
    "-D__DATE__=\"\"",
    "-D__TIME__=\"\"",
    "-D__TIMESTAMP__=\"\"",
];

pub struct Preprocessed {
    /// The file and its headers, including those that are missing.
    pub sources: Vec<PathBuf>,
    /// A hash of its tokens, if it has no errors.
    pub tokens: Option<u64>,
}

pub fn compile(path: &Path) -> Result<Vec<u8>, LinkError> {
    let folder = tempfile::tempdir()?;
    let out = folder.path().join("out.o");
    let output = output_of(compiler(Kind::Dev, &out).arg("-c").arg(path), Kind::Dev)?;
    if !output.status.success() {
        let text = String::from_utf8_lossy(&output.stderr);
        return Err(LinkError::Library(0, text.trim().into()));
    }
    Ok(fs::read(out)?)
}

pub fn preprocess(path: &Path) -> Result<Preprocessed, LinkError> {
    let folder = tempfile::tempdir()?;
    let text = folder.path().join("text");
    let rule = folder.path().join("rule");
    let run = |options: &[&str]| {
        let mut command = compiler(Kind::Dev, &text);
        command.arg("-w").args(FIXED_MACROS).args(options);
        command.args(["-MT", "rule", "-MF"]).arg(&rule).arg(path);
        output_of(&mut command, Kind::Dev)
    };
    let mut tokens = None;
    if run(&["-E", "-P", "-MD"])?.status.success() {
        let text = without_spacing(&fs::read(&text)?);
        tokens = Some(flan_mir::fingerprint(&text));
    } else {
        // This goes on past a header that is missing.
        run(&["-M", "-MG"])?;
    }
    let mut sources = vec![path.to_path_buf()];
    for source in prerequisites(&fs::read(&rule).unwrap_or_default()) {
        if source.exists() {
            sources.push(std::path::absolute(source)?);
        } else {
            sources.push(path.with_file_name(source));
        }
    }
    sources.dedup();
    Ok(Preprocessed { sources, tokens })
}

/// The files after the target of a rule for `make`.
fn prerequisites(rule: &[u8]) -> Vec<PathBuf> {
    let mut words = Vec::new();
    let mut word = Vec::new();
    let mut bytes = rule.iter().copied().peekable();
    while let Some(byte) = bytes.next() {
        match (byte, bytes.peek()) {
            (b'\\', Some(b' ' | b'\t' | b'#')) | (b'$', Some(b'$')) => word.extend(bytes.next()),
            (b'\\', Some(b'\n')) => {}
            (b' ' | b'\n', _) if word.is_empty() => {}
            (b' ' | b'\n', _) => words.push(OsString::from_vec(std::mem::take(&mut word))),
            _ => word.push(byte),
        }
    }
    words.into_iter().skip(1).map(PathBuf::from).collect()
}

/// Keeps white space only in literals, and as one space where it may be what parts two tokens.
fn without_spacing(text: &[u8]) -> Vec<u8> {
    let is_operator = |byte: u8| b"+-*/%&|^<>=!:#".contains(&byte);
    let stands_alone = |byte: u8| b"(){}[],;?~".contains(&byte);
    let mut kept = Vec::with_capacity(text.len());
    let mut quote = None;
    let mut last = b';';
    let mut is_spaced = false;
    let mut bytes = text.iter().copied();
    while let Some(byte) = bytes.next() {
        if quote.is_some() {
            kept.push(byte);
            if byte == b'\\' {
                kept.extend(bytes.next());
            } else if quote == Some(byte) {
                quote = None;
            }
            continue;
        }
        if byte.is_ascii_whitespace() {
            is_spaced = true;
            continue;
        }
        let is_apart = || stands_alone(last) || stands_alone(byte);
        if is_spaced && !is_apart() && is_operator(last) == is_operator(byte) {
            kept.push(b' ');
        }
        if byte == b'"' || byte == b'\'' {
            quote = Some(byte);
        }
        kept.push(byte);
        last = byte;
        is_spaced = false;
    }
    kept
}
