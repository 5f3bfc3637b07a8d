//! Frame boundaries, and stops in the middle of drawing.

use std::time::{Duration, Instant};

use flan_harness::{Display, Rig};
use serde_json::json;

use super::{BLUE, GOLD, PINK, RED, folder_on, hold};

/// A mode that was left open would clip or move the square, or send it to the texture.
const GAME: &str = r#"(import agent "core:agent")
(import rl "vendor:raylib")
(defvar colour rl/Color rl/red)
(defvar index i64)
(defvar breaks bool)
(defvar skips bool)
(defvar target rl/RenderTexture)
(defn trouble [] i64
  (when breaks (set breaks false) (agent/breakpoint))
  (at [1 2] index))
(defn draw [] Unit
  (rl/clear-background rl/black)
  (rl/draw-rectangle 24 24 16 16 colour)
  (rl/with-texture-mode target
    (rl/with-scissor-mode 0 0 2 2
      (rl/with-mode-2d (rl/Camera2D {:offset (rl/Vector2 99 99) :zoom 1})
        (trouble)))))
(defn play [] Unit
  (let [frames 0]
    (while true
      (inc frames)
      (rl/with-drawing
        (draw)
        (when skips (continue))))))
(defn main [] Unit
  (rl/set-trace-log-level :warning)
  (rl/with-window 64 64 "game"
    (rl/set-target-fps 60)
    (set target (rl/load-render-texture 8 8))
    (play)))
"#;

fn start(source: &str) -> (Display, Rig) {
    let display = Display::start(64, 64);
    let rig = Rig::start(folder_on(&display, source), &[]);
    display.await_pixel(32, 32, RED);
    (display, rig)
}

fn stop(rig: &mut Rig, cause: &str) {
    rig.eval(cause);
    assert_eq!(
        rig.client.wait("flan/didStop")["frames"][0]["name"],
        "trouble"
    );
}

#[test]
fn each_restart_leaves_drawing_in_order() {
    let (display, mut rig) = start(GAME);
    for (cause, restart, colour, pixel) in [
        ("(set breaks true)", "continue", "rl/blue", BLUE),
        ("(set index 2)", "skip-frame", "rl/gold", GOLD),
        ("(set index 2)", "retry-call", "rl/pink", PINK),
    ] {
        stop(&mut rig, cause);
        rig.eval(&format!("(do (set index 0) (set colour {colour}))"));
        rig.restart(restart, &[]);
        display.await_pixel(32, 32, pixel);
    }

    stop(&mut rig, "(set index 2)");
    rig.eval("(do (set index 0) (set colour rl/red))");
    rig.client
        .request("flan/invokeRestart", json!({"name": "abort"}));
    rig.client.wait("flan/didPark");
    assert_eq!(rig.eval("(rl/window-ready?)"), "false");
    rig.client.request("flan/rerun", json!({}));
    display.await_pixel(32, 32, RED);
}

#[test]
fn a_stopped_window_takes_events_and_its_clock_stands_still() {
    let (display, mut rig) = start(GAME);
    stop(&mut rig, "(set breaks true)");
    hold(&display, &mut rig, ("a", ":a"), "(rl/key-down? :a)", "true");
    display.send("search --name game windowsize 48 40");
    rig.await_value("[(rl/get-screen-width) (rl/get-screen-height)]", "[48 40]");

    // The clock does run while the program works, which on a busy machine may be most of one try.
    let clock = |rig: &mut Rig| rig.eval("(rl/get-time)").parse::<f64>().unwrap();
    crate::eventually("the clock stood still", || {
        let since = Instant::now();
        let before = clock(&mut rig);
        std::thread::sleep(Duration::from_millis(400));
        clock(&mut rig) - before < since.elapsed().as_secs_f64() / 2.0
    });
}

#[test]
fn a_window_that_main_left_open_takes_events_and_is_replaced_by_a_rerun() {
    let (display, mut rig) = start(&GAME.replace(
        "(rl/with-window 64 64 \"game\"",
        "(do (rl/init-window 64 64 \"game\")",
    ));
    stop(&mut rig, "(set index 2)");
    rig.client
        .request("flan/invokeRestart", json!({"name": "abort"}));
    rig.client.wait("flan/didPark");
    hold(&display, &mut rig, ("a", ":a"), "(rl/key-down? :a)", "true");
    rig.eval("(do (set index 0) (set colour rl/blue))");
    rig.client.request("flan/rerun", json!({}));
    display.await_pixel(32, 32, BLUE);
}

#[test]
fn a_loop_that_draws_is_a_frame_loop_even_if_it_leaves_the_drawing_early() {
    let (display, mut rig) = start(GAME);
    rig.eval("(set skips true)");
    let report = rig.install(&[("(inc frames)", "(when (> frames 0) (set colour rl/blue))")]);
    assert_eq!(report["stale"], json!([]));
    display.await_pixel(32, 32, BLUE);
}
