//! The user's side of a model test: files, buffers and the prompt, with all that is done written to the log.

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use flan_harness::{Rig, path_of, uri};
use serde_json::{Value, json};

use super::Log;
use crate::folder;

/// Texts by their paths in the project.
pub type Files = BTreeMap<String, String>;

/// A place in a file. All the text is ASCII, so a column is a byte.
#[derive(Clone)]
pub struct Cursor {
    pub path: String,
    pub line: usize,
    pub column: usize,
}

/// Of a file or a folder.
#[derive(Clone)]
pub struct Move {
    pub from: String,
    pub to: String,
}

pub struct Editor<'a> {
    pub rig: Rig,
    pub log: &'a mut Log,
    disk: Files,
    /// Files are open only from a rename until the next save.
    buffers: Files,
}

impl Editor<'_> {
    pub fn start(files: Files, log: &mut Log) -> Editor<'_> {
        let folder = folder(&[(".git/HEAD", "")]);
        for (path, text) in &files {
            log.note(format!("--- {path}\n{text}"));
            folder.write(path, text);
        }
        Editor {
            rig: Rig::start(folder, &[]),
            log,
            disk: files,
            buffers: Files::new(),
        }
    }

    pub fn eval(&mut self, code: &str) -> String {
        self.log.note(format!("  flan> {code}"));
        self.rig.eval(code)
    }

    /// Makes the moves, writes the files that then differ, and gives the report of that one save.
    pub fn save(&mut self, moves: &[Move], files: &Files) -> Value {
        // On a busy machine the writes may be far apart. Git's lock makes them one save all the same.
        let lock = self.rig.folder.path(".git/index.lock");
        fs::write(&lock, "").unwrap();
        let is_report = |message: &Value| message["method"] == "flan/didReload";
        while self.rig.client.take(Duration::ZERO, is_report).is_some() {}

        for one in moves {
            self.move_path(one);
        }
        let mut announced = "main.flan";
        for (path, text) in files {
            if self.disk.get(path) != Some(text) {
                self.write(path, text);
                announced = path;
            }
        }
        let document = json!({"uri": uri(&self.rig.folder.path(announced))});
        let params = json!({"textDocument": document});
        self.rig.client.notify("textDocument/didSave", params);
        let report = self.report();
        fs::remove_file(lock).unwrap();
        for path in std::mem::take(&mut self.buffers).keys() {
            self.rig.client.close(&self.rig.folder.path(path));
        }
        report
    }

    pub fn answer(&mut self, is_rename: bool) -> Value {
        self.log.note(format!("  answer: rename is {is_rename}"));
        let params = json!({"rename": is_rename});
        self.rig.client.request("flan/answer", params);
        self.report()
    }

    fn report(&mut self) -> Value {
        let report = self.rig.report();
        self.log.note(format!("  report: {report}"));
        report
    }

    fn move_path(&mut self, Move { from, to }: &Move) {
        self.log.note(format!("  mv {from} {to}"));
        let target = self.rig.folder.path(to);
        fs::create_dir_all(target.parent().unwrap()).unwrap();
        let source = self.rig.folder.path(from);
        fs::rename(&source, target).unwrap();
        // This fails unless the folder has been left empty.
        fs::remove_dir(source.parent().unwrap()).ok();
        for (path, text) in std::mem::take(&mut self.disk) {
            let path = match path.strip_prefix(from) {
                Some(rest) => format!("{to}{rest}"),
                None => path,
            };
            self.disk.insert(path, text);
        }
    }

    fn write(&mut self, path: &str, text: &str) {
        self.rig.folder.write(path, text);
        let old = self.disk.insert(path.into(), text.into());
        let old = old.unwrap_or_default();
        for (sign, these, those) in [('-', old.as_str(), text), ('+', text, old.as_str())] {
            for line in these.lines() {
                if !those.lines().any(|other| other == line) {
                    self.log.note(format!("  {path} {sign} {line}"));
                }
            }
        }
    }

    /// Changes the buffers to these texts, and saves nothing.
    pub fn type_in(&mut self, files: &Files) {
        self.open_all();
        for (path, text) in files {
            if self.buffers[path] != *text {
                self.log.note(format!("  type in {path}"));
                self.rig.client.change(&self.rig.folder.path(path), text);
                self.buffers.insert(path.clone(), text.clone());
            }
        }
    }

    /// Asks the server for a rename and applies its edits to the buffers, which must then be `expected`.
    pub fn rename(&mut self, cursor: &Cursor, name: &str, expected: &Files) {
        self.open_all();
        let Cursor { path, line, column } = cursor;
        let text = self.buffers[path].lines().nth(*line).unwrap();
        let (before, after) = text.split_at(*column);
        self.log
            .note(format!("  rename to {name} in {path}: {before}|{after}"));
        let params = json!({
            "textDocument": {"uri": uri(&self.rig.folder.path(path))},
            "position": {"line": line, "character": column},
            "newName": name,
        });
        let result = self.rig.client.request("textDocument/rename", params);
        for (document, edits) in result["changes"].as_object().unwrap() {
            let file = path_of(document);
            let path = file.strip_prefix(self.rig.folder.path("")).unwrap();
            let text = self.buffers.get_mut(path.to_str().unwrap()).unwrap();
            let changes = apply(text, edits.as_array().unwrap().clone());
            self.rig.client.edit(&file, changes);
        }
        for (path, text) in expected {
            assert_eq!(&self.buffers[path], text, "the rename's edits to {path}");
        }
    }

    fn open_all(&mut self) {
        if self.buffers.is_empty() {
            self.buffers = self.disk.clone();
            for (path, text) in &self.buffers {
                self.rig.client.open(&self.rig.folder.path(path), text);
            }
        }
    }
}

/// Applies the edits from the last to the first, and gives the `contentChanges` that say so.
fn apply(text: &mut String, mut edits: Vec<Value>) -> Value {
    edits.sort_by_key(|edit| offset(text, &edit["range"]["start"]));
    let mut changes = Vec::new();
    for edit in edits.iter().rev() {
        let range = &edit["range"];
        let bytes = offset(text, &range["start"])..offset(text, &range["end"]);
        text.replace_range(bytes, edit["newText"].as_str().unwrap());
        changes.push(json!({"range": range, "text": edit["newText"]}));
    }
    changes.into()
}

fn offset(text: &str, position: &Value) -> usize {
    let number = |name: &str| position[name].as_u64().unwrap() as usize;
    let earlier_lines = text.split_inclusive('\n').take(number("line"));
    earlier_lines.map(str::len).sum::<usize>() + number("character")
}

#[track_caller]
pub fn assert_applied(report: &Value) {
    let status = &report["status"];
    assert!(
        status == "installed" || status == "unchanged",
        "the save was not applied: {report}"
    );
}
