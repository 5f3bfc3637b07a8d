//! Clients that come and go, and things that are not clients or programs at all.

use std::io::{BufReader, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

use flan_harness::{Client, Rig, Running};
use flan_wire::MARKER;
use flan_wire::messages::{Attached, Event, Request};
use flan_wire::outcome::Verdict;
use flan_wire::patch::{Code, Patch, Unit};
use flan_wire::{framing, packed, socket};
use serde_json::json;

use crate::{IDLE, assert_mentions, folder, idle};

fn socket(rig: &Rig) -> PathBuf {
    socket::path(&rig.folder.path("flan"), rig.program.pid())
}

/// A marker of the same length as the real one.
fn other_marker() -> String {
    format!("{}zzzz", &MARKER[..MARKER.len() - 4])
}

#[test]
fn another_server_catches_up_after_one_is_killed() {
    let mut rig = idle("(defvar n i64) (defn f [] i64 1) (defn g [] i64 1)");
    rig.eval("(set n 7)");
    rig.install(&[("f [] i64 1", "f [] i64 2")]);
    let Rig {
        client,
        program,
        folder,
    } = rig;
    drop(client);
    folder.write(
        "main.flan",
        &folder.edited("main.flan", "g [] i64 1", "g [] i64 3"),
    );
    assert_eq!(Rig::attach(folder, program).eval("[n (f) (g)]"), "[7 2 3]");
}

#[test]
fn two_clients_apply_a_change_once_and_both_report_it() {
    let mut rig = idle("(defvar runs i64) (defn count-run [] i64 (inc runs) runs) #_more");
    let mut second = rig.folder.server(rig.program.pid());
    second.wait("flan/didAttach");
    for n in 1..=40 {
        let text = rig.folder.edited(
            "main.flan",
            "#_more",
            &format!("(defvar v{n} i64 (count-run)) #_more"),
        );
        rig.client.save(&rig.folder.path("main.flan"), &text);
        second.notify(
            "textDocument/didSave",
            json!({"textDocument": {"uri": flan_harness::uri(&rig.folder.path("main.flan"))}}),
        );
        for client in [&mut rig.client, &mut second] {
            // A client whose watcher was quicker than the editor reports the save twice.
            let earlier = json!([format!("v{}", n - 1)]);
            let report = client.wait_until("flan/didReload", |report| {
                report["status"] != "pending" && report["names"] != earlier
            });
            assert_eq!(report["status"], "installed", "{report}");
            assert_eq!(report["names"], json!([format!("v{n}")]));
        }
        rig.await_value("runs", &n.to_string());
    }
    assert_eq!(rig.eval("runs"), "40");
}

#[test]
fn a_save_that_only_deletes_is_installed_for_a_client_that_hears_of_it_late() {
    let mut rig = idle("(defn f [] i64 1) (defn g [] i64 1)");
    let mut second = rig.folder.server(rig.program.pid());
    second.wait("flan/didAttach");
    rig.install(&[("(defn g [] i64 1)", "")]);
    second.request("flan/eval", json!({"code": "(f)"}));
    let uri = flan_harness::uri(&rig.folder.path("main.flan"));
    second.notify(
        "textDocument/didSave",
        json!({"textDocument": {"uri": uri}}),
    );
    assert_eq!(second.wait("flan/didReload")["status"], "installed");
}

#[test]
fn ps_reload_and_eval() {
    let mut rig = idle("(defn f [] i64 1)");
    // Or the server would apply each write by itself.
    rig.client.request("flan/detach", json!({}));
    let pid = rig.program.pid().to_string();
    let flan = |arguments: &[&str]| {
        let output = rig.folder.flan(arguments);
        (
            output.status.code(),
            String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned(),
        )
    };
    assert_mentions(
        &flan(&["ps"]).1,
        &[&format!(
            "{pid}\trunning\t{}",
            rig.folder.path("main.flan").display()
        )],
    );
    rig.folder.write(
        "main.flan",
        &rig.folder.edited("main.flan", "i64 1", "i64 2"),
    );
    assert!(matches!(flan(&["reload", &pid]), (Some(0), text) if text.contains("installed `f`")));
    assert_eq!(flan(&["eval", &pid, "(f)"]), (Some(0), "2\n".into()));
    assert_eq!(flan(&["eval", &pid, "(g)"]).0, Some(1));
    rig.folder.write(
        "main.flan",
        &rig.folder.edited("main.flan", "i64 2", "i64 true"),
    );
    assert!(matches!(flan(&["reload", &pid]), (Some(1), text) if text.contains("type-mismatch")));
}

#[test]
fn attaching_to_what_is_no_dev_program_harms_nothing() {
    let folder = folder(&[("main.flan", IDLE)]);
    let mut release = Running::start(&mut folder.command(folder.build(&[])));
    let mut other = Running::start(folder.command("/bin/sleep").arg("100"));
    let dead = Running::start(&mut folder.command("/bin/true")).pid();
    for (pid, why) in [
        (release.pid(), "not a Flan dev program"),
        (other.pid(), "not a Flan dev program"),
        (dead, "no process"),
    ] {
        let mut client = folder.server(pid);
        assert_mentions(
            client.wait("window/showMessage")["message"]
                .as_str()
                .unwrap(),
            &[why],
        );
        assert_mentions(
            client
                .try_request("flan/attach", json!({"pid": pid}))
                .unwrap_err()["message"]
                .as_str()
                .unwrap(),
            &[why],
        );
        let output = folder.flan(&["reload", &pid.to_string()]);
        assert_eq!(output.status.code(), Some(1));
        assert_mentions(&String::from_utf8_lossy(&output.stderr), &[why]);
    }
    assert!(
        release.child.try_wait().unwrap().is_none() && other.child.try_wait().unwrap().is_none()
    );
}

#[test]
fn garbage_closes_only_its_own_connection() {
    let mut rig = idle("(defn f [] i64 1)");
    assert_eq!(
        std::fs::metadata(rig.folder.path("flan"))
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o700
    );
    let framed = |body: &str| format!("Content-Length: {}\r\n\r\n{body}", body.len()).into_bytes();
    let garbage = [
        b"\xff\x00 nonsense\n".to_vec(),
        vec![b'x'; 100_000],
        b"Content-Length: 99999999999999\r\n\r\n".to_vec(),
        framed("[1"),
        framed(r#"{"method": "flan/redefine", "params": 3}"#),
    ];
    for bytes in garbage {
        let mut stream = UnixStream::connect(socket(&rig)).unwrap();
        stream.write_all(&bytes).ok();
        assert_eq!(
            stream.read(&mut [0]).unwrap_or(0),
            0,
            "the connection is closed"
        );
    }
    rig.install(&[("i64 1", "i64 2")]);
    assert_eq!(rig.eval("(f)"), "2");
}

#[test]
fn a_patch_for_another_abi_is_refused_before_it_runs() {
    let mut rig = idle("(defn f [] i64 1)");
    let mut reader = BufReader::new(UnixStream::connect(socket(&rig)).unwrap());
    reader
        .get_ref()
        .write_all(&framing::frame(Some(1), &Request::Attach {}))
        .unwrap();
    let reply: framing::Envelope =
        serde_json::from_slice(&framing::read(&mut reader).unwrap()).unwrap();
    let manifest = serde_json::from_str::<Attached>(reply.result.unwrap().get())
        .unwrap()
        .manifest;
    let unit = flan_mir::Unit {
        parts: vec![flan_mir::Builder::default().function],
        ..Default::default()
    };
    let object = flan_codegen::compile(&[unit], flan_codegen::Backend::X86)
        .unwrap()
        .shared_object(&other_marker())
        .unwrap();
    let code = Code {
        object,
        imports: Vec::new(),
        units: vec![Arc::new(Unit::default())],
    };
    let patch = Patch {
        generation: manifest.generation,
        origin: manifest.origin,
        code,
        ..Patch::default()
    };
    reader
        .get_ref()
        .write_all(&framing::frame(None, &Request::Redefine(Box::new(patch))))
        .unwrap();
    let Ok(Event::Redefined(outcome)) =
        serde_json::from_slice(&framing::read(&mut reader).unwrap())
    else {
        panic!("no outcome")
    };
    let Verdict::Refused(refusal) = outcome.verdict else {
        panic!("{outcome:?}")
    };
    assert_mentions(&refusal.reason, &[MARKER, &other_marker()]);
    assert_eq!(rig.eval("(f)"), "1");
}

#[test]
fn a_program_with_another_abi_refuses_our_patches() {
    let folder = folder(&[(
        "main.flan",
        "(import time \"core:time\") (defn f [] i64 1) (defn main [] Unit (while true (println (f)) (time/sleep 5)))",
    )]);
    let executable = folder.build(&["--dev"]);
    // The same program as a compiler with another marker would have built it: the agent and its first patch agree.
    let swap = |bytes: &[u8], from: &[u8], to: &[u8]| {
        let mut bytes = bytes.to_vec();
        let starts: Vec<usize> = (0..bytes.len())
            .filter(|&start| bytes[start..].starts_with(from))
            .collect();
        for start in starts {
            bytes[start..][..to.len()].copy_from_slice(to);
        }
        bytes
    };
    // A symbol is found by its GNU hash, which adding 1 to a byte and taking 33 from the next leaves the same.
    let theirs = MARKER.replacen("flan_abi_", "flan_abj>", 1);
    let bytes = std::fs::read(&executable).unwrap();
    let texts = bytes.split(|byte| !byte.is_ascii_graphic());
    let (first, mut patch): (&[u8], Patch) = texts
        .filter(|text| text.len() > 1000)
        .find_map(|text| Some((text, packed::unpack(text).ok()?)))
        .unwrap();
    patch.code.object = swap(&patch.code.object, MARKER.as_bytes(), theirs.as_bytes());
    let bytes = swap(
        &swap(&bytes, first, packed::pack(&patch).unwrap().as_bytes()),
        MARKER.as_bytes(),
        theirs.as_bytes(),
    );
    std::fs::write(&executable, bytes).unwrap();
    // A process that another test forks in this moment still has the file open for writing.
    let program = Running::start(
        folder
            .command("/bin/sh")
            .args(["-c", "cp program copy && exec ./copy"]),
    );
    program.await_line("1");
    let mut rig = Rig::attach(folder, program);
    assert_mentions(&rig.refuse(&[("i64 1", "i64 2")]), &[MARKER, "flan_abj>"]);
    assert!(rig.program.unread().iter().all(|line| line == "1"));
}

#[test]
fn the_server_finds_its_project_s_program_and_finds_it_again() {
    let folder = folder(&[("main.flan", IDLE)]);
    let executable = folder.build(&["--dev"]);
    let mut client = Client::start(&mut folder.command("flan-lsp"), &folder.path(""));
    for _ in 0..2 {
        let program = Running::start(&mut folder.command(&executable));
        assert_eq!(client.wait("flan/didAttach")["pid"], program.pid());
        drop(program);
        client.wait("flan/didExit");
    }
}

#[test]
fn with_several_programs_the_server_asks() {
    let folder = folder(&[(
        "main.flan",
        &IDLE.replace("(while", "(println \"up\") (while"),
    )]);
    let executable = folder.build(&["--dev"]);
    let programs = [0, 1].map(|_| Running::start(&mut folder.command(&executable)));
    for program in &programs {
        _ = program.line();
    }
    let mut client = Client::start(&mut folder.command("flan-lsp"), &folder.path(""));
    let question = client
        .take(flan_harness::PATIENCE, |message| {
            message["method"] == "window/showMessageRequest"
        })
        .unwrap();
    let second = question["params"]["actions"]
        .as_array()
        .unwrap()
        .iter()
        .find(|action| {
            action["title"]
                .as_str()
                .unwrap()
                .contains(&format!("({})", programs[1].pid()))
        });
    client.answer(&question, second.unwrap().clone());
    assert_eq!(client.wait("flan/didAttach")["pid"], programs[1].pid());
}

#[test]
fn killing_either_side_at_any_moment_leaves_the_other_working() {
    let source = format!(
        "(defvar n i64) (defn f [] i64 0) (defn fail [] i64 (/ 1 n)){}",
        IDLE.replace(
            "(agent/wait 10000)",
            "(when (agent/wait 10000) (when (< n 0) (set n 0) (fail)))"
        )
    );
    let mut rng = fastrand::Rng::with_seed(5);
    let folder = folder(&[("main.flan", &source)]);
    let executable = folder.build(&["--dev"]);
    let start = |folder: &flan_harness::Folder| {
        Running::start(folder.command(&executable).env("FLAN_AWAIT_CLIENT", "1"))
    };
    let program = start(&folder);
    let mut rig = Rig::attach(folder, program);
    for round in 1..=24 {
        rig.client.save(
            &rig.folder.path("main.flan"),
            &source.replace("f [] i64 0", &format!("f [] i64 {round}")),
        );
        let kills_program = round % 2 == 0;
        let code =
            ["(f)", "(while true)", "(set n -1)"][rng.usize(..if kills_program { 3 } else { 2 })];
        let request = rig.client.begin("flan/eval", json!({"code": code}));
        std::thread::sleep(std::time::Duration::from_micros(rng.u64(..3000)));
        if kills_program {
            rig.program = start(&rig.folder);
            rig.client.finish(request).ok();
            rig.client.wait("flan/didExit");
            rig.report();
            rig.client
                .request("flan/attach", json!({"pid": rig.program.pid()}));
        } else {
            let Rig {
                client,
                program,
                folder,
            } = rig;
            drop(client);
            rig = Rig::attach(folder, program);
        }
        assert_eq!(rig.eval("(f)"), round.to_string());
    }
}
