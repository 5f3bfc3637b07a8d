//! `flan dev` in a pseudo-terminal.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ExitStatus};
use std::sync::mpsc::{Receiver, channel};
use std::time::Instant;

use flan_harness::{Folder, PATIENCE};
use rustix::pty::{self, OpenptFlags};
use rustix::termios::{self, LocalModes, Winsize};

use crate::{eventually, is_gone};

pub const CTRL_C: &str = "\x03";
pub const CTRL_D: &str = "\x04";
pub const UP: &str = "\x1b[A";

pub struct Dev {
    pub child: Child,
    /// The program's pid.
    pub program: u32,
    keyboard: File,
    terminal: OwnedFd,
    original_modes: String,
    output: Receiver<Vec<u8>>,
    /// What has been shown since the last thing that was expected.
    unread: String,
    pub folder: Folder,
}

fn modes(terminal: &OwnedFd) -> String {
    format!("{:?}", termios::tcgetattr(terminal).unwrap())
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    paths
        .flat_map(|path| {
            if path.is_dir() {
                files_under(&path)
            } else {
                vec![path]
            }
        })
        .collect()
}

impl Dev {
    pub fn start(source: &str) -> Dev {
        Dev::start_in(crate::folder(source), &[], "xterm")
    }

    pub fn start_in(folder: Folder, arguments: &[&str], term: &str) -> Dev {
        let flags = OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC;
        let keyboard = File::from(pty::openpt(flags).unwrap());
        pty::unlockpt(&keyboard).unwrap();
        let terminal = pty::ioctl_tiocgptpeer(&keyboard, flags).unwrap();
        termios::tcsetwinsize(
            &terminal,
            Winsize {
                ws_row: 40,
                ws_col: 200,
                ws_xpixel: 0,
                ws_ypixel: 0,
            },
        )
        .unwrap();
        let original_modes = modes(&terminal);

        std::fs::create_dir_all(folder.path("tmp")).unwrap();
        let mut command = folder.command("flan");
        let stream = || terminal.try_clone().unwrap();
        command
            .args(["dev", "main.flan"])
            .args(arguments)
            .stdin(stream())
            .stdout(stream())
            .stderr(stream());
        command.env("TERM", term).env("NO_COLOR", "1");
        command
            .env("TMPDIR", folder.path("tmp"))
            .env("XDG_STATE_HOME", folder.path("state"));
        let take_terminal = || {
            // Tests that are run in the background, or under `nohup`, would pass these on as ignored.
            for number in [libc::SIGINT, libc::SIGQUIT, libc::SIGHUP] {
                // SAFETY: it installs no handler.
                unsafe { libc::signal(number, libc::SIG_DFL) };
            }
            rustix::process::setsid()?;
            Ok(rustix::process::ioctl_tiocsctty(rustix::stdio::stdin())?)
        };
        // SAFETY: it only makes system calls, which is safe between `fork` and `exec`.
        let child = unsafe { command.pre_exec(take_terminal) }.spawn().unwrap();

        let mut screen = keyboard.try_clone().unwrap();
        let (sender, output) = channel();
        std::thread::spawn(move || {
            let mut buffer = [0; 4096];
            while let Ok(count @ 1..) = screen.read(&mut buffer) {
                sender.send(buffer[..count].to_vec()).ok();
            }
        });
        let mut dev = Dev {
            child,
            program: 0,
            keyboard,
            terminal,
            original_modes,
            output,
            unread: String::new(),
            folder,
        };
        // The program may be quicker to speak than `flan dev` is, so nothing is skipped.
        let end = dev.find(", started in");
        dev.program = dev.unread[..end]
            .rsplit(' ')
            .next()
            .unwrap()
            .parse()
            .unwrap();
        dev
    }

    #[track_caller]
    fn find(&mut self, wanted: &str) -> usize {
        let deadline = Instant::now() + PATIENCE;
        loop {
            if let Some(start) = self.unread.find(wanted) {
                return start;
            }
            match self
                .output
                .recv_timeout(deadline.saturating_duration_since(Instant::now()))
            {
                Ok(bytes) if Instant::now() < deadline => {
                    self.unread += &String::from_utf8_lossy(&bytes).replace('\r', "")
                }
                _ => panic!(
                    "{wanted:?} was never shown, only:\n{}",
                    self.unread.replace('\x1b', "^")
                ),
            }
        }
    }

    /// Skips to the end of `wanted`, and gives what came before it.
    #[track_caller]
    pub fn expect(&mut self, wanted: &str) -> String {
        let start = self.find(wanted);
        self.unread.drain(..start + wanted.len()).as_str()[..start].into()
    }

    /// Types once the editor is reading, so that the terminal itself does not act on the keys.
    pub fn press(&mut self, keys: &str) {
        let is_raw = || {
            !termios::tcgetattr(&self.terminal)
                .unwrap()
                .local_modes
                .contains(LocalModes::ICANON)
        };
        eventually("the editor read", is_raw);
        self.type_ahead(keys);
    }

    pub fn type_ahead(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).unwrap();
    }

    /// Enters a line, and skips to the end of the `answer`.
    #[track_caller]
    pub fn ask(&mut self, line: &str, answer: &str) -> String {
        self.press(&format!("{line}\r"));
        self.expect(answer)
    }

    pub fn edit(&self, from: &str, to: &str) {
        crate::edit(&self.folder, from, to);
    }

    /// Waits for it to end, and checks that it has left nothing behind.
    #[track_caller]
    pub fn finish(&mut self) -> ExitStatus {
        eventually("flan dev ended", || {
            self.child.try_wait().unwrap().is_some()
        });
        assert!(is_gone(self.program));
        assert_eq!(modes(&self.terminal), self.original_modes);
        assert_eq!(self.leftovers(), Vec::<PathBuf>::new());
        self.child.wait().unwrap()
    }

    /// Sockets and temporary files.
    pub fn leftovers(&self) -> Vec<PathBuf> {
        let mut found = files_under(&self.folder.path(""));
        found.retain(|path| {
            path.extension()
                .is_some_and(|extension| extension == "sock")
        });
        found.extend(
            std::fs::read_dir(self.folder.path("tmp"))
                .unwrap()
                .map(|entry| entry.unwrap().path()),
        );
        found
    }
}

impl Drop for Dev {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}
