//! JSON-RPC in LSP's framing.

use std::io::{self, BufRead, Read};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

const MAX_HEADER_BYTES: u64 = 256;
const MAX_MESSAGE_BYTES: u64 = 1 << 30;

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
    let mut length = None;
    let mut headers = reader.by_ref().take(MAX_HEADER_BYTES);
    loop {
        let mut line = String::new();
        headers.read_line(&mut line)?;
        let line = line
            .strip_suffix("\r\n")
            .ok_or(io::ErrorKind::InvalidData)?;
        if line.is_empty() {
            break;
        }
        let (name, value) = line.split_once(':').ok_or(io::ErrorKind::InvalidData)?;
        if name.eq_ignore_ascii_case("content-length") {
            length = value.trim().parse().ok();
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
