use flan_ide::{fixes, formatting, structure};
use flan_syntax::Tree;

use crate::fixture::Fixture;

/// Applies the fix with this title, which must leave nothing to report, and gives the first file.
#[track_caller]
fn fixed(source: &str, title: &str) -> String {
    let mut own = Fixture::new(source);
    let fixes = fixes::quick_fixes(&own.db, || own.files.clone(), &own.diagnostics()[0]);
    let titles = format!("{fixes:?}");
    own.apply(
        own.file,
        fixes
            .into_iter()
            .find(|fix| fix.title == title)
            .expect(&titles)
            .edits,
    );
    assert_eq!(own.diagnostics(), []);
    own.text(own.file).into()
}

#[test]
fn fixes_mend_what_they_are_offered_for() {
    assert_eq!(
        fixed("(defn f [speed i32] i32 sped)", "Change to `speed`"),
        "(defn f [speed i32] i32 speed)"
    );
    assert_eq!(
        fixed("(defn f [n i32] f32 (+ n 1))", "Convert to `f32`"),
        "(defn f [n i32] f32 (f32 (+ n 1)))"
    );
    assert_eq!(
        fixed(
            "(use \"core:math\")\n(defconst a 1)",
            "Remove `(use \"core:math\")`"
        ),
        "(defconst a 1)"
    );
    assert_eq!(
        fixed(
            "(defn f [o (Option i32)] i32\n  (match o\n    None 0))",
            "Add the missing case"
        ),
        "(defn f [o (Option i32)] i32\n  (match o\n    None 0\n    (Some _) (error (AssertionFailed \"not handled: (Some _)\"))))"
    );
}

#[test]
fn a_missing_import_is_added() {
    assert_eq!(
        fixed(
            ";; A game.\n\n;; Its root.\n(defn f [] f64 (math/sqrt 2.0))",
            "Add `(import math \"core:math\")`"
        ),
        ";; A game.\n\n(import math \"core:math\")\n\n;; Its root.\n(defn f [] f64 (math/sqrt 2.0))"
    );
    let source = "(use \"core:math\") ; pi\n(defn f [] f64 (step) pi)\n;;; lib/sim.flan\n(defn step [] Unit)";
    assert_eq!(
        fixed(
            source,
            "Add `(import sim \"lib/sim.flan\")` and write `sim/step`"
        ),
        "(use \"core:math\") ; pi\n(import sim \"lib/sim.flan\")\n(defn f [] f64 (sim/step) pi)\n"
    );
    assert!(fixed(source, "Add `(use \"lib/sim.flan\")`").contains("(step)"));
}

#[test]
fn formatting_touches_only_white_space_that_is_wrong() {
    let mut own =
        Fixture::new("(defn f []  Unit\n(println \"é  b\",  1 )\n)\n\n\n\n(defconst a 1)");
    let tree = own.file.tree(&own.db).unwrap().clone();
    let edits = formatting::format(&tree).unwrap();
    assert!(
        edits.iter().all(|edit| tree.text()[edit.range]
            .trim_matches([' ', '\n', ','])
            .is_empty()),
        "{edits:?}"
    );
    own.apply(own.file, edits);
    assert_eq!(own.text(own.file), flan_syntax::format(&tree).unwrap());
    assert_eq!(formatting::format(&Tree::read("(a".into())), None);
}

#[test]
fn folds_and_selections_follow_the_brackets() {
    let tree = Tree::read("; a\n; b\n(f (g 1)\n   [2\n    3])".into());
    let folds: Vec<&str> = structure::folds(&tree)
        .iter()
        .map(|fold| &tree.text()[fold.range])
        .collect();
    assert_eq!(
        folds,
        ["; a\n; b", "(f (g 1)\n   [2\n    3])", "[2\n    3]"]
    );
    let selections: Vec<&str> = structure::selections(&tree, 15)
        .iter()
        .map(|&range| &tree.text()[range])
        .collect();
    assert_eq!(selections, ["1", "(g 1)", folds[1], tree.text()]);
    assert_eq!(structure::top_level_form(&tree, 15), Some(folds[1]));
}
