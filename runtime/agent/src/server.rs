//! The agent's socket, and the threads that serve it.

use std::io::{self, BufReader};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;
use std::time::Duration;

use flan_wire::framing::{self, Envelope};
use flan_wire::messages::{
    Attached, Evaluated, Evaluation, Event, Hint, Phase, Request, Status, UnitVersion,
};
use flan_wire::outcome::{Outcome, Verdict};
use flan_wire::patch::{Code, Patch};

use crate::code::load::{self, LoadedPatch};
use crate::code::{Optimised, program};
use crate::control::clients::{Client, Reply, State, clients};
use crate::control::evaluate::Evaluating;
use crate::control::install;
use crate::control::queue::{Command, Job, submit};
use crate::debug::Choice;
use crate::sys::memory::Memory;
use crate::sys::{socket, threads};

/// A client that reads nothing for this long is dropped.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HINTS: usize = 256;

pub fn listen(path: &Path) -> io::Result<()> {
    // One left by a killed process with this pid.
    std::fs::remove_file(path).ok();
    let listener = UnixListener::bind(path)?;
    threads::dispose(());
    threads::spawn("flan-listener", move || {
        for stream in listener.incoming() {
            match stream {
                Ok(stream) if socket::peer(&stream) == flan_wire::socket::user() => {
                    threads::spawn("flan-client", || serve(stream))
                }
                Ok(_) => {}
                // Out of descriptors, most likely. Trying again at once would spin.
                Err(_) => std::thread::sleep(Duration::from_millis(50)),
            }
        }
    });
    Ok(())
}

/// Serves one connection until it closes or sends something that is not a request.
fn serve(stream: UnixStream) {
    stream.set_write_timeout(Some(WRITE_TIMEOUT)).ok();
    let client = Client::new(stream);
    let mut reader = BufReader::with_capacity(1 << 16, &client.stream);
    while let Ok(body) = framing::read(&mut reader)
        && let Ok(request) = serde_json::from_slice::<Request>(&body)
    {
        // A patch has no id, and is too long to read twice.
        let envelope = match request {
            Request::Redefine(_) => None,
            _ => serde_json::from_slice::<Envelope>(&body).ok(),
        };
        let reply = Reply {
            client: client.clone(),
            id: envelope.and_then(|envelope| envelope.id),
        };
        handle(request, reply);
    }
    clients().detach(&client);
    client.stream.shutdown(Shutdown::Both).ok();
    submit(|queue| {
        queue.cancel(&client, None);
        // It may have gone in the middle of a rerun.
        queue.is_between_runs = false;
    });
    crate::world::rouse();
}

fn enqueue(job: Job) {
    submit(|queue| queue.jobs.push_back(job));
}

fn handle(request: Request, reply: Reply) {
    let phase = clients().state.phase();
    match request {
        Request::Status {} => {
            let root = program().manifest.origin.root.clone();
            reply.send(Ok(Status {
                pid: std::process::id(),
                root,
                state: phase,
            }));
        }
        Request::Attach {} => attach(reply),
        Request::Claim {} => {
            let outcome = clients().unclaimed.take();
            reply.send(Ok(outcome));
        }
        Request::Texts { files } => {
            let texts = &mut program().texts;
            texts.settle();
            reply.send(Ok(Vec::from_iter(files.iter().map(|file| texts.get(file)))));
        }
        Request::Redefine(patch) => redefine(*patch, &reply.client),
        Request::Preload(code) => load::preload(code.object),
        Request::Optimise { code, sources } => optimise(code, sources),
        Request::Hint(hint) => add_hint(hint),
        Request::WithdrawHints { ids } => install::spend_hints(&mut program(), &ids),
        Request::Evaluate(evaluation) => evaluate(*evaluation, reply),
        Request::Cancel { id } => submit(|queue| queue.cancel(&reply.client, Some(id))),
        Request::Pause {} => {
            if phase == Phase::Running {
                submit(|queue| queue.wants_pause = true);
            }
            reply.send(Ok(()));
        }
        Request::Locals { .. } | Request::InvokeRestart { .. } if phase != Phase::Stopped => {
            reply.fail("the program is not stopped")
        }
        Request::Locals { thread, frame } => {
            enqueue(Job::Command(Command::Locals { thread, frame }, reply))
        }
        Request::InvokeRestart {
            thread,
            index,
            frame,
        } => {
            let choice = Choice {
                thread,
                index,
                frame,
                arguments: Vec::new(),
            };
            enqueue(Job::Command(Command::Restart(choice), reply))
        }
        Request::Park {} => submit(|queue| {
            queue.is_between_runs = true;
            queue.parking.push(reply);
        }),
        Request::Rerun { reset } => enqueue(Job::Command(Command::Rerun { reset }, reply)),
        Request::Heap {} => enqueue(Job::Heap(reply)),
        Request::Reset { global } => enqueue(Job::Reset(global, reply)),
    }
}

fn attach(reply: Reply) {
    // Both locks, so that no event falls between the reply and the first broadcast.
    let program = program();
    let mut clients = clients();
    reply.send(Ok(Attached {
        manifest: program.manifest.clone(),
        hints: program.hints.clone(),
        stale: clients.stale.clone(),
        leaks: clients.leaks.clone(),
        state: match clients.state {
            State::Running => None,
            State::Stopped(_) | State::Parked(_) => Some(clients.state.event()),
        },
    }));
    clients.attach(reply.client);
}

fn load_current(patch: Patch) -> Result<LoadedPatch, Verdict> {
    let program = program();
    if install::is_outdated(&program, &patch) {
        return Err(Verdict::Outdated);
    } else if patch.origin.library != program.manifest.origin.library {
        let reason = "the program was built with another version of Flan's library; build it again";
        return Err(Verdict::Refused(load::needs_restart(reason.into())));
    }
    drop(program);
    load::load(patch).map_err(Verdict::Refused)
}

fn redefine(patch: Patch, client: &Client) {
    let id = patch.id;
    program().texts.settle_if_many();
    match load_current(patch) {
        Ok(loaded) => submit(|queue| queue.add_patch(Box::new(loaded))),
        Err(verdict) => client.tell(&Event::Redefined(Outcome {
            id,
            verdict,
            ..Outcome::default()
        })),
    }
}

fn evaluate(evaluation: Evaluation, reply: Reply) {
    match load_current(evaluation.patch) {
        Ok(loaded) => enqueue(Job::Evaluate(Box::new(Evaluating {
            loaded,
            expressions: evaluation.expressions,
            frame: evaluation.frame,
            restart: evaluation.restart,
            is_quiet: evaluation.is_quiet,
            reply,
        }))),
        Err(Verdict::Refused(refusal)) => reply.fail(&refusal.reason),
        Err(_) => reply.send(Ok(Evaluated::Outdated)),
    }
}

fn optimise(code: Code, sources: Vec<UnitVersion>) {
    let patch = Patch {
        code,
        ..Patch::default()
    };
    if let Ok(loaded) = load::load(patch) {
        let mut optimised = Optimised { loaded, sources };
        // SAFETY: it writes only to the new module's own table. The code does what the old did, so no thread is held.
        program().accept(unsafe { Memory::assume() }, &mut optimised);
    }
}

fn add_hint(hint: Hint) {
    let hints = &mut program().hints;
    hints.list.push(hint);
    hints
        .list
        .drain(..hints.list.len().saturating_sub(MAX_HINTS));
    hints.version += 1;
    clients().broadcast(&Event::Hinted(hints.clone()));
}
