//! No question panics, wherever it is asked and however broken the text.

use flan_analysis::on_large_stack;
use flan_ide::*;
use flan_syntax::{TextRange, TextSize};

use crate::fixture::Fixture;

const PROGRAM: &str = r#"(import m "core:math")
(defenum Key [left [é 32]])
(defunion (Shape $T) [Empty (Circle [r $T])])
(defstruct P "Größe." [x f32 key Key] {:x 1.0})
(defalias Q P)
(defconst origin (P {:key :é}))
(defmacro getter [name & rest] `(defn ~name [p P] f32 ~@rest (.x p)))
(getter get-x (println 1))
(extern cos "cos" [x f64 &] f64)
(defn f [s (Shape f32) p (Ptr Q)] Unit
  (let [g (fn [n i32] i32 n) k Key.left]
    (handler-bind [(P [c] (invoke-restart 'go (g 1)))]
      (restart-case (set (.x p) (m/sqrt (match s (Circle r) r Empty 0.0))) #_(no)
        (go [n i32] "On." (cond (= k :é) \a :else n))))))
"#;

fn ask_everything(own: &Fixture, offset: u32) -> usize {
    let Fixture {
        db, files, file, ..
    } = own;
    let all = || files.clone();
    let tree = file.tree(db).unwrap();
    let file = *file;
    let mut ranges: Vec<TextRange> = structure::selections(tree, offset);
    ranges.extend(completion::complete(db, all, file, offset).map(|found| found.range));
    ranges.extend(hover::hover(db, all, file, offset).map(|found| found.range));
    let places = [
        navigation::definitions(db, all, file, offset),
        navigation::type_definitions(db, file, offset),
    ];
    let renamed = rename::rename(db, files, file, offset, "other")
        .map(|found| found.places)
        .unwrap_or_default();
    ranges.extend(
        places
            .concat()
            .iter()
            .chain(&renamed)
            .filter(|span| span.file == file)
            .map(|span| span.range),
    );
    let calls = calls::incoming(db, files, file, offset)
        .into_iter()
        .chain(calls::outgoing(db, file, offset));
    ranges.extend(
        calls
            .filter(|call| call.0.file == file)
            .map(|call| call.0.selection),
    );
    signature::signature_help(db, file, offset);
    expansion::expand(db, file, offset);
    ranges.iter().map(|&range| tree.text()[range].len()).sum()
}

fn ask_of_the_file(own: &Fixture) {
    let db = &own.db;
    let file = own.file;
    let text = own.text(own.file);
    let tokens = highlighting::tokens(db, file, TextRange::up_to(TextSize::of(text)));
    assert!(
        tokens
            .iter()
            .all(|token| !text[token.range].contains([' ', '\n', '('])),
        "{text}"
    );
    assert!(
        outline::outline(db, file)
            .iter()
            .all(|entry| entry.range.contains_range(entry.selection)),
        "{text}"
    );
    hints::type_hints(db, file, TextRange::up_to(TextSize::of(text)));
    structure::folds(file.tree(db).unwrap());
    for diagnostic in &own.diagnostics() {
        drop(fixes::quick_fixes(db, || own.files.clone(), diagnostic));
    }
}

#[test]
fn every_prefix_and_every_deletion_is_answered() {
    on_large_stack(|| {
        let mut own = Fixture::new(PROGRAM);
        assert_eq!(own.errors(), [""; 0]);
        for (at, character) in PROGRAM.char_indices() {
            let before = &PROGRAM[..at];
            let after = &PROGRAM[at + character.len_utf8()..];
            let without_word = after.trim_start_matches(|own: char| !" ()[]{}".contains(own));
            for text in [
                PROGRAM.into(),
                before.into(),
                format!("{before}{after}"),
                format!("{before}{without_word}"),
            ] {
                own.db.set_text(own.file, Ok(text));
                assert!(ask_everything(&own, at as u32) > 0 || at == 0);
                ask_of_the_file(&own);
            }
        }
    });
}
