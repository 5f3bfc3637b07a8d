//! Checking and building from cold, on the command line.

use flan_harness::project;

use crate::{folder, heading, row, time};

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
    let whole =
        TEN_LINES.replace("x f64 y f64", "x i64 y i64").replace("(f64 i) (math/sqrt (f64 i))", "i (math/gcd i 6)");
    let scratch = folder(&[("main.flan", TEN_LINES), ("whole.flan", &whole)]);
    heading();
    row("`flan check`, ten lines", time(&scratch, "flan check main.flan", 21), "ms", None);
    row("`flan run`, ten lines that print integers", time(&scratch, "flan run whole.flan", 21), "ms", None);
    row("`flan run`, ten lines that print floats", time(&scratch, "flan run main.flan", 21), "ms", None);
    let generate = |name: &str, lines| {
        let root = project::generate(&scratch.path(name), lines, lines / 1000).root;
        format!("{name}/{}", root.file_name().expect("it is a file").display())
    };
    let compare = |what: &str, ours: String, peer: &str, lines: &str, runs| {
        let theirs = time(&scratch, &format!("clang-19 {peer} -w {lines}/c/whole.c"), runs);
        let ours = time(&scratch, &ours, runs);
        row(what, ours, "ms", Some((&format!("`clang {peer}`"), theirs)));
        ours
    };
    let (medium, large, huge) = (generate("medium", 10_000), generate("large", 100_000), generate("huge", 1_000_000));
    let check = compare("`flan check`, 100,000 lines", format!("flan check {large}"), "-fsyntax-only", "large", 5);
    compare("`flan build --dev`, 100,000 lines", format!("flan build --dev {large}"), "-O0", "large", 3);
    compare("`flan build`, 10,000 lines", format!("flan build {medium}"), "-O2", "medium", 1);
    row(
        "`flan check`, a million lines",
        time(&scratch, &format!("flan check {huge}"), 1),
        "ms",
        Some(("100,000", check)),
    );
}
