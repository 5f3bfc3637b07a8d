//! Live values follow changes to their types.

use flan_harness::{Rig, position_of, uri};
use serde_json::json;

use crate::{IDLE, assert_mentions, folder, idle, names, running};

#[test]
fn fields_are_matched_by_name_wherever_values_are_kept() {
    let mut rig = idle(
        r#"(import mem "core:mem")
           (defstruct E [hp i32 name string old u8])
           (defvar one E) (defvar grid [2 [1 E]]) (defvar list (Vec E)) (defvar by-name (Map string E)) (defvar cell (Ptr E))
           (defvar arena mem/Arena) (defvar in-arena (Ptr E)) (defvar arena-list (Vec E)) (defvar maybe (Option E))
           (defn e [hp i32] E (E {:hp hp :name "n"}))"#,
    );
    rig.eval(
        "(set one (e 1)) (set (at grid 1 0) (e 2)) (push list (e 3)) (put by-name \"k\" (e 4)) (set cell (mem/new (e 5)))
         (set in-arena (mem/new-in arena (e 6))) (mem/use-arena arena-list arena) (push arena-list (e 7)) (set maybe (Some (e 8)))",
    );
    let report = rig.install(&[
        (
            "[hp i32 name string old u8])",
            "[name string speed f64 hp i64 tag string] {:speed 1.5 :tag \"t\"})",
        ),
        ("[hp i32] E", "[hp i64] E"),
    ]);
    assert_mentions(report["reason"].as_str().unwrap(), &["E.old"]);
    let all = "[one (at grid 1 0) (at list 0) (deref (entry by-name \"k\")) (deref cell) (deref in-arena) (at arena-list 0) (or-else maybe one)]";
    let expected: Vec<String> = (1..=8)
        .map(|hp| format!("(E {{:name \"n\" :speed 1.5 :hp {hp} :tag \"t\"}})"))
        .collect();
    assert_eq!(rig.eval(all), format!("[{}]", expected.join(" ")));
    rig.install(&[("speed f64 hp", "hp"), (":speed 1.5 ", "")]);
    rig.eval("(dotimes [i 100] (push list (e i)) (push arena-list (e i))) (mem/delete cell)");
    assert_eq!(
        rig.eval(
            "[(.hp (at list 0)) (.hp (at arena-list 0)) (.hp in-arena) (.hp (at arena-list 100))]"
        ),
        "[3 7 6 99]"
    );
    rig.eval("(free list) (free by-name) (mem/free-arena arena)");
}

#[test]
fn pointers_and_slices_to_elements_and_fields_are_redirected() {
    let mut rig = idle(
        r#"(import mem "core:mem")
           (defstruct E [id i32 text [3 u8] next (Ptr E)]) (defconst table [2 E] [(E {:id 8}) (E {:id 9})])
           (defvar list (Vec E)) (defvar fixed [3 E]) (defvar second (Ptr E)) (defvar id (Ptr i32)) (defvar tail [E])
           (defvar word string) (defvar ring (Ptr E)) (defvar dangling (Ptr E)) (defvar viewed [E]) (defvar inside (Ptr i32))"#,
    );
    rig.eval(
        "(dotimes [i 3] (push list (E (i32 i) [\\a \\b \\c] nil)) (set (.id (at fixed i)) (+ 10 (i32 i))))
         (set second (addr (at list 1))) (set id (addr (.id (at fixed 2)))) (set tail (slice fixed 1)) (set viewed (slice table 1))
         (set word (string (slice (.text (at list 2)) 1)))
         (set ring (mem/new (E {:id 20}))) (set (.next ring) (mem/new (E {:id 21 :next ring}))) (set inside (addr (.id (.next ring))))
         (set dangling (mem/new (E {:id 0}))) (mem/delete dangling)",
    );
    rig.install(&[("[id i32 text", "[pad [5 i64] id i32 text")]);
    rig.eval("(set (.id (at list 1)) 51) (set (.id (at fixed 2)) 52) (set (at (.text (at list 2)) 2) \\z) (set (.id (.next ring)) 53)");
    assert_eq!(
        rig.eval(
            "[(.id second) (deref id) (.id (at tail 1)) (.id (.next (.next ring))) (deref inside) (.id (at viewed 0))]"
        ),
        "[51 52 52 20 53 9]"
    );
    assert_eq!(rig.eval("word"), "\"bz\"");
    assert_eq!(rig.eval("(= (.next (.next ring)) ring)"), "true");
}

