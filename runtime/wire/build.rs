//! Names the ABI marker after a hash of this crate's source and `flan-abi`'s, which hold all that the two ends share.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let mut paths = Vec::new();
    for folder in ["src", "../abi/src"] {
        println!("cargo::rerun-if-changed={folder}");
        for entry in fs::read_dir(folder)? {
            paths.push(entry?.path());
        }
    }
    paths.sort();
    let mut source = Vec::new();
    for path in paths {
        source.extend(fs::read(path)?);
    }
    let hash = xxhash_rust::xxh3::xxh3_64(&source);
    let version = env!("CARGO_PKG_VERSION").replace('.', "_");
    let marker = format!("flan_abi_{version}_{hash:016x}");
    let code = format!(
        "/// The ABI marker's name, as a literal.\n\
         #[macro_export]\n\
         macro_rules! abi_marker {{ () => {{ {marker:?} }} }}"
    );
    let folder = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    fs::write(folder.join("marker.rs"), code)
}
