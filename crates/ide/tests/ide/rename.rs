use flan_ide::Edit;
use flan_ide::rename::rename;

use crate::fixture::Fixture;

/// The files afterwards, which must still be free of errors.
fn renamed(source: &str, name: &str) -> Result<String, String> {
    let mut own = Fixture::new(source);
    assert_eq!(own.errors(), [""; 0], "{source}");
    let found = rename(&own.db, &own.files, own.file, own.offset, name)?;
    for file in own.files.clone() {
        let places = found.places.iter().filter(|place| place.file == file);
        own.apply(
            file,
            places
                .map(|place| Edit {
                    range: place.range,
                    text: found.name.clone(),
                })
                .collect(),
        );
    }
    assert_eq!(own.errors(), [""; 0], "{source}");
    Ok(own.files.iter().map(|&file| own.text(file)).collect())
}

/// Renames `old` to `new`, and checks that exactly the places that spell `old` change. `OLD` is another thing of
/// that name.
#[track_caller]
fn renames(source: &str) {
    let wanted: Vec<&str> = source
        .split_inclusive('\n')
        .filter(|line| !line.starts_with(";;; "))
        .collect();
    let wanted = wanted
        .concat()
        .replace('|', "")
        .replace("old", "new")
        .replace("OLD", "old");
    assert_eq!(renamed(&source.replace("OLD", "old"), "new"), Ok(wanted));
}

#[track_caller]
fn refuses(source: &str, name: &str, why: &str) {
    let refusal = renamed(source, name).expect_err(source);
    assert!(refusal.contains(why), "{refusal}");
}

#[test]
fn renames_across_files_and_macros() {
    renames(
        "(import a \"a.flan\") (defn f [OLD i32] Unit (println OLD (a/old) (a/m)))\n;;; a.flan\n(defn |old [] i32 1) (defmacro m [] `(old))",
    );
    renames("(import |old \"a.flan\") (defn f [] old/K old/K.OLD)\n;;; a.flan\n(defenum K [OLD])");
    renames("(defenum K [|old]) (defn f [k K] K (match k :old K.old)) (defmacro m [] `K.old)");
    renames("(defstruct |old [OLD i32]) (defn f [p (Ptr old)] old (old (.OLD p)))");
    renames("(defn f [OLD i32] Unit (let [|old OLD] (println old) (let [OLD old] OLD)))");
    renames("(defn f [] Unit (restart-case (invoke-restart '|old) (old [] ())))");
    renames("(defconst |old 3) (defvar grid [old i32]) (defstruct S [n i32] {:n old})");
    renames("(defmacro m [|old] `(println ~old))");
}

#[test]
fn renames_in_patterns_closures_and_operators() {
    renames("(defstruct S [|old i32]) (defn f [s S] i32 (match s (S {:old OLD}) OLD))");
    renames("(defstruct |old [x i32]) (defn f [s old] i32 (let [(old x) s] x))");
    renames("(defn f [s [2 i32]] i32 (let [[|old _] s] old))");
    renames(
        "(defn f [p (Ptr (Option i32))] Unit (match-ptr (deref p) (Some |old) (inc (deref old)) _ ()))",
    );
    renames("(defn f [|old i32] (Fn [] i32) (fn [] i32 old))");
    renames("(defn f [old i32] (Fn [] i32) (fn [] i32 ((fn [] i32 |old))))");
    renames("(defstruct |old [x i32]) (defop - [a old] old a) (defn f [a old] old (- a))");
    renames("(defstruct S [x i32]) (defop - [|old S] S old)");
    renames("(defenum |old [a]) (defvar t [old i32]) (defn f [] Unit (for [k old] (println k)))");
    renames("(defenum K [|old]) (defvar t [K i32] {:old 1}) (defn f [] i32 (at t :old))");
    renames(
        "(defstruct S [x i32 y f32]) (defn f [s S] Unit (each-field [_ |old s] (println old)))",
    );
    renames("(defstruct |old [x i32]) (defn f [_x $T] i32 (type-case $T old 1 :else 2))");
    renames(
        "(defn |old [] i32 1) (defn f [_x $T] i32 (type-case $T :float (old) :signed (old) :else 2))
         (defn g [] i32 (f 1))",
    );
    refuses(
        "(defstruct S [x i32]) (defop - [a S] S a) (defn f [a S] S (|- a))",
        "new",
        "operator",
    );
}

