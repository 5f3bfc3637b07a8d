//! The programs under `examples`.

use std::fs::File;

use crate::{MODES, folder, in_project, stdout, text};

#[test]
fn the_sand_falls_the_same_in_every_mode() {
    let main = in_project("examples/sand/main.flan");
    for mode in MODES {
        let arguments = [
            &["run", main.to_str().unwrap()],
            mode,
            &["--", "--headless", "500"],
        ]
        .concat();
        assert_eq!(stdout(folder(&[]).flan(&arguments)), "c1b13ea9432173af\n");
    }
}

#[test]
fn the_calculator_recovers_from_bad_input() {
    let folder = folder(&[("input", "1 + 2 * 3\n(4 +\n6 * 7\n")]);
    for mode in MODES {
        let mut command = folder.command("flan");
        command
            .arg("run")
            .arg(in_project("examples/calc/main.flan"))
            .args(mode);
        let said = stdout(
            command
                .stdin(File::open(folder.path("input")).unwrap())
                .output()
                .unwrap(),
        );
        assert!(
            said.contains("\n7\n")
                && said.contains("column 5: expected")
                && said.contains("\n42\n"),
            "{said}"
        );
    }
}

#[test]
fn the_rules_and_sparks_of_bricks_pass_their_tests() {
    for file in ["rules", "sparks"] {
        let path = in_project(&format!("examples/bricks/{file}.flan"));
        stdout(folder(&[]).flan(&["test", path.to_str().unwrap()]));
    }
}

#[test]
fn the_examples_have_no_warnings_and_are_formatted() {
    let path = |name: &str| in_project(name).to_str().unwrap().to_string();
    for main in [
        "sand/main",
        "sand/window",
        "calc/main",
        "bricks/main",
        "bricks/make-sounds",
    ] {
        assert_eq!(
            text(
                &folder(&[])
                    .flan(&["check", &path(&format!("examples/{main}.flan"))])
                    .stderr
            ),
            ""
        );
    }
    stdout(folder(&[]).flan(&["fmt", "--check", &path("examples")]));
}

#[test]
fn the_library_is_formatted() {
    let library = in_project("runtime/core");
    stdout(folder(&[]).flan(&["fmt", "--check", library.to_str().unwrap()]));
}
