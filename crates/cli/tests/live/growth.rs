//! A day's work in one process: a game grows without a restart, and nothing else grows.

use flan_harness::{Rig, resident_bytes};
use serde_json::json;

use crate::{idle, running};

const EMPTY_LOOP: &str = r#"(import time "core:time")
#_types
#_globals
#_functions
(defn main [] Unit
  (let [frames 0]
    (while true
      (inc frames)
      #_frame
      (time/sleep 1))))
"#;

/// Each save is a list of replacements.
const SAVES: [&[(&str, &str)]; 30] = [
    &[
        ("#_globals", "(defvar ticks i64)\n#_globals"),
        ("#_frame", "(inc ticks)\n#_frame"),
    ],
    &[
        ("#_types", "(defstruct Player [x f32 y f32])\n#_types"),
        (
            "#_globals",
            "(defvar player Player (Player 5 5))\n#_globals",
        ),
    ],
    &[
        (
            "#_functions",
            "(defn move [] Unit (update (.x player) + 0.5))\n#_functions",
        ),
        ("#_frame", "(move)\n#_frame"),
    ],
    &[
        ("[x f32 y f32])", "[x f32 y f32 lives i32] {:lives 3})"),
        ("(Player 5 5)", "(Player {:x 5 :y 5})"),
    ],
    &[
        ("#_globals", "(defconst speed 0.75)\n#_globals"),
        ("+ 0.5)", "+ speed)"),
    ],
    &[("(defconst speed 0.75)", "(defconst speed 0.25)")],
    &[
        ("move []", "move [dt f32]"),
        ("+ speed)", "+ (* dt speed))"),
        ("(move)", "(move 1.0)"),
    ],
    &[
        ("#_types", "(defstruct Enemy [x f32 hp i32])\n#_types"),
        ("#_globals", "(defvar enemies (Vec Enemy))\n#_globals"),
    ],
    &[
        (
            "#_functions",
            "(defn spawn [] Unit (when (< (len enemies) 3) (push enemies (Enemy {:x 90 :hp 10}))))\n#_functions",
        ),
        ("#_frame", "(spawn)\n#_frame"),
    ],
    &[
        (
            "#_functions",
            "(defn chase [e (Ptr Enemy)] Unit (update (.x e) - 0.1))\n#_functions",
        ),
        ("#_frame", "(for-ptr [e enemies] (chase e))\n#_frame"),
    ],
    &[
        ("#_types", "(defenum Kind [bat rat])\n#_types"),
        ("[x f32 hp i32]", "[kind Kind x f32 hp i32]"),
    ],
    &[("[bat rat]", "[slime bat rat]")],
    &[(
        "- 0.1)",
        "- (match (.kind e) :slime 0.05 :bat 0.2 :rat 0.1))",
    )],
    &[("hp i32]", "hp i64]")],
    &[("#_globals", "(defvar score i32 100)\n#_globals")],
    &[("score i32", "score i64")],
    &[
        ("#_globals", "(defvar kills (Map Kind i32))\n#_globals"),
        ("#_frame", "(put kills :bat 4)\n#_frame"),
    ],
    &[
        ("[slime bat rat]", "[ghost slime rat bat]"),
        (":slime 0.05", ":ghost 0.3 :slime 0.05"),
    ],
    &[
        ("(import time", "(import mem \"core:mem\")\n(import time"),
        (
            "#_globals",
            "(defvar boss (Ptr Enemy) (mem/new (Enemy {:hp 500})))\n#_globals",
        ),
    ],
    &[("hp i64])", "hp i64 shield u8] {:shield 2})")],
    &[
        (
            "#_types",
            "(defunion State [Menu (Playing [level i32])])\n#_types",
        ),
        (
            "#_globals",
            "(defvar state State (State.Playing 2))\n#_globals",
        ),
    ],
    &[
        (
            "[Menu (Playing [level i32])]",
            "[Menu Paused (Playing [level i32 bonus f64])]",
        ),
        ("Playing 2)", "Playing 2 0.0)"),
    ],
    &[
        (
            "#_functions",
            "(defmacro every [n & body] `(when (= 0 (% ticks ~n)) ~@body))\n#_functions",
        ),
        ("(spawn)", "(every 2 (spawn))"),
    ],
    &[("(= 0 (% ticks", "(= 1 (% ticks")],
    &[("#_globals", "(defvar tiles [4 u8] [1 2 3 4])\n#_globals")],
    &[("[4 u8] [1 2 3 4]", "[6 u8] [0 0 0 0 0 0]")],
    &[
        ("[x f32 y f32 lives", "[x f32 lives"),
        (":x 5 :y 5", ":x 5"),
    ],
    &[("lives i32] {:lives 3}", "hearts i32] {:hearts 9}")],
    &[("chase", "pursue")],
    &[("#_frame", "(println \"unbroken\" (>= frames ticks 30))")],
];

#[test]
fn a_game_grows_from_an_empty_loop_with_every_save_installed() {
    let mut rig = running(EMPTY_LOOP);
    for changes in SAVES {
        let mut report = rig.edit_all(changes);
        if !report["question"].is_null() {
            rig.client.request("flan/answer", json!({"rename": true}));
            report = rig.report();
        }
        assert_eq!(report["status"], "installed", "{changes:?}: {report}");
        let ticks = rig.eval("ticks");
        rig.await_value(&format!("(> ticks (+ {ticks} 4))"), "true");
    }
    assert_eq!(rig.program.line(), "unbroken true");
    let kept = [
        ("(.hearts player)", "3"),
        ("(len enemies)", "3"),
        ("(.kind (at enemies 2))", "Kind.bat"),
        ("(get kills :bat)", "(Some 4)"),
        (
            "(deref boss)",
            "(Enemy {:kind Kind.ghost :x 0.0 :hp 500 :shield 2})",
        ),
        ("(match state (Playing level _) level _ 0)", "2"),
        ("tiles", "[1 2 3 4 0 0]"),
        ("score", "100"),
    ];
    for (code, value) in &kept {
        assert_eq!(rig.eval(code), *value, "{code}");
    }
}

/// The program's mappings, descriptors and memory, and the server's memory.
fn footprint(rig: &Rig) -> [u64; 4] {
    let pid = rig.program.pid();
    let mappings = std::fs::read_to_string(format!("/proc/{pid}/maps"))
        .unwrap()
        .lines()
        .count() as u64;
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd"))
        .unwrap()
        .count() as u64;
    [
        mappings,
        descriptors,
        resident_bytes(pid),
        rig.client.memory(),
    ]
}

#[test]
fn ten_thousand_saves_and_evaluations_leave_nothing_behind() {
    let mut rig = idle("(defn answer [] i64 0)");
    let work = |rig: &mut Rig, numbers: std::ops::Range<u32>| {
        for number in numbers {
            rig.install(&[(&format!("i64 {number})"), &format!("i64 {})", number + 1))]);
            assert_eq!(rig.eval(&format!("(- (answer) {number})")), "1");
            rig.client.unread.clear();
        }
        footprint(rig)
    };
    let before = work(&mut rig, 0..1000);
    let after = work(&mut rig, 1000..11_000);
    // The slack is for what is being unloaded at that moment, and for the allocators' own pages.
    let slack = [20, 5, 1 << 20, 8 << 20];
    assert!(
        (0..4).all(|at| after[at] <= before[at] + slack[at]),
        "{before:?} became {after:?}"
    );
}
