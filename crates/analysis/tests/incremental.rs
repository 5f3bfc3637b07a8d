//! What an edit makes the compiler do again, and that no edit makes it panic or remember wrongly.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use fastrand::Rng;
use flan_analysis::diagnostics::Diagnostic;
use flan_analysis::items::Def;
use flan_analysis::keys::Source;
use flan_analysis::lower::{Mode, lower};
use flan_analysis::types::{Instance, signature};
use flan_analysis::{Database, File, NoDisk, on_large_stack, program};

/// Checks `text`, lowers all of it if it has no errors, and gives each diagnostic and each unit's MIR.
fn compile(db: &mut Database, text: &str) -> Vec<String> {
    let file = File::named(db, "/main.flan");
    db.set_text(file, Ok(text.into()));
    let diagnostics = program::diagnostics(db, file);
    let describe = |found: &Diagnostic| format!("{:?} {}", found.span.range, found.message);
    let mut results: Vec<String> = diagnostics.iter().map(describe).collect();
    if !diagnostics.iter().any(Diagnostic::is_error) {
        let db = &*db;
        let is_plain =
            |def: &Def| def.kind(db).is_function() && signature(db, *def).generics.is_empty();
        for def in program::user_items(db, file)
            .map(|item| item.def)
            .filter(is_plain)
        {
            let lowered = lower(db, Source::Body(Instance::plain(db, def)), Mode::Dev).expect(text);
            assert_eq!(flan_mir::verify(&lowered.unit), Ok(()), "{text}");
            results.push(lowered.unit.to_string());
        }
    }
    results
}

const PROGRAM: &str = "(defn leaf [n i32] i32 (+ n 1))
(defn caller [] i64 (i64 (leaf 1)))
(defn bystander [] i64 (caller))";

/// How many bodies are checked, and how many are lowered, after an edit to [`PROGRAM`].
fn work_after(from: &str, to: &str) -> [usize; 2] {
    let executed = Arc::new(Mutex::new(Vec::new()));
    let log = executed.clone();
    let listener = move |event: salsa::Event| {
        if let salsa::EventKind::WillExecute { database_key } = event.kind {
            log.lock().unwrap().push(database_key);
        }
    };
    let mut db = Database::with_events(NoDisk, Some(Box::new(listener)));
    compile(&mut db, PROGRAM);
    executed.lock().unwrap().clear();
    assert_eq!(compile(&mut db, &PROGRAM.replace(from, to)).len(), 3);
    let name = |key: &salsa::DatabaseKeyIndex| {
        salsa::Database::ingredient_debug_name(&db, key.ingredient_index())
    };
    ["body", "mir"].map(|query| {
        executed
            .lock()
            .unwrap()
            .iter()
            .filter(|key| name(key) == query)
            .count()
    })
}

#[test]
fn an_edit_redoes_only_what_it_affects() {
    on_large_stack(|| {
        assert_eq!(
            work_after("(defn caller", "; A comment.\n\n(defn caller"),
            [0, 0]
        );
        assert_eq!(work_after("(+ n 1)", "; Inside.\n  (+ n   1)"), [0, 0]);
        assert_eq!(work_after("(+ n 1)", "(+ n 2)"), [1, 1]);
        assert_eq!(work_after("[n i32] i32", "[n i16] i16"), [2, 2]);
    });
}

/// Deletes, copies or swaps a word or a bracket, or puts in something odd.
fn damage(text: &str, rng: &mut Rng) -> String {
    const ODD: [&str; 16] = [
        "(", ")", "[]", "{}", "()", "\"", "`", "~", "~@", "$T", "nil", "é", "&", "(return)",
        "1e999", "(break)",
    ];
    let mut pieces: Vec<&str> = text.split_inclusive([' ', '(', ')', '[', ']']).collect();
    let here = rng.usize(..pieces.len());
    let there = rng.usize(..pieces.len());
    let is_word = |piece: &&str| piece.len() > 1 && piece.ends_with(' ');
    let words: Vec<usize> = (0..pieces.len())
        .filter(|&at| is_word(&pieces[at]))
        .collect();
    match (rng.u8(..8), rng.choice(&words), rng.choice(&words)) {
        (0, ..) => drop(pieces.remove(here)),
        (1, ..) => pieces.insert(here, ODD[rng.usize(..ODD.len())]),
        (2 | 3, Some(&word), _) => drop(pieces.remove(word)),
        (4..8, Some(&word), Some(&other)) => pieces[word] = pieces[other],
        _ => pieces.swap(here, there),
    }
    pieces.concat()
}

#[test]
fn damaged_programs_never_panic_and_compile_as_they_would_from_cold() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../tests/programs/run");
    let mut paths: Vec<PathBuf> = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    paths.retain(|path| path.extension().is_some_and(|end| end == "flan"));
    paths.sort();
    on_large_stack(|| {
        for seed in flan_harness::seeds(paths.len() as u64) {
            let source = std::fs::read_to_string(&paths[seed as usize % paths.len()]).unwrap();
            let code: Vec<&str> = source
                .lines()
                .filter(|line| !line.starts_with(';'))
                .collect();
            let source = code.join("\n");
            let mut rng = Rng::with_seed(seed);
            let mut db = Database::new(NoDisk);
            for round in 0..20 {
                let text = damage(&source, &mut rng);
                let found = compile(&mut db, &text);
                if round % 10 == 9 {
                    assert_eq!(
                        found,
                        compile(&mut Database::new(NoDisk), &text),
                        "seed {seed}:\n{text}"
                    );
                }
            }
        }
    });
}
