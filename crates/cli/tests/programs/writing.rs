//! `flan fmt` and `os/write-file` replace a file whole or not at all.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::process::Output;

use flan_harness::Folder;

use crate::{folder, stdout, wasm};

/// Writes as many bytes as its first argument has, times 1000, to each path that follows.
const WRITER: &str = r#"(import os "core:os") (import strings "core:strings")
    (defn main [args [string]] Unit
      (for [path (slice args 1 (len args))]
        (handler-case (os/write-file path (strings/repeat (at args 0) 1000))
          (os/FileError [_] (println "failed" path)))))"#;

/// A limit on the size of files stands in for a full disk.
fn with_little_room(folder: &Folder, command: &[&str]) -> Output {
    let script = "trap '' XFSZ; ulimit -f 4; exec \"$@\"";
    let mut shell = folder.command("/bin/sh");
    shell
        .args(["-c", script, "sh"])
        .args(command)
        .output()
        .unwrap()
}

/// `link` leads to `data/real`, which only its owner and group may read.
fn add_linked_file(folder: &Folder, link: &str, text: &str) {
    folder.write("data/real", text);
    fs::set_permissions(folder.path("data/real"), Permissions::from_mode(0o640)).unwrap();
    symlink("data/real", folder.path(link)).unwrap();
}

#[track_caller]
fn assert_only_the_text_changed(folder: &Folder, link: &str) {
    assert!(folder.path(link).is_symlink());
    let permissions = folder.path("data/real").metadata().unwrap().permissions();
    assert_eq!(permissions.mode() & 0o777, 0o640);
    assert_eq!(folder.path("data").read_dir().unwrap().count(), 1);
}

#[test]
fn formatting_with_no_room_changes_no_file() {
    let long = "(defn   f [] i64 1)\n".repeat(1000);
    let folder = folder(&[("a.flan", "(f   1)")]);
    add_linked_file(&folder, "b.flan", &long);
    let output = with_little_room(&folder, &[env!("CARGO_BIN_EXE_flan"), "fmt", "."]);
    assert!(!output.status.success());
    assert_eq!(folder.read("a.flan"), "(f   1)");
    assert!(folder.read("b.flan") == long);
    stdout(folder.flan(&["fmt", "."]));
    assert!(folder.read("b.flan").starts_with("(defn f"));
    assert_only_the_text_changed(&folder, "b.flan");
}

#[test]
fn a_write_with_no_room_leaves_the_file_as_it_was() {
    let folder = folder(&[("main.flan", WRITER), ("twin", "old")]);
    add_linked_file(&folder, "link", "old");
    fs::hard_link(folder.path("twin"), folder.path("other-twin")).unwrap();
    folder.build(&[]);
    let output = with_little_room(&folder, &["./program", "0123456789", "link", "twin", "new"]);
    assert_eq!(stdout(output), "failed link\nfailed twin\nfailed new\n");
    assert_eq!([folder.read("link"), folder.read("twin")], ["old", "old"]);
    assert!(!folder.path("new").exists());
    assert_only_the_text_changed(&folder, "link");
}

#[test]
fn a_write_goes_through_links_and_keeps_permissions() {
    for target in [&[], wasm::TARGET] {
        let folder = folder(&[("main.flan", WRITER), ("twin", "old")]);
        add_linked_file(&folder, "link", "old");
        fs::hard_link(folder.path("twin"), folder.path("other-twin")).unwrap();
        symlink("made", folder.path("dangling")).unwrap();
        let arguments = ["--", "x", "link", "twin", "dangling", "new"];
        let command = [&["run", "main.flan"], target, &arguments].concat();
        assert_eq!(stdout(folder.flan(&command)), "");
        for name in ["data/real", "other-twin", "made", "new"] {
            assert_eq!(folder.read(name), "x".repeat(1000), "{name}");
        }
        assert_only_the_text_changed(&folder, "link");
    }
}

#[test]
fn standard_output_is_written_in_place_whatever_it_is() {
    let folder = folder(&[("main.flan", WRITER)]);
    let mut command = folder.command(folder.build(&[]));
    command.args(["x", "/dev/null", "/dev/stdout"]);
    assert_eq!(stdout(command.output().unwrap()), "x".repeat(1000));
    let file = fs::File::create(folder.path("out")).unwrap();
    command.stdout(file.try_clone().unwrap()).status().unwrap();
    assert_eq!(file.metadata().unwrap().len(), 1000);
}
