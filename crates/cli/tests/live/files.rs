//! Files that change with no word from the editor.

use std::fs;
use std::os::unix::fs::symlink;

use flan_harness::{Folder, Rig, uri};
use serde_json::json;

use crate::{IDLE, folder, idle};

fn link(folder: &Folder, name: &str, target: &str) {
    symlink(target, folder.path("link")).unwrap();
    fs::rename(folder.path("link"), folder.path(name)).unwrap();
}

fn answering(n: i64) -> String {
    format!("(defn f [] i64 {n})")
}

/// A program that imports `lib/a.flan`, where `lib` is a link to `one`.
fn through_link() -> Rig {
    let main = format!("(import a \"lib/a.flan\"){IDLE}");
    let folder = folder(&[
        ("main.flan", &main),
        ("one/a.flan", &answering(1)),
        ("two/a.flan", &answering(2)),
    ]);
    link(&folder, "lib", "one");
    Rig::start(folder, &[])
}

#[test]
fn the_server_follows_the_disk_and_a_late_word_of_the_save_gets_the_same_report() {
    let mut rig = idle(&answering(1));
    let text = rig.folder.edited("main.flan", "i64 1", "i64 2");
    rig.folder.write("main.flan", &text);
    assert_eq!(rig.report()["status"], "installed");
    let document = json!({"uri": uri(&rig.folder.path("main.flan"))});
    rig.client
        .notify("textDocument/didSave", json!({"textDocument": document}));
    assert_eq!(rig.report()["names"], json!(["f"]));
    assert_eq!(rig.save("main.flan", &text)["status"], "unchanged");
}

#[test]
fn an_import_follows_links_and_folders_that_are_replaced() {
    let mut rig = through_link();
    link(&rig.folder, "lib", "two");
    rig.await_value("(a/f)", "2");
    rig.folder.write("two/a.flan", &answering(3));
    rig.await_value("(a/f)", "3");

    fs::remove_dir_all(rig.folder.path("two")).unwrap();
    rig.client
        .wait_until("flan/didReload", |report| report["status"] == "errors");
    rig.folder.write("two/a.flan", &answering(4));
    rig.await_value("(a/f)", "4");

    link(&rig.folder, "two/a.flan", "../one/a.flan");
    rig.await_value("(a/f)", "1");
    rig.folder.write("plain", &answering(5));
    fs::rename(rig.folder.path("plain"), rig.folder.path("two/a.flan")).unwrap();
    rig.await_value("(a/f)", "5");
}

#[test]
fn a_root_that_is_a_link_may_be_saved_over() {
    let source = |n| answering(n) + IDLE;
    let folder = folder(&[("real.flan", &source(1)), ("plain", &source(2))]);
    link(&folder, "main.flan", "real.flan");
    let mut rig = Rig::start(folder, &[]);
    fs::rename(rig.folder.path("plain"), rig.folder.path("main.flan")).unwrap();
    rig.await_value("(f)", "2");
}

#[test]
fn clients_agree_on_where_a_link_leads() {
    let mut rig = through_link();
    link(&rig.folder, "lib", "two");
    let mut second = rig.folder.server(rig.program.pid());
    second.wait("flan/didAttach");
    for _ in 0..20 {
        assert_eq!(rig.eval("(a/f)"), "2");
        let value = second.request("flan/eval", json!({"code": "(a/f)"}));
        assert_eq!(value["value"], "2");
    }
}

#[test]
fn a_suspended_program_does_not_hold_up_the_server() {
    let mut rig = idle("(defn f [] string \"short\")");
    let pid = rustix::process::Pid::from_child(&rig.program.child);
    rustix::process::kill_process(pid, rustix::process::Signal::STOP).unwrap();
    let text = rig
        .folder
        .edited("main.flan", "short", &"long".repeat(200_000));
    rig.client.save(&rig.folder.path("main.flan"), &text);
    assert_eq!(rig.client.wait("flan/didReload")["status"], "pending");
    rustix::process::kill_process(pid, rustix::process::Signal::CONT).unwrap();
    assert_eq!(rig.report()["status"], "installed");
}
