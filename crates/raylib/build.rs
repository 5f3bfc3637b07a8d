//! Packs raylib's source for embedding, so that an installed Flan needs neither cargo nor a network to build it.

use std::env;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, ensure};
use serde_json::Value;

/// What is packed, from raylib's own tree.
const PACKED: [&str; 3] = ["LICENSE", "src", "tools/rlparser/output/raylib_api.json"];
/// Back ends that are never built.
const LEFT_OUT: [&str; 3] = [
    "--exclude=RGFW",
    "--exclude=glad_gles2.h",
    "--exclude=wayland",
];

fn main() -> anyhow::Result<()> {
    println!("cargo::rerun-if-changed=Cargo.toml");
    let metadata = output(Command::new(env::var("CARGO")?).args([
        "metadata",
        "--format-version=1",
        "--locked",
    ]))?;
    let metadata: Value = serde_json::from_slice(&metadata)?;
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let manifest = packages
        .find(|package| package["name"] == "raylib-sys")
        .and_then(|package| package["manifest_path"].as_str())
        .context("cargo does not list raylib-sys")?;

    let archive = Path::new(&env::var("OUT_DIR")?).join("raylib.tar.gz");
    let mut tar = Command::new("tar");
    tar.args([
        "--create",
        "--gzip",
        "--sort=name",
        "--mtime=@1",
        "--owner=0",
        "--group=0",
        "--file",
    ])
    .arg(archive);
    output(
        tar.args(LEFT_OUT)
            .args(PACKED)
            .current_dir(Path::new(manifest).with_file_name("raylib")),
    )
    .map(drop)
}

fn output(command: &mut Command) -> anyhow::Result<Vec<u8>> {
    let output = command
        .output()
        .with_context(|| format!("cannot run {}", command.get_program().display()))?;
    ensure!(
        output.status.success(),
        "{command:?} failed:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(output.stdout)
}
