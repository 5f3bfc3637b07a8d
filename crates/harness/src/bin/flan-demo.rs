//! `make demo`: changes the running sand by saving a scratch copy of its source.

use std::io::IsTerminal;
use std::thread::sleep;
use std::time::{Duration, Instant};

use flan_harness::Folder;

const FILES: [(&str, &str); 2] = [
    (
        "main.flan",
        include_str!("../../../../examples/sand/main.flan"),
    ),
    (
        "sim.flan",
        include_str!("../../../../examples/sand/sim.flan"),
    ),
];

fn main() {
    let folder = Folder::new(&flan_harness::own_folder(), &FILES);
    let mut command = folder.command(folder.build(&["--dev"]));
    let mut sand = command
        .args(["--frames", "150"])
        .env("FLAN_AWAIT_CLIENT", "1")
        .spawn()
        .expect("the sand starts");
    let mut server = folder.server(sand.id());
    server.wait("flan/didAttach");
    sleep(Duration::from_secs(2));

    let text = folder.edited("main.flan", r#":sand "o""#, r##":sand "#""##);
    let start = Instant::now();
    server.save(&folder.path("main.flan"), &text);
    let report = server.wait_until("flan/didReload", |report| report["status"] != "pending");
    let milliseconds = start.elapsed().as_secs_f64() * 1000.0;
    assert_eq!(report["status"], "installed", "{report}");
    let news = format!(
        "Saved main.flan with `#` for sand instead of `o`. It was running {milliseconds:.2} ms later."
    );
    // In a terminal the sand draws over the top lines, so this goes below them.
    let below = if std::io::stdout().is_terminal() {
        "\x1b[24;1H"
    } else {
        ""
    };
    println!("{below}{news}");

    assert!(sand.wait().expect("the sand ends").success());
    println!("{below}{news}\nThe program never restarted, and kept its grid.");
}
