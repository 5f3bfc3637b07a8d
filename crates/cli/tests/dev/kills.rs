//! The server or the program is killed at seeded moments. The other neither hangs nor crashes.

use std::time::Duration;

use flan_harness::{Client, Folder, Rig};
use serde_json::{Value, json};

use crate::folder;

const ROUNDS: u64 = 12;

/// A program whose two functions agree only if a save is installed whole. Most versions differ in a layout too.
fn source(version: u64) -> String {
    format!(
        r#"(import time "core:time")
(defstruct World [padding [{} u8] mark i64])
(defvar world World (World {{:mark 77}}))
(defvar frames i64)
(defvar torn bool)
(defvar index i64)
(defvar cells [2 i64])
(defn left [] i64 {version})
(defn right [] i64 {version})
(defn step [] Unit
  (inc frames)
  (when (or (!= (left) (right)) (!= (.mark world) 77))
    (set torn true))
  (inc (at cells index)))
(defn main [] Unit
  (while true
    (step)
    (time/sleep 1)))
"#,
        version / 2 % 5 * 8 + 1
    )
}

/// Starts a save, an evaluation or a stop, and returns at a seeded moment in it. Gives the requests that are open.
fn disturb(client: &mut Client, folder: &Folder, round: u64) -> Vec<u64> {
    let mut random = fastrand::Rng::with_seed(round);
    let mut open = Vec::new();
    let mut begin =
        |client: &mut Client, method: &str, params: Value| open.push(client.begin(method, params));
    match round % 4 {
        0 => {}
        1 => begin(
            client,
            "flan/eval",
            json!({"code": "(dotimes [i 3000000] (inc (at cells 1))) frames"}),
        ),
        2 => begin(client, "flan/pause", json!({})),
        _ => {
            client.request("flan/eval", json!({"code": "(set index 2)"}));
            client.wait("flan/didStop");
            begin(client, "flan/locals", json!({"frame": 0}));
            begin(
                client,
                "flan/eval",
                json!({"code": "(+ frames index)", "frame": 0}),
            );
        }
    }
    client.save(&folder.path("main.flan"), &source(random.u64(0..1000)));
    let scale = random.u32(4..15);
    std::thread::sleep(Duration::from_micros(random.u64(0..1 << scale)));
    open
}

/// Gets the program running whatever state it was left in, and checks that it is whole and takes saves.
fn assert_healthy(rig: &mut Rig, round: u64) {
    let frames: u64 = rig.eval("(set index 0) frames").parse().unwrap();
    crate::eventually("the program ran on", || {
        // A pause that was asked for before the kill may land at any time.
        for name in ["continue", "skip-frame"] {
            rig.client
                .try_request("flan/invokeRestart", json!({"name": name}))
                .ok();
        }
        rig.eval("frames").parse::<u64>().unwrap() > frames + 2
    });
    rig.client
        .save(&rig.folder.path("main.flan"), &source(1000 + round));
    rig.await_value("(left)", &(1000 + round).to_string());
    assert_eq!(
        [rig.eval("torn"), rig.eval("(.mark world)")],
        ["false", "77"],
        "in round {round}"
    );
    rig.client.unread.clear();
}

#[test]
fn the_program_outlives_its_server() {
    let mut rig = Rig::start(folder(&source(0)), &[]);
    for round in 0..ROUNDS * 2 {
        disturb(&mut rig.client, &rig.folder, round);
        let Rig {
            client,
            mut program,
            folder,
        } = rig;
        drop(client);
        assert_eq!(program.child.try_wait().unwrap(), None, "in round {round}");
        rig = Rig::attach(folder, program);
        assert_healthy(&mut rig, round);
    }
}

#[test]
fn the_server_outlives_its_program() {
    let mut rig = Rig::start(folder(&source(0)), &[]);
    for round in 0..ROUNDS {
        let open = disturb(&mut rig.client, &rig.folder, round);
        rig.program.child.kill().unwrap();
        // Each is answered, with its result or with an error.
        for id in open {
            drop(rig.client.finish(id));
        }
        rig.client.wait("flan/didExit");
        assert!(
            rig.try_eval(json!({"code": "frames"})).is_err(),
            "in round {round}"
        );

        let mut command = rig.folder.command(rig.folder.path("program"));
        rig.program = flan_harness::Running::start(command.env("FLAN_AWAIT_CLIENT", "1"));
        rig.client
            .request("flan/attach", json!({"pid": rig.program.pid()}));
        assert_healthy(&mut rig, round);
    }
}
