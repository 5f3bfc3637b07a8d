//! An executable that has been built only to be run. It runs through a descriptor, so that nothing is left behind
//! however it ends.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use crate::compile::BuildOptions;
use crate::signals;

/// Runs a module with the arguments after it, and with the environment and the current folder. WASI has no way to
/// inherit a descriptor, so the marks for the journal of `flan test`, each one write, are passed on here.
const WASI_HOST: &str = "
    const fs = require('fs');
    const [module, ...args] = process.argv.slice(1);
    const options = {version: 'preview1', args, env: process.env, preopens: {'.': '.'}, returnOnExit: true};
    const wasi = new (require('wasi').WASI)(options);
    const imports = {...wasi.wasiImport};
    if (process.env.FLAN_TESTING) {
        imports.fd_write = (descriptor, pieces, ...rest) => {
            if (descriptor !== Number(process.env.FLAN_TESTING)) {
                return wasi.wasiImport.fd_write(descriptor, pieces, ...rest);
            }
            const {buffer} = instance.exports.memory;
            const [start, length] = new Uint32Array(buffer, pieces, 2);
            fs.writeSync(descriptor, new Uint8Array(buffer, start, length));
            return 0;
        };
    }
    const code = new WebAssembly.Module(fs.readFileSync(module));
    const instance = new WebAssembly.Instance(code, {wasi_snapshot_preview1: imports});
    process.exitCode = wasi.start(instance);";

/// With fast API calls, Node 20 and 22 crash when memory grows during a WASI call.
const NODE_OPTIONS: [&str; 6] = [
    "--no-warnings",
    "--no-turbo-fast-api-calls",
    "--stack-size=7000",
    "--eval",
    WASI_HOST,
    "--",
];

pub struct Executable {
    file: File,
    is_wasm: bool,
}

impl Executable {
    /// Gives nothing if `write` says that it could not.
    pub fn write(
        options: &BuildOptions,
        write: impl FnOnce(&Path) -> anyhow::Result<bool>,
    ) -> anyhow::Result<Option<Executable>> {
        let folder = tempfile::tempdir()?;
        let path = folder.path().join("program");
        if !write(&path)? {
            return Ok(None);
        }
        let file = File::open(&path)?;
        folder.close()?;
        let is_wasm = options.target.is_some();
        if is_wasm {
            rustix::io::fcntl_setfd(&file, rustix::io::FdFlags::empty())?;
        }
        Ok(Some(Executable { file, is_wasm }))
    }

    /// `name` is what the program is to call itself.
    pub fn command(&self, name: &Path) -> Command {
        let path = format!("/proc/self/fd/{}", self.file.as_raw_fd());
        let mut command = Command::new(if self.is_wasm { "node" } else { &path });
        if self.is_wasm {
            command.args(NODE_OPTIONS).arg(path).arg(name);
        } else {
            command.arg0(name);
        }
        signals::pass_on_ignored(&mut command);
        command
    }

    pub fn cannot_start(&self, error: std::io::Error) -> anyhow::Error {
        anyhow::Error::new(error).context(if self.is_wasm {
            "wasm32 is run by Node.js; install it with `apt-get install nodejs`"
        } else {
            "cannot start the program"
        })
    }
}
