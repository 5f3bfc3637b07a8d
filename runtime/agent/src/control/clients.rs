//! The attached clients, and the run state that they have been told of.

use std::io::Write;
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use flan_wire::framing;
use flan_wire::memory::Leak;
use flan_wire::messages::{Event, Phase, Stop};
use flan_wire::outcome::{Outcome, Stale};
use serde::Serialize;

use crate::sys::{lock, socket, threads};

/// What the program is doing, as far as a client can tell. An evaluation may be running in any of them.
#[derive(Clone)]
pub enum State {
    /// `main`, or the initialisers before it. Jobs are done at frame boundaries.
    Running,
    /// It is in the break loop, with every thread held, and does jobs as they come.
    Stopped(Stop),
    /// `main` has returned this status, or with none has been left. Jobs are done as they come.
    Parked(Option<i32>),
}

impl State {
    pub fn phase(&self) -> Phase {
        match self {
            State::Running => Phase::Running,
            State::Stopped(_) => Phase::Stopped,
            State::Parked(_) => Phase::Parked,
        }
    }

    pub fn event(&self) -> Event {
        match self {
            State::Running => Event::Resumed {},
            State::Stopped(stop) => Event::Stopped(stop.clone()),
            State::Parked(status) => Event::Parked { status: *status },
        }
    }
}

pub struct Client {
    pub stream: UnixStream,
    /// What did not fit the socket's buffer. The program never waits for a client.
    backlog: Mutex<Option<Sender<Vec<u8>>>>,
}

pub struct Clients {
    /// Oldest first.
    attached: Vec<Arc<Client>>,
    pub state: State,
    pub stale: Vec<Stale>,
    pub leaks: Vec<Leak>,
    /// The last save, if a client found it on disk and nobody has asked what became of it.
    pub unclaimed: Option<Outcome>,
}

static CLIENTS: Mutex<Clients> = Mutex::new(Clients {
    attached: Vec::new(),
    state: State::Running,
    stale: Vec::new(),
    leaks: Vec::new(),
    unclaimed: None,
});
static ATTACHED: Condvar = Condvar::new();

pub fn clients() -> MutexGuard<'static, Clients> {
    lock(&CLIENTS)
}

/// Where the answer to a request goes.
#[derive(Clone)]
pub struct Reply {
    pub client: Arc<Client>,
    /// A notification has none, and gets no answer.
    pub id: Option<u64>,
}

impl Reply {
    pub fn send(&self, result: Result<impl Serialize, String>) {
        if let Some(id) = self.id {
            self.client.send(framing::frame_reply(id, result));
        }
    }

    pub fn fail(&self, why: &str) {
        self.send(Err::<(), _>(why.into()));
    }

    /// Whether this answers `client`'s request `id`, or with `None` any of its requests.
    pub fn is_for(&self, client: &Arc<Client>, id: Option<u64>) -> bool {
        Arc::ptr_eq(&self.client, client) && (id.is_none() || self.id == id)
    }
}

impl Client {
    pub fn new(stream: UnixStream) -> Arc<Client> {
        let backlog = Mutex::new(None);
        Arc::new(Client { stream, backlog })
    }

    pub fn tell(&self, event: &Event) {
        self.send(framing::frame(None, event));
    }

    fn send(&self, mut message: Vec<u8>) {
        let mut backlog = lock(&self.backlog);
        if backlog.is_none() {
            message.drain(..socket::send_now(&self.stream, &message));
            if message.is_empty() {
                return;
            }
            *backlog = self.stream.try_clone().ok().map(start_writer);
        }
        if let Some(writer) = &*backlog {
            writer.send(message).ok();
        }
    }
}

fn start_writer(mut stream: UnixStream) -> Sender<Vec<u8>> {
    let (sender, messages) = channel::<Vec<u8>>();
    threads::spawn("flan-writer", move || {
        for message in messages {
            if stream.write_all(&message).is_err() {
                stream.shutdown(Shutdown::Both).ok();
                return;
            }
        }
    });
    sender
}

impl Clients {
    pub fn attach(&mut self, client: Arc<Client>) {
        if !self.attached.iter().any(|own| Arc::ptr_eq(own, &client)) {
            self.attached.push(client);
        }
        ATTACHED.notify_all();
    }

    pub fn detach(&mut self, client: &Arc<Client>) {
        self.attached.retain(|other| !Arc::ptr_eq(other, client));
    }

    /// In a forked child. A client must see the connection close when the parent ends.
    pub fn leave_to_parent(&mut self) {
        for client in self.attached.drain(..) {
            // SAFETY: the client is never used or dropped in this process again.
            unsafe { libc::close(client.stream.as_raw_fd()) };
            std::mem::forget(client);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.attached.is_empty()
    }

    pub fn broadcast(&self, event: &Event) {
        let message = framing::frame(None, event);
        for client in &self.attached {
            client.send(message.clone());
        }
    }

    pub fn tell_oldest(&self, event: &Event) {
        if let Some(oldest) = self.attached.first() {
            oldest.tell(event);
        }
    }

    /// Tells every client, and each that attaches later.
    pub fn announce(&mut self, state: State) {
        self.broadcast(&state.event());
        self.state = state;
    }
}

pub fn await_client() {
    let attached = ATTACHED.wait_while(clients(), |clients| clients.is_empty());
    drop(attached.unwrap_or_else(PoisonError::into_inner));
}
