//! Closures, operators, arrays by enum and reflection, across saves.

use crate::{assert_mentions, idle, names, running};

const TIMERS: &str = "
    (defstruct Spot [x i32 y i32])
    (defvar timers (Vec (Fn [] i64)))
    (defn after [spot Spot bonus i64] Unit
      (push timers (fn [] i64 (+ (i64 (.y spot)) bonus))))";

#[test]
fn a_stored_fn_keeps_its_copies_through_edits() {
    let mut rig = idle(TIMERS);
    rig.eval("(after (Spot 1 2) 10) (after (Spot 3 4) 20)");
    let both = "[((at timers 0)) ((at timers 1))]";
    // The order in which the body uses them is not what lays them out.
    let report = rig.install(&[("(+ (i64 (.y spot)) bonus)", "(- bonus (i64 (.y spot)))")]);
    assert!(names(&report["stale"]).is_empty());
    assert_eq!(rig.eval(both), "[8 16]");
    let report = rig.install(&[("(- bonus (i64 (.y spot)))", "(- 100 (i64 (.y spot)))")]);
    assert!(names(&report["stale"]).is_empty());
    assert_eq!(rig.eval(both), "[98 96]");
}

#[test]
fn copies_migrate_as_fields_do() {
    let mut rig = idle(TIMERS);
    rig.eval("(after (Spot 1 2) 10)");
    let report = rig.install(&[("[x i32 y i32]", "[z f64 y i64 x i32]")]);
    assert!(names(&report["stale"]).is_empty());
    assert_eq!(rig.eval("((at timers 0))"), "12");
    rig.install(&[("(.y spot)", "(.x spot)")]);
    assert_eq!(rig.eval("((at timers 0))"), "11");
}

#[test]
fn a_copy_that_does_not_convert_refuses_the_save() {
    let mut rig = idle(TIMERS);
    rig.eval("(after (Spot 1 300) 10)");
    assert_mentions(&rig.refuse(&[("y i32", "y u8")]), &["timers", "300"]);
    assert_eq!(rig.eval("((at timers 0))"), "310");
}

#[test]
fn a_copied_pointer_follows_what_it_points_to() {
    let mut rig = idle(
        r#"(import mem "core:mem") (defstruct Enemy [hp i64]) (defvar read (Fn [] i64))
           (defn aim [e (Ptr Enemy)] Unit (set read (fn [] i64 (.hp e))))"#,
    );
    rig.eval("(aim (mem/new (Enemy 7)))");
    rig.install(&[("[hp i64]", "[name string armour i64 hp i64]")]);
    assert_eq!(rig.eval("(read)"), "7");
}

#[test]
fn a_fn_that_needs_a_new_copy_leaves_the_stored_ones_stale() {
    let mut rig = idle(
        "(defvar timers (Vec (Fn [] i64)))
         (defn after [a i64 b i64] Unit (push timers (fn [] i64 (* a 2))))",
    );
    rig.eval("(after 3 4)");
    let report = rig.install(&[("(* a 2)", "(* a b)")]);
    assert_eq!(names(&report["stale"]).len(), 1);
    rig.eval("(after 3 4)");
    assert_eq!(rig.eval("[((at timers 0)) ((at timers 1))]"), "[6 12]");
    // Once that is undone, they follow edits again.
    rig.install(&[("(* a b)", "(* a 2)")]);
    rig.install(&[("(* a 2)", "(* a 5)")]);
    assert_eq!(rig.eval("((at timers 0))"), "15");
}

#[test]
fn the_copies_of_a_stale_fn_migrate_too() {
    let mut rig = idle(
        "(defstruct Spot [x i32 y i32]) (defvar f (Fn [] i32))
         (defn after [spot Spot bonus i32] Unit (set f (fn [] i32 (+ 1 (.y spot)))))",
    );
    rig.eval("(after (Spot 1 2) 10)");
    rig.install(&[("(+ 1 (", "(+ bonus (")]);
    rig.install(&[("[x i32 y i32]", "[z i64 y i32 x i32]")]);
    rig.install(&[("(+ bonus (", "(+ 1 (")]);
    assert_eq!(rig.eval("(f)"), "3");
}

