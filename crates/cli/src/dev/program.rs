//! The program's process, which never outlives `flan dev`.

use std::ffi::OsString;
use std::io::{IsTerminal, PipeReader, Read};
use std::os::fd::AsRawFd;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Child, Command};
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use flan_wire::socket;
use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::{Errno, FdFlags};
use rustix::process::{self, Pid, Signal};

use super::terminal::Pty;
use crate::signals;

/// How long a program that handles a signal is given to end by itself.
const GRACE: Duration = Duration::from_secs(1);
/// Signals are only queued until it has started, so one that never does must not hold `flan dev` for ever.
const STARTUP: Timespec = Timespec {
    tv_sec: 30,
    tv_nsec: 0,
};

pub struct Program {
    child: Child,
    /// The program writes a byte here once it listens.
    ready: PipeReader,
    /// Whether it leads a process group, which then holds whatever it has started.
    has_group: bool,
}

/// Says whether `is_done` came true in time.
fn wait_for(patience: Duration, mut is_done: impl FnMut() -> bool) -> bool {
    let deadline = Instant::now() + patience;
    while !is_done() {
        if Instant::now() > deadline {
            return false;
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    true
}

impl Program {
    /// Starts it, to wait for a client before its `main`. Without a `pty` it shares this process's streams.
    pub fn start(
        executable: &Path,
        name: &Path,
        arguments: &[OsString],
        pty: Option<&Pty>,
    ) -> anyhow::Result<Program> {
        let mut command = Command::new(executable);
        let has_group = pty.is_some();
        signals::pass_on_ignored(&mut command)
            .arg0(name)
            .args(arguments)
            .env("FLAN_AWAIT_CLIENT", "1");
        if let Some(pty) = pty {
            command
                .env("FLAN_PARK", "1")
                .stdin(pty.program_end.try_clone()?)
                .stdout(pty.program_end.try_clone()?);
            if std::io::stderr().is_terminal() {
                command.stderr(pty.program_end.try_clone()?);
            }
        }
        let (ready, ready_end) = std::io::pipe()?;
        command.env("FLAN_READY_FD", ready_end.as_raw_fd().to_string());
        let on_death = if signals::was_ignored(libc::SIGTERM) {
            Signal::KILL
        } else {
            // Unlike SIGKILL, this lets the agent remove its socket.
            Signal::TERM
        };
        let prepare = move || {
            rustix::io::fcntl_setfd(&ready_end, FdFlags::empty())?;
            if has_group {
                // In a session of its own, it does not get the Ctrl-C that is meant to pause it.
                process::setsid()?;
                process::ioctl_tiocsctty(rustix::stdio::stdin())?;
            }
            Ok(process::set_parent_process_death_signal(Some(on_death))?)
        };
        // SAFETY: `prepare` only makes system calls, which is safe between `fork` and `exec`.
        unsafe { command.pre_exec(prepare) };
        Ok(Program {
            child: command.spawn().context("cannot start the program")?,
            ready,
            has_group,
        })
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn await_socket(&mut self) -> anyhow::Result<()> {
        let mut readable = [PollFd::new(&self.ready, PollFlags::IN)];
        loop {
            match rustix::event::poll(&mut readable, Some(&STARTUP)) {
                Ok(0) => bail!(
                    "the program has not started after {} seconds",
                    STARTUP.tv_sec
                ),
                Ok(_) => break,
                Err(Errno::INTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
        if self.ready.read_exact(&mut [0]).is_ok() {
            return Ok(());
        }
        // The pipe has been closed by the program's end.
        let status = self.end(Signal::TERM);
        bail!("the program ended with status {status} before its `main` began")
    }

    /// Its exit status as a shell gives it, once it has ended.
    pub fn status(&mut self) -> Option<u8> {
        let status = self.child.try_wait().ok()??;
        status
            .code()
            .or(status.signal().map(|signal| 128 + signal))
            .map(|status| status as u8)
    }

    /// Whether a signal that the terminal sends to `flan dev` reaches it too.
    pub fn shares_group(&self) -> bool {
        process::getpgid(Some(Pid::from_child(&self.child))) == Ok(process::getpgrp())
    }

    /// Ends it with `signal`, or failing that by force, and gives its status.
    pub fn end(&mut self, signal: Signal) -> u8 {
        self.send(signal);
        self.await_end()
    }

    /// The same, for one that has had its signal.
    pub fn await_end(&mut self) -> u8 {
        if !wait_for(GRACE, || self.status().is_some()) {
            self.send(Signal::KILL);
            wait_for(GRACE, || self.status().is_some());
        }
        self.status().unwrap_or(1)
    }

    fn send(&mut self, signal: Signal) {
        // Once it has been waited for, its pid may be another's.
        if self.status().is_none() {
            process::kill_process(Pid::from_child(&self.child), signal).ok();
        }
    }
}

impl Drop for Program {
    fn drop(&mut self) {
        self.end(Signal::TERM);
        if self.has_group {
            process::kill_process_group(Pid::from_child(&self.child), Signal::KILL).ok();
        }
        // One that was killed has had no chance to.
        for socket in socket::paths(self.pid()) {
            _ = std::fs::remove_file(socket);
        }
    }
}
