//! The speed of generated code: the programs in `bench/kernels` beside their C twins, and conditions beside SBCL's.

use std::path::Path;
use std::time::Instant;

use flan_harness::{Folder, Rig};
use serde_json::json;

use crate::{execute, folder, heading, milliseconds, row};

const RUNS: usize = 3;

fn bench_folder() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../../bench"))
}

pub fn read(name: &str) -> String {
    std::fs::read_to_string(bench_folder().join(name))
        .expect("the benchmark's source is in the checkout")
}

/// The argument that a kernel is timed with.
pub fn size_of_kernel(source: &str) -> &str {
    source
        .lines()
        .find_map(|line| line.strip_prefix(";; bench: "))
        .expect("a kernel says its size")
}

struct DevTimes {
    first: f64,
    warm: f64,
}

/// The times of a dev build's runs, with a server attached. The first has to find and optimise its hot code.
fn dev_runs(scratch: Folder, size: &str, output: &str) -> DevTimes {
    let executable = scratch.build(&["--dev"]);
    let mut rig = Rig::launch(scratch, &executable, &[size]);
    let times: Vec<f64> = (0..=RUNS + 1)
        .map(|run| {
            let start = Instant::now();
            if run > 0 {
                rig.client.request("flan/rerun", json!({"reset": true}));
            }
            rig.client.wait("flan/didPark");
            let time = milliseconds(start);
            for line in output.lines() {
                assert_eq!(rig.program.line(), line);
            }
            time
        })
        .collect();
    DevTimes {
        first: times[0],
        warm: times[1..].iter().copied().fold(f64::INFINITY, f64::min),
    }
}

struct Times {
    gcc: f64,
    clang: f64,
    /// Of clang's code under AddressSanitizer.
    sanitised: f64,
    release: f64,
    unchecked: f64,
    dev: DevTimes,
}

fn measure(name: &str) -> Times {
    let source = read(&format!("kernels/{name}.flan"));
    let size = size_of_kernel(&source);
    let scratch = folder(&[
        ("main.flan", &source),
        ("twin.c", &read(&format!("kernels/{name}.c"))),
    ]);
    let builds = [
        ("gcc", "gcc"),
        ("clang-19", "clang"),
        ("clang-19 -fsanitize=address", "sanitised"),
    ]
    .map(|(cc, out)| format!("{cc} -O2 -ffp-contract=off -fwrapv twin.c -lm -o {out}"));
    let own =
        ["-o release", "--unchecked -o unchecked"].map(|how| format!("flan build main.flan {how}"));
    for line in builds.iter().chain(&own) {
        execute(&scratch, line);
    }
    let mut least = [f64::INFINITY; 5];
    let mut output = String::new();
    for _ in 0..RUNS {
        // A dev build looks for no leaks at its end either.
        let runs = ["gcc", "clang", "sanitised", "release", "unchecked"].map(|name| {
            execute(
                &scratch,
                &format!("env ASAN_OPTIONS=detect_leaks=0 ./{name} {size}"),
            )
        });
        assert!(
            runs.iter().all(|run| run.output == runs[0].output),
            "{name} and its twin print different things"
        );
        output.clone_from(&runs[0].output);
        for (least, run) in least.iter_mut().zip(runs) {
            *least = least.min(run.milliseconds);
        }
    }
    let [gcc, clang, sanitised, release, unchecked] = least;
    Times {
        gcc,
        clang,
        sanitised,
        release,
        unchecked,
        dev: dev_runs(scratch, size, &output),
    }
}

fn cells(ratios: [f64; 5]) -> String {
    ratios.map(|ratio| format!("{ratio:.2}")).join(" | ")
}

pub fn run() {
    let files = std::fs::read_dir(bench_folder().join("kernels"))
        .expect("the kernels are in the checkout")
        .flatten();
    let mut names: Vec<String> = files
        .filter_map(|file| Some(file.file_name().to_str()?.strip_suffix(".c")?.into()))
        .collect();
    names.sort();
    println!(
        "| kernel | gcc | clang | Flan | Flan / C | `--unchecked` / C | warm dev / release | warm dev / sanitised C | first dev run / release |\n| --- |{}",
        " ---: |".repeat(8)
    );
    let mut products = [1.0; 5];
    for name in &names {
        let Times {
            gcc,
            clang,
            sanitised,
            release,
            unchecked,
            dev,
        } = measure(name);
        let ratios = [
            release / gcc.min(clang),
            unchecked / gcc.min(clang),
            dev.warm / release,
            dev.warm / sanitised,
            dev.first / release,
        ];
        println!(
            "| {name} | {gcc:.0} ms | {clang:.0} ms | {release:.0} ms | {} |",
            cells(ratios)
        );
        for (product, ratio) in products.iter_mut().zip(ratios) {
            *product *= ratio;
        }
    }
    let means = products.map(|product| product.powf(1.0 / names.len() as f64));
    println!("| geometric mean | | | | {} |", cells(means));
}

/// What operators and closures cost: one kernel with them and without, run in turn.
pub fn operators() {
    const TURNS: usize = 11;
    let plain = read("kernels/particles.flan");
    let size = size_of_kernel(&plain);
    let scratch = folder(&[
        ("plain.flan", &plain),
        ("operators.flan", &read("kernels/particles-operators.flan")),
    ]);
    execute(&scratch, "flan build plain.flan -o plain");
    execute(&scratch, "flan build operators.flan -o operators");
    let mut least_with = f64::INFINITY;
    let mut least_without = f64::INFINITY;
    for _ in 0..TURNS {
        let with = execute(&scratch, &format!("./operators {size}"));
        let without = execute(&scratch, &format!("./plain {size}"));
        assert_eq!(with.output, without.output);
        least_with = least_with.min(with.milliseconds);
        least_without = least_without.min(without.milliseconds);
    }
    heading();
    row(
        "particles, with operators and closures",
        least_with,
        "ms",
        Some(("functions and loops", least_without)),
    );
}

/// Each program times itself, and prints the nanoseconds that each of the two operations takes.
pub fn conditions() {
    let scratch = folder(&[
        ("main.flan", &read("conditions/main.flan")),
        ("main.lisp", &read("conditions/main.lisp")),
    ]);
    let ours = execute(&scratch, "flan run main.flan").output;
    let theirs = execute(&scratch, "sbcl --script main.lisp").output;
    let number = |line: &str| line.parse::<f64>().expect("it prints numbers");
    heading();
    let names = [
        "`signal` with no handler",
        "a handler and restart round trip",
    ];
    for (name, (ours, theirs)) in names.iter().zip(ours.lines().zip(theirs.lines())) {
        row(name, number(ours), "ns", Some(("SBCL", number(theirs))));
    }
}
