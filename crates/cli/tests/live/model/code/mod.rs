//! Random edits to a running program, checked against a model of its state.
//!
//! The program keeps `Thing`s in globals, an array, a `Vec`, a `Map`, a union, cells, an arena and a local of its frame
//! loop, with pointers into them. Each save must give the model's values, or be refused with nothing changed.

mod edits;
mod program;

use fastrand::Rng;
use flan_harness::{Rig, position_of, seeds, uri};
use serde_json::{Value, json};

use self::edits::{Save, edit};
use self::program::Model;
use crate::{folder, names};

/// Writes both files, and announces one save.
fn save(rig: &mut Rig, model: &Model) -> Value {
    rig.folder.write("other.flan", &model.other_file());
    rig.save("main.flan", &model.main_file())
}

/// Asks the server for a rename, as an editor does before it changes the text.
fn rename(rig: &mut Rig, old: &str, new: &str) {
    let is_word = |text: &str, at: usize| text[at + old.len()..].starts_with([' ', ']', ')']);
    let find = |name: &str| {
        let text = rig.folder.read(name);
        let at = text
            .match_indices(old)
            .map(|found| found.0)
            .find(|&at| is_word(&text, at))?;
        Some((rig.folder.path(name), position_of(&text, at), text))
    };
    let (path, position, text) = find("other.flan").or_else(|| find("main.flan")).unwrap();
    rig.client.open(&path, &text);
    let params = json!({"textDocument": {"uri": uri(&path)}, "position": position, "newName": new});
    rig.client.request("textDocument/rename", params);
    rig.client.close(&path);
}

/// Saves an edit, and says whether the program has taken it.
fn apply(rig: &mut Rig, edited: &Model, how: &Save) -> Result<bool, Value> {
    for n in &edited.links {
        rig.folder.write(
            &format!("c{n}.c"),
            &format!("long c{n}(void) {{ return {n}; }}"),
        );
    }
    let mut files = [
        ("main.flan", edited.main_file()),
        ("other.flan", edited.other_file()),
    ];
    let report = match how {
        Save::Renamed(old, new) => {
            rename(rig, old, new);
            save(rig, edited)
        }
        Save::Question(is_rename) => {
            let report = save(rig, edited);
            if !report["question"].is_object() {
                return Err(report);
            }
            rig.client
                .request("flan/answer", json!({"rename": is_rename}));
            rig.report()
        }
        Save::Moved(pastes_first) => {
            if *pastes_first == edited.is_moved {
                files.reverse();
            }
            let [_, second] = files.map(|(name, text)| rig.save(name, &text));
            second
        }
        _ => save(rig, edited),
    };
    let is_right = match (how, report["status"].as_str().unwrap()) {
        (Save::Refused, status) => status == "refused",
        (Save::Cosmetic, status) => status == "unchanged",
        (Save::Noted(list, name), "installed") => names(&report[list]).contains(&name.as_str()),
        (_, status) => status == "installed" || status == "unchanged",
    };
    if is_right {
        Ok(!matches!(how, Save::Refused))
    } else {
        Err(report)
    }
}

#[test]
fn every_save_gives_the_model_s_values_or_changes_nothing() {
    for seed in seeds(6) {
        let (mut model, mut rng) = (Model::new(), Rng::with_seed(seed));
        let mut rig = Rig::start(
            folder(&[
                ("main.flan", &model.main_file()),
                ("other.flan", &model.other_file()),
            ]),
            &[],
        );
        for step in 10..70 {
            if step % 10 == 0 {
                rig.eval(&model.scramble(&mut rng));
            }
            let mut edited = model.clone();
            let how = edit(&mut edited, &mut rng, step);
            let at = format!("seed {seed}, step {step}");
            println!("{at}: {how:?}");
            match apply(&mut rig, &edited, &how) {
                Ok(true) => model = edited,
                Ok(false) => assert_eq!(save(&mut rig, &model)["status"], "unchanged", "{at}"),
                Err(report) => panic!("{at}: {report}"),
            }
            rig.eval("(inc asked)");
            assert_eq!(rig.program.line(), model.expected(), "{at}");
        }
    }
}
