//! Names the ABI marker after a hash of this crate's source, which holds all that the two ends share.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=src");
    let mut paths = fs::read_dir("src")?
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    let hash = xxhash_rust::xxh3::xxh3_64(
        &paths
            .iter()
            .map(fs::read)
            .collect::<io::Result<Vec<_>>>()?
            .concat(),
    );
    let marker = format!(
        "flan_abi_{}_{hash:016x}",
        env!("CARGO_PKG_VERSION").replace('.', "_")
    );
    let code = format!(
        "/// The ABI marker's name, as a literal.\n#[macro_export]\nmacro_rules! abi_marker {{ () => {{ {marker:?} }} }}"
    );
    fs::write(
        PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default()).join("marker.rs"),
        code,
    )
}