#[test]
fn a_fn_from_the_prompt_keeps_its_copies() {
    let mut rig = idle("(defstruct Spot [x i64 y i64]) (defvar f (Fn [] i64))");
    rig.eval("(let [spot (Spot {:y 2})] (set f (fn [] i64 (.y spot))))");
    rig.install(&[("[x i64 y i64]", "[y i64 z i64 x i64]")]);
    assert_eq!(rig.eval("(f)"), "2");
}

#[test]
fn a_frame_loop_carries_fns_and_lends_its_locals() {
    let mut rig = running(
        r#"(import agent "core:agent") (defvar out i64) (defstruct Spot [x i64])
           (defn twice [f (Closure [] Unit)] Unit (f) (f))
           (defn main [] Unit
             (let [spot (Spot 5) read (fn [] i64 (.x spot)) total 0]
               (while true
                 (set total 0)
                 (twice (fn [] Unit (update total + (read))))
                 (set out total)
                 (agent/wait 5))))"#,
    );
    rig.await_value("out", "10");
    rig.install(&[("total + (read)", "total + (read) 1")]);
    rig.await_value("out", "12");
    rig.install(&[
        ("[x i64]", "[w i64 x i64]"),
        ("(Spot 5)", "(Spot 0 5)"),
        ("(read) 1", "(read) 2"),
    ]);
    rig.await_value("out", "14");
}

#[test]
fn an_operator_is_saved_as_a_function_is() {
    let mut rig = idle(
        "(defstruct V [x f32]) (defvar v V (V 3)) (defvar sum (Fn [V V] V) +)
         (defop + [a V b V] V (V (+ (.x a) (.x b))))
         (defn twice [] f32 (.x (+ v v)))",
    );
    rig.install(&[("(.x a) (.x b)", "(.x a) (.x b) 1")]);
    assert_eq!(rig.eval("[(twice) (.x (sum v v))]"), "[7.0 7.0]");
    rig.install(&[(
        "(defn twice",
        "(defop * [a V k f32] V (V (* (.x a) k))) (defn twice",
    )]);
    assert_eq!(rig.eval("(.x (* v 2))"), "6.0");
}

#[test]
fn an_array_by_enum_follows_its_members() {
    let mut rig = idle(
        "(defenum Kind [bat ogre slime]) (defstruct Score [kills [Kind i32]])
         (defvar score Score (Score [1 2 3])) (defvar grids (Vec [Kind [Kind i32]]))",
    );
    rig.eval("(push grids [[1 2 3] [4 5 6] [7 8 9]])");
    rig.install(&[
        ("[bat ogre slime]", "[slime ghost bat ogre]"),
        ("(Score [1 2 3])", "(Score {})"),
    ]);
    assert_eq!(rig.eval("(.kills score)"), "[3 0 1 2]");
    assert_eq!(rig.eval("(at grids 0 :ogre)"), "[6 0 4 5]");
    // An array of so many elements becomes one, with its values.
    let mut rig = idle("(defenum Kind [bat ogre]) (defvar kills [(count-of Kind) i32])");
    rig.eval("(set kills [4 5])");
    rig.install(&[("(count-of Kind)", "Kind"), ("bat ogre", "ogre bat")]);
    assert_eq!(rig.eval("kills"), "[5 4]");
}

#[test]
fn reflection_sees_a_new_field() {
    let mut rig = idle(
        "(defstruct Stats [hp i64]) (defvar stats Stats (Stats {:hp 1}))
         (defn total [value $T] i64 (let [sum 0] (each-field [_ n value] (update sum + n)) sum))
         (defn strength [] i64 (total stats))",
    );
    rig.install(&[("[hp i64]", "[hp i64 mana i64] {:mana 5}")]);
    assert_eq!(rig.eval("(strength)"), "6");
}
