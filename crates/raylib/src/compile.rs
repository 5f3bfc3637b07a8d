//! Runs the system's C compiler on raylib's source, as raylib's Makefile does for X11.

use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;

use anyhow::{bail, ensure};
use rayon::prelude::*;

/// The slowest first, so that the cores finish together.
const UNITS: [&str; 8] = [
    "raudio",
    "rtextures",
    "rmodels",
    "rcore",
    "rglfw",
    "rtext",
    "rshapes",
    "stopped",
];

pub const FLAGS: &[&str] = &[
    "-std=c99",
    "-O1",
    "-w",
    "-fno-strict-aliasing",
    "-D_GNU_SOURCE",
    "-DPLATFORM_DESKTOP_GLFW",
    "-DGRAPHICS_API_OPENGL_33",
    "-D_GLFW_X11",
    "-Iexternal/glfw/include",
    // A running program loads it as a shared object, and a release executable keeps only what it calls.
    "-fPIC",
    "-ffunction-sections",
    "-fdata-sections",
];

/// Each header that raylib needs of the system, with the Debian package that has it.
const HEADERS: [(&str, &str); 6] = [
    ("stdio.h", "libc6-dev"),
    ("X11/Xlib.h", "libx11-dev"),
    ("X11/Xcursor/Xcursor.h", "libxcursor-dev"),
    ("X11/extensions/XInput2.h", "libxi-dev"),
    ("X11/extensions/Xinerama.h", "libxinerama-dev"),
    ("X11/extensions/Xrandr.h", "libxrandr-dev"),
];

const COMPILER_PACKAGES: &str = "gcc libc6-dev";

/// Runs a tool that comes in these Debian packages.
pub fn run(command: &mut Command, packages: &str) -> anyhow::Result<()> {
    match failure(command, packages)? {
        Some(said) => bail!(
            "cannot build raylib, because `{}` failed:\n{said}",
            command.get_program().display()
        ),
        None => Ok(()),
    }
}

/// What a tool said, if it ran and failed.
fn failure(command: &mut Command, packages: &str) -> anyhow::Result<Option<String>> {
    let output = match command.stdin(Stdio::null()).output() {
        Err(error) if error.kind() == ErrorKind::NotFound => bail!(
            "building raylib needs `{}`, which is missing: install it with `apt-get install {packages}`.",
            command.get_program().display()
        ),
        output => output?,
    };
    let said = || {
        format!(
            "{}\n{}",
            String::from_utf8_lossy(&output.stderr).trim(),
            output.status
        )
        .trim()
        .to_string()
    };
    Ok((!output.status.success()).then(said))
}

/// Names all the missing packages at once.
pub fn check_headers() -> anyhow::Result<()> {
    let mut missing = Vec::new();
    for (header, package) in HEADERS {
        let mut probe = Command::new("cc");
        if failure(
            probe.args(["-E", "-include", header, "-xc", "-"]),
            COMPILER_PACKAGES,
        )?
        .is_some()
        {
            missing.push(package);
        }
    }
    ensure!(
        missing.is_empty(),
        "building raylib needs C headers that are missing: install them with `apt-get install {}`.",
        missing.join(" ")
    );
    Ok(())
}

/// Compiles the files in `source` on all cores, and gives the archive of them.
pub fn archive(source: &Path, report: impl Fn(String) + Sync) -> anyhow::Result<PathBuf> {
    let done = Mutex::new(0);
    UNITS.iter().par_bridge().try_for_each(|unit| {
        let file = format!("{unit}.c");
        run(
            Command::new("cc")
                .args(FLAGS)
                .args(["-c", &file])
                .current_dir(source),
            COMPILER_PACKAGES,
        )?;
        let mut done = done
            .lock()
            .unwrap_or_else(std::sync::PoisonError::into_inner);
        *done += 1;
        report(format!("[{done}/{}] {file}", UNITS.len()));
        anyhow::Ok(())
    })?;
    let archive = source.join("objects.a");
    let objects = UNITS.map(|unit| format!("{unit}.o"));
    run(
        Command::new("ar")
            .arg("rcs")
            .arg(&archive)
            .args(objects)
            .current_dir(source),
        "binutils",
    )?;
    Ok(archive)
}
