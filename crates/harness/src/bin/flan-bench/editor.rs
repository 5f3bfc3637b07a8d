//! Times the language server through the protocol, side by side with clangd on the same program in C.
//!
//! Times are medians. Each request is timed straight after a keystroke's diagnostics, as it would come in an editor.
//! clangd is asked not to wait for more typing before it checks, and builds no index in the background.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use flan_harness::project::generate;
use flan_harness::{Client, own_folder, position_of, uri};
use serde_json::{Value, json};

use crate::{heading, median, milliseconds, row};

const CLANGD: &str = "clangd-19";
const EDITS_FOR_MEMORY: usize = 10_000;

/// Beside the project of 100,000 lines, clangd has only a lone file of 1,000. Beside the one long file, it has the same.
pub fn run() {
    let scratch = tempfile::tempdir().expect("a folder can be made");
    let folder = |name| {
        scratch
            .path()
            .canonicalize()
            .expect("the folder exists")
            .join(name)
    };
    let large = generate(&folder("large"), 100_000, 100);
    let long = generate(&folder("long"), 20_000, 1);
    let small = generate(&folder("small"), 1000, 1);
    heading();
    for (title, ours, peer) in [
        ("100,000 lines", &large, &small),
        ("one 20,000-line file", &long, &long),
    ] {
        let mut flan = Command::new(own_folder().join("flan-lsp"));
        let mut editor = Editor::open(
            flan.env("XDG_CACHE_HOME", folder("cache")),
            &ours.files[0],
            &FLAN,
        );
        let mut figures = editor.measure(101);
        if ours.files.len() > 1 {
            figures.push(Figure::new(
                "signature change to the last file's diagnostics",
                editor.time_signature_change(&ours.root),
                "ms",
            ));
        }
        figures.extend(editor.memory_over_edits());
        drop(editor);
        let mut clangd = Command::new(CLANGD);
        clangd
            .args([
                "--background-index=false",
                "--clang-tidy=false",
                "--pch-storage=memory",
            ])
            .stderr(Stdio::null());
        let theirs = Editor::open(&mut clangd, &peer.c_file, &C).measure(15);
        for Figure { name, value, unit } in figures {
            let peer = theirs
                .iter()
                .find(|figure| figure.name == name)
                .map(|figure| ("clangd", figure.value));
            row(&format!("{title}: {name}"), value, unit, peer);
        }
    }
}

/// Text to look for in the middle of a generated file. `|` marks the place in it.
struct Places {
    /// The end of a local's name.
    local: &'static str,
    /// Inside the name of a function that is called.
    call: &'static str,
}

const FLAN: Places = Places {
    local: "(mix result| (score-",
    call: "(mix result (sco|re-",
};
const C: Places = Places {
    local: "return mix(result|, score_",
    call: "return mix(result, sco|re_",
};

struct Figure {
    name: &'static str,
    value: f64,
    unit: &'static str,
}

impl Figure {
    fn new(name: &'static str, value: f64, unit: &'static str) -> Figure {
        Figure { name, value, unit }
    }
}

/// A server with one file open.
struct Editor {
    client: Client,
    path: PathBuf,
    text: String,
    places: &'static Places,
    version: i64,
    first_diagnostics: f64,
}

impl Editor {
    fn open(server: &mut Command, path: &Path, places: &'static Places) -> Editor {
        let text = std::fs::read_to_string(path).expect("the file was generated");
        let start = Instant::now();
        let mut client = Client::start(server, path.parent().expect("the file is in a folder"));
        client.open(path, &text);
        assert_eq!(client.diagnostics(path), [Value::Null; 0]);
        Editor {
            first_diagnostics: milliseconds(start),
            client,
            path: path.into(),
            text,
            places,
            version: 1,
        }
    }

    /// The first such place after `from`.
    fn place_after(&self, from: usize, pattern: &str) -> Value {
        let found = self.text[from..]
            .find(&pattern.replace('|', ""))
            .expect("the generator writes this");
        position_of(
            &self.text,
            from + found + pattern.find('|').expect("the pattern has a mark"),
        )
    }

    fn place(&self, pattern: &str) -> Value {
        self.place_after(self.text.len() / 2, pattern)
    }

    /// Replaces `removed` characters, and gives the time until the diagnostics come, and how many there are.
    fn type_text(&mut self, at: &Value, removed: usize, text: &str) -> (f64, usize) {
        self.version += 1;
        let uri = uri(&self.path);
        let version = self.version;
        let column = at["character"]
            .as_u64()
            .map(|column| column + removed as u64);
        let end = json!({"line": at["line"], "character": column});
        let params = json!({
            "textDocument": {"uri": uri, "version": version},
            "contentChanges": [{"range": {"start": at, "end": end}, "text": text}],
            "wantDiagnostics": true,
        });
        let start = Instant::now();
        self.client.notify("textDocument/didChange", params);
        let wanted = |params: &Value| params["uri"] == uri && params["version"] == version;
        let shown = self
            .client
            .wait_until("textDocument/publishDiagnostics", wanted);
        (
            milliseconds(start),
            shown["diagnostics"].as_array().map_or(0, Vec::len),
        )
    }

