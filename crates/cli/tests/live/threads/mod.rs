//! Programs with several threads, their own or C's.

mod foreign;
mod saves;
mod stops;
mod waits;

use flan_harness::Rig;
use serde_json::Value;

use crate::folder;

const IMPORTS: &str = r#"(import atomic "core:atomic") (import mem "core:mem") (import os "core:os")
(import thread "core:thread") (import time "core:time") (import strings "core:strings")
(extern usleep "usleep" [microseconds u32] i32)
"#;

/// A C library with a thread that calls back all the time, with a lock held, as an audio library does.
const AUDIO: &str = r#"#include <pthread.h>
#include <unistd.h>
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static long (*callback)(void);
static long last;
static void *play(void *unused) {
  for (;;) { pthread_mutex_lock(&lock); last = callback(); pthread_mutex_unlock(&lock); usleep(500); }
}
void start_audio(long (*given)(void)) {
  pthread_t thread;
  if (!callback) { callback = given; pthread_create(&thread, 0, play, 0); }
}
long last_sample(void) { return last; }
long load_sound(void) { usleep(5000); pthread_mutex_lock(&lock); pthread_mutex_unlock(&lock); return 7; }
"#;

#[track_caller]
fn threaded(source: &str) -> Rig {
    crate::running(&format!("{IMPORTS}{source}"))
}

#[track_caller]
fn with_c(c: &str, source: &str) -> Rig {
    let source = format!("{IMPORTS}(link \"a.c\")\n{source}");
    Rig::start(folder(&[("main.flan", &source), ("a.c", c)]), &[])
}

/// The source must define `audio`.
#[track_caller]
fn with_audio(source: &str) -> Rig {
    let bindings = r#"(extern start-audio "start_audio" [f (CFn [] i64)] Unit)
        (extern last-sample "last_sample" [] i64) (extern load-sound "load_sound" [] i64)
        (defn main [] Unit (start-audio audio) (while true (time/sleep 2)))"#;
    with_c(AUDIO, &format!("{source}\n{bindings}"))
}

/// Saves an edit that must wait, and gives the reason.
#[track_caller]
fn postpone(rig: &mut Rig, from: &str, to: &str) -> String {
    let text = rig.folder.edited("main.flan", from, to);
    rig.client.save(&rig.folder.path("main.flan"), &text);
    // On a busy machine, the first word may only be that a thread is slow.
    let is_only_slow = |report: &Value| {
        let reason = report["reason"].as_str().unwrap_or_default();
        reason.contains("has not come to") || reason.contains("has not reached")
    };
    let report = rig
        .client
        .wait_until("flan/didReload", |report| !is_only_slow(report));
    assert_eq!(report["status"], "pending", "{report}");
    report["reason"].as_str().unwrap().into()
}

#[track_caller]
fn await_stop(rig: &mut Rig) -> Value {
    rig.client.wait("flan/didStop")
}
