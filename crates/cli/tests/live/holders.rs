//! Values in places that are easy to overlook. The model tests have many more.

use crate::{assert_mentions, idle, running};

#[test]
fn a_table_in_a_local_follows_its_enum_wherever_it_came_from() {
    let mut rig = running(
        r#"(import agent "core:agent") (import mem "core:mem")
           (defenum K [a b c]) (defstruct S [t [(count-of K) i64]])
           (defvar s S (S [1 2 3])) (defvar g [(count-of K) i64] [1 2 3]) (defvar is-asked bool)
           (defn main [] Unit
             (let [own (zeroed [(count-of K) i64]) copy (.t s) cell (mem/new g) maybe (Some copy)
                   rows (zeroed (Vec [(count-of K) i64])) plain [(at g 0) 2 3]]
               (set (at own 0) 7)
               (push rows g)
               (println "ready")
               (while true
                 (when is-asked (set is-asked false) (println own copy (deref cell) maybe rows plain))
                 (agent/wait 1000))))"#,
    );
    rig.program.await_line("ready");
    rig.install(&[("[a b c]", "[c b a]")]);
    rig.eval("(set is-asked true)");
    assert_eq!(
        rig.program.line(),
        "[0 0 7] [3 2 1] [3 2 1] (Some [3 2 1]) [[3 2 1]] [1 2 3]"
    );
}

#[test]
fn a_slice_of_part_of_a_table_holds_its_order() {
    let mut rig =
        idle("(defenum K [a b c]) (defvar t [(count-of K) i64]) (defvar part [i64] (slice t 0 2))");
    let reason = rig.refuse(&[("[a b c]", "[c b a]")]);
    assert_mentions(&reason, &["side by side", "`part`"]);
}

#[test]
fn initialisers_keep_their_order_when_a_save_comes_between_them() {
    let mut rig = running(
        r#"(import agent "core:agent") (defvar is-free bool)
           (defn load [] i64 (println "loading") (while (not is-free) (agent/wait 1000)) 3)
           (defvar g i64 (load)) (defvar h i64 (+ g 1)) ;NEW
           (defn main [] Unit (println g h))"#,
    );
    rig.program.await_line("loading");
    rig.install(&[(";NEW", "(defvar later i64 (* h 2))")]);
    rig.eval("(set is-free true)");
    assert_eq!(rig.program.line(), "3 4");
    assert_eq!(rig.eval("later"), "8");
}
