//! The agent's socket, and the threads that serve it.

use std::io::{self, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Condvar, LazyLock, Mutex, PoisonError};
use std::time::Duration;

use flan_protocol::messages::{Attached, Event, Outcome, Request, Status};
use flan_protocol::wire::{self, Envelope};
use serde::Serialize;

use crate::code::{self, Offer, program};
use crate::debug::Evaluating;
use crate::jobs::{self, Job, Loading};
use crate::lock;

/// A client that reads nothing for this long is dropped.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HINTS: usize = 256;

struct Client {
    stream: UnixStream,
    /// What did not fit the socket's buffer. The program never waits for a client.
    backlog: Mutex<Option<Sender<Vec<u8>>>>,
}

struct Clients {
    attached: Vec<Arc<Client>>,
    /// The stop or the parking that the program is in.
    state: Option<Event>,
}

static CLIENTS: Mutex<Clients> = Mutex::new(Clients {
    attached: Vec::new(),
    state: None,
});
static ATTACHED: Condvar = Condvar::new();

/// Where the answer to a request goes.
#[derive(Clone)]
pub struct Reply(Arc<Client>, Option<u64>);

impl Reply {
    pub fn send(&self, result: Result<impl Serialize, String>) {
        self.1
            .into_iter()
            .zip([result])
            .for_each(|(id, result)| self.0.send(wire::frame_reply(id, result)));
    }

    pub fn fail(&self, why: &str) {
        self.send(Err::<(), _>(why.into()));
    }

    /// Whether this answers `client`'s request `id`, or with `None` any of its requests.
    fn is_for(&self, client: &Arc<Client>, id: Option<u64>) -> bool {
        Arc::ptr_eq(&self.0, client) && (id.is_none() || self.1 == id)
    }
}

/// Sends what the socket takes, without raising `SIGPIPE`.
fn send(stream: &UnixStream, bytes: &[u8], flags: i32) -> Option<usize> {
    // SAFETY: the descriptor is open and the bytes are readable.
    unsafe {
        libc::send(
            stream.as_raw_fd(),
            bytes.as_ptr().cast(),
            bytes.len(),
            flags | libc::MSG_NOSIGNAL,
        )
    }
    .try_into()
    .ok()
}

impl Client {
    fn send(&self, mut message: Vec<u8>) {
        let mut backlog = lock(&self.backlog);
        if backlog.is_none() {
            message.drain(..send(&self.stream, &message, libc::MSG_DONTWAIT).unwrap_or(0));
        }
        if backlog.is_none() && !message.is_empty() {
            *backlog = self.stream.try_clone().ok().map(start_writer);
        }
        backlog
            .iter()
            .zip([message])
            .for_each(|(writer, message)| _ = writer.send(message));
    }
}

fn start_writer(mut stream: UnixStream) -> Sender<Vec<u8>> {
    let (sender, messages) = channel::<Vec<u8>>();
    spawn("flan-writer", move || {
        if messages
            .iter()
            .try_for_each(|message| stream.write_all(&message))
            .is_err()
        {
            stream.shutdown(Shutdown::Both).ok();
        }
    });
    sender
}

/// Starts a thread that takes no signals, so that they all go to the program's own.
pub fn spawn(name: &str, work: impl FnOnce() + Send + 'static) {
    // SAFETY: the sets are initialised before they are read. A new thread inherits the mask.
    unsafe {
        let (mut all, mut before) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigfillset(&mut all);
        libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
        std::thread::Builder::new()
            .name(name.into())
            .spawn(work)
            .ok();
        libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
    }
}

/// Drops something on another thread. Unloading a module takes longer than installing one.
pub fn dispose(garbage: impl Send + 'static) {
    static BIN: LazyLock<Sender<Box<dyn Send>>> = LazyLock::new(|| {
        let (sender, bin) = channel();
        spawn("flan-unloader", move || bin.iter().for_each(drop));
        sender
    });
    BIN.send(Box::new(garbage)).ok();
}

pub fn broadcast(event: &Event) {
    let message = wire::frame(None, event);
    lock(&CLIENTS)
        .attached
        .iter()
        .for_each(|client| client.send(message.clone()));
}

/// Tells every client, and each that attaches later, that the program has stopped, parked or resumed.
pub fn announce(event: Event) {
    let (mut clients, message) = (lock(&CLIENTS), wire::frame(None, &event));
    clients
        .attached
        .iter()
        .for_each(|client| client.send(message.clone()));
    clients.state = Some(event).filter(|event| *event != Event::Resumed {});
}

pub fn tell_oldest(event: &Event) {
    lock(&CLIENTS)
        .attached
        .iter()
        .take(1)
        .for_each(|client| client.send(wire::frame(None, event)));
}

pub fn has_client() -> bool {
    !lock(&CLIENTS).attached.is_empty()
}

pub fn await_client() {
    drop(
        ATTACHED
            .wait_while(lock(&CLIENTS), |clients| clients.attached.is_empty())
            .unwrap_or_else(PoisonError::into_inner),
    );
}

pub fn listen(path: &Path) -> io::Result<()> {
    // One left by a killed process with this pid.
    std::fs::remove_file(path).ok();
    let listener = UnixListener::bind(path)?;
    dispose(());
    spawn("flan-listener", move || {
        for stream in listener.incoming() {
            match stream {
                Ok(stream) if is_own_user(&stream) => spawn("flan-client", || serve(stream)),
                Ok(_) => {}
                // Out of descriptors, most likely. Trying again at once would spin.
                Err(_) => std::thread::sleep(Duration::from_millis(50)),
            }
        }
    });
    Ok(())
}

