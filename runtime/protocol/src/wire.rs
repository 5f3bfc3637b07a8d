//! JSON-RPC in LSP's framing, on a Unix socket that only its user can reach.

use std::io::{self, BufRead, Read};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::{env, fs};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

const MAX_HEADER_BYTES: u64 = 256;
const MAX_MESSAGE_BYTES: u64 = 1 << 30;
/// A socket's path must fit `sockaddr_un`, with room for a pid.
const MAX_FOLDER_BYTES: usize = 90;

/// What every message has besides its method and parameters.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Envelope {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<u64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<Box<RawValue>>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<Error>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Error {
    pub code: i32,
    pub message: String,
}

/// A whole message, ready to write. `content` must serialise as an object.
pub fn frame(id: Option<u64>, content: &impl Serialize) -> Vec<u8> {
    #[derive(Serialize)]
    struct Message<'a, T> {
        jsonrpc: &'static str,
        #[serde(flatten)]
        content: &'a T,
        #[serde(skip_serializing_if = "Option::is_none")]
        id: Option<u64>,
    }
    let body = serde_json::to_vec(&Message {
        jsonrpc: "2.0",
        content,
        id,
    })
    .unwrap_or_default();
    [
        format!("Content-Length: {}\r\n\r\n", body.len()).as_bytes(),
        &body,
    ]
    .concat()
}

/// The reply to the request `id`.
pub fn frame_reply(id: u64, reply: Result<impl Serialize, String>) -> Vec<u8> {
    const REQUEST_FAILED: i32 = -32803;
    let envelope = match reply.and_then(|value| {
        serde_json::value::to_raw_value(&value).map_err(|error| error.to_string())
    }) {
        Ok(result) => Envelope {
            result: Some(result),
            ..Envelope::default()
        },
        Err(message) => Envelope {
            error: Some(Error {
                code: REQUEST_FAILED,
                message,
            }),
            ..Envelope::default()
        },
    };
    frame(Some(id), &envelope)
}

/// The body of the next message. Anything malformed is an error, as is the end of the stream.
pub fn read(reader: &mut impl BufRead) -> io::Result<Vec<u8>> {
    let (mut length, mut headers) = (None, reader.by_ref().take(MAX_HEADER_BYTES));
    loop {
        let mut line = String::new();
        headers.read_line(&mut line)?;
        match line
            .strip_suffix("\r\n")
            .map(|line| (line, line.split_once(':')))
        {
            Some(("", _)) => break,
            Some((_, Some((name, value)))) if name.eq_ignore_ascii_case("content-length") => {
                length = value.trim().parse().ok()
            }
            Some((_, Some(_))) => {}
            _ => return Err(io::ErrorKind::InvalidData.into()),
        }
    }
    let length: u64 = length
        .filter(|&length| length <= MAX_MESSAGE_BYTES)
        .ok_or(io::ErrorKind::InvalidData)?;
    // Memory is taken as the bytes arrive, not on the header's word.
    let mut body = Vec::with_capacity(length.min(1 << 16) as usize);
    reader.take(length).read_to_end(&mut body)?;
    if body.len() as u64 == length {
        Ok(body)
    } else {
        Err(io::ErrorKind::UnexpectedEof.into())
    }
}

pub fn user() -> u32 {
    // SAFETY: it has no arguments and cannot fail.
    unsafe { libc::geteuid() }
}

/// Where sockets may be. A program uses the first; an editor may have been started with another environment.
pub fn folders() -> Vec<PathBuf> {
    let runtime = env::var_os("XDG_RUNTIME_DIR")
        .map(PathBuf::from)
        .filter(|folder| folder.is_absolute() && folder.is_dir());
    let runtime = runtime
        .map(|folder| folder.join("flan"))
        .filter(|folder| folder.as_os_str().len() <= MAX_FOLDER_BYTES);
    let mut folders: Vec<PathBuf> = runtime
        .into_iter()
        .chain([format!("/tmp/flan-{}", user()).into()])
        .collect();
    folders.extend(
        Some(PathBuf::from(format!("/run/user/{}/flan", user())))
            .filter(|usual| !folders.contains(usual)),
    );
    folders
}

/// Whether only this user can enter `folder`.
fn is_private(folder: &Path) -> bool {
    fs::symlink_metadata(folder)
        .is_ok_and(|found| found.is_dir() && found.uid() == user() && found.mode() & 0o077 == 0)
}

/// Where this process is to listen.
pub fn own_socket() -> io::Result<PathBuf> {
    let usable = folders().into_iter().find(|folder| {
        fs::DirBuilder::new().mode(0o700).create(folder).ok();
        is_private(folder)
    });
    Ok(socket(
        &usable.ok_or_else(|| {
            io::Error::other(format!(
                "{} is not a private folder",
                folders()[0].display()
            ))
        })?,
        std::process::id(),
    ))
}

/// Where the process `pid` may be listening.
pub fn sockets(pid: u32) -> impl Iterator<Item = PathBuf> {
    folders()
        .into_iter()
        .filter(|folder| is_private(folder))
        .map(move |folder| socket(&folder, pid))
}

pub fn socket(folder: &Path, pid: u32) -> PathBuf {
    folder.join(format!("{pid}.sock"))
}
