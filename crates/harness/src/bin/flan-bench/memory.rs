//! The size of a dev program over hours of allocating and freeing, and the time that looking at its heap takes.

use std::io::Write;
use std::time::Instant;

use flan_harness::{Rig, resident_bytes};
use serde_json::json;

use crate::kernels::read;
use crate::{folder, heading, median, milliseconds, row};

const FRAMES_PER_MINUTE: usize = 60 * 60;

fn megabytes_after(rig: &mut Rig, minutes: usize) -> f64 {
    for _ in 0..minutes {
        let input = rig.program.child.stdin.as_mut().expect("it is piped");
        writeln!(input, "{FRAMES_PER_MINUTE}").expect("the program is reading");
        rig.program.await_line("played");
    }
    resident_bytes(rig.program.pid()) as f64 / 1e6
}

pub fn run() {
    let mut rig = Rig::start(folder(&[("main.flan", &read("memory/main.flan"))]), &[]);
    let early = megabytes_after(&mut rig, 10);
    let hour = megabytes_after(&mut rig, 50);
    let later = megabytes_after(&mut rig, 60);
    let time_census = |_| {
        let start = Instant::now();
        rig.client.request("flan/heap", json!({}));
        milliseconds(start)
    };
    let census = median((0..11).map(time_census));
    heading();
    row(
        "a dev game's memory after an hour's frames",
        hour,
        "MB",
        Some(("after ten minutes'", early)),
    );
    row("after two hours'", later, "MB", Some(("after one", hour)));
    row("`flan/heap`, of its 15,000 blocks", census, "ms", None);
}
