//! The break loop.

use flan_harness::{Rig, Running, uri};
use serde_json::json;

use crate::{assert_mentions, folder, idle, names, running};

pub const GAME: &str = r#"(import time "core:time")
(defstruct Point [x i64 y i64])
(defvar frames i64)
(defvar cells [4 i64] [5 6 7 8])
(defn cell [index i64 origin Point] i64
  (let [shifted (+ index (.x origin))]
    (at cells shifted)))
(defn update-world [] Unit
  (defer (println "left" frames))
  (println "cell" (restart-case (cell (/ frames 10) (Point 0 1)) (use-value [n i64] "Use this instead." n))))
(defn main [] Unit
  (let [total 0]
    (while true
      (inc frames)
      (update-world)
      (inc total)
      (time/sleep 1))))
"#;

#[test]
fn an_error_is_mended_and_the_call_retried() {
    let mut rig = running(GAME);
    let stop = rig.client.wait("flan/didStop");
    assert_eq!(stop["condition"], "(IndexOutOfBounds {:index 4 :length 4})");
    assert_eq!(
        stop["location"]["range"]["start"],
        json!({"line": 6, "character": 4})
    );
    assert_eq!(names(&stop["frames"]), ["cell", "update-world", "main"]);
    assert_eq!(
        names(&stop["restarts"]),
        ["use-value", "retry-call", "skip-frame", "abort"]
    );
    assert_eq!(
        rig.locals(0),
        ["index=4", "origin=(Point {:x 0 :y 1})", "shifted=4"]
    );
    assert_eq!(rig.locals(2), ["total=39"]);
    assert_eq!(
        rig.try_eval(json!({"code": "(set total (* total 2)) (+ total frames)", "frame": 2}))
            .unwrap(),
        "118"
    );
    rig.install(&[("(at cells shifted)", "(at cells (% shifted 4))")]);
    rig.restart("retry-call", &[]);
    rig.program.await_line("left 39");
    assert_eq!(
        [rig.program.line(), rig.program.line()],
        ["cell 5", "left 40"]
    );
    rig.client.request("flan/pause", json!({}));
    let main = rig.client.wait("flan/didStop")["frames"]
        .as_array()
        .unwrap()
        .len()
        - 1;
    let ahead = rig
        .try_eval(json!({"code": "(- total frames)", "frame": main}))
        .unwrap();
    assert!(ahead == "38" || ahead == "39", "{ahead}");
}

#[test]
fn each_restart_goes_where_it_says() {
    let mut rig = running(GAME);
    rig.client.wait("flan/didStop");
    rig.program.await_line("left 39");
    let wrong = rig.client.try_request(
        "flan/invokeRestart",
        json!({"name": "use-value", "args": ["\"text\""]}),
    );
    assert_mentions(
        wrong.unwrap_err()["message"].as_str().unwrap(),
        &["expected `i64`"],
    );
    rig.restart("use-value", &["(+ index 100)"]);
    assert_eq!(
        [rig.program.line(), rig.program.line()],
        ["cell 104", "left 40"]
    );
    rig.client.wait("flan/didStop");
    rig.restart("skip-frame", &[]);
    assert_eq!(rig.program.line(), "left 41");
    rig.client.wait("flan/didStop");
    assert_eq!(rig.locals(2), ["total=40"]);
    rig.client.request(
        "flan/invokeRestart",
        json!({"name": "retry-call", "frame": 1}),
    );
    assert_eq!(rig.program.line(), "left 42");
    assert_eq!(
        names(&rig.client.wait("flan/didStop")["frames"]),
        ["cell", "update-world", "main"]
    );
    rig.restart("abort", &[]);
    rig.client.wait("flan/didPark");
    assert_eq!(rig.eval("frames"), "42");
}

