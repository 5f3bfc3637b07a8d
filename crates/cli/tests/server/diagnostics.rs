//! Diagnostics as the user types.

use std::process::Command;

use flan_harness::{path_of, uri};
use serde_json::{Value, json};

use crate::project::{Project, codes, range};

const MAIN: &str = "(import sim \"sim.flan\")\n(defn main [] Unit (sim/step 1))\n";
const SIM: &str = "(defn step [n i32] Unit (println n))\n";

#[test]
fn they_are_those_of_flan_check_with_help_notes_and_a_link() {
    let mut project = Project::new(&[(
        "main.flan",
        "(defvar a i32)\n(defvar a i32)\n(defn f [] i32 (let [b 1] 2))\n",
    )]);
    let main = project.visit("main.flan");
    let shown = project.diagnostics(&main);
    let output = Command::new(env!("CARGO_BIN_EXE_flan"))
        .args(["check", "--json"])
        .arg(&main)
        .output()
        .unwrap();
    let checked: Vec<Value> = serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter()
        .flatten()
        .collect();
    assert_eq!(codes(&shown), ["duplicate-definition", "unused-local"]);
    assert_eq!(codes(&shown), codes(&checked));
    let message = format!(
        "{}\nhelp: {}",
        checked[0]["message"].as_str().unwrap(),
        checked[0]["help"].as_str().unwrap()
    );
    assert_eq!(
        (&shown[0]["message"], &shown[0]["range"]),
        (&message.into(), &range(1, 8, 9))
    );
    assert_eq!(
        shown[0]["relatedInformation"][0]["location"],
        json!({"uri": uri(&main), "range": range(0, 8, 9)})
    );
    let (page, heading) = shown[0]["codeDescription"]["href"]
        .as_str()
        .unwrap()
        .split_once('#')
        .unwrap();
    assert!(
        std::fs::read_to_string(path_of(page))
            .unwrap()
            .contains(&format!("\n## {heading}\n"))
    );
}

#[test]
fn a_burst_of_changes_keeps_its_order() {
    let mut project = Project::new(&[("main.flan", "(defn f [] i32\r\n  )")]);
    let main = project.visit("main.flan");
    for (column, character) in "(+ 1 (* 2 3) oops)".chars().enumerate() {
        project.edit(
            &main,
            json!([{"range": range(1, 2 + column as u32, 2 + column as u32), "text": character}]),
        );
    }
    assert_eq!(project.diagnostics(&main)[0]["range"], range(1, 15, 19));
    project.edit(
        &main,
        json!([{"range": range(1, 15, 19), "text": "4"}, {"range": range(1, 16, 16), "text": "5"}]),
    );
    assert_eq!(project.diagnostics(&main), [Value::Null; 0]);
}

#[test]
fn an_unclosed_bracket_is_reported_where_it_opens_and_the_rest_is_checked() {
    let mut project = Project::new(&[(
        "main.flan",
        "(defn f [] Unit\n  (println 1\n(defn g [] i32 true)\n",
    )]);
    let main = project.visit("main.flan");
    let shown = project.diagnostics(&main);
    assert_eq!(
        (codes(&shown), &shown[0]["range"]),
        (vec!["syntax", "type-mismatch"], &range(1, 2, 3))
    );
}

#[test]
fn an_edit_shows_its_errors_in_dependent_files_until_it_is_dropped() {
    let mut project = Project::new(&[("main.flan", MAIN), ("sim.flan", SIM)]);
    let sim = project.visit("sim.flan");
    project.change(&sim, &SIM.replace("n i32", "n bool"));
    project.shows("main.flan", &["type-mismatch"]);
    project.close(&sim);
    project.shows("main.flan", &[]);
}

#[test]
fn a_body_that_runs_at_compile_time_reaches_its_users() {
    let sim = "(defn rows [] i32 (/ 6 1))";
    let mut project = Project::new(&[
        ("main.flan", "(use \"sim.flan\") (defconst n i32 (rows))"),
        ("sim.flan", sim),
    ]);
    let main = project.visit("main.flan");
    let path = project.visit("sim.flan");
    assert_eq!(project.diagnostics(&main), [Value::Null; 0]);
    project.change(&path, &sim.replace('1', "0"));
    project.shows("main.flan", &["constant-error"]);
}

#[test]
fn a_consequence_waits_behind_its_cause() {
    let mut project = Project::new(&[("main.flan", MAIN), ("sim.flan", "(defn step [n] Unit)")]);
    let main = project.visit("main.flan");
    assert_eq!(project.diagnostics(&main), [Value::Null; 0]);
    project.shows("sim.flan", &["syntax"]);
}

#[test]
fn forms_that_the_running_program_reaches_are_refused() {
    let text = "(defn name [] string (form-name 'a))\n(defn main [] Unit (println 1))";
    let mut project = Project::new(&[("main.flan", text)]);
    let main = project.visit("main.flan");
    project.shows("main.flan", &[]);
    project.change(&main, &text.replace('1', "(name)"));
    project.shows("main.flan", &["compile-time-only"]);
}

#[test]
fn columns_are_in_the_negotiated_encoding() {
    for (offered, column) in [("utf-8", 30), ("utf-16", 27), ("utf-32", 26)] {
        let capabilities = json!({"capabilities": {"general": {"positionEncodings": ["other", offered, "utf-16"]}}});
        let mut project = Project::with(
            &[("main.flan", "(defn f [] Unit (print \"é😀\" x))")],
            capabilities,
        );
        assert_eq!(project.capabilities["positionEncoding"], offered);
        let main = project.visit("main.flan");
        assert_eq!(
            project.diagnostics(&main)[0]["range"],
            range(0, column + 2, column + 3)
        );
        project.edit(
            &main,
            json!([{"range": range(0, column + 2, column + 3), "text": "1"}]),
        );
        assert_eq!(project.diagnostics(&main), [Value::Null; 0]);
    }
}

#[test]
fn each_keystroke_gives_what_opening_that_text_would() {
    let text = "(use \"core:math\")\n(defn rows [] i32 (+ 1 2))\n(defconst n i32 (rows))\n\
                (defn root [x f64] f64 (let [y (sqrt x)] y))\n(defn main [] Unit (println n (root 2.0)))\n";
    let mut project = Project::new(&[("main.flan", text)]);
    let main = project.visit("main.flan");
    let mut fresh = Project::new(&[]);
    let copy = fresh.path("main.flan");
    for at in 0..text.len() {
        for edited in [format!("{}{}", &text[..at], &text[at + 1..]), text.into()] {
            project.change(&main, &edited);
            fresh.unread.clear();
            let copy = copy.with_extension(format!("{at}.{}", edited.len()));
            fresh.open(&copy, &edited);
            let brief = |all: Vec<Value>| {
                Vec::from_iter(all.iter().map(|own| json!([own["range"], own["message"]])))
            };
            assert_eq!(
                brief(project.diagnostics(&main)),
                brief(fresh.diagnostics(&copy)),
                "{edited}"
            );
            fresh.close(&copy);
        }
    }
}
