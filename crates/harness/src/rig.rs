//! A dev program running in a folder of its own, with the real server attached.

use std::ffi::OsString;
use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Output, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::{Client, PATIENCE};

/// Source files in a temporary folder. Its programs' sockets are there too, where no other test sees them.
pub struct Folder {
    /// The folder that holds `flan` and `flan-lsp`.
    binaries: PathBuf,
    folder: tempfile::TempDir,
    variables: Vec<(&'static str, OsString)>,
}

impl Folder {
    pub fn new(binaries: &Path, files: &[(&str, &str)]) -> Folder {
        let folder = tempfile::tempdir().expect("a folder can be made");
        let folder = Folder {
            binaries: binaries.into(),
            folder,
            variables: Vec::new(),
        };
        for (name, text) in files {
            folder.write(name, text);
        }
        folder
    }

    /// Sets an environment variable for all its commands.
    pub fn with_variable(mut self, name: &'static str, value: impl Into<OsString>) -> Folder {
        self.variables.push((name, value.into()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder
            .path()
            .canonicalize()
            .expect("the folder exists")
            .join(name)
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path(name)).expect("the file can be read")
    }

    pub fn write(&self, name: &str, text: &str) {
        std::fs::create_dir_all(self.path(name).parent().expect("it is in the folder"))
            .expect("its folder can be made");
        std::fs::write(self.path(name), text).expect("the file can be written");
    }

    /// The text of a file with one piece replaced.
    #[track_caller]
    pub fn edited(&self, name: &str, from: &str, to: &str) -> String {
        let text = self.read(name);
        assert!(text.contains(from), "{name} has no `{from}`");
        text.replacen(from, to, 1)
    }

    /// A command that runs in the folder: one of Flan's binaries, or any other by its absolute path.
    pub fn command(&self, program: impl AsRef<Path>) -> Command {
        let mut command = Command::new(self.binaries.join(program));
        command
            .current_dir(self.path(""))
            .env("XDG_RUNTIME_DIR", self.path(""))
            .env("XDG_CACHE_HOME", self.path("cache"))
            .envs(self.variables.iter().cloned());
        command
    }

    pub fn flan(&self, arguments: &[&str]) -> Output {
        self.command("flan")
            .args(arguments)
            .stdin(Stdio::null())
            .output()
            .expect("flan can be started")
    }

    /// Builds `main.flan` as `program`.
    #[track_caller]
    pub fn build(&self, options: &[&str]) -> PathBuf {
        let built = self.flan(&[&["build", "main.flan", "-o", "program"], options].concat());
        assert!(
            built.status.success(),
            "{}",
            String::from_utf8_lossy(&built.stderr)
        );
        self.path("program")
    }

    /// Starts a server that attaches to `pid`, without waiting for it to.
    pub fn server(&self, pid: u32) -> Client {
        Client::start(
            self.command("flan-lsp")
                .args(["--attach", &pid.to_string()]),
            &self.path(""),
        )
    }
}

/// A process whose output is read line by line, and which is killed when this is dropped.
pub struct Running {
    pub child: Child,
    lines: Receiver<String>,
}

impl Running {
    pub fn start(command: &mut Command) -> Running {
        let mut child = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("the program can be started");
        let output = BufReader::new(child.stdout.take().expect("it is piped"));
        let (sender, lines) = channel();
        std::thread::spawn(move || {
            for line in output.lines().map_while(Result::ok) {
                if sender.send(line).is_err() {
                    break;
                }
            }
        });
        Running { child, lines }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    /// Skips to the next line that is `wanted`.
    #[track_caller]
    pub fn line_where(&self, wanted: impl Fn(&str) -> bool) -> String {
        let deadline = Instant::now() + PATIENCE;
        let mut last = None;
        loop {
            match self
                .lines
                .recv_timeout(deadline.saturating_duration_since(Instant::now()))
            {
                Ok(line) if wanted(&line) => return line,
                Ok(line) if Instant::now() < deadline => last = Some(line),
                _ => panic!("the program never printed the line wanted; its last was {last:?}"),
            }
        }
    }

    #[track_caller]
    pub fn line(&self) -> String {
        self.line_where(|_| true)
    }

    #[track_caller]
    pub fn await_line(&self, start: &str) -> String {
        self.line_where(|line| line.starts_with(start))
    }

    /// All that it has printed and that has not been looked at.
    pub fn unread(&self) -> Vec<String> {
        self.lines.try_iter().collect()
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.child.kill().ok();
        self.child.wait().ok();
    }
}

pub struct Rig {
    pub client: Client,
    pub program: Running,
    pub folder: Folder,
}

impl Rig {
    /// Builds `main.flan` for development with these options, runs it, and attaches before its `main` starts.
    #[track_caller]
    pub fn start(folder: Folder, options: &[&str]) -> Rig {
        let executable = folder.build(&[&["--dev"], options].concat());
        Rig::launch(folder, &executable, &[])
    }