#[test]
fn a_stop_outlives_its_client_and_is_a_diagnostic_with_actions() {
    let mut rig = running(GAME);
    rig.client.wait("flan/didStop");
    let Rig {
        client,
        program,
        folder,
    } = rig;
    drop(client);
    let mut rig = Rig::attach(folder, program);
    rig.client.wait("flan/didStop");
    let published = rig
        .client
        .wait_until("textDocument/publishDiagnostics", |params| {
            params["diagnostics"][0]["code"] == "stopped"
        });
    let diagnostic = &published["diagnostics"][0];
    let params = json!({"textDocument": {"uri": published["uri"]}, "range": diagnostic["range"], "context": {"diagnostics": [diagnostic]}});
    let actions = rig.client.request("textDocument/codeAction", params);
    let skip = actions
        .as_array()
        .unwrap()
        .iter()
        .find(|action| action["title"].as_str().unwrap().contains("skip-frame"))
        .unwrap();
    rig.client.request(
        "workspace/executeCommand",
        if skip["command"].is_object() {
            skip["command"].clone()
        } else {
            skip.clone()
        },
    );
    rig.client.wait("flan/didResume");
}

#[test]
fn with_nobody_attached_an_error_ends_the_program_as_in_a_release_build() {
    let folder = folder(&[("main.flan", GAME)]);
    let output = folder.flan(&["run", "main.flan", "--dev"]);
    assert_eq!(output.status.code(), Some(70));
    // Only a release build goes on to a backtrace.
    let release = folder.flan(&["run", "main.flan", "-O0"]).stderr;
    let first_line = release.split_inclusive(|&byte| byte == b'\n').next();
    assert_eq!(Some(&output.stderr[..]), first_line);
    assert_eq!(
        std::fs::read_dir(folder.path("flan")).unwrap().count(),
        0,
        "its socket is gone"
    );
}

