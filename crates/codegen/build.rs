//! Links the parts of LLVM that are used, statically, and builds the agent that is embedded for dev programs.
//!
//! Loading the whole of LLVM as a shared library costs every `flan` process 14 ms, and would need LLVM wherever it runs.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, process};

fn main() {
    if let Err(message) = link_llvm().and_then(|()| build_agent()) {
        eprintln!("{message}");
        process::exit(1);
    }
}

fn output(command: &mut Command) -> Result<String, String> {
    let output = command
        .output()
        .map_err(|error| format!("cannot run {}: {error}", command.get_program().display()))?;
    if output.status.success() {
        Ok(String::from_utf8_lossy(&output.stdout).trim().into())
    } else {
        Err(format!(
            "{command:?} failed:\n{}",
            String::from_utf8_lossy(&output.stderr)
        ))
    }
}

fn link_llvm() -> Result<(), String> {
    println!("cargo::rerun-if-env-changed=LLVM_SYS_191_PREFIX");
    let program = env::var_os("LLVM_SYS_191_PREFIX").map_or("llvm-config-19".into(), |prefix| {
        Path::new(&prefix).join("bin/llvm-config")
    });
    let ask =
        |arguments: &[&str]| output(Command::new(&program).arg("--link-static").args(arguments));
    let folder = ask(&["--libdir"]).or(Err(
        "Flan needs LLVM 19 to build: install it with `apt-get install llvm-19-dev`.",
    ))?;
    println!("cargo::rustc-link-search=native={folder}");
    for library in
        ask(&["--libs", "passes", "executionengine", "x86", "webassembly"])?.split_whitespace()
    {
        println!(
            "cargo::rustc-link-lib=static:-bundle={}",
            library.trim_start_matches("-l")
        );
    }
    // By their run-time names, so that no development package is needed for them.
    for library in ["libstdc++.so.6", "libz.so.1", "libzstd.so.1"] {
        println!("cargo::rustc-link-lib=dylib:+verbatim={library}");
    }
    Ok(())
}

fn build_agent() -> Result<(), String> {
    let workspace = env::current_dir()
        .map_err(|error| error.to_string())?
        .join("../..");
    for source in ["runtime/abi", "runtime/agent", "runtime/wire"] {
        println!(
            "cargo::rerun-if-changed={}",
            workspace.join(source).display()
        );
    }
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("cargo sets OUT_DIR")?);
    // Beside the profiles' folders, so that they all share one build of it.
    let target = out.ancestors().nth(4).unwrap_or(&out).join("agent-build");
    let mut cargo = Command::new(env::var_os("CARGO").ok_or("cargo sets CARGO")?);
    cargo
        .args([
            "rustc",
            "--locked",
            "--package=flan-agent",
            "--profile=agent",
            "--crate-type=staticlib",
            "--target-dir",
        ])
        .arg(&target);
    output(
        cargo
            .current_dir(&workspace)
            .env_remove("RUSTC_WORKSPACE_WRAPPER")
            .env_remove("CARGO_ENCODED_RUSTFLAGS"),
    )?;
    // Linking it ahead of time keeps a tenth of the archive, and hides Rust's symbols from the program's libraries.
    let archive = target.join("agent/libflan_agent.a");
    let object = out.join("agent.o");
    let symbols = output(
        Command::new("nm")
            .args(["--extern-only", "--defined-only", "--just-symbols"])
            .arg(&archive),
    )?;
    let kept: Vec<&str> = symbols
        .lines()
        .filter(|name| name.starts_with("flan_"))
        .collect();
    let roots = kept.iter().map(|name| format!("--undefined={name}"));
    output(
        Command::new("ld")
            .args(["-r", "--gc-sections", "--strip-debug", "-o"])
            .arg(&object)
            .args(roots)
            .arg(&archive),
    )?;
    let hide = [
        "--wildcard",
        "--keep-global-symbol=flan_*",
        "--remove-section=.llvmbc",
        "--remove-section=.llvmcmd",
    ];
    output(Command::new("objcopy").args(hide).arg(&object)).map(drop)
}