fn is_own_user(stream: &UnixStream) -> bool {
    let (mut peer, mut size) = (
        libc::ucred {
            pid: 0,
            uid: u32::MAX,
            gid: 0,
        },
        size_of::<libc::ucred>() as libc::socklen_t,
    );
    // SAFETY: the buffer has the size given.
    unsafe {
        libc::getsockopt(
            stream.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            (&raw mut peer).cast(),
            &mut size,
        )
    };
    peer.uid == wire::user()
}

/// Serves one connection until it closes or sends something that is not a request.
fn serve(stream: UnixStream) {
    stream.set_write_timeout(Some(WRITE_TIMEOUT)).ok();
    let client = Arc::new(Client {
        stream,
        backlog: Mutex::new(None),
    });
    let mut reader = BufReader::with_capacity(1 << 16, &client.stream);
    while let Ok(body) = wire::read(&mut reader)
        && let Ok(request) = serde_json::from_slice::<Request>(&body)
    {
        let id = if let Request::Redefine(_) = request {
            None
        } else {
            serde_json::from_slice(&body)
                .ok()
                .and_then(|envelope: Envelope| envelope.id)
        };
        handle(request, Reply(client.clone(), id));
    }
    lock(&CLIENTS)
        .attached
        .retain(|other| !Arc::ptr_eq(other, &client));
    client.stream.shutdown(Shutdown::Both).ok();
    cancel(&client, None);
}

fn cancel(client: &Arc<Client>, id: Option<u64>) {
    jobs::submit(|queue| {
        queue.jobs.retain(|job| match job {
            Job::Evaluate(evaluating, _) if evaluating.reply.is_for(client, id) => {
                evaluating.reply.fail("cancelled");
                false
            }
            _ => true,
        });
        if let Some((_, context, cancelled)) = queue
            .evaluating
            .as_mut()
            .filter(|evaluating| evaluating.0.is_for(client, id))
        {
            *cancelled = true;
            // SAFETY: the context lives until its evaluation has left the queue, whose lock is held. This reaches a
            // recursion that has no loop to poll in.
            unsafe {
                (&raw mut (*(*context as *mut flan_protocol::abi::Context)).stack_limit)
                    .write_volatile(usize::MAX)
            };
        }
    });
}

fn handle(request: Request, reply: Reply) {
    let enqueue = |job| jobs::submit(|queue| queue.jobs.push_back(job));
    let state = || match lock(&CLIENTS).state {
        Some(Event::Stopped(_)) => "stopped",
        Some(_) => "parked",
        None => "running",
    };
    match request {
        Request::Status {} => {
            let root = program().manifest.origin.root.clone();
            reply.send(Ok(Status {
                pid: std::process::id(),
                root,
                state: state().into(),
            }));
        }
        Request::Attach {} => {
            // Both locks, so that no event falls between the reply and the first broadcast.
            let (program, mut clients) = (program(), lock(&CLIENTS));
            reply.send(Ok(Attached {
                manifest: program.manifest.clone(),
                state: clients.state.clone(),
            }));
            if !clients
                .attached
                .iter()
                .any(|client| Arc::ptr_eq(client, &reply.0))
            {
                clients.attached.push(reply.0);
            }
            ATTACHED.notify_all();
        }
        Request::Redefine(patch) => {
            let (id, loading) = (patch.id, Loading::start());
            match code::load_patch(*patch) {
                Ok(loaded) => jobs::submit(|queue| queue.add_patch(Box::new(loaded), loading)),
                Err(verdict) => reply.0.send(wire::frame(
                    None,
                    &Event::Redefined(Outcome {
                        id,
                        verdict,
                        ..Outcome::default()
                    }),
                )),
            }
        }
        Request::Optimise { code, sources } => {
            let (generation, loading) = (program().manifest.generation, Loading::start());
            if let Ok(loaded) = code::load(code, &[], &Default::default(), true) {
                jobs::submit(|queue| {
                    queue.add_offer(
                        Offer {
                            loaded,
                            sources,
                            generation,
                        },
                        loading,
                    )
                });
            }
        }
        Request::Hint(hint) => {
            let hints = &mut program().hints;
            // A name changed twice between saves.
            let chained = hints
                .iter()
                .filter(|earlier| earlier.owner == hint.owner && earlier.new == hint.old);
            let chained: Vec<_> = chained
                .map(|earlier| flan_protocol::messages::Rename {
                    new: hint.new.clone(),
                    ..earlier.clone()
                })
                .collect();
            hints.extend(chained.into_iter().chain([hint]));
            hints.drain(..hints.len().saturating_sub(MAX_HINTS));
        }
        Request::Evaluate(evaluation) => {
            let loading = Loading::start();
            match Evaluating::load(*evaluation, reply.clone()) {
                Ok(evaluating) => enqueue(Job::Evaluate(Box::new(evaluating), loading)),
                Err(why) => reply.fail(&why),
            }
        }
        Request::Cancel { id } => cancel(&reply.0, Some(id)),
        Request::Pause {} => {
            if state() == "running" {
                jobs::submit(|queue| queue.pause = true);
            }
            reply.send(Ok(()));
        }
        Request::Locals { .. } | Request::InvokeRestart { .. } if state() != "stopped" => {
            reply.fail("the program is not stopped")
        }
        Request::Locals { frame } => enqueue(Job::Locals(frame, reply)),
        Request::InvokeRestart { index, frame } => enqueue(Job::Restart(index, frame, reply)),
        Request::Park {} => jobs::submit(|queue| queue.parking.push(reply)),
        Request::Rerun { reset } => enqueue(Job::Rerun(reset, reply)),
        Request::Reset { global } => enqueue(Job::Reset(global, reply)),
    }
}
