//! Writes to a socket without ever waiting for the other end to read.

use std::io::Write;
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};

use rustix::io::Errno;
use rustix::net::SendFlags;

use crate::lock;

pub(crate) struct Sender {
    stream: UnixStream,
    /// What is still to be written, for as long as a thread is writing it.
    backlog: Mutex<Option<Vec<u8>>>,
}

impl Sender {
    pub fn new(stream: UnixStream) -> Arc<Sender> {
        Arc::new(Sender {
            stream,
            backlog: Mutex::new(None),
        })
    }

    /// Only what does not fit the socket's buffer is left to a thread. A failure closes the socket.
    pub fn send(self: &Arc<Self>, message: &[u8]) {
        let mut backlog = lock(&self.backlog);
        if let Some(waiting) = &mut *backlog {
            return waiting.extend_from_slice(message);
        }
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        let sent = match rustix::net::send(&self.stream, message, flags) {
            Ok(sent) if sent == message.len() => return,
            Ok(sent) => sent,
            Err(Errno::AGAIN | Errno::INTR) => 0,
            Err(_) => return self.close(),
        };
        *backlog = Some(message[sent..].to_vec());
        let sender = self.clone();
        let writer = std::thread::Builder::new().name("flan-writer".into());
        if writer.spawn(move || sender.write_backlog()).is_err() {
            self.close();
        }
    }

    fn write_backlog(&self) {
        while let Some(bytes) = self.take_backlog() {
            if (&self.stream).write_all(&bytes).is_err() {
                self.close();
            }
        }
    }

    /// Once there is none, messages are sent directly again.
    fn take_backlog(&self) -> Option<Vec<u8>> {
        let mut backlog = lock(&self.backlog);
        backlog.take_if(|waiting| waiting.is_empty());
        backlog.as_mut().map(std::mem::take)
    }

    pub fn close(&self) {
        self.stream.shutdown(Shutdown::Both).ok();
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;

    use super::*;

    #[test]
    fn what_nobody_reads_yet_is_kept_in_order() {
        let (ours, mut theirs) = UnixStream::pair().unwrap();
        let sender = Sender::new(ours);
        for _ in 0..2 {
            let messages = [1, 2, 3].map(|byte| vec![byte; 1 << 20]);
            for message in &messages {
                sender.send(message);
            }
            let mut received = vec![0; 3 << 20];
            theirs.read_exact(&mut received).unwrap();
            assert!(received == messages.concat());
        }
    }
}
