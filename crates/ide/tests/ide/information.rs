use flan_ide::{expansion, highlighting, hints, hover, signature};
use flan_syntax::{TextRange, TextSize};

use crate::fixture::Fixture;

fn hover(source: &str) -> String {
    let Fixture {
        db,
        files,
        file,
        offset,
    } = Fixture::new(source);
    let found = hover::hover(&db, || files, file, offset).unwrap();
    [found.code]
        .into_iter()
        .chain(found.docs)
        .chain(found.facts)
        .collect::<Vec<_>>()
        .join(" / ")
}

#[test]
fn a_hover_shows_an_operator_and_a_copy() {
    assert_eq!(
        hover("(defstruct S [x i32]) (defop - \"Turns.\" [a S] S a) (defn f [a S] S (|- a))"),
        "(defop - [a S] S) / Turns."
    );
    assert_eq!(
        hover("(defn f [n u8] (Fn [] u8) (fn [] u8 |n))"),
        "n u8 / size 1 byte, align 1"
    );
    assert!(hover("(defn f [g (|Closure [] Unit)] Unit (g))").contains("borrows"));
}

#[test]
fn a_hover_has_the_type_docstring_and_size() {
    assert_eq!(
        hover("(defn |area \"In pixels.\" [w f32 h f32] f32 (* w h))"),
        "(defn area [w f32 h f32] f32) / In pixels."
    );
    assert_eq!(
        hover("(defstruct |P \"A point.\" [x u8 y f64])"),
        "(defstruct P [x u8 y f64]) / A point. / size 16 bytes, align 8"
    );
    assert_eq!(
        hover("(defstruct P [x u8 |y f64])"),
        "y f64 / size 8 bytes, align 8 / offset 8 / a field of P"
    );
    assert_eq!(
        hover("(defn f [] Unit (let [n (u8 1)] |n))"),
        "n u8 / size 1 byte, align 1"
    );
    assert_eq!(
        hover("(defn f [xs [$T]] Unit |xs)"),
        "xs [$T] / size 16 bytes, align 8"
    );
    assert_eq!(hover("(defn f [] f32 1|.5)"), "f32 / size 4 bytes, align 4");
    assert!(
        hover("(defn f [] Unit (wh|en true))").starts_with("(when condition body…) / Evaluates")
    );
    assert!(
        hover("(defn f [] Unit (restart-case (invoke-restart '|r 1) (r [n i32] \"Go on.\" ())))")
            .starts_with("(r [n i32]) / Go on.")
    );
}

#[test]
fn a_hover_has_a_constants_value() {
    let value = |constant| {
        hover(&format!(
            "(defstruct P [x f32 name string]) (defenum K [a b]) (defconst |c {constant})"
        ))
    };
    assert!(value("(* 6 7)").starts_with("(defconst c i64 42)"));
    assert!(value("i8 (- 0 3)").starts_with("(defconst c i8 -3)"));
    assert!(
        value("[(P 0.1 \"a\\n\")]").starts_with("(defconst c [1 P] [(P {:x 0.1 :name \"a\\n\"})])")
    );
    assert!(value("(Some K.b)").starts_with("(defconst c (Option K) (Some K.b))"));
}

#[test]
fn signature_help_marks_the_argument_in_hand() {
    let help = |call: &str| {
        let own = Fixture::new(&format!(
            "(defstruct P [x f32]) (defn g [a i32 b P] bool true) (defn f [] Unit {call}"
        ));
        let help = signature::signature_help(&own.db, own.file, own.offset)?;
        Some(format!(
            "{}: {}",
            help.label,
            help.active
                .map_or("", |active| &help.label[help.parameters[active].clone()])
        ))
    };
    assert_eq!(help("(g 1|))").unwrap(), "(g a i32 b P) bool: a i32");
    assert_eq!(help("(g (+ 1 2) |").unwrap(), "(g a i32 b P) bool: b P");
    assert_eq!(help("(g 1 (P |)))").unwrap(), "(P x f32): x f32");
    assert_eq!(help("(g 1 (P 1)|))").unwrap(), "(g a i32 b P) bool: b P");
    assert_eq!(
        help("(match 1 2 3 |))").unwrap(),
        "(match value pattern result …): pattern"
    );
    assert_eq!(
        help("(push |").unwrap(),
        "(push v (Vec $T) item $T) Unit: v (Vec $T)"
    );
    assert_eq!(help("|)"), None);
}

fn everything(own: &Fixture) -> TextRange {
    TextRange::up_to(TextSize::of(own.text(own.file)))
}

#[test]
fn hints_give_the_types_of_the_users_own_bindings() {
    let own = Fixture::new("(defn f [p f32] Unit (let [a 1 b [p] _ 2] (println a b)))");
    assert_eq!(
        hints::type_hints(&own.db, own.file, everything(&own)),
        [(28, "i64".into()), (32, "[1 f32]".into())]
    );
}

#[test]
fn tokens_say_what_each_name_is() {
    let own = Fixture::new(
        "(import m \"core:math\") (defenum K [a]) (defn f [x f64] K (println (m/sqrt x)) :a)",
    );
    let tokens = highlighting::tokens(&own.db, own.file, everything(&own));
    let shown: Vec<String> = tokens
        .iter()
        .map(|token| format!("{}:{:?}", &own.text(own.file)[token.range], token.kind))
        .collect();
    let wanted = "import:Keyword m:Package defenum:Keyword K:Enum a:Member defn:Keyword f:Function x:Parameter f64:Type \
                  K:Enum println:Macro m:Package sqrt:Function x:Parameter a:Member";
    assert_eq!(shown.join(" "), wanted);
}

#[test]
fn the_innermost_macro_call_is_expanded() {
    let expand = |code: &str| {
        let macros =
            "(defmacro twice [x] `(+ ~x ~x)) (defmacro one [name] `(defconst ~name (twice 1)))";
        let own = Fixture::new(&format!("{macros} {code}"));
        expansion::expand(&own.db, own.file, own.offset)
    };
    assert_eq!(
        expand("(defn f [] i32 (twice (twice |3)))").unwrap(),
        "(+ 3 3)\n"
    );
    assert_eq!(
        expand("(defn f [] i32 (tw|ice (twice 3)))").unwrap(),
        "(+ (+ 3 3) (+ 3 3))\n"
    );
    assert_eq!(expand("(one |n)").unwrap(), "(defconst n (+ 1 1))\n");
    assert_eq!(expand("(defn f [] i32 |3)"), None);
}
