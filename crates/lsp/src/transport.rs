//! Reads the client's messages and hands them on. tower-lsp's own loop ends at the first that it cannot decode.

use std::future::poll_fn;

use futures::FutureExt;
use serde_json::Value;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt};
use tokio::task::JoinSet;
use tower::Service;
use tower_lsp::jsonrpc::{Error, Id, Request, Response};

use crate::outbox::Outbox;

#[derive(Debug, PartialEq)]
enum Message {
    Request(Request),
    Response(Response),
    /// With the answer that it gets.
    Invalid(Response),
}

/// Returns once the input has ended and every request has been answered.
pub async fn serve<S>(mut input: impl AsyncBufRead + Unpin, mut service: S, outbox: Outbox)
where
    S: Service<Request, Response = Option<Response>, Future: Send + 'static>,
{
    // With any limit on these, slow evaluations could keep a save or a cancellation from being read.
    let mut waiting = JoinSet::new();
    while let Some(body) = read_body(&mut input).await {
        match decode(&body) {
            Message::Request(request) => {
                if poll_fn(|context| service.poll_ready(context))
                    .await
                    .is_err()
                {
                    break;
                }
                let outbox = outbox.clone();
                let mut handler = Box::pin(service.call(request).map(move |answer| {
                    for answer in answer.into_iter().flatten() {
                        outbox.send(answer);
                    }
                }));
                // Starting each handler here keeps them in the order of their messages.
                if (&mut handler).now_or_never().is_none() {
                    waiting.spawn(handler);
                }
            }
            Message::Response(response) => outbox.answered(response),
            Message::Invalid(answer) => outbox.send(answer),
        }
        while waiting.try_join_next().is_some() {}
    }
    while waiting.join_next().await.is_some() {}
}

/// The next message, or `None` at the end of the input. Whatever comes before a `Content-Length` is skipped.
async fn read_body(input: &mut (impl AsyncBufRead + Unpin)) -> Option<Vec<u8>> {
    let mut bytes = Vec::new();
    let mut length = None;
    let length: u64 = loop {
        bytes.clear();
        input
            .read_until(b'\n', &mut bytes)
            .await
            .ok()
            .filter(|&count| count > 0)?;
        let line = String::from_utf8_lossy(&bytes).to_ascii_lowercase();
        match (line.rsplit_once("content-length:"), length) {
            (Some((_, number)), _) => length = number.trim().parse().ok(),
            (None, Some(length)) if line.trim().is_empty() => break length,
            _ => {}
        }
    };
    bytes.clear();
    input
        .take(length)
        .read_to_end(&mut bytes)
        .await
        .ok()
        .filter(|&count| count as u64 == length)?;
    Some(bytes)
}

fn decode(body: &[u8]) -> Message {
    let Ok(value) = serde_json::from_slice::<Value>(body) else {
        return Message::Invalid(Response::from_error(Id::Null, Error::parse_error()));
    };
    let id = serde_json::from_value(value["id"].clone()).unwrap_or(Id::Null);
    let message = match value.get("method") {
        Some(_) => serde_json::from_value(value).map(Message::Request),
        None => serde_json::from_value(value).map(Message::Response),
    };
    message.unwrap_or_else(|_| Message::Invalid(Response::from_error(id, Error::invalid_request())))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reading_goes_on_after_what_is_no_message() {
        let mut input: &[u8] = b"junk\r\n\r\nContent-Length: 0\r\n\r\nContent-Length: x\r\n\r\n\
            {}content-length: 2\r\nContent-Type: a\r\n\r\n[]Content-Length: 99999999999999\r\n\r\ncut short";
        let bodies: Vec<_> =
            std::iter::from_fn(|| read_body(&mut input).now_or_never().unwrap()).collect();
        assert_eq!(bodies, [&b""[..], b"[]"]);
    }

    #[test]
    fn an_invalid_message_is_answered() {
        let invalid = |id, error| Message::Invalid(Response::from_error(id, error));
        assert_eq!(
            decode(b"{\"id\": \\"),
            invalid(Id::Null, Error::parse_error())
        );
        assert_eq!(decode(b"[]"), invalid(Id::Null, Error::invalid_request()));
        assert_eq!(
            decode(br#"{"jsonrpc":"2.0","id":7,"method":1}"#),
            invalid(7.into(), Error::invalid_request())
        );
    }

    #[test]
    fn a_response_is_told_from_a_request() {
        let response = Message::Response(Response::from_ok(1.into(), Value::Null));
        assert_eq!(
            decode(br#"{"jsonrpc":"2.0","id":1,"result":null}"#),
            response
        );
    }
}
