//! Stops in a program with several threads: at the prompt, from a script and through the server.

use flan_harness::{Rig, stdout, uri};
use serde_json::{Value, json};

use crate::pty::{CTRL_C, CTRL_D, Dev};
use crate::{GREETER, folder};

/// `(thread/send jobs 9)` makes its worker fail.
const WORKER: &str = r#"(import thread "core:thread")
(import time "core:time")
(defvar jobs (thread/Channel i64))
(defvar cells [4 i64] [10 11 12 13])
(defvar done i64)
(defn cell [index i64] i64
  (at cells index))
(defn work [] Unit
  (println "working")
  (while-let [(Some job) (thread/receive jobs)]
    (restart-case (set done (cell job))
      (use-value [value i64] (set done value)))
    (println "did" done)))
(defn main [] Unit
  (let [lives 3]
    (thread/spawn work)
    (while (> lives 0)
      (time/sleep 2))))
"#;

fn failed_at_the_prompt() -> Dev {
    let mut dev = Dev::start(WORKER);
    dev.expect("working");
    dev.ask(
        "(thread/send jobs 9)",
        "stopped: (IndexOutOfBounds {:index 9 :length 4})\n\
         in thread 2 (work), one of 2; :threads lists them\n\
         * #0 cell at main.flan:7:3\n",
    );
    dev
}

#[test]
fn a_workers_error_is_read_mended_and_retried_at_the_prompt() {
    let mut dev = failed_at_the_prompt();
    dev.ask(":threads", "  1 main: ");
    dev.expect(", in main at main.flan:");
    dev.expect("* 2 work: (IndexOutOfBounds {:index 9 :length 4}), in cell at main.flan:7:3");
    dev.ask("index", "=> 9");
    dev.ask(":frame 1", "job i64 = 9");

    dev.ask(":thread 1", "in thread 1 (main): ");
    dev.expect("* #0 main at");
    assert!(!dev.expect("abort").contains("leave-thread"));
    dev.ask(":threads", "* 1 main: ");
    dev.ask(":locals", "lives i64 = 3");
    dev.ask("(* lives 5)", "=> 15");
    dev.ask(":use-value 1", "there is no restart `use-value` here");
    dev.ask(":thread 7", "there is no thread 7; :threads lists them");
    dev.ask(":thread", "write it as `:thread N`");

    dev.ask(":thread 2", "* #0 cell at");
    dev.expect("leave-thread");
    dev.edit("(at cells index)", "(at cells (% index 4))");
    dev.expect("installed `cell`");
    dev.ask(":retry-call", "did 11");
}

#[test]
fn one_thread_goes_unmentioned_until_it_is_asked_for() {
    let mut dev = Dev::start(GREETER);
    dev.expect("says hello");
    dev.ask(":threads", "the program is not stopped");
    dev.ask(":help", ":thread N");
    dev.ask(":pause", "paused\n* #0 ");
    dev.ask(":thre\ts", "* 1 main: ");
}

#[test]
fn an_expression_keeps_the_thread_that_was_marked_when_it_was_entered() {
    let mut dev = failed_at_the_prompt();
    dev.press("(* index 2)\r:thread 1\r");
    dev.expect("=> 18");
}

#[test]
fn quitting_ends_threads_that_run_wait_or_are_in_c() {
    let source = r#"(import thread "core:thread")
(import atomic "core:atomic")
(import time "core:time")
(extern c-pause "pause" [] i32)
(defvar never (thread/Channel i64))
(defvar lock thread/Mutex)
(defvar started i64)
(defvar turns i64)
(defn spin [] Unit (atomic/add started 1) (while true (atomic/add turns 1)))
(defn wait [] Unit (atomic/add started 1) (thread/receive never))
(defn contend [] Unit (atomic/add started 1) (thread/with-lock lock (println "locked")))
(defn stay-in-c [] Unit (atomic/add started 1) (while true (c-pause)))
(defn main [] Unit
  (thread/with-lock lock
    (let [spinner (thread/spawn spin)]
      (thread/spawn wait)
      (thread/spawn contend)
      (thread/spawn stay-in-c)
      (while (< (atomic/load started) 4) (time/sleep 1))
      (println "all started")
      (thread/join spinner))))
"#;
    for keys in [":quit\r", CTRL_D] {
        for is_paused in [false, true] {
            let mut dev = Dev::start(source);
            dev.expect("all started");
            if is_paused {
                dev.press(CTRL_C);
                dev.expect("in thread 1 (main), one of 5");
            }
            dev.press(keys);
            assert!(dev.finish().success());
        }
    }
}

#[test]
fn quitting_ends_a_program_that_a_worker_has_stopped() {
    for keys in [":quit\r", CTRL_D] {
        let mut dev = failed_at_the_prompt();
        dev.press(keys);
        assert!(dev.finish().success());
    }
}

fn failed_under_the_server(source: &str) -> (Rig, Value) {
    let mut rig = Rig::start(folder(source), &[]);
    rig.program.await_line("working");
    rig.eval("(thread/send jobs 9)");
    let stop = rig.client.wait("flan/didStop");
    (rig, stop)
}