#[test]
fn cases_and_members_are_matched_by_name_and_maps_hashed_again() {
    let mut rig = idle(
        "(defenum Key [left right]) (defunion Shape [Empty (Circle [r f32]) Unused]) (defstruct Spot [x i32 key Key])
         (defvar shapes [2 Shape] [Shape.Empty (Shape.Circle {:r 2})]) (defvar seen (Map Spot i32))",
    );
    rig.eval("(dotimes [x (i32 50)] (put seen (Spot x :right) x))");
    rig.install(&[
        ("[left right]", "[up right down left]"),
        (
            "[Empty (Circle [r f32]) Unused]",
            "[(Circle [at i64 r f64]) (Line [n u8]) Empty]",
        ),
        ("[x i32 key", "[z i64 x i32 key"),
    ]);
    assert_eq!(rig.eval("shapes"), "[Shape.Empty (Shape.Circle 0 2.0)]");
    assert_eq!(
        rig.eval("[(get seen (Spot 0 37 :right)) (get seen (Spot 0 37 :left))]"),
        "[(Some 37) None]"
    );
}

#[test]
fn a_global_s_type_changes() {
    let mut rig = idle(
        "(defconst size 3) (defvar n i32 7) (defvar xs [size i32]) (defvar list (Vec u8)) (defn sum [] i64 (+ (i64 n) (len xs)))",
    );
    rig.eval("(dotimes [i 3] (set (at xs i) (i32 i)) (push list 200))");
    rig.install(&[
        ("n i32", "n f64"),
        ("size 3", "size 5"),
        ("(Vec u8)", "(Vec i64)"),
    ]);
    assert_eq!(
        rig.eval("(push list -1) (format \"{} {} {} {}\" n xs list (sum))"),
        "\"7.0 [0 1 2 0 0] [200 200 200 -1] 12\""
    );
    rig.install(&[("size 5", "size 2")]);
    assert_eq!(rig.eval("xs"), "[0 1]");
}

#[test]
fn the_locals_that_a_frame_loop_carries_are_migrated() {
    let mut rig = running(
        r#"(import time "core:time")
           (defstruct P [x i64])
           (defn show [p (Ptr P)] Unit (println (deref p)))
           (defn main [] Unit
             (let [p (P {:x 0}) all (zeroed (Vec P)) alias (addr p)]
               (defer (free all))
               (push all (P {:x -1}))
               (while true
                 (time/sleep 1)
                 (inc (.x p))
                 (print all "")
                 (show alias))))"#,
    );
    rig.program.await_line("[(P {:x -1})] (P {:x 5})");
    assert!(names(&rig.install(&[("[x i64])", "[y f32 x i64] {:y 0.5})")])["stale"]).is_empty());
    let line = rig
        .program
        .await_line("[(P {:y 0.5 :x -1})] (P {:y 0.5 :x ");
    assert!(
        line.rsplit(' ')
            .next()
            .unwrap()
            .trim_end_matches("})")
            .parse::<i64>()
            .unwrap()
            > 5,
        "{line}"
    );
}

#[test]
fn state_that_main_lends_to_the_loop_s_function_is_migrated() {
    let mut rig = running(
        r#"(import time "core:time")
           (defstruct Game [score i64])
           (defn play [game (Ptr Game)] Unit (while true (inc (.score game)) (println (deref game)) (time/sleep 1)))
           (defn main [] Unit (let [game (Game {:score 100})] (play (addr game))))"#,
    );
    rig.program.await_line("(Game {:score 103");
    rig.install(&[("[score i64]", "[lives i64 score i64]")]);
    assert!(
        !rig.program
            .await_line("(Game {:lives 0 :score ")
            .ends_with(" 1})")
    );
}

#[test]
fn what_is_viewed_past_a_vec_s_length_is_kept() {
    let mut rig =
        idle("(defstruct A [x i64]) (defvar v (Vec A)) (defvar s [A]) (defvar p (Ptr i64))");
    rig.eval("(dotimes [i 3] (push v (A (+ i 4)))) (set s (slice v 0 2)) (set p (addr (.x (at v 2)))) (clear v)");
    rig.install(&[("[x i64]", "[w i8 x i64]")]);
    assert_eq!(
        rig.eval("(format \"{} {}\" s (deref p))"),
        "\"[(A {:w 0 :x 4}) (A {:w 0 :x 5})] 6\""
    );
}

