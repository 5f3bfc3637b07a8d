use flan_ide::completion::complete;

use crate::fixture::Fixture;

const TYPES: &str = "
(defstruct Vec2 [x f32 y f32])
(defstruct Enemy [pos Vec2 hp i32])
(defenum Key [left right])
(defenum Mode [easy hard])
(defunion Shape [Empty (Circle [r f32])])
(defn press [times i32 key Key more i32] Unit)
";

fn offered(source: &str) -> Vec<String> {
    let Fixture {
        db,
        files,
        file,
        offset,
    } = Fixture::new(&format!("{TYPES}{source}"));
    complete(&db, || files, file, offset)
        .into_iter()
        .flat_map(|found| found.items)
        .map(|item| item.text)
        .collect()
}

#[test]
fn closures_patterns_and_arrays_by_enum_are_known() {
    let first = |source: &str| offered(source)[0].clone();
    assert!(offered("(defo|").contains(&"defop".into()));
    assert_eq!(first("(defn f [g (Clo|)] Unit)"), "Closure");
    assert_eq!(first("(defn f [] Unit (match-p|))"), "match-ptr");
    assert_eq!(first("(defn f [] Unit (type-c|))"), "type-case");
    assert_eq!(first("(defn f [speed i32] Unit (fn [] i32 sp|))"), "speed");
    assert_eq!(
        first("(defn f [v Vec2] Unit (let [(Vec2 across _) v] acr|))"),
        "across"
    );
    assert_eq!(
        offered("(defn f [e Enemy] Unit (match e (Enemy {:|}) ()))"),
        [":pos", ":hp"]
    );
    assert_eq!(
        offered("(defn f [s (Ptr Shape)] Unit (match-ptr (deref s) |))")[..2],
        ["Empty", "Circle"]
    );
    assert_eq!(
        offered("(defn f [t [Mode i32]] i32 (at t :|))"),
        [":easy", ":hard"]
    );
    assert!(
        offered("(defop - [a Vec2] Vec2 a) (defn f [] Unit (|))")
            .iter()
            .all(|name| !name.contains(' '))
    );
}

#[test]
fn locals_in_scope_come_first() {
    assert_eq!(
        offered("(defn f [speed i32] Unit (let [spent 1] spent) (let [spare 2] (println sp|)))")
            [..2],
        ["spare", "speed"]
    );
    assert_eq!(
        offered("(defn f [a i32] Unit (let [b 1 c |] c))")[..2],
        ["b", "a"]
    );
    assert_eq!(
        offered("(defn f [a i32] Unit (for [b [1]] (when (< |")[..2],
        ["b", "a"]
    );
    assert_eq!(
        offered("(defn f [a i32] Unit\n  (let [b 1]\n    (set |\n(defn g [] Unit)")[..2],
        ["b", "a"]
    );
    assert_eq!(
        offered("(defn f [a Shape] Unit (match a (Circle r) | Empty 0))")[..2],
        ["r", "a"]
    );
}

#[test]
fn fields_follow_the_type_in_hand() {
    assert_eq!(
        offered("(defn f [e (Ptr Enemy) v Vec2] Unit (.| e))"),
        [".pos", ".hp"]
    );
    assert_eq!(
        offered("(defn f [e Enemy] Unit (println (.| (.pos e))))"),
        [".x", ".y"]
    );
    assert_eq!(
        offered("(defn f [e Enemy] Unit (-> e .pos .|))"),
        [".x", ".y"]
    );
    assert_eq!(offered("(defn f [e Enemy] Unit (set (.h| e"), [".hp"]);
    assert_eq!(
        offered("(defn f [e Enemy v Vec2] Unit (.|"),
        [".x", ".y", ".pos", ".hp"]
    );
    assert_eq!(offered("(defn f [v (Vec i32)] Unit (.| v))"), [""; 0]);
    assert_eq!(offered("(defn f [] Enemy (Enemy {:hp 1 :|}))"), [":pos"]);
}

#[test]
fn keywords_follow_the_enum_that_is_wanted() {
    for body in [
        "(press 1 :|)",
        "(= k :|)",
        "(= :| k)",
        "(match k :|)",
        "(set g :|",
        "(when-let [:| k] 1)",
    ] {
        assert_eq!(
            offered(&format!("(defvar g Key) (defn f [k Key] Unit {body})")),
            [":left", ":right"],
            "{body}"
        );
    }
    assert_eq!(offered("(defn f [] Unit (cond false 1 :|))"), [":else"]);
}

#[test]
fn cases_follow_their_type() {
    assert_eq!(
        offered("(defn f [] Shape Shape.|)"),
        ["Shape.Empty", "Shape.Circle"]
    );
    assert_eq!(
        offered("(defn f [s Shape] Unit (match s (|)))"),
        ["Empty", "Circle"]
    );
    assert_eq!(
        offered("(defn f [s (Option Key)] Unit (match s None 0 (Some |) 1))"),
        [":left", ":right"]
    );
}

#[test]
fn a_package_offers_its_public_names() {
    let source = "(import sim \"sim.flan\") (defn f [] Unit (sim/|))\n;;; sim.flan\n(defn step [] Unit) (defn- hidden [] Unit)";
    assert_eq!(offered(source), ["sim/step"]);
    assert_eq!(
        offered("(import m \"core:math\") (defn f [] Unit (m/sqr|))")[0],
        "m/sqrt"
    );
    assert_eq!(
        offered("(import maths \"core:math\") (defn f [] Unit (math|))")[0],
        "maths/"
    );
}

#[test]
fn restarts_come_from_the_whole_program() {
    let other = ";;; load.flan\n(defn load [] i32 (restart-case 1 (use-placeholder [] 0)))";
    assert_eq!(
        offered(&format!(
            "(defn f [] Unit (invoke-restart 'use-|))\n{other}"
        )),
        ["use-placeholder", "use-default", "use-path"]
    );
    assert_eq!(
        offered(&format!("(defn f [] Unit (find-restart |))\n{other}"))[0],
        "'use-placeholder"
    );
}

#[test]
fn import_paths_are_relative() {
    assert_eq!(offered("(import m \"core:ma|\")"), ["core:math"]);
    assert_eq!(
        offered("\n;;; physics/sim.flan\n(use \"../|"),
        ["../main.flan"]
    );
    assert_eq!(
        offered("(use \"ph|\")\n;;; physics/sim.flan\n"),
        ["physics/sim.flan"]
    );
}

#[test]
fn only_what_fits_the_place_is_offered() {
    assert_eq!(offered("(defs|)")[0], "defstruct");
    assert_eq!(offered("(defn f [e En|] Unit)")[0], "Enemy");
    assert_eq!(offered("(defstruct S [e pres|])"), [""; 0]);
    assert_eq!(offered("(defn f [] Unit (dotim|))"), ["dotimes"]);
    assert_eq!(offered("(defn f [] Unit ; pre|\n)"), [""; 0]);
    assert_eq!(offered("(defn f [] Unit (println \"pre|\"))"), [""; 0]);
}
