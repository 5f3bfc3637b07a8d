//! The client's end of an agent's socket, and finding the programs that have one.

use std::io::{self, BufReader, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use flan_protocol::messages::{Attached, Event, Request, Status};
use flan_protocol::wire::{self, Envelope};
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::lock;

/// The agent answers on a thread of its own, so only a frozen process takes this long.
const TIMEOUT: Duration = Duration::from_secs(5);
const LISTING_TIMEOUT: Duration = Duration::from_millis(500);

/// What a session's owner must pass to [`crate::Session::receive`].
#[derive(Debug)]
pub enum Incoming {
    Event(Event),
    Reply(u64, Result<Box<RawValue>, String>),
    Closed,
    /// A source file has been written, or with `false` has gone.
    Disk(bool),
}

/// Any thread may send.
#[derive(Clone)]
pub(crate) struct Connection(Arc<Mutex<UnixStream>>);

fn connect(pid: u32) -> Option<UnixStream> {
    wire::sockets(pid).find_map(|path| match UnixStream::connect(&path) {
        // A killed program leaves its socket behind.
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused && !is_alive(pid) => {
            std::fs::remove_file(path).ok().and(None)
        }
        other => other.ok(),
    })
}

fn is_alive(pid: u32) -> bool {
    Path::new(&format!("/proc/{pid}/exe"))
        .symlink_metadata()
        .is_ok()
        && !std::fs::read_to_string(format!("/proc/{pid}/stat"))
            .is_ok_and(|stat| stat.contains(") Z "))
}

fn ask<T: DeserializeOwned>(
    reader: &mut BufReader<UnixStream>,
    request: &Request,
    timeout: Duration,
) -> io::Result<T> {
    reader.get_ref().set_read_timeout(Some(timeout))?;
    reader.get_ref().set_write_timeout(Some(TIMEOUT))?;
    reader.get_ref().write_all(&wire::frame(Some(0), request))?;
    let envelope: Envelope = serde_json::from_slice(&wire::read(reader)?)?;
    reader.get_ref().set_read_timeout(None)?;
    Ok(serde_json::from_str(
        envelope.result.ok_or(io::ErrorKind::InvalidData)?.get(),
    )?)
}

/// This user's dev programs, by pid.
pub fn programs() -> Vec<Status> {
    let entries = wire::folders()
        .into_iter()
        .filter_map(|folder| std::fs::read_dir(folder).ok())
        .flatten()
        .flatten();
    let mut pids: Vec<u32> = entries
        .filter_map(|entry| {
            entry
                .file_name()
                .to_str()?
                .strip_suffix(".sock")?
                .parse()
                .ok()
        })
        .collect();
    pids.sort_unstable();
    pids.dedup();
    pids.into_iter()
        .filter_map(|pid| {
            ask(
                &mut BufReader::new(connect(pid)?),
                &Request::Status {},
                LISTING_TIMEOUT,
            )
            .ok()
        })
        .collect()
}

impl Connection {
    /// Attaches to a program. From then on, a thread gives `deliver` all that it says.
    pub fn attach(
        pid: u32,
        deliver: Arc<dyn Fn(Incoming) + Send + Sync>,
    ) -> Result<(Connection, Attached), String> {
        // A program that has only just been started needs a moment to make its socket.
        let is_starting = || {
            std::fs::metadata(format!("/proc/{pid}"))
                .and_then(|found| found.modified())
                .is_ok_and(|start| {
                    start
                        .elapsed()
                        .is_ok_and(|age| age < Duration::from_secs(1))
                })
        };
        let retry = |attempt: u64| {
            std::thread::sleep(Duration::from_millis(attempt.min(5)));
            connect(pid)
        };
        let stream = (0..100).take_while(|&attempt| attempt == 0 || is_alive(pid) && is_starting()).find_map(retry).ok_or_else(|| match is_alive(pid) {
            true => format!("process {pid} is not a Flan dev program of yours; start one with `flan dev`, or build it with `--dev`"),
            false => format!("there is no process {pid}; `flan ps` lists the dev programs"),
        })?;
        let connection = Connection(Arc::new(Mutex::new(
            stream.try_clone().map_err(|error| error.to_string())?,
        )));
        let mut reader = BufReader::with_capacity(1 << 16, stream);
        let attached =
            ask(&mut reader, &Request::Attach {}, TIMEOUT).map_err(|error| match error.kind() {
                io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
                    format!("process {pid} does not answer; it may be suspended")
                }
                _ => format!(
                    "process {pid} does not speak this version of Flan's protocol; build it again"
                ),
            })?;
        std::thread::spawn(move || {
            while let Ok(body) = wire::read(&mut reader) {
                match serde_json::from_slice(&body) {
                    Ok(Envelope {
                        id: Some(id),
                        error: Some(error),
                        ..
                    }) => deliver(Incoming::Reply(id, Err(error.message))),
                    Ok(Envelope {
                        id: Some(id),
                        result,
                        ..
                    }) => deliver(Incoming::Reply(
                        id,
                        Ok(result.unwrap_or_else(|| RawValue::NULL.to_owned())),
                    )),
                    _ => serde_json::from_slice(&body)
                        .into_iter()
                        .for_each(|event| deliver(Incoming::Event(event))),
                }
            }
            deliver(Incoming::Closed);
        });
        Ok((connection, attached))
    }

    /// A failure closes the connection, which the reading thread then reports.
    pub fn send(&self, id: Option<u64>, request: &Request) {
        let (message, mut stream) = (wire::frame(id, request), lock(&self.0));
        if stream.write_all(&message).is_err() {
            stream.shutdown(Shutdown::Both).ok();
        }
    }

    pub fn close(&self) {
        lock(&self.0).shutdown(Shutdown::Both).ok();
    }
}