    /// Makes a mistake and mends it, and gives both times.
    fn slip(&mut self, at: &Value, text: &str) -> [f64; 2] {
        let (making, errors) = self.type_text(at, 0, text);
        let (mending, left) = self.type_text(at, text.len(), "");
        assert!(
            errors > 0 && left == 0,
            "typing `{text}` gave {errors} diagnostics, and deleting it left {left}"
        );
        [making, mending]
    }

    fn time_request(&mut self, rounds: usize, method: &str, position: Value) -> f64 {
        let method = format!("textDocument/{method}");
        let local = self.place(self.places.local);
        let mut params = json!({
            "textDocument": {"uri": uri(&self.path)},
            "position": position,
            "newName": "renamed",
        });
        if method.ends_with("references") {
            params["context"] = json!({"includeDeclaration": true});
        }
        median((0..rounds).map(|_| {
            self.slip(&local, "q");
            let start = Instant::now();
            let result = self.client.request(&method, params.clone());
            let time = milliseconds(start);
            assert!(
                !result.is_null() && result != json!([]) && result["items"] != json!([]),
                "{method} found nothing"
            );
            time
        }))
    }

    fn measure(&mut self, rounds: usize) -> Vec<Figure> {
        // Time for either server to finish what opening the file started.
        std::thread::sleep(Duration::from_secs(2));
        let local = self.place(self.places.local);
        let call = self.place(self.places.call);
        let everywhere = self.place(if self.places.call == C.call {
            "m|ix("
        } else {
            "(m|ix "
        });
        let few = rounds.div_ceil(5);
        let mut one_letter = local.clone();
        one_letter["character"] = json!(
            local["character"]
                .as_u64()
                .map(|column| column - "esult".len() as u64)
        );
        vec![
            Figure::new("time to first diagnostics", self.first_diagnostics, "ms"),
            Figure::new(
                "keystroke to diagnostics",
                median((0..rounds).flat_map(|_| self.slip(&local, "q"))),
                "ms",
            ),
            Figure::new(
                "unclosed bracket to diagnostics",
                median((0..few).flat_map(|_| self.slip(&local, " ("))),
                "ms",
            ),
            Figure::new(
                "completion",
                self.time_request(few, "completion", one_letter),
                "ms",
            ),
            Figure::new("hover", self.time_request(few, "hover", call.clone()), "ms"),
            Figure::new(
                "definition",
                self.time_request(few, "definition", call.clone()),
                "ms",
            ),
            Figure::new(
                "references, of a function called once",
                self.time_request(few, "references", call.clone()),
                "ms",
            ),
            Figure::new(
                "references, of one called everywhere",
                self.time_request(3, "references", everywhere.clone()),
                "ms",
            ),
            Figure::new(
                "rename, of a function called once",
                self.time_request(few, "rename", call.clone()),
                "ms",
            ),
            Figure::new(
                "rename, of one called everywhere",
                self.time_request(3, "rename", everywhere),
                "ms",
            ),
            Figure::new(
                "semantic tokens",
                self.time_request(few, "semanticTokens/full", call),
                "ms",
            ),
            Figure::new("memory", self.megabytes(), "MB"),
        ]
    }

    fn megabytes(&self) -> f64 {
        self.client.memory() as f64 / 1e6
    }

    /// Renames the definition of a function that every file calls, and waits for the errors in `last`.
    fn time_signature_change(&mut self, last: &Path) -> f64 {
        let name = self.place_after(0, "(defn scale|");
        let last = uri(last);
        median(
            [(0, "d"), (1, "")]
                .repeat(3)
                .into_iter()
                .map(|(removed, text)| {
                    let start = Instant::now();
                    self.type_text(&name, removed, text);
                    self.client
                        .wait_until("textDocument/publishDiagnostics", |params| {
                            params["uri"] == last
                        });
                    let time = milliseconds(start);
                    while self
                        .client
                        .take(Duration::from_millis(300), |_| true)
                        .is_some()
                    {}
                    time
                }),
        )
    }

    /// Types and deletes a name that differs each time, in a hundred places in turn.
    fn memory_over_edits(&mut self) -> [Figure; 2] {
        let places: Vec<Value> = (0..100)
            .map(|index| self.place_after(self.text.len() / 120 * index, self.places.local))
            .collect();
        // What the largest answers used is given back first, or its return could hide a leak.
        for place in &places {
            _ = self.slip(place, "q");
        }
        let before = self.megabytes();
        for edit in 0..EDITS_FOR_MEMORY / 2 {
            self.slip(&places[edit % places.len()], &format!("-{edit}"));
        }
        [
            Figure::new("memory before 10,000 edits", before, "MB"),
            Figure::new("memory after 10,000 edits", self.megabytes(), "MB"),
        ]
    }
}
