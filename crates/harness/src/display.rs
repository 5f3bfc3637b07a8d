//! An X server of a test's own, with a keyboard, a mouse and pixels to look at.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Signal, kill_process};

use crate::{PATIENCE, Running};

pub struct Display {
    /// What `DISPLAY` should be.
    pub name: String,
    server: Running,
    /// Xvfb keeps its screen in a file here.
    folder: tempfile::TempDir,
}

/// The screen at one moment, in the format of `xwd`.
pub struct Picture(Vec<u8>);

impl Display {
    /// With no window manager, a window of this size covers the screen and gets the keys.
    pub fn start(width: u32, height: u32) -> Display {
        let has = |tool: &str| {
            Command::new(tool)
                .arg("-help")
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .status()
        };
        assert!(
            has("Xvfb").and(has("xdotool")).is_ok(),
            "Xvfb or xdotool is missing; `make test` installs them"
        );
        let folder = tempfile::tempdir().expect("a folder can be made");
        let mut command = Command::new("Xvfb");
        command.args([
            "-displayfd",
            "1",
            "-nolisten",
            "tcp",
            "-noreset",
            "-nocursor",
            "-r",
            "-screen",
            "0",
        ]);
        let server = Running::start(
            command
                .arg(format!("{width}x{height}x24"))
                .arg("-fbdir")
                .arg(folder.path()),
        );
        Display {
            name: format!(":{}", server.line()),
            server,
            folder,
        }
    }

    /// Runs `xdotool` with these words, as in `keydown Left`.
    #[track_caller]
    pub fn send(&self, words: &str) {
        let status = Command::new("xdotool")
            .args(words.split(' '))
            .env("DISPLAY", &self.name)
            .status();
        assert!(
            status.expect("xdotool can be started").success(),
            "xdotool {words} failed"
        );
    }

    pub fn picture(&self) -> Picture {
        Picture(
            std::fs::read(self.folder.path().join("Xvfb_screen0")).expect("the screen can be read"),
        )
    }

    #[track_caller]
    pub fn await_picture(&self, what: &str, is_wanted: impl Fn(&Picture) -> bool) {
        let deadline = Instant::now() + PATIENCE;
        while !is_wanted(&self.picture()) {
            assert!(Instant::now() < deadline, "the screen never showed {what}");
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Waits for a pixel to be `0xRRGGBB`.
    #[track_caller]
    pub fn await_pixel(&self, x: usize, y: usize, colour: u32) {
        self.await_picture(&format!("{colour:06x} at {x}, {y}"), |picture| {
            picture.pixel(x, y) == colour
        });
    }
}

impl Drop for Display {
    /// Killed outright, the server would leave its socket behind.
    fn drop(&mut self) {
        kill_process(Pid::from_child(&self.server.child), Signal::TERM).ok();
        let deadline = Instant::now() + Duration::from_secs(5);
        while matches!(self.server.child.try_wait(), Ok(None)) && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

impl Picture {
    fn header(&self, word: usize) -> usize {
        u32::from_be_bytes(self.0.as_chunks().0[word]) as usize
    }

    /// Each is blue, green, red and a spare byte.
    fn pixels(&self) -> &[[u8; 4]] {
        let header_bytes = self.header(0);
        let palette_bytes = 12 * self.header(19);
        self.0[header_bytes + palette_bytes..].as_chunks().0
    }

    /// As `0xRRGGBB`.
    pub fn pixel(&self, x: usize, y: usize) -> u32 {
        u32::from_le_bytes(self.pixels()[y * self.header(4) + x]) & 0xff_ffff
    }

    pub fn has(&self, colour: u32) -> bool {
        self.pixels()
            .iter()
            .any(|&pixel| u32::from_le_bytes(pixel) & 0xff_ffff == colour)
    }
}
