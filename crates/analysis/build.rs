//! Embeds the library's source, so that an installed compiler needs no files beside it.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    // Cargo runs this in the crate's folder. A path from compile time would be wrong in a copied `target`.
    let runtime = Path::new("../../runtime").canonicalize()?;
    let mut table = String::from("&[\n");
    for collection in ["core", "vendor"] {
        println!(
            "cargo::rerun-if-changed={}",
            runtime.join(collection).display()
        );
        list(
            &runtime.join(collection),
            &format!("{collection}:"),
            &mut table,
        )?;
    }
    fs::write(
        PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default()).join("library.rs"),
        table + "]",
    )
}

fn list(folder: &Path, prefix: &str, table: &mut String) -> io::Result<()> {
    let mut paths = fs::read_dir(folder)?
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    for path in paths {
        let name = format!("{prefix}{}", path.file_stem().unwrap_or_default().display());
        if path.is_dir() {
            list(&path, &format!("{name}/"), table)?;
        } else if path
            .extension()
            .is_some_and(|extension| extension == "flan")
        {
            writeln!(table, "({name:?}, include_str!({path:?})),").map_err(io::Error::other)?;
        }
    }
    Ok(())
}
