//! The programs in `bench/threads`, run briefly.

use std::fs::read_to_string;
use std::process::Command;

use flan_harness::{Folder, Running, stdout};

use crate::{folder, in_project};

fn source(name: &str) -> String {
    let path = in_project(&format!("bench/threads/{name}"));
    path.to_str().unwrap().into()
}

fn run_twin(scratch: &Folder, name: &str, arguments: &[&str]) -> String {
    let twin = scratch.path("twin");
    let built = Command::new("gcc")
        .args([
            "-O2",
            "-ffp-contract=off",
            "-fwrapv",
            "-fopenmp",
            "-DSCHEDULE=dynamic,CHUNK",
        ])
        .args([&source(&format!("{name}.c")), "-lm", "-o"])
        .arg(&twin)
        .output();
    stdout(built.unwrap());
    stdout(Command::new(twin).args(arguments).output().unwrap())
}

#[test]
fn the_parallel_kernels_and_their_twins_print_what_the_serial_ones_do() {
    let scratch = folder(&[]);
    for name in ["raytracer", "particles"] {
        let serial = read_to_string(in_project(&format!("bench/kernels/{name}.out"))).unwrap();
        let parallel = stdout(scratch.flan(&["run", &source(&format!("{name}.flan"))]));
        assert_eq!(parallel, serial, "{name}");
        assert_eq!(run_twin(&scratch, name, &[]), serial, "{name}'s twin");
    }
}

#[test]
fn the_other_benchmarks_of_threads_run() {
    let scratch = folder(&[("main.flan", &read_to_string(source("busy.flan")).unwrap())]);
    let busy = scratch.build(&["--dev"]);
    assert_eq!(
        Running::start(scratch.command(busy).arg("2")).line(),
        "busy"
    );

    let empty = stdout(scratch.flan(&["run", &source("empty.flan")]));
    assert_eq!(empty, run_twin(&scratch, "empty", &[]));

    let allocation = source("allocation.flan");
    let ours = stdout(scratch.flan(&["run", "--dev", &allocation, "--", "2", "1"]));
    for nanoseconds in [ours, run_twin(&scratch, "allocation", &["2", "1"])] {
        assert!(nanoseconds.trim().parse::<f64>().unwrap() > 0.0);
    }
}