#[test]
fn a_pause_reaches_a_runaway_loop_or_recursion() {
    for runaway in [
        "(while true)",
        "(dotimes [_ 0x7fffffffffffffff])",
        "(fib 90)",
    ] {
        let mut rig = running(&format!(
            "(import agent \"core:agent\") (defn fib [n i64] i64 (if (< n 2) n (+ (fib (- n 1)) (fib (- n 2)))))
             (defn spin [] Unit {runaway}) (defn main [] Unit (println \"spinning\") (agent/poll) (spin))"
        ));
        rig.program.await_line("spinning");
        for _ in 0..2 {
            std::thread::sleep(std::time::Duration::from_millis(150));
            rig.client.request("flan/pause", json!({}));
            assert!(names(&rig.client.wait("flan/didStop")["frames"]).ends_with(&["spin", "main"]));
            rig.restart("continue", &[]);
        }
    }
}

#[test]
fn a_stack_overflow_is_a_stop_like_any_other() {
    let mut rig = running(
        "(defvar deepest i64) (defn down [n i64] i64 (set deepest n) (+ 1 (down (+ n 1)))) (defn main [] Unit (println \"gave\" (down 0)))",
    );
    for _ in 0..2 {
        let stop = rig.client.wait("flan/didStop");
        assert_mentions(stop["condition"].as_str().unwrap(), &["StackOverflow"]);
        assert_eq!(rig.eval("(> deepest 100000)"), "true");
        rig.client.request("flan/rerun", json!({"reset": true}));
    }
    let main = rig.client.wait("flan/didStop")["frames"]
        .as_array()
        .unwrap()
        .len()
        - 1;
    rig.install(&[("(+ 1 (down (+ n 1)))", "7")]);
    rig.client.request(
        "flan/invokeRestart",
        json!({"name": "retry-call", "frame": main - 1}),
    );
    assert_eq!(rig.program.line(), "gave 7");
}

#[test]
fn a_fault_in_c_stops_with_the_globals_readable() {
    let mut rig = running(
        r#"(extern strlen "strlen" [text (Ptr u8)] u64) (defvar score i64)
           (defn crash [] Unit (strlen nil)) (defn main [] Unit (update score + 5) (crash) (println "fine" score))"#,
    );
    for expected in ["5", "10"] {
        let stop = rig.client.wait("flan/didStop");
        assert_eq!(
            (stop["reason"].as_str(), names(&stop["frames"])),
            (Some("fault"), vec!["crash", "main"])
        );
        assert_eq!(rig.eval("score"), expected);
        if expected == "10" {
            rig.install(&[("(strlen nil)", "()")]);
        }
        rig.client.request("flan/rerun", json!({}));
    }
    assert_eq!(rig.program.line(), "fine 15");
}

#[test]
fn no_restart_leaves_a_defer_or_crosses_c() {
    let mut rig = running(
        r#"(import agent "core:agent")
           (extern qsort "qsort" [base (Ptr i32) n u64 size u64 compare (CFn [(Ptr i32) (Ptr i32)] i32)] Unit)
           (defn order [a (Ptr i32) b (Ptr i32)] i32 (agent/breakpoint) 0)
           (defn tidy [] Unit (defer (agent/breakpoint)))
           (defn main [] Unit (while true (let [xs (the [2 i32] [1 2])] (restart-case (tidy) (outer [] ())) (qsort (addr (at xs 0)) 2 4 order))))"#,
    );
    assert_eq!(
        names(&rig.client.wait("flan/didStop")["restarts"]),
        ["continue"]
    );
    rig.restart("continue", &[]);
    let stop = rig.client.wait("flan/didStop");
    assert_eq!(
        (names(&stop["restarts"]), names(&stop["frames"])),
        (
            vec!["continue", "retry-call", "leave-callback"],
            vec!["order", "main"]
        )
    );
    assert!(
        rig.client
            .try_request(
                "flan/invokeRestart",
                json!({"name": "retry-call", "frame": 1})
            )
            .is_err()
    );
}

#[test]
fn a_new_global_s_error_stops_and_can_be_retried() {
    let mut rig = crate::idle("(defn share [n i64] i64 (/ 12 n)) #_more");
    rig.install(&[("#_more", "(defvar part i64 (share 0))")]);
    assert_eq!(
        names(&rig.client.wait("flan/didStop")["frames"])[..2],
        ["share", "part"]
    );
    rig.install(&[("(/ 12 n)", "(/ 12 (+ n 1))")]);
    rig.restart("retry-call", &[]);
    assert_eq!(rig.eval("part"), "12");
}

#[test]
fn a_breakpoint_is_set_in_a_running_program() {
    let folder = folder(&[("main.flan", &GAME.replace("(/ frames 10)", "1"))]);
    let program = Running::start(&mut folder.command(folder.build(&["--dev"])));
    let mut rig = Rig::attach(folder, program);
    let main = uri(&rig.folder.path("main.flan"));
    assert_eq!(
        rig.client.request(
            "flan/setBreakpoints",
            json!({"uri": main, "lines": [1, 6, 15]})
        ),
        json!({"lines": [null, 6, 15]})
    );
    let mut lines = [0, 1].map(|_| {
        let line = rig.client.wait("flan/didStop")["location"]["range"]["start"]["line"].as_u64();
        rig.restart("continue", &[]);
        line
    });
    lines.sort();
    assert_eq!(lines, [Some(6), Some(15)]);
}

#[test]
fn leaving_one_initialiser_skips_no_other_and_mending_it_runs_it() {
    let mut rig = idle("(defvar zero i64) #_more");
    rig.eval("zero");
    rig.install(&[("#_more", "(defvar a i64 (/ 7 zero)) (defvar score i64 500)")]);
    rig.client.wait("flan/didStop");
    rig.restart("skip-frame", &[]);
    assert_eq!(rig.eval("(inc score) [a score]"), "[0 501]");
    assert_eq!(rig.install(&[("(/ 7 zero)", "7")])["kept"], json!([]));
    assert_eq!(rig.eval("[a score]"), "[7 501]");
}
