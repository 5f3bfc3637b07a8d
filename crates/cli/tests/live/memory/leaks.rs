//! `flan/heap`, and the warning on a line that leaks each frame.

use flan_harness::Rig;
use serde_json::{Value, json};

use super::{line_at, line_of};
use crate::{assert_mentions, idle, running};

/// The rows of one line, as `type blocks bytes leaked`.
fn rows_at(rig: &mut Rig, line: u64) -> Vec<String> {
    let rows = rig.client.request("flan/heap", json!({}));
    let is_there = |row: &&Value| {
        row["site"]
            .as_str()
            .unwrap()
            .starts_with(&format!("main.flan:{line}:"))
    };
    let show = |row: &Value| {
        assert_eq!(line_at(&row["location"]), line);
        format!(
            "{} {} {} {}",
            row["type"].as_str().unwrap(),
            row["blocks"],
            row["bytes"],
            row["leakedBytes"]
        )
    };
    rows.as_array()
        .unwrap()
        .iter()
        .filter(is_there)
        .map(show)
        .collect()
}

#[test]
fn only_what_is_out_of_reach_has_leaked() {
    let source = r#"(import mem "core:mem") (import strings "core:strings") (import thread "core:thread")
(extern c-keep "labs" [cell (Ptr i32)] i64)
(defstruct Node [next (Ptr Node) name string])
(defvar list (Ptr Node)) (defvar stack (Vec (Ptr i64))) (defvar names (Map string i64)) (defvar inner (Ptr i16))
(defvar level mem/Arena) (defvar action (Fn [] f64)) (defvar opaque (Ptr u8)) (defvar mail (thread/Channel (Ptr u16)))
(defn link-up [] (Ptr Node)
  (mem/new (Node list ; linked
    (strings/clone "abc")))) ; named
(defn build [] Unit
  (dotimes [_ 3] (set list (link-up)))
  (let [ring (link-up)] (set (.next ring) ring))
  (dotimes [i 4]
    (push stack
      (mem/new i))) ; stacked
  (pop stack)
  (put names
    (strings/clone "key") 1) ; key
  (set inner (addr (at (mem/new-slice 10 (i16 0)) 7))) ; inner
  (mem/new-in level (u32 1)) ; level
  (let [lost (zeroed mem/Arena)] (mem/new-in lost (u32 1))) ; lost
  (let [cell (mem/new 1.5)] (set action (fn [] f64 (deref cell)))) ; copied
  (set opaque (cast (Ptr u8) (mem/new (Some ; cast
    (mem/new true))))) ; behind
  (c-keep (mem/new (i32 1))) ; lent
  (thread/send mail
    (mem/new (u16 1))) ; sent
  (let [_ (format "{}" 12345)])) ; temporary"#;
    let mut rig = idle(source);
    rig.eval("(build)");
    let check = |rig: &mut Rig, mark: &str, wanted: &str| {
        assert_eq!(rows_at(rig, line_of(source, mark)), [wanted], "{mark}");
    };
    for (mark, wanted) in [
        ("; linked", "Node 4 96 24"),
        ("; named", "u8 4 12 3"),
        ("; stacked", "i64 4 32 8"),
        ("; key", "u8 1 3 0"),
        ("; inner", "i16 1 20 0"),
        ("; level", "u32 1 4 0"),
        ("; lost", "u32 1 4 4"),
        ("; copied", "f64 1 8 0"),
        ("; behind", "bool 1 1 0"),
        ("; lent", "i32 1 4 0"),
        ("; sent", "u16 1 2 0"),
        ("; temporary", "u8 1 5 0"),
    ] {
        check(&mut rig, mark, wanted);
    }
    // A migration leaves what is out of reach as it was.
    rig.install(&[
        ("name string])", "name string age i64])"),
        ("\"abc\")", "\"abc\") 0"),
    ]);
    check(&mut rig, "; linked", "Node 4 120 24");
    rig.eval("(set list nil)");
    check(&mut rig, "; linked", "Node 4 120 120");
}

/// Waits until there are this many diagnostics, and gives the first.
fn published(rig: &mut Rig, count: usize) -> Value {
    let has_count = |params: &Value| params["diagnostics"].as_array().unwrap().len() == count;
    let params = rig
        .client
        .wait_until("textDocument/publishDiagnostics", has_count);
    params["diagnostics"][0].clone()
}

const GAME: &str = r#"(import agent "core:agent") (import mem "core:mem")
(defvar world (Vec (Ptr i64))) (defvar frames i64)
(defn draw [] Unit
  (let [sorted (zeroed (Vec i64))]
    (resize sorted 20000) ; leaks
    (push world (mem/new frames))))
(defn main [] Unit
  (dotimes [i 100] (mem/new i))
  (let [own (zeroed (Vec (Ptr i64)))]
    (while true
      (inc frames)
      (push own (mem/new frames))
      (draw)
      (let [_ (format "{}" frames)])
      (agent/poll)
      (agent/wait 1))))
"#;

#[test]
fn a_line_that_leaks_each_frame_is_marked_until_it_is_mended() {
    let mut rig = running(GAME);
    let warning = published(&mut rig, 1);
    assert_eq!(
        (&warning["code"], line_at(&warning)),
        (&json!("leak"), line_of(GAME, "; leaks"))
    );
    assert_mentions(
        warning["message"].as_str().unwrap(),
        &["160000 bytes of `i64` each frame"],
    );
    // A client that comes later is told too.
    rig.client = rig.folder.server(rig.program.pid());
    assert_eq!(published(&mut rig, 1)["message"], warning["message"]);
    rig.install(&[("(resize sorted", "(defer (free sorted)) (resize sorted")]);
    published(&mut rig, 0);
}

#[test]
fn the_warning_goes_when_the_line_starts_to_keep_what_it_allocates() {
    let mut rig = running(
        r#"(import agent "core:agent") (import mem "core:mem")
(defvar world (Vec (Ptr i64))) (defvar is-keeping bool)
(defn main [] Unit
  (while true
    (let [cell (mem/new 1)] (when is-keeping (push world cell)))
    (agent/wait 1)))"#,
    );
    let range = published(&mut rig, 1)["range"].clone();
    assert_eq!(
        (&range["start"]["character"], &range["end"]["character"]),
        (&json!(15), &json!(26))
    );
    rig.eval("(set is-keeping true)");
    published(&mut rig, 0);
}
