//! Getting the C library: its one build, what that needs, and where it ends up.

use std::os::unix::fs::symlink;

use flan_harness::{Display, Folder, Rig};

use super::{BLUE, SMALLEST, folder_on, stderr_of_failure, stdout};
use crate::pty::Dev;

/// A folder with an empty cache, and a `PATH` of only these tools.
fn with_only(tools: &[&str]) -> Folder {
    let folder = crate::folder(SMALLEST);
    let path = std::env::var_os("PATH").unwrap();
    std::fs::create_dir(folder.path("bin")).unwrap();
    for tool in tools {
        let found = std::env::split_paths(&path)
            .map(|place| place.join(tool))
            .find(|file| file.is_file());
        symlink(found.unwrap(), folder.path("bin").join(tool)).unwrap();
    }
    let bin = folder.path("bin");
    folder.with_variable("PATH", bin)
}

#[test]
fn it_is_built_once_without_cargo_or_make_and_a_release_executable_holds_it() {
    let folder = with_only(&["cc", "as", "ld", "ar", "tar", "gzip"]);
    let build =
        || String::from_utf8(folder.flan(&["build", "main.flan", "-o", "game"]).stderr).unwrap();
    let both = std::thread::scope(|scope| {
        let other =
            scope.spawn(|| String::from_utf8(folder.flan(&["run", "main.flan"]).stderr).unwrap());
        build() + &other.join().unwrap()
    });
    for piece in [
        "building raylib 6.0",
        "[1/8] ",
        "[8/8] ",
        "built raylib 6.0 in",
    ] {
        assert_eq!(both.matches(piece).count(), 1, "{both}");
    }
    assert!(!both.contains("error"), "{both}");
    assert_eq!(build(), "");
    std::fs::remove_dir_all(folder.path("cache")).unwrap();
    assert_eq!(
        stdout(folder.command(folder.path("game")).output().unwrap()),
        "3\n"
    );
}

#[test]
fn a_missing_tool_is_named_and_checking_needs_none() {
    let folder = with_only(&[]);
    stdout(folder.flan(&["check", "main.flan"]));
    assert_eq!(
        stderr_of_failure(folder.flan(&["run", "main.flan"])),
        "error: building raylib needs `cc`, which is missing: install it with `apt-get install gcc libc6-dev`.\n"
    );
}

#[test]
fn missing_packages_are_named_to_a_save_and_the_program_runs_on() {
    let folder = crate::folder(crate::GREETER);
    for header in ["X11/Xcursor/Xcursor.h", "X11/extensions/Xrandr.h"] {
        folder.write(&format!("include/{header}"), "#error as good as missing");
    }
    let include = folder.path("include");
    let mut dev = Dev::start_in(folder.with_variable("CPATH", include), &[], "xterm");
    dev.edit(
        "(defvar frames",
        "(import rl \"vendor:raylib\")\n(defvar frames",
    );
    dev.expect("install them with `apt-get install libxcursor-dev libxrandr-dev`.");
    dev.ask("(greeting)", "=> \"hello\"");
}

#[test]
fn a_running_program_takes_the_import_and_opens_a_window() {
    let display = Display::start(64, 64);
    let mut rig = Rig::start(folder_on(&display, crate::GREETER), &[]);
    rig.program.await_line("says hello");
    rig.install(&[
        (
            "(defvar frames",
            "(import rl \"vendor:raylib\")\n(defvar frames",
        ),
        (
            "(time/sleep 2)",
            r#"(unless (rl/window-ready?) (rl/init-window 64 64 "late") (rl/set-target-fps 60))
               (rl/with-drawing (rl/clear-background rl/blue))"#,
        ),
    ]);
    display.await_pixel(32, 32, BLUE);

    rig.client.request("flan/pause", serde_json::json!({}));
    rig.client.wait("flan/didStop");
    super::hold(&display, &mut rig, ("a", ":a"), "(rl/key-down? :a)", "true");
}
