//! Checking and building from cold, on the command line.

use flan_harness::{Folder, project};

use crate::{execute, folder, heading, row, time};

const TEN_LINES: &str = r#"(import math "core:math")

(defstruct Point [x f64 y f64])

(defn main [] Unit
  (let [points (zeroed (Vec Point))]
    (dotimes [i 10]
      (push points (Point (f64 i) (math/sqrt (f64 i)))))
    (println (at points 4))
    (printf "{} points\n" (len points))))
"#;

pub fn run() {
    let whole = TEN_LINES
        .replace("x f64 y f64", "x i64 y i64")
        .replace("(f64 i) (math/sqrt (f64 i))", "i (math/gcd i 6)");
    let scratch = folder(&[("main.flan", TEN_LINES), ("whole.flan", &whole)]);
    heading();
    row(
        "`flan check`, ten lines",
        time(&scratch, "flan check main.flan", 21),
        "ms",
        None,
    );
    row(
        "`flan run`, ten lines that print integers",
        time(&scratch, "flan run whole.flan", 21),
        "ms",
        None,
    );
    row(
        "`flan run`, ten lines that print floats",
        time(&scratch, "flan run main.flan", 21),
        "ms",
        None,
    );
    let generate = |name: &str, lines| {
        let root = project::generate(&scratch.path(name), lines, lines / 1000).root;
        format!(
            "{name}/{}",
            root.file_name().expect("it is a file").display()
        )
    };
    let compare = |what: &str, ours: String, peer: &str, lines: &str, runs| {
        let theirs = time(
            &scratch,
            &format!("clang-19 {peer} -w {lines}/c/whole.c"),
            runs,
        );
        let ours = time(&scratch, &ours, runs);
        row(what, ours, "ms", Some((&format!("`clang {peer}`"), theirs)));
        ours
    };
    let medium = generate("medium", 10_000);
    let large = generate("large", 100_000);
    let huge = generate("huge", 1_000_000);
    let check = compare(
        "`flan check`, 100,000 lines",
        format!("flan check {large}"),
        "-fsyntax-only",
        "large",
        5,
    );
    compare(
        "`flan build --dev`, 100,000 lines",
        format!("flan build --dev {large}"),
        "-O0",
        "large",
        3,
    );
    compare(
        "`flan build`, 10,000 lines",
        format!("flan build {medium}"),
        "-O2",
        "medium",
        1,
    );
    let huge_check = time(&scratch, &format!("flan check {huge}"), 3);
    row(
        "`flan check`, a million lines",
        huge_check,
        "ms",
        Some(("100,000", check)),
    );
    let [small, big] = [&large, &huge].map(|root| peak_megabytes(&scratch, root));
    row("its memory", big, "MB", Some(("100,000", small)));
    let plain = with_functions("", |n| format!("(if (< x {n}) (+ (* x x) {n}) (- x {n}))"));
    let projects = [
        ("macro", with_functions(MACROS, macro_calls)),
        ("generic", with_functions(GENERICS, generic_calls)),
    ];
    for command in ["check", "build --dev"] {
        let of = |source: &str| {
            time(
                &folder(&[("main.flan", source)]),
                &format!("flan {command} main.flan"),
                3,
            )
        };
        let usual = of(&plain);
        for (kind, source) in &projects {
            row(
                &format!("`flan {command}`, 2,000 {kind}-heavy functions"),
                of(source),
                "ms",
                Some(("plain ones", usual)),
            );
        }
    }
}

fn peak_megabytes(scratch: &Folder, root: &str) -> f64 {
    let flan = flan_harness::own_folder().join("flan");
    execute(
        scratch,
        &format!(
            "time --format=%M --output=peak {} check {root}",
            flan.display()
        ),
    );
    scratch
        .read("peak")
        .trim()
        .parse::<f64>()
        .expect("it is a number of kilobytes")
        * 1024.0
        / 1e6
}

const MACROS: &str = "(defmacro square [x] `(let [y ~x] (* y y)))
    (defmacro sum [& terms] (if (= (len terms) 0) `0 `(+ ~(at terms 0) (sum ~@(slice terms 1 (len terms))))))";

const GENERICS: &str = "(defstruct (Pair $A $B) [a $A b $B])
    (defn swapped [p (Pair $A $B)] (Pair $B $A) (Pair (.b p) (.a p)))
    (defn boxed [x $T] (Vec $T) (let [v (zeroed (Vec $T))] (push v x) v))";

/// Ten expansions.
fn macro_calls(n: usize) -> String {
    format!("(-> (sum (square x) {n} (square (+ x 1)) 2) (+ (clamp x 0 {n})) (square))")
}

/// Each function has a type of its own, so that no instance is shared.
fn generic_calls(n: usize) -> String {
    format!(
        "(let [v (boxed (swapped (Pair x (zeroed [{} u8]))))] (defer (free v)) (.b (at v 0)))",
        n + 1
    )
}

fn with_functions(prelude: &str, body: impl Fn(usize) -> String) -> String {
    let functions: String = (0..2000)
        .map(|n| format!("(defn f{n} [x i64] i64 {})\n", body(n)))
        .collect();
    format!("{prelude}\n{functions}(defn main [] Unit (println (f1 2)))")
}
