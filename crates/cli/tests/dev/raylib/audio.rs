//! raylib's audio thread, on ALSA's null device. It calls back with raylib's audio lock held.

use flan_harness::Rig;
use serde_json::json;

use super::folder;

/// Like a game's, its main loop takes the audio lock too, and so is blocked in C while the callback is stopped.
const SYNTH: &str = r#"(import rl "vendor:raylib")
(import atomic "core:atomic")
(import mem "core:mem")
(import time "core:time")
(defstruct Voice [note i64 played i64])
(defvar voice Voice)
(defvar notes [4 i16] [100 200 300 400])
(defvar stream rl/AudioStream)
(defvar calls i64)
(defvar heard i16)
(defn sample [note i64] i16
  (at notes note))
(defn fill [buffer (Ptr u8) frames u32] Unit
  (let [level (sample (.note voice))]
    (dotimes [i (i64 frames)]
      (set (at (mem/view (cast (Ptr i16) buffer) frames) i) level))
    (atomic/store heard level)
    (inc (.played voice))
    (atomic/add calls 1)))
(defn main [] Unit
  (rl/init-audio-device)
  (set stream (rl/load-audio-stream 44100 16 1))
  (rl/set-audio-stream-callback stream fill)
  (rl/play-audio-stream stream)
  (while true
    (rl/set-audio-stream-pan stream 0.5)
    (time/sleep 2)))
"#;

fn start() -> Rig {
    let folder = folder(SYNTH);
    folder.write("alsa.conf", "pcm.!default { type null }\n");
    let config = folder.path("alsa.conf");
    // raylib would prefer a sound server, if the machine had one.
    let no_server = format!("unix:{}", folder.path("no-pulse").display());
    let folder = folder
        .with_variable("ALSA_CONFIG_PATH", config)
        .with_variable("PULSE_SERVER", no_server);
    let mut rig = Rig::start(folder, &[]);
    let backend = rig.program.line_where(|line| line.contains("Backend:"));
    assert!(backend.contains("ALSA"), "{backend}");
    await_more_calls(&mut rig);
    rig
}

#[track_caller]
fn await_more_calls(rig: &mut Rig) {
    let calls = rig.eval("(atomic/load calls)");
    rig.await_value(&format!("(> (atomic/load calls) (+ {calls} 3))"), "true");
}

#[test]
fn an_error_in_the_stream_callback_is_mended_and_the_sound_goes_on() {
    let mut rig = start();
    rig.eval("(set (.note voice) 6)");
    let stop = rig.client.wait("flan/didStop");
    assert_eq!(stop["condition"], "(IndexOutOfBounds {:index 6 :length 4})");
    assert_eq!(stop["threads"][1]["name"], "callback fill");
    assert_eq!(stop["thread"], stop["threads"][1]["id"]);
    assert!(stop["restarts"].to_string().contains("leave-callback"));
    assert_eq!(rig.locals(0), ["note=6"]);

    rig.install(&[("(at notes note)", "(at notes (% note 4))")]);
    rig.restart("retry-call", &[]);
    rig.await_value("(atomic/load heard)", "300");
    await_more_calls(&mut rig);
}

#[test]
fn a_struct_that_the_callback_uses_is_migrated() {
    let mut rig = start();
    rig.install(&[
        (
            "[note i64 played i64]",
            "[gain i16 played i64 note i64] {:gain 3}",
        ),
        (
            "(sample (.note voice))",
            "(* (.gain voice) (sample (.note voice)))",
        ),
    ]);
    rig.await_value("(atomic/load heard)", "300");
    // The callback may be between its two counts.
    rig.client.request("flan/pause", json!({}));
    rig.client.wait("flan/didStop");
    assert_eq!(rig.eval("(<= 0 (- (.played voice) calls) 1)"), "true");
    rig.restart("continue", &[]);
    await_more_calls(&mut rig);
}

#[test]
fn a_new_globals_initialiser_may_take_the_audio_lock() {
    let mut rig = start();
    // The lock is free between calls, so one save might get by on luck.
    for number in 0..10 {
        let added = format!(
            "(defvar playing-{number} bool\n\
               (do (rl/set-audio-stream-volume stream 0.5) (rl/audio-stream-playing? stream)))\n\
             (defn main"
        );
        rig.install(&[("(defn main", &added)]);
        assert_eq!(rig.eval(&format!("playing-{number}")), "true");
        await_more_calls(&mut rig);
    }
}

#[test]
fn such_a_save_goes_in_though_the_callback_is_stopped_with_the_lock() {
    let mut rig = start();
    rig.eval("(set (.note voice) 6)");
    rig.client.wait("flan/didStop");
    let added = "(defvar playing bool (rl/audio-stream-playing? stream))\n(defn main";
    let text = rig.folder.edited("main.flan", "(defn main", added);
    rig.client.save(&rig.folder.path("main.flan"), &text);
    rig.client.wait("flan/didReload");
    rig.eval("(set (.note voice) 0)");
    rig.restart("leave-callback", &[]);
    await_more_calls(&mut rig);
    assert_eq!(rig.eval("playing"), "true");
}