#[test]
fn a_request_means_the_thread_that_it_names_or_else_the_one_that_stopped() {
    let (mut rig, stop) = failed_under_the_server(WORKER);
    let main = &stop["threads"][0];
    let worker = &stop["threads"][1];
    assert_eq!(stop["thread"], 2);
    assert_eq!([&main["id"], &worker["id"]], [1, 2]);
    assert_eq!([&main["name"], &worker["name"]], ["main", "work"]);
    assert_eq!(worker["state"], stop["condition"]);
    assert_eq!(main["frames"][0]["name"], "main");
    assert_eq!(main["location"], main["frames"][0]["location"]);
    for field in ["frames", "restarts", "location"] {
        assert_eq!(stop[field], worker[field]);
        assert_ne!(stop[field], main[field]);
    }

    // All are sent before any is answered, since an evaluation waits its turn in the server.
    let asked = [
        (json!({"code": "lives", "thread": 1, "frame": 0}), "3"),
        (json!({"code": "index", "frame": 0}), "9"),
        (json!({"code": "job", "thread": 2, "frame": 1}), "9"),
        (json!({"code": "lives", "thread": 1}), "3"),
    ];
    let begun = asked.map(|(params, value)| (rig.client.begin("flan/eval", params), value));
    for (id, value) in begun {
        assert_eq!(rig.client.finish(id).unwrap()["value"], value);
    }
    let params = json!({"thread": 1, "frame": 0});
    assert_eq!(
        rig.client.request("flan/locals", params)[0]["name"],
        "lives"
    );
    assert_eq!(rig.locals(0), ["index=9"]);

    let params = json!({"thread": 7, "frame": 0, "code": "1", "name": "abort"});
    for method in ["flan/eval", "flan/locals", "flan/invokeRestart"] {
        let error = rig.client.try_request(method, params.clone()).unwrap_err();
        assert_eq!(error["message"], "there is no thread 7");
    }
    let params = json!({"thread": 1, "name": "use-value", "index": 0, "args": ["1"]});
    assert!(
        rig.client
            .try_request("flan/invokeRestart", params)
            .is_err()
    );
    rig.restart("use-value", &["(+ index 1)"]);
    rig.program.await_line("did 10");
}

#[test]
fn flan_eval_takes_a_thread() {
    let (rig, _) = failed_under_the_server(WORKER);
    let pid = rig.program.pid().to_string();
    let eval = |arguments: &[&str]| rig.folder.flan(&[&["eval", &pid], arguments].concat());
    assert_eq!(stdout(eval(&["index", "--frame", "0"])), "9\n");
    assert_eq!(stdout(eval(&["lives", "--thread", "1"])), "3\n");
    assert_eq!(
        stdout(eval(&["job", "--thread", "2", "--frame", "1"])),
        "9\n"
    );
    let refused = eval(&["1", "--thread", "7"]);
    assert_eq!(refused.stderr, b"error: there is no thread 7\n");
}

#[test]
fn a_code_action_takes_the_workers_restart() {
    let (mut rig, stop) = failed_under_the_server(WORKER);
    let path = rig.folder.path("main.flan");
    rig.client.open(&path, WORKER);
    rig.client
        .wait_until("textDocument/publishDiagnostics", |params| {
            params
                .to_string()
                .contains("stopped here in thread 2 (work)")
        });
    let params = json!({
        "textDocument": {"uri": uri(&path)},
        "range": stop["location"]["range"],
        "context": {"diagnostics": []},
    });
    let actions = rig.client.request("textDocument/codeAction", params);
    let is_wanted = |action: &&Value| action["title"].to_string().contains("leave-thread");
    let action = actions.as_array().unwrap().iter().find(is_wanted).unwrap();
    assert_eq!(action["command"]["arguments"][0]["thread"], 2);
    rig.client
        .request("workspace/executeCommand", action["command"].clone());
    rig.client.wait("flan/didResume");
}

#[test]
fn a_retry_leaves_a_function_stale_while_another_thread_is_in_it() {
    // Main is inside `cell` for good before the worker starts.
    let source = WORKER.replace("(thread/spawn work)", "(cell -1)").replace(
        "(at cells index)",
        "(when (< index 0) (thread/spawn work) (time/sleep 1000000)) (at cells index)",
    );
    let (mut rig, _) = failed_under_the_server(&source);
    let report = rig.install(&[("(at cells index)", "(at cells (% index 4))")]);
    assert_eq!(report["stale"], json!(["cell"]));
    rig.client
        .request("flan/invokeRestart", json!({"name": "retry-call"}));
    assert_eq!(rig.client.wait("flan/didResume")["stale"], json!(["cell"]));
    rig.program.await_line("did 11");
}

#[test]
fn resuming_one_failed_thread_shows_the_next() {
    // The barrier has both fail at about the same time.
    let source = r#"(import thread "core:thread")
(extern barrier-init "pthread_barrier_init" [barrier (Ptr i64) attributes (Ptr u8) count u32] i32)
(extern barrier-wait "pthread_barrier_wait" [barrier (Ptr i64)] i32)
(defvar barrier [4 i64])
(defvar cells [4 i64])
(defn low [] i64 (at cells (- (barrier-wait (addr (at barrier 0))) 5)))
(defn high [] i64 (at cells (+ (barrier-wait (addr (at barrier 0))) 9)))
(defn main [] Unit
  (barrier-init (addr (at barrier 0)) nil 2)
  (let [first (thread/spawn low)
        second (thread/spawn high)]
    (println "joined" (thread/join first) (thread/join second))))
"#;
    let mut rig = Rig::start(folder(source), &[]);
    let mut names = Vec::new();
    for _ in 0..2 {
        let stop = rig.client.wait("flan/didStop");
        names.push(stop["frames"][0]["name"].as_str().unwrap().to_string());
        rig.restart("leave-thread", &[]);
    }
    names.sort();
    assert_eq!(names, ["high", "low"]);
    rig.program.await_line("joined 0 0");
}
