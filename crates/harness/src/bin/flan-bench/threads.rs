//! The programs in `bench/threads`: parallel loops beside OpenMP's, saves among busy workers, and allocation.

use flan_harness::{Folder, Rig};

use crate::kernels::{read, size_of_kernel};
use crate::saves::edit_repeatedly;
use crate::{execute, folder, heading, median, row};

const TURNS: usize = 5;
const SAVES: usize = 51;
const ALLOCATION_TURNS: &str = "25";
const COMPILERS: [&str; 2] = ["gcc", "clang-19"];
const C_FLAGS: &str = "-O2 -ffp-contract=off -fwrapv";
/// Flan's loop balances itself, so C is given whichever of these suits it best. Each twin says its `CHUNK`.
const SCHEDULES: [&str; 3] = ["static", "guided", "dynamic,CHUNK"];

pub fn run() {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    heading();
    for name in ["raytracer", "particles"] {
        let race = race(name);
        let what = format!("{name} with `parallel-for`, on {cores} cores");
        row(&what, race.ours, "ms", Some((&race.twin, race.theirs)));
    }

    let empty = race("empty");
    let loops: f64 = empty.size.parse().expect("its size is a number");
    let nanoseconds_each = |milliseconds: f64| milliseconds * 1e6 / loops;
    row(
        "an empty `parallel-for`",
        nanoseconds_each(empty.ours),
        "ns",
        Some((&empty.twin, nanoseconds_each(empty.theirs))),
    );

    // The main thread needs a core too.
    for workers in [cores - 1, 8] {
        let what = format!("a save's pause, with busy workers: {workers}");
        row(&what, pause_microseconds(workers), "µs", None);
    }

    allocation(cores);
}

/// The least milliseconds of a release build, and of the quickest build of its twin.
struct Race {
    size: String,
    ours: f64,
    theirs: f64,
    twin: String,
}

struct Twin {
    description: String,
    executable: String,
}

fn race(name: &str) -> Race {
    let scratch = folder(&[]);
    for file in ["flan", "c"].map(|extension| format!("threads/{name}.{extension}")) {
        scratch.write(&file, &read(&file));
    }
    for kernel in ["raytracer", "particles"] {
        for file in ["flan", "c"].map(|extension| format!("kernels/{kernel}.{extension}")) {
            scratch.write(&file, &read(&file));
        }
    }
    let source = format!("threads/{name}.flan");
    execute(&scratch, &format!("flan build {source} -o release"));
    let twins = build_twins(&scratch, name);

    let mut race = Race {
        size: size_of_kernel(&read(&source)).into(),
        ours: f64::INFINITY,
        theirs: f64::INFINITY,
        twin: String::new(),
    };
    for _ in 0..TURNS {
        let ours = execute(&scratch, &format!("./release {}", race.size));
        race.ours = race.ours.min(ours.milliseconds);
        for twin in &twins {
            let theirs = execute(&scratch, &format!("./{} {}", twin.executable, race.size));
            assert_eq!(ours.output, theirs.output, "{name} and its twin");
            if theirs.milliseconds < race.theirs {
                race.theirs = theirs.milliseconds;
                race.twin.clone_from(&twin.description);
            }
        }
    }
    race
}

fn build_twins(scratch: &Folder, name: &str) -> Vec<Twin> {
    let mut twins = Vec::new();
    for compiler in COMPILERS {
        for schedule in SCHEDULES {
            let executable = format!("twin-{}", twins.len());
            let flags = format!("{C_FLAGS} -fopenmp -DSCHEDULE={schedule}");
            let line = format!("{compiler} {flags} threads/{name}.c -lm -o {executable}");
            execute(scratch, &line);
            let kind = schedule.trim_end_matches(",CHUNK");
            twins.push(Twin {
                description: format!("OpenMP: {compiler}, {kind}"),
                executable,
            });
        }
    }
    twins
}

fn launch_dev(source: &str, arguments: &[&str]) -> Rig {
    let scratch = folder(&[("main.flan", &read(source))]);
    let executable = scratch.build(&["--dev"]);
    Rig::launch(scratch, &executable, arguments)
}

fn pause_microseconds(workers: usize) -> f64 {
    let mut rig = launch_dev("threads/busy.flan", &[&workers.to_string()]);
    rig.program.await_line("busy");
    let saves = edit_repeatedly(&mut rig, "main.flan", SAVES, true);
    median(saves.iter().map(|save| save.pause_microseconds))
}

/// The nanoseconds that a thread takes to allocate and free a cell.
struct Allocation {
    ours: f64,
    theirs: f64,
}

fn allocation(cores: usize) {
    let scratch = folder(&[("twin.c", &read("threads/allocation.c"))]);
    execute(&scratch, &format!("gcc {C_FLAGS} -pthread twin.c -o twin"));
    let number = |line: &str| line.trim().parse::<f64>().expect("it prints a number");
    let [alone, together] = [1, cores].map(|threads| {
        let count = threads.to_string();
        let rig = launch_dev("threads/allocation.flan", &[&count, ALLOCATION_TURNS]);
        let ours = number(&rig.program.line());
        // Its server might still be compiling.
        drop(rig);
        let twin = execute(&scratch, &format!("./twin {count} {ALLOCATION_TURNS}"));
        Allocation {
            ours,
            theirs: number(&twin.output),
        }
    });
    row(
        "`mem/new` and `delete` in a dev build, on one thread",
        alone.ours,
        "ns",
        Some(("`malloc`", alone.theirs)),
    );
    row(
        &format!("the same on each of {cores} at once"),
        together.ours,
        "ns",
        Some(("`malloc`", together.theirs)),
    );
    row(
        "the work that they do together, to that of one",
        cores as f64 * alone.ours / together.ours,
        "times",
        Some(("`malloc`", cores as f64 * alone.theirs / together.theirs)),
    );
}
