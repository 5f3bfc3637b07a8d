//! Each of the agent's layers knows only those before it.

use std::fs;
use std::path::Path;

const LAYERS: [&str; 10] = [
    "sys", "heap", "world", "code", "migrate", "debug", "control", "hooks", "server", "start",
];

fn sources(path: &Path, all: &mut Vec<String>) {
    if path.is_dir() {
        for entry in fs::read_dir(path).unwrap() {
            sources(&entry.unwrap().path(), all);
        }
    } else {
        all.push(fs::read_to_string(path).unwrap());
    }
}

#[test]
fn no_layer_uses_a_later_one() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    for entry in fs::read_dir(root).unwrap() {
        let path = entry.unwrap().path();
        let own = path.file_stem().unwrap().to_str().unwrap();
        if own == "lib" {
            continue;
        }
        let rank = LAYERS.iter().position(|layer| *layer == own);
        let allowed = &LAYERS[..=rank.unwrap_or_else(|| panic!("{own} is in no layer"))];
        let mut all = Vec::new();
        sources(&path, &mut all);
        // Layers are named one at a time, so that a group in braces cannot hide one.
        for rest in all.iter().flat_map(|text| text.split("crate::").skip(1)) {
            let used = rest.split(|c: char| !c.is_alphanumeric()).next().unwrap();
            assert!(allowed.contains(&used), "{own} uses `crate::{used}`");
        }
    }
}