    /// Runs a dev executable, which parks when its `main` returns. `FLAN_RUNNER` names a program to run it under.
    #[track_caller]
    pub fn launch(folder: Folder, executable: &Path, arguments: &[&str]) -> Rig {
        let runner = std::env::var_os("FLAN_RUNNER");
        let mut command = folder.command(runner.as_deref().unwrap_or(executable.as_os_str()));
        command
            .args(runner.map(|_| executable))
            .args(arguments)
            .env("FLAN_AWAIT_CLIENT", "1")
            .env("FLAN_PARK", "1");
        Rig::attach(folder, Running::start(&mut command))
    }

    #[track_caller]
    pub fn attach(folder: Folder, program: Running) -> Rig {
        let socket = folder.path(&format!("flan/{}.sock", program.pid()));
        crate::eventually("the program listened", || socket.exists());
        let mut client = folder.server(program.pid());
        client.wait("flan/didAttach");
        Rig {
            client,
            program,
            folder,
        }
    }

    /// A client with no plug-in is told everything twice, and what nobody reads piles up.
    fn discard_messages(&mut self) {
        while self
            .client
            .take(Duration::ZERO, |message| {
                message["method"] == "window/showMessage"
            })
            .is_some()
        {}
    }

    /// The next `flan/didReload` that is not `pending`.
    #[track_caller]
    pub fn report(&mut self) -> Value {
        let report = self
            .client
            .wait_until("flan/didReload", |report| report["status"] != "pending");
        self.discard_messages();
        report
    }

    #[track_caller]
    pub fn save(&mut self, name: &str, text: &str) -> Value {
        self.client.save(&self.folder.path(name), text);
        self.report()
    }

    /// Saves `main.flan` with one piece replaced.
    #[track_caller]
    pub fn edit(&mut self, from: &str, to: &str) -> Value {
        self.edit_all(&[(from, to)])
    }

    #[track_caller]
    pub fn edit_all(&mut self, changes: &[(&str, &str)]) -> Value {
        let mut text = self.folder.read("main.flan");
        for (from, to) in changes {
            assert!(text.contains(from), "main.flan has no `{from}`");
            text = text.replace(from, to);
        }
        self.save("main.flan", &text)
    }

    /// The same, for a save that must be installed.
    #[track_caller]
    pub fn install(&mut self, changes: &[(&str, &str)]) -> Value {
        let report = self.edit_all(changes);
        assert_eq!(report["status"], "installed", "{report}");
        report
    }

    /// The same, for a save that must be refused. Gives the reason, and puts the file back.
    #[track_caller]
    pub fn refuse(&mut self, changes: &[(&str, &str)]) -> String {
        let before = self.folder.read("main.flan");
        let report = self.edit_all(changes);
        assert_eq!(report["status"], "refused", "{report}");
        assert_eq!(self.save("main.flan", &before)["status"], "unchanged");
        report["reason"]
            .as_str()
            .expect("a refusal has a reason")
            .into()
    }

    pub fn try_eval(&mut self, params: Value) -> Result<String, String> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_string();
        let result = self.client.try_request("flan/eval", params);
        self.discard_messages();
        result
            .map(|result| text(&result["value"]))
            .map_err(|error| text(&error["message"]))
    }

    #[track_caller]
    pub fn eval(&mut self, code: &str) -> String {
        match self.try_eval(json!({"code": code})) {
            Ok(value) => value,
            Err(why) => panic!("{code}: {why}"),
        }
    }

    /// Evaluates until the value is `wanted`.
    #[track_caller]
    pub fn await_value(&mut self, code: &str, wanted: &str) {
        let deadline = Instant::now() + PATIENCE;
        while self.eval(code) != wanted {
            assert!(
                Instant::now() < deadline,
                "{code} is {}, and never became {wanted}",
                self.eval(code)
            );
            std::thread::sleep(Duration::from_millis(2));
        }
    }

    #[track_caller]
    pub fn restart(&mut self, name: &str, arguments: &[&str]) {
        self.client.request(
            "flan/invokeRestart",
            json!({"name": name, "args": arguments}),
        );
        self.client.wait("flan/didResume");
    }

    /// A frame's locals, as `name=value`.
    #[track_caller]
    pub fn locals(&mut self, frame: usize) -> Vec<String> {
        let rows = self.client.request("flan/locals", json!({"frame": frame}));
        let text = |value: &Value| value.as_str().unwrap_or_default().to_string();
        rows.as_array()
            .into_iter()
            .flatten()
            .map(|row| format!("{}={}", text(&row["name"]), text(&row["value"])))
            .collect()
    }

    /// How many modules the program has loaded.
    pub fn modules(&self) -> usize {
        let maps = std::fs::read_to_string(format!("/proc/{}/maps", self.program.pid()))
            .expect("the program is alive");
        maps.lines()
            .filter(|line| line.contains("flan-patch") && line.contains("r-xp"))
            .count()
    }
}
