//! Which definition, local or `fn` is which after a save. The model tests have the many ways to move and rename.

use flan_harness::{Rig, position_of, uri};
use serde_json::json;

use crate::{IDLE, folder, idle, names, running};

/// Asks the server for a rename at the first `old` in the buffer's text.
fn ask_rename(rig: &mut Rig, text: &str, old: &str, new: &str) {
    let document = json!({"uri": uri(&rig.folder.path("main.flan"))});
    let position = position_of(text, text.find(old).unwrap());
    let params = json!({"textDocument": document, "position": position, "newName": new});
    rig.client.request("textDocument/rename", params);
}

fn open(rig: &mut Rig) -> String {
    let text = rig.folder.read("main.flan");
    rig.client.open(&rig.folder.path("main.flan"), &text);
    text
}

/// Renames in the buffer, and gives its new text.
fn rename(rig: &mut Rig, text: &str, old: &str, new: &str) -> String {
    ask_rename(rig, text, old, new);
    let text = text.replace(old, new);
    rig.client.change(&rig.folder.path("main.flan"), &text);
    text
}

const SWAP: [(&str, &str); 3] = [("aa", "tt"), ("bb", "aa"), ("tt", "bb")];

#[test]
fn a_rename_that_the_editor_never_made_passes_nothing() {
    let mut rig = idle("(defstruct P [hp i64]) (defvar p P (P {:hp 77}))");
    let text = open(&mut rig);
    ask_rename(&mut rig, &text, "hp", "gold");
    let text = text.replace("hp i64", "hp i64 gold i64");
    rig.client.change(&rig.folder.path("main.flan"), &text);
    // An answer comes only after the edit has been taken in.
    let document = json!({"uri": uri(&rig.folder.path("main.flan"))});
    rig.client.request(
        "textDocument/documentSymbol",
        json!({"textDocument": document}),
    );
    assert_eq!(rig.save("main.flan", &text)["status"], "installed");
    assert_eq!(rig.eval("p"), "(P {:hp 77 :gold 0})");
}

#[test]
fn fns_follow_edits_after_their_fields_have_swapped_names() {
    let mut rig = idle(
        r#"(defstruct S [aa (Fn [] string) bb (Fn [] string)])
           (defvar s S (S {:aa (fn [] string "hit 1") :bb (fn [] string "die 1")}))"#,
    );
    let mut text = open(&mut rig);
    for (old, new) in SWAP {
        text = rename(&mut rig, &text, old, new);
        assert_eq!(rig.save("main.flan", &text)["status"], "installed");
    }
    let report = rig.install(&[(" 1\"", " 2\"")]);
    assert!(names(&report["stale"]).is_empty());
    assert_eq!(rig.eval("[((.bb s)) ((.aa s))]"), r#"["hit 2" "die 2"]"#);
}

#[test]
fn a_fn_follows_while_the_numbers_beside_it_are_tuned() {
    let mut rig = idle(
        "(defstruct E [hp i64 think (Fn [] i64)]) (defvar e E (E {:hp 10 :think (fn [] i64 55)}))",
    );
    rig.install(&[(":hp 10", ":hp 20"), ("55", "66")]);
    assert_eq!(rig.eval("((.think e))"), "66");
}

#[test]
fn the_locals_of_a_frame_loop_follow_renames() {
    let mut rig = running(
        r#"(import agent "core:agent") (defvar out [2 i64])
           (defn main [] Unit (let [aa 100 bb 3] (while true (set out [aa bb]) (agent/wait 5))))"#,
    );
    let mut text = open(&mut rig);
    for (old, new) in SWAP {
        text = rename(&mut rig, &text, old, new);
    }
    rig.save("main.flan", &text.replace("[bb aa]", "[bb (+ aa 1)]"));
    rig.await_value("out", "[100 4]");
    // By hand, the code being the same is what shows it.
    let report = rig.install(&[("bb", "lives")]);
    assert!(names(&report["stale"]).is_empty());
    rig.install(&[("aa 1", "aa 2")]);
    rig.await_value("out", "[100 5]");
}

#[test]
fn a_deleted_global_is_still_known_after_its_type_has_moved() {
    let main = format!("(import a \"a.flan\"){IDLE}");
    let types = "(defstruct State [hp i64])";
    let both = format!("{types} (defvar state State)");
    let mut rig = Rig::start(folder(&[("main.flan", &main), ("a.flan", &both)]), &[]);
    rig.eval("(set (.hp a/state) 99)");
    assert_eq!(rig.save("a.flan", types)["status"], "installed");
    std::fs::rename(rig.folder.path("a.flan"), rig.folder.path("b.flan")).unwrap();
    rig.edit("a.flan", "b.flan");
    let report = rig.edit("(import agent", "(defvar state a/State) (import agent");
    assert!(report["question"].is_object(), "{report}");
}

#[test]
fn the_same_words_for_another_type_are_no_move() {
    let main = format!("(import a \"a.flan\") (defstruct P [hp i64]) (defvar score P){IDLE}");
    let files = [("main.flan", &*main), ("a.flan", "(defstruct P [x f32])")];
    let mut rig = Rig::start(folder(&files), &[]);
    rig.eval("(set (.hp score) 99)");
    rig.folder
        .write("a.flan", "(defstruct P [x f32]) (defvar score P)");
    let report = rig.edit("(defvar score P)", "(defvar score P (P 1))");
    assert!(report["question"].is_null(), "{report}");
    assert_eq!(rig.eval("(.hp score)"), "99");
}

#[test]
fn a_file_whose_path_another_takes_is_a_question() {
    let main = format!("(import player \"a.flan\"){IDLE}");
    let files = [("main.flan", &*main), ("a.flan", "(defvar hp i64 100)")];
    let mut rig = Rig::start(folder(&files), &[]);
    rig.eval("(set player/hp 99)");
    rig.folder.write("player.flan", "(defvar hp i64 100)");
    rig.folder.write("a.flan", "(defvar hp i64 5)");
    let report = rig.edit("\"a.flan\")", "\"player.flan\") (import enemy \"a.flan\")");
    assert_eq!(report["question"]["to"], "hp (player.flan)");
    rig.client.request("flan/answer", json!({"rename": true}));
    assert_eq!(rig.eval("[player/hp enemy/hp]"), "[99 5]");
}
