//! `vendor:raylib`, with real windows under Xvfb.

mod audio;
mod bindings;
mod building;
mod examples;
mod stops;
mod tutorial;

use std::path::{Path, PathBuf};
use std::process::Output;
use std::sync::Once;

use flan_harness::{Display, Folder, Rig, stdout};

const RAYWHITE: u32 = 0xf5f5f5;
const GOLD: u32 = 0xffcb00;
const RED: u32 = 0xe62937;
const BLUE: u32 = 0x0079f1;
const PINK: u32 = 0xff6dc2;

/// The least that needs raylib. It prints 3.
const SMALLEST: &str =
    "(import rl \"vendor:raylib\")\n(defn main [] Unit (println (rl/text-length \"abc\")))";

fn in_project(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
}

/// A folder with no display, whose cache has raylib built already, so that no deadline has to allow for that.
fn folder(source: &str) -> Folder {
    static BUILT: Once = Once::new();
    let folder = |source| {
        crate::folder(source)
            .with_variable("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR"))
            .with_variable("DISPLAY", "")
    };
    BUILT.call_once_force(|_| drop(folder(SMALLEST).build(&["--x86"])));
    folder(source)
}

fn folder_on(display: &Display, source: &str) -> Folder {
    // Mesa would otherwise draw on every core, for each test at once.
    folder(source)
        .with_variable("DISPLAY", &display.name)
        .with_variable("LP_NUM_THREADS", "0")
}

/// A copy of a folder under `examples`, with `root` as its `main.flan`.
fn example(display: &Display, name: &str, root: &str) -> Folder {
    let folder = folder_on(display, "");
    let original = in_project("examples").join(name);
    let copied = std::process::Command::new("cp")
        .arg("-rT")
        .arg(&original)
        .arg(folder.path(""))
        .status();
    assert!(copied.unwrap().success());
    std::fs::copy(original.join(root), folder.path("main.flan")).unwrap();
    folder
}

#[track_caller]
fn stderr_of_failure(output: Output) -> String {
    assert!(!output.status.success());
    String::from_utf8(output.stderr).unwrap()
}

/// Holds a key until `code` has the value `wanted`. raylib misses a press that ends within a frame, and a frame here
/// may take any time. The key is named as X11 and as Flan name it.
#[track_caller]
fn hold(display: &Display, rig: &mut Rig, (x11, flan): (&str, &str), code: &str, wanted: &str) {
    display.send(&format!("keydown {x11}"));
    rig.await_value(code, wanted);
    display.send(&format!("keyup {x11}"));
    rig.await_value(&format!("(rl/key-up? {flan})"), "true");
}
