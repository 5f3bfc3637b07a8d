//! The client's end of an agent's socket, and finding the programs that have one.

use std::io::{self, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use flan_wire::framing::{self, Envelope};
use flan_wire::messages::{Attached, Event, Request, Status};
use flan_wire::socket;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::disk::canonical;
use crate::sender::Sender;

/// The agent answers on a thread of its own, so only a frozen process takes this long.
const TIMEOUT: Duration = Duration::from_secs(5);
const LISTING_TIMEOUT: Duration = Duration::from_millis(500);
/// A process that is younger may be a dev program that has yet to make its socket.
const STARTUP: Duration = Duration::from_secs(1);

/// What a session's owner must pass to [`crate::Session::receive`].
#[derive(Debug)]
pub enum Incoming {
    Event(Event),
    Reply(u64, Result<Box<RawValue>, String>),
    Closed,
    /// A source file may have changed.
    Disk,
}

/// Any thread may send, and none is kept waiting.
#[derive(Clone)]
pub(crate) struct Connection(Arc<Sender>);

/// A program's answer to a new client. Getting one is all the waiting that a session needs.
pub struct Greeting {
    pub(crate) pid: u32,
    pub(crate) attached: Attached,
    pub(crate) reader: BufReader<UnixStream>,
    pub(crate) connection: Connection,
}

fn connect(pid: u32) -> Option<UnixStream> {
    socket::paths(pid).find_map(|path| match UnixStream::connect(&path) {
        // A killed program leaves its socket behind.
        Err(error) if error.kind() == io::ErrorKind::ConnectionRefused && !is_alive(pid) => {
            std::fs::remove_file(path).ok();
            None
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
    reader
        .get_ref()
        .write_all(&framing::frame(Some(0), request))?;
    let envelope: Envelope = serde_json::from_slice(&framing::read(reader)?)?;
    reader.get_ref().set_read_timeout(None)?;
    Ok(serde_json::from_str(
        envelope.result.ok_or(io::ErrorKind::InvalidData)?.get(),
    )?)
}

/// This user's dev programs, by pid.
pub fn programs() -> Vec<Status> {
    let entries = socket::folders()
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
    pids.into_iter().filter_map(status).collect()
}

fn status(pid: u32) -> Option<Status> {
    let mut reader = BufReader::new(connect(pid)?);
    let mut status: Status = ask(&mut reader, &Request::Status {}, LISTING_TIMEOUT).ok()?;
    status.root = canonical(Path::new(&status.root)).to_string_lossy().into();
    Some(status)
}

fn is_starting(pid: u32) -> bool {
    let started = std::fs::metadata(format!("/proc/{pid}")).and_then(|found| found.modified());
    is_alive(pid) && started.is_ok_and(|start| start.elapsed().is_ok_and(|age| age < STARTUP))
}

/// Only a program's parent can be told when it listens, as `flan dev` is. Anyone else has to keep looking.
fn connect_once_started(pid: u32) -> Result<UnixStream, String> {
    loop {
        let may_yet_listen = is_starting(pid);
        match connect(pid) {
            Some(stream) => return Ok(stream),
            None if may_yet_listen => std::thread::sleep(Duration::from_millis(2)),
            None if is_alive(pid) => {
                let advice = "start one with `flan dev`, or build it with `--dev`";
                return Err(format!(
                    "process {pid} is not a Flan dev program of yours; {advice}"
                ));
            }
            None => {
                return Err(format!(
                    "there is no process {pid}; `flan ps` lists the dev programs"
                ));
            }
        }
    }
}

impl Greeting {
    pub fn wait_for(pid: u32) -> Result<Greeting, String> {
        let stream = connect_once_started(pid)?;
        let writing_end = stream.try_clone().map_err(|error| error.to_string())?;
        let mut reader = BufReader::with_capacity(1 << 16, stream);
        let explain = |error: io::Error| match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
                format!("process {pid} does not answer; it may be suspended")
            }
            _ => format!(
                "process {pid} does not speak this version of Flan's protocol; build it again"
            ),
        };
        let attached = ask(&mut reader, &Request::Attach {}, TIMEOUT).map_err(explain)?;
        Ok(Greeting {
            pid,
            attached,
            reader,
            connection: Connection(Sender::new(writing_end)),
        })
    }
}

fn parse(body: &[u8]) -> Option<Incoming> {
    let Ok(Envelope {
        id: Some(id),
        result,
        error,
    }) = serde_json::from_slice(body)
    else {
        return serde_json::from_slice(body).ok().map(Incoming::Event);
    };
    let reply = match error {
        Some(error) => Err(error.message),
        None => Ok(result.unwrap_or_else(|| RawValue::NULL.to_owned())),
    };
    Some(Incoming::Reply(id, reply))
}

/// Starts a thread that gives `deliver` all that the program says.
pub(crate) fn listen(
    mut reader: BufReader<UnixStream>,
    deliver: Arc<dyn Fn(Incoming) + Send + Sync>,
) {
    std::thread::spawn(move || {
        while let Ok(body) = framing::read(&mut reader) {
            if let Some(incoming) = parse(&body) {
                deliver(incoming);
            }
        }
        deliver(Incoming::Closed);
    });
}

impl Connection {
    /// A failure closes the connection, which the reading thread then reports.
    pub fn send(&self, id: Option<u64>, request: &Request) {
        self.0.send(&framing::frame(id, request));
    }

    pub fn close(&self) {
        self.0.close();
    }
}
