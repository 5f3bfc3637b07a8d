//! The project that the benchmarks use.

use std::process::Command;

use flan_harness::project::generate;

fn output(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(
        output.status.success() && output.stderr.is_empty(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn it_prints_the_same_in_flan_and_in_c() {
    for files in [1, 4] {
        let folder = tempfile::tempdir().unwrap();
        let project = generate(folder.path(), 600, files);
        let program = folder.path().join("program");
        let printed = output(
            Command::new(env!("CARGO_BIN_EXE_flan"))
                .args(["run", "-O0"])
                .arg(&project.root),
        );
        assert_eq!(printed.lines().count(), files + 1);
        for sources in [vec![project.c_file], project.c_files] {
            output(Command::new("cc").args(sources).arg("-o").arg(&program));
            assert_eq!(output(&mut Command::new(&program)), printed);
        }
    }
}