#[test]
fn a_million_element_list_does_not_overflow_the_stack() {
    let mut rig = idle(
        "(import mem \"core:mem\") (defstruct Node [n i64 next (Ptr Node)]) (defvar head (Ptr Node))",
    );
    rig.eval("(dotimes [i 1000000] (set head (mem/new (Node {:n i :next head}))))");
    rig.install(&[("[n i64 next", "[extra u8 n i64 next")]);
    assert_eq!(
        rig.eval("(let [node head sum 0] (while (!= node nil) (update sum + (.n node)) (set node (.next node))) sum)"),
        "499999500000"
    );
}

#[test]
fn a_rename_by_hand_is_a_question() {
    for (rename, expected) in [(true, "[5 6 7]"), (false, "[0 0 1]")] {
        let mut rig = idle(
            "(defstruct P [hp i64]) (defstruct Old [n i64]) (defvar p P) (defvar q Old) (defvar score i64 1)",
        );
        rig.eval("(set (.hp p) 5) (set (.n q) 6) (set score 7)");
        let report = rig.edit_all(&[("hp", "health"), ("Old", "New"), ("score", "points")]);
        assert_eq!(report["status"], "refused");
        assert_mentions(
            report["question"]["from"].as_str().unwrap(),
            &["P.hp", "Old", "score"],
        );
        assert_eq!(rig.eval("[(.hp p) (.n q) score]"), "[5 6 7]");
        rig.client.request("flan/answer", json!({"rename": rename}));
        assert_eq!(rig.report()["status"], "installed");
        assert_eq!(rig.eval("[(.health p) (.n q) points]"), expected);
    }
}

#[test]
fn a_rename_by_the_editor_keeps_its_values() {
    let mut rig = idle(
        "(defstruct Old [hp i64]) (defenum Key [left right]) (defvar all (Vec Old)) (defvar key Key)",
    );
    rig.eval("(push all (Old 5)) (set key :right)");
    let path = rig.folder.path("main.flan");
    rig.client.open(&path, &rig.folder.read("main.flan"));
    for (old, new) in [
        ("hp", "health"),
        ("Old", "New"),
        ("all", "everyone"),
        ("right", "east"),
    ] {
        let text = rig.folder.read("main.flan");
        let params = json!({"textDocument": {"uri": uri(&path)}, "position": position_of(&text, text.find(old).unwrap()), "newName": new});
        rig.client.request("textDocument/rename", params);
        rig.client.change(&path, &text.replace(old, new));
        rig.install(&[(old, new)]);
    }
    assert_eq!(
        rig.eval("(push everyone (New 6)) (format \"{} {}\" everyone key)"),
        "\"[(New {:health 5}) (New {:health 6})] Key.east\""
    );
}

#[test]
fn a_move_to_another_file_keeps_its_values_whichever_is_saved_first() {
    let moved = "(defstruct P [hp i64]) (defvar all (Vec P)) (defvar score i64 1)";
    for pastes_first in [true, false] {
        let main = format!(
            "(use \"other.flan\") {moved} (defn total [] i64 (+ score (.hp (at all 0)) (zero))){IDLE}"
        );
        let mut rig = Rig::start(
            folder(&[("main.flan", &main), ("other.flan", "(defn zero [] i64 0)")]),
            &[],
        );
        rig.eval("(push all (P 5)) (set score 70)");
        let mut saves = [
            ("other.flan", format!("(defn zero [] i64 0) {moved}")),
            ("main.flan", main.replace(moved, "")),
        ];
        if !pastes_first {
            saves.reverse();
        }
        assert_eq!(
            saves.map(|(name, text)| rig.save(name, &text))[1]["status"],
            "installed"
        );
        assert_eq!(rig.eval("(push all (P 6)) (total)"), "75");
    }
}

#[test]
fn a_global_that_returns_to_a_file_is_still_migrated() {
    let moved = "(defstruct P [hp i32]) (defvar p P)";
    let other = "(defn zero [] i32 0)";
    let main = format!("(use \"other.flan\") (defn hp [] i32 (+ (.hp p) (zero))){IDLE}");
    let files = |is_in_main: bool| {
        if is_in_main {
            [
                ("main.flan", format!("{main}{moved}")),
                ("other.flan", other.into()),
            ]
        } else {
            [
                ("main.flan", main.clone()),
                ("other.flan", format!("{other}{moved}")),
            ]
        }
    };
    let mut rig = Rig::start(
        folder(&[("main.flan", &main), ("other.flan", &files(false)[1].1)]),
        &[],
    );
    rig.eval("(set (.hp p) 5)");
    for (name, text) in [true, false].into_iter().flat_map(files) {
        rig.save(name, &text);
    }
    assert_eq!(
        rig.save(
            "other.flan",
            &rig.folder.edited("other.flan", "[hp", "[mp i64 hp")
        )["status"],
        "installed"
    );
    assert_eq!(rig.eval("p"), "(P {:mp 0 :hp 5})");
}

