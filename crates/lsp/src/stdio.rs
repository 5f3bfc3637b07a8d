//! Stdin and stdout without a hop between threads. Tokio's own would add two to every message.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::FileTypeExt;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, ready};

use tokio::io::unix::AsyncFd;
use tokio::io::{AsyncRead, Interest, ReadBuf};
use tokio::net::UnixStream;
use tokio::net::unix::pipe;
use tokio::runtime::Handle;

use crate::lifecycle::Ending;
use crate::lock;

/// Stdin, which ends after `exit`.
pub struct Input {
    source: Pin<Box<dyn AsyncRead>>,
    ending: Arc<Ending>,
}

impl Input {
    pub fn new(ending: Arc<Ending>) -> io::Result<Input> {
        let file = File::from(io::stdin().as_fd().try_clone_to_owned()?);
        let kind = file.metadata()?.file_type();
        let source: Pin<Box<dyn AsyncRead>> = if kind.is_fifo() {
            Box::pin(pipe::Receiver::from_file(file)?)
        } else if kind.is_socket() {
            rustix::io::ioctl_fionbio(&file, true).ok();
            Box::pin(UnixStream::from_std(
                std::os::fd::OwnedFd::from(file).into(),
            )?)
        } else {
            Box::pin(tokio::io::stdin())
        };
        Ok(Input { source, ending })
    }
}

impl AsyncRead for Input {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        if self.ending.has_ended() {
            return Poll::Ready(Ok(()));
        }
        let before = buffer.filled().len();
        let outcome = ready!(self.source.as_mut().poll_read(context, buffer));
        if buffer.filled().len() == before {
            self.ending.end();
        }
        Poll::Ready(outcome)
    }
}

/// Stdout, which any thread may write whole messages to. A client that is not reading blocks none of them.
#[derive(Clone)]
pub struct Output(Arc<Stdout>);

struct Stdout {
    file: File,
    /// What the client has had no room for yet.
    backlog: Mutex<VecDeque<u8>>,
    runtime: Handle,
    /// Held by whichever task is writing the backlog.
    draining: tokio::sync::Mutex<()>,
}

impl Output {
    pub fn new() -> io::Result<Output> {
        let file = File::from(io::stdout().as_fd().try_clone_to_owned()?);
        // Whatever a library or a child process prints must not land in the protocol's stream.
        rustix::stdio::dup2_stdout(io::stderr()).ok();
        let kind = file.metadata()?.file_type();
        if kind.is_fifo() || kind.is_socket() {
            rustix::io::ioctl_fionbio(&file, true).ok();
        }
        Ok(Output(Arc::new(Stdout {
            file,
            backlog: Mutex::default(),
            runtime: Handle::current(),
            draining: Default::default(),
        })))
    }

    pub fn send(&self, mut bytes: &[u8]) {
        let mut backlog = lock(&self.0.backlog);
        if backlog.is_empty() {
            bytes = &bytes[self.write_some(bytes)..];
            if !bytes.is_empty() {
                let output = self.clone();
                self.0.runtime.spawn(async move { output.drained().await });
            }
        }
        backlog.extend(bytes);
    }

    /// How many bytes are done with. That is all of them if the client has gone.
    fn write_some(&self, bytes: &[u8]) -> usize {
        let mut done = 0;
        while done < bytes.len() {
            match (&self.0.file).write(&bytes[done..]) {
                Ok(count) => done += count,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                Err(_) => return bytes.len(),
            }
        }
        done
    }

    /// Writes the backlog as the client makes room.
    pub async fn drained(&self) {
        let _turn = self.0.draining.lock().await;
        // A plain file cannot be waited for, and never has a backlog.
        // SAFETY: the descriptor is borrowed from the file, which stays open for as long.
        let Ok(fd) =
            (unsafe { AsyncFd::register_with_interest(self.0.file.as_fd(), Interest::WRITABLE) })
        else {
            return;
        };
        while !lock(&self.0.backlog).is_empty() {
            let Ok(mut room) = fd.writable().await else {
                return;
            };
            let mut backlog = lock(&self.0.backlog);
            let front = backlog.as_slices().0;
            let done = self.write_some(front);
            if done < front.len() {
                room.clear_ready();
            }
            backlog.drain(..done);
        }
        lock(&self.0.backlog).shrink_to_fit();
    }
}
