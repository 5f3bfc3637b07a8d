use flan_analysis::diagnostics::Span;
use flan_ide::{calls, navigation, occurrence_at, outline, search};

use crate::fixture::Fixture;

fn definitions(source: &str) -> Vec<String> {
    let own = Fixture::new(source);
    own.draw(navigation::definitions(
        &own.db,
        || own.files.clone(),
        own.file,
        own.offset,
    ))
}

fn references(source: &str) -> Vec<String> {
    let own = Fixture::new(source);
    let found = search::references(
        &own.db,
        &own.files,
        occurrence_at(&own.db, own.file, own.offset).unwrap().symbol,
    );
    own.draw(found.iter().map(|found| Span {
        file: found.file,
        range: found.occurrence.range,
    }))
}

#[test]
fn each_piece_of_a_name_has_its_own_definition() {
    let of = |name| {
        definitions(&format!(
            "(import sim \"sim.flan\") (defn f [] Unit {name})\n;;; sim.flan\n(defenum Key [up])"
        ))
    };
    assert_eq!(of("s|im/Key.up"), ["«»(defenum Key [up])"]);
    assert_eq!(of("sim/|Key.up"), ["(defenum «Key» [up])"]);
    assert_eq!(of("sim/Key.up|"), ["(defenum Key [«up»])"]);
}

#[test]
fn definitions_are_found_through_macros_and_in_the_library() {
    assert_eq!(
        definitions("(defn f [n i32] Unit (let [n 1]\n(println |n)))"),
        ["(defn f [n i32] Unit (let [«n» 1]"]
    );
    assert!(
        definitions("(defn f [v (Ptr (Vec i32))] Unit (pu|sh v 1))")[0].starts_with("(defn «push»")
    );
    assert_eq!(
        definitions("(defn g [] Unit)\n(defmacro m [] `(|g))"),
        ["(defn «g» [] Unit)"]
    );
    let maker =
        "(defmacro constant [name] `(defconst ~name 1))\n(constant one)\n(defn f [] i32 on|e)";
    assert_eq!(definitions(maker), ["(constant «one»)"]);
}

#[test]
fn definitions_are_found_in_broken_code() {
    assert_eq!(
        definitions("(defn g [] Unit)\n(defn f [] Unit (let [a] (g|"),
        ["(defn «g» [] Unit)"]
    );
    assert_eq!(
        definitions("(defn f [n i32] Unit\n (if n|))"),
        ["(defn f [«n» i32] Unit"]
    );
    assert_eq!(
        definitions("(defn f [] Unit (g|\n(defn g [] Unit)"),
        ["(defn «g» [] Unit)"]
    );
}

#[test]
fn conditions_lead_to_their_clauses() {
    let program = "(defstruct Lost [])
(defn a [] Unit (restart-case (error (Lost))
  (again [] ())))
(defn b [] Unit (handler-bind [(Lost [_] (invoke-restart 'again))]
  (restart-case (a) (again [] ()))))";
    assert_eq!(
        definitions(&program.replace("'again", "'ag|ain")),
        ["(«again» [] ())))", "(restart-case (a) («again» [] ()))))"]
    );
    let own = Fixture::new(&program.replacen("Lost", "Lo|st", 1));
    let handlers = own.draw(navigation::implementations(
        &own.db, &own.files, own.file, own.offset,
    ));
    assert_eq!(
        handlers,
        ["(defn b [] Unit (handler-bind [(«Lost» [_] (invoke-restart 'again))]"]
    );
}

#[test]
fn a_type_definition_looks_through_containers() {
    let own = Fixture::new("(defstruct Enemy [])\n(defn f [all (Vec (Ptr Enemy))] i64 (len a|ll))");
    assert_eq!(
        own.draw(navigation::type_definitions(&own.db, own.file, own.offset)),
        ["(defstruct «Enemy» [])"]
    );
}

#[test]
fn references_tell_fields_of_one_name_apart() {
    let found = references(
        "(defstruct A [|x i32] {:x 1})
(defstruct B [x i32])
(defn f [a A b B] Unit
  (println (.x a) (.x b))
  (A {:x 1}))",
    );
    let wanted = [
        "(defstruct A [«x» i32] {:x 1})",
        "(defstruct A [x i32] {:«x» 1})",
        "(println (.«x» a) (.x b))",
        "(A {:«x» 1}))",
    ];
    assert_eq!(found, wanted);
}

#[test]
fn the_call_hierarchy_groups_calls() {
    let own = Fixture::new(
        "(defn a [] Unit) (defn |b [] Unit (a) (a) (b))\n;;; c.flan\n(use \"main.flan\") (deftest c (b))",
    );
    let names = |calls: calls::Calls| {
        Vec::from_iter(
            calls
                .iter()
                .map(|call| format!("{} {}", call.0.name, call.1.len())),
        )
    };
    assert_eq!(
        names(calls::outgoing(&own.db, own.file, own.offset)),
        ["a 2", "b 1"]
    );
    assert_eq!(
        names(calls::incoming(&own.db, &own.files, own.file, own.offset)),
        ["b 1", "c 1"]
    );
}

#[test]
fn symbols_are_listed_and_searched() {
    let own = Fixture::new(
        "(defstruct Grain [x i32]) (defn move-grain [g Grain] Unit) (defn main [] Unit) (deftest falls)",
    );
    let names =
        |entries: &[outline::Entry]| Vec::from_iter(entries.iter().map(|entry| entry.name.clone()));
    let entries = outline::outline(&own.db, own.file);
    assert_eq!(names(&entries), ["Grain", "move-grain", "main", "falls"]);
    assert_eq!(names(&entries[0].children), ["x"]);
    assert_eq!(
        names(&outline::matching(&own.db, &own.files, "gra")),
        ["Grain", "move-grain"]
    );
    assert_eq!(
        names(&outline::runnables(&own.db, own.file)),
        ["main", "falls"]
    );
}