#[test]
fn a_stored_function_follows_a_change_to_its_type_or_is_trapped() {
    let mut rig = idle(
        "(defstruct P [x i64]) (defn step [n i64] i64 n) (defvar action (Fn [i64] i64) step)
         (defn gone [] i64 (.x (P {:x 3}))) (defvar held (Fn [] i64) gone)",
    );
    rig.install(&[
        ("[n i64] i64 n", "[n i64 m i64] i64 (+ n m)"),
        ("(Fn [i64] i64)", "(Fn [i64 i64] i64)"),
    ]);
    assert_eq!(rig.eval("(action 1 2)"), "3");
    rig.install(&[("(defn gone [] i64 (.x (P {:x 3})))", ""), (" gone)", ")")]);
    assert_eq!(rig.eval("(held)"), "3");
    assert_eq!(
        rig.install(&[("[x i64]", "[w i64 x i64]")])["stale"],
        json!(["gone"])
    );
    assert_mentions(
        &rig.try_eval(json!({"code": "(held)"})).unwrap_err(),
        &["StaleFunction", "gone"],
    );
}

#[test]
fn a_new_place_holds_a_member_of_an_enum_that_has_no_zero() {
    let mut rig = idle(
        "(defenum Key [[a 5] [b 9]]) (defenum Hand [left right]) (defstruct Pair [n i32 key Key])
         (defstruct Pad [id i32]) (defunion Input [(Press [id i32])])
         (defvar pads (Vec Pad)) (defvar input Input) (defvar row [1 Key]) (defvar held [Hand Pair])",
    );
    assert_eq!(rig.eval("row"), "[Key.a]");
    rig.eval("(push pads (Pad 1)) (set (at row 0) :b) (set (at held :left) (Pair 1 :b))");
    rig.install(&[
        ("Pad [id i32]", "Pad [id i32 key Key pairs [1 Pair]]"),
        ("Press [id i32]", "Press [key Key id i32]"),
        ("[1 Key])", "[3 Key]) (defvar added Pair)"),
        ("[left right]", "[both left right]"),
    ]);
    let blank = "(Pair {:n 0 :key Key.a})";
    let pads = format!("[(Pad {{:id 1 :key Key.a :pairs [{blank}]}})]");
    assert_eq!(rig.eval("pads"), pads);
    assert_eq!(rig.eval("input"), "(Input.Press Key.a 0)");
    assert_eq!(rig.eval("row"), "[Key.b Key.a Key.a]");
    assert_eq!(rig.eval("added"), blank);
    let held = format!("[{blank} (Pair {{:n 1 :key Key.b}}) {blank}]");
    assert_eq!(rig.eval("held"), held);
    rig.client.request("flan/reset", json!({"name": "row"}));
    rig.await_value("row", "[Key.a Key.a Key.a]");
    rig.eval("(set (.key added) :b)");
    rig.client.request("flan/rerun", json!({"reset": true}));
    rig.await_value("added", blank);
}

#[test]
fn a_constant_migrates_and_stays_read_only() {
    let mut rig = running(
        r#"(import agent "core:agent")
           (defenum Key [a b]) (defstruct E [id i32]) (defstruct Level [all [E] names (Map Key i32)])
           (defconst levels [1 Level] [(Level [(E {:id 8})] (let [m (zeroed (Map Key i32))] (put m :b 2) m))])
           (defvar viewed [Level]) (defvar go bool)
           (defn spoil [] Unit
             (set (.id (at (.all (at viewed 0)) 0)) 1))
           (defn main [] Unit (while true (agent/wait 1) (when go (spoil))))"#,
    );
    rig.eval("(set viewed levels)");
    rig.install(&[("E [id i32]", "E [pad i64 id i32]"), ("[a b]", "[c b a]")]);
    let all = "(.all (at viewed 0))";
    assert_eq!(rig.eval(all), "[(E {:pad 0 :id 8})]");
    assert_eq!(rig.eval("(get (.names (at viewed 0)) :b)"), "(Some 2)");
    rig.eval("(set go true)");
    let stop = rig.client.wait("flan/didStop");
    assert_mentions(
        stop["condition"].as_str().unwrap(),
        &["a constant was written"],
    );
    assert_eq!(stop["location"]["range"]["start"]["line"], 5);
    assert_eq!(rig.eval(all), "[(E {:pad 0 :id 8})]");
}
