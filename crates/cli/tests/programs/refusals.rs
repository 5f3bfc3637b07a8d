//! Programs that are refused, and how each diagnostic is drawn.

use std::fs::read_to_string;

use flan_analysis::diagnostics::Code;
use serde_json::Value;

use crate::{flan_files, folder, in_project, text};

#[test]
fn each_case_has_exactly_the_errors_that_it_marks() {
    for path in flan_files("tests/programs/refuse") {
        let source = read_to_string(&path).unwrap();
        let marks = source
            .lines()
            .zip(1..)
            .filter_map(|(line, number)| Some((number, line.split_once("; error: ")?.1)));
        let wanted: Vec<String> = marks
            .map(|(line, code)| format!("{line} {}", code.trim()))
            .collect();
        let output = folder(&[]).flan(&["check", "--json", path.to_str().unwrap()]);
        let found: Vec<Value> = text(&output.stdout)
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect();
        let errors = found.iter().filter(|found| found["severity"] == "error");
        let found: Vec<String> = errors
            .map(|error| format!("{} {}", error["line"], error["code"].as_str().unwrap()))
            .collect();
        assert_eq!(
            (found, output.status.code()),
            (wanted, Some(1)),
            "{}",
            path.display()
        );
    }
}

/// The programs are the wrong examples of `docs/diagnostics.md`, in which `;;; NAME` starts another file.
#[test]
fn every_diagnostic_is_drawn_as_its_snapshot() {
    let page = read_to_string(in_project("docs/diagnostics.md")).unwrap();
    let mut drawn = String::new();
    for code in Code::ALL {
        let section = page
            .split("\n## ")
            .find(|section| section.lines().next() == Some(code.name()))
            .unwrap();
        let example = section
            .split("```clojure\n")
            .nth(1)
            .unwrap()
            .split("```")
            .next()
            .unwrap();
        let example = if example.starts_with(";;; ") {
            example.into()
        } else {
            format!(";;; main.flan\n{example}")
        };
        let files: Vec<_> = example
            .split(";;; ")
            .skip(1)
            .map(|file| file.split_once('\n').unwrap())
            .collect();
        let folder = folder(&files);
        if !files[0].1.contains("(defn main")
            && matches!(
                code,
                Code::MissingCFunction | Code::LinkError | Code::UnsupportedOnTarget
            )
        {
            let call = if *code == Code::MissingCFunction {
                "(crc32 0 nil 0)"
            } else {
                "()"
            };
            folder.write(
                files[0].0,
                &format!("{}(defn main [] Unit {call})", files[0].1),
            );
        }
        let target = if *code == Code::UnsupportedOnTarget {
            crate::wasm::TARGET
        } else {
            &[]
        };
        let output = folder.flan(&[&["build", files[0].0], target].concat());
        let stderr = text(&output.stderr);
        let own = stderr
            .split_inclusive("\n\n")
            .find(|drawing| drawing.contains(&format!("[{}]", code.name())));
        drawn += own.unwrap_or_else(|| panic!("the example of {} gives:\n{stderr}", code.name()));
    }
    insta::assert_snapshot!(drawn);
}
