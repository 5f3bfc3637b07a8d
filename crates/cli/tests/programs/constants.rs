//! A write to a constant that the compiler cannot see ends the program, however it is built.

use crate::{MODES, folder, text, wasm};

const DEFINITIONS: &str = "(defstruct Level [waves [i32]])
(defconst level Level (Level [3 1 2])) (defconst table [3 i32] [3 1 2])
(defn change [items [i32]] Unit
  (set (at items 0) 9))
(defn order [items [i32]] Unit (sort items))
";

#[test]
fn a_write_through_a_parameter_is_an_error() {
    for call in ["(change (.waves level))", "(change table)", "(order table)"] {
        let source = format!("{DEFINITIONS}(defn main [] Unit {call} (println level table))");
        let folder = folder(&[("main.flan", &source)]);
        for mode in MODES.iter().chain([&wasm::TARGET]) {
            let output = folder.flan(&[&["run", "main.flan"], *mode].concat());
            let stderr = text(&output.stderr);
            let context = format!("{call} {mode:?}: {stderr}");
            assert!(
                !output.status.success() && !stderr.contains("error["),
                "{context}"
            );
            assert_eq!(text(&output.stdout), "", "{context}");
            if *mode == ["--dev"] || *mode == wasm::TARGET {
                assert!(stderr.contains("a constant was written"), "{context}");
                assert!(
                    stderr.contains("main.flan:4:") || call.contains("order"),
                    "{context}"
                );
            }
        }
    }
}

#[test]
fn a_write_at_compile_time_is_a_diagnostic() {
    let source = format!("{DEFINITIONS}(defconst bad i32 (do (change table) 1))");
    let output = folder(&[("main.flan", &source)]).flan(&["check", "main.flan"]);
    assert!(text(&output.stderr).contains("`bad` wrote to a constant"));
}