#[test]
fn renames_in_format_strings() {
    renames(r#"(defn f [|old i64] Unit (printf "{old}{old:?}"))"#);
    renames(
        r#"(defn f [|old i64] Unit (printf "{{OLD}} \u{e9}\"{:}<old$.old$} OLD$ {0:é>+old$}" 1.0))"#,
    );
    renames(r#"(defn f [|old i64 OLDer i64 bOLD i64] string (format "{OLDer} {old} {bOLD}"))"#);
    renames(r#"(defn f [] Unit (let [old 1] (println "{OLD}") (printf "{|old}")))"#);
    renames(r#"(defconst |old 3) (defconst OLDer 4) (defn f [] Unit (eprintf "{OLDer:old$}"))"#);
    renames(
        r#"(defvar |old i64) (defn f [v (Ptr (Vec u8))] Unit (appendf v "{old}") (let [OLD 1] (printf "{OLD}")))"#,
    );
    renames(r#"(defvar |old i64) (defmacro m [] `(printf "{old}")) (defn f [] Unit (m))"#);
    renames(
        "(import a \"a.flan\") (defvar OLD i64) (defn f [] Unit (printf \"{OLD} {a/old}\"))\n;;; a.flan\n(defvar |old i64)",
    );
    renames(
        "(import |old \"a.flan\") (defn f [OLD i64] Unit (printf \"{OLD} {old/n}\"))\n;;; a.flan\n(defvar n i64)",
    );
}

#[test]
fn a_format_string_must_still_mean_the_same() {
    refuses(
        r#"(defn f [|a i64] Unit (printf "{a}"))"#,
        "a!",
        "cannot name",
    );
    refuses(
        r#"(defvar g i64) (defn f [|a i64] Unit (printf "{g}"))"#,
        "g",
        "capture",
    );
    refuses(
        r#"(defvar |g i64) (defn f [a i64] Unit (printf "{g}"))"#,
        "a",
        "already means",
    );
}

#[test]
fn a_field_is_followed_into_templates_and_generics_if_it_alone_has_its_name() {
    renames(
        "(defstruct A [|old i32]) (defmacro m [a] `(.old ~a)) (defn g [a $T] i32 (.old a)) (defn f [a A] i32 (g a) (m a))",
    );
    refuses(
        "(defstruct A [|x i32]) (defstruct B [x i32]) (defn g [a $T] i32 (.x a))",
        "y",
        "or to another type",
    );
}

#[test]
fn refuses_to_collide() {
    refuses("(defn |a [] Unit) (defvar b i32)", "b", "already defined");
    refuses("(defstruct A [|x i32 y i32])", "y", "already has");
    refuses("(defn f [|a i32 b i32] Unit)", "b", "already bound");
    refuses(
        "(use \"a.flan\") (defn b [] Unit (a))\n;;; a.flan\n(defn |a [] Unit)",
        "b",
        "already means",
    );
}

#[test]
fn refuses_to_capture() {
    refuses(
        "(defvar |a i32) (defn f [b i32] i32 (+ a b))",
        "b",
        "already means",
    );
    refuses(
        "(defn f [a i32] i32 (let [|b 1] (+ a 1)))",
        "a",
        "would capture",
    );
    refuses(
        "(defn f [|a i32] i32 (let [b 1] (+ a 1)))",
        "b",
        "already means",
    );
    refuses(
        "(defn g [] Unit) (defn f [|a i32] Unit (g))",
        "g",
        "would capture",
    );
    refuses("(defn |a [] i32 (min 1 2))", "min", "would capture");
    assert!(renamed("(defn f [a i32] i32 (let [|b a] b))", "a").is_ok());
}

#[test]
fn refuses_what_is_no_name_or_not_the_users() {
    for name in ["", "a b", "1x", "a/b", "nil", "(", ":k"] {
        refuses("(defn |a [] Unit)", name, "not a name");
    }
    refuses("(defn |a [] Unit)", "let", "part of the language");
    refuses(
        "(defn a [] Unit (print|ln))",
        "say",
        "belongs to the library",
    );
}
