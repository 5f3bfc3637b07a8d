//! Changes of layout, while values are held in every way that a program can hold them.

mod places;
mod program;
mod types;

use fastrand::Rng;
use serde_json::{Value, json};

use self::places::FLIGHTS;
use self::program::{BYSTANDER_VALUES, Program};
use super::editor::{Editor, assert_applied};
use super::{Log, for_each_seed};
use crate::names;

const EDITS_PER_SEED: usize = 30;

#[test]
fn every_holder_of_a_value_is_migrated() {
    for_each_seed(4, run);
}

fn run(rng: &mut Rng, log: &mut Log) {
    let mut program = Program::new(rng);
    let mut editor = Editor::start(program.files(), log);
    for step in 0..EDITS_PER_SEED {
        if step % 6 == 0 {
            editor.eval(&program.scramble(rng));
            check_values(&mut editor, &program);
        }
        let mut edited = program.clone();
        let edit = loop {
            if let Some(edit) = edited.edit(rng) {
                break edit;
            }
        };
        editor.log.note(format!("edit {step}: {}", edit.name));
        if !edit.is_allowed {
            let report = editor.save(&[], &edited.files());
            assert_eq!(report["status"], "refused", "a value is lost: {report}");
            check_values(&mut editor, &program);
            assert_eq!(editor.save(&[], &program.files())["status"], "unchanged");
            continue;
        }
        let report = if rng.u8(..4) == 0 {
            save_in_flight(&mut editor, &program, &edited, rng)
        } else {
            editor.save(&[], &edited.files())
        };
        assert_applied(&report);
        program = edited;
        check_values(&mut editor, &program);
        check_probe(&mut editor, &program, &report);
    }
}

/// A call in progress may use the old layout, so the save may be refused until the call is over.
fn save_in_flight(
    editor: &mut Editor,
    program: &Program,
    edited: &Program,
    rng: &mut Rng,
) -> Value {
    let index = rng.usize(..FLIGHTS.len());
    let name = FLIGHTS[index].name;
    editor.log.note(format!("  in flight: {name}"));
    editor.eval(&format!("(set flight {index})"));
    assert_eq!(editor.rig.program.line(), "lingering");
    let report = editor.save(&[], &edited.files());
    let is_refused = report["status"] == "refused";
    if is_refused {
        check_values(editor, program);
    }
    editor.eval("(set is-lingering false)");
    assert_eq!(editor.rig.program.line(), "true", "{name} is wrong");
    if is_refused {
        editor.save(&[], &edited.files())
    } else {
        report
    }
}

fn check_values(editor: &mut Editor, program: &Program) {
    struct Line {
        what: &'static str,
        code: String,
        expected: String,
    }
    let tally = program.tally_text();
    let mut lines = vec![
        Line {
            what: "namesakes in another file",
            code: "other/lone other/tally".into(),
            expected: BYSTANDER_VALUES.into(),
        },
        Line {
            what: "arrays with an element for each member",
            code: "tally ledgers".into(),
            expected: format!("{tally} [(Ledger {{:first 1 :counts {tally} :last 2}})]"),
        },
        Line {
            what: "keys that are slices",
            code: "(len walks) (let [key [(Step {:x 5 :y 1})]] (has? walks (slice key)))".into(),
            expected: "2 true".into(),
        },
        Line {
            what: "an empty Vec",
            code: format!(
                "(len spare) (do (dotimes [_ 9] (push spare (zeroed {}))) (clear spare) true)",
                program.element_type
            ),
            expected: "0 true".into(),
        },
    ];
    for held in &program.held {
        let thing = program.types.text(&held.thing);
        let code = format!("{} {}", held.holder.read, held.holder.invariant);
        lines.push(Line {
            what: held.holder.name,
            code: code.replace('@', &thing),
            expected: format!("{thing} true"),
        });
    }
    let mut code = String::new();
    for line in &lines {
        code += &format!("(println {})", line.code);
    }
    editor.rig.eval(&code);
    for line in lines {
        assert_eq!(editor.rig.program.line(), line.expected, "{}", line.what);
    }
}

/// A `fn` from the prompt reads a field. It must find it, or be reported and trapped.
fn check_probe(editor: &mut Editor, program: &Program, report: &Value) {
    match editor.rig.try_eval(json!({"code": "(probe)"})) {
        Ok(id) => assert_eq!(id, program.held[0].thing.id.to_string(), "the prompt's fn"),
        Err(why) => {
            assert!(why.contains("StaleFunction"), "the prompt's fn: {why}");
            assert!(
                names(&report["stale"]).contains(&"the expression"),
                "the prompt's fn is not reported as stale: {report}"
            );
        }
    }
}
