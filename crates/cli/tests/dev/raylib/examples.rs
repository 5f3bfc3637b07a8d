//! The examples that have a window, played with real keys.

use flan_harness::{Display, Folder, Rig};

use super::{BLUE, GOLD, PINK, RAYWHITE, RED, example, hold};

const YELLOW: u32 = 0xfdf900;

const ENTER: (&str, &str) = ("Return", ":enter");

/// The game on a machine whose sound cards are those in this ALSA configuration.
fn bricks(display: &Display, sound_cards: &str) -> Folder {
    let folder = example(display, "bricks", "main.flan");
    folder.write("alsa.conf", sound_cards);
    let configuration = folder.path("alsa.conf");
    folder.with_variable("ALSA_CONFIG_PATH", configuration)
}

#[test]
fn bricks_is_played_and_changed_in_the_middle_of_a_game() {
    let display = Display::start(640, 480);
    let mut rig = Rig::start(bricks(&display, ""), &[]);
    display.await_picture("the title", |picture| picture.has(GOLD));
    hold(
        &display,
        &mut rig,
        ("Down", ":down"),
        "choice",
        "Choice.sound",
    );
    hold(&display, &mut rig, ENTER, "muted", "true");
    hold(&display, &mut rig, ("Up", ":up"), "choice", "Choice.play");
    hold(&display, &mut rig, ENTER, "screen", "Screen.playing");
    display.await_pixel(40, 90, RED);
    hold(
        &display,
        &mut rig,
        ("Left", ":left"),
        "(.paddle game)",
        "48.0",
    );
    display.await_pixel(10, 450, RAYWHITE);
    let unused_chance = rig.eval("sparks/chance");
    hold(
        &display,
        &mut rig,
        ("space", ":space"),
        "(> (.score game) 0)",
        "true",
    );
    hold(&display, &mut rig, ("p", ":p"), "screen", "Screen.paused");

    // The brick's sparks may have gone out by now, but they have used up random numbers.
    assert_ne!(rig.eval("sparks/chance"), unused_chance);
    rig.eval("(sparks/burst (rl/Vector2 320 380))");
    rig.eval("(push sparks/sparks (sparks/Spark {:position (rl/Vector2 2 60) :life 1}))");
    display.await_pixel(2, 60, YELLOW);
    let lives = "[(.life (at sparks/sparks 0)) (f32 (len sparks/sparks))]";
    let lives_before = rig.eval(lives);
    let spark = rig
        .folder
        .edited("sparks.flan", "life f32]", "life f32 heat f64]");
    let spark = spark.replace(
        "(random/unit-f32 chance))))))))",
        "(random/unit-f32 chance))) 0)))))",
    );
    assert_eq!(rig.save("sparks.flan", &spark)["status"], "installed");
    assert_eq!(rig.eval(lives), lives_before);

    let state = "[(f32 (.score game)) (f32 (len (.bricks game))) (.x (.position (.ball game))) (.paddle game)]";
    let before = rig.eval(state);
    rig.install(&[(
        "paddle-colour rl/Color rl/raywhite",
        "paddle-colour rl/Color rl/pink",
    )]);
    display.await_pixel(10, 450, PINK);

    let rules = (rig.folder.edited(
        "rules.flan",
        "[box Box row i32]",
        "[cracked bool box Box row i32]",
    ))
    .replace("(Brick (Box", "(Brick false (Box");
    assert_eq!(rig.save("rules.flan", &rules)["status"], "installed");
    rig.install(&[(
        "(at row-colours (.row brick))",
        "(if (.cracked brick) rl/pink (at row-colours (.row brick)))",
    )]);
    rig.eval("(set (.cracked (at (.bricks game) 0)) true)");
    display.await_picture("one cracked brick", |picture| {
        picture.pixel(40, 90) == PINK && picture.pixel(100, 90) == RED
    });
    assert_eq!(rig.eval(state), before);

    rig.eval("(set (.lives game) 0)");
    hold(&display, &mut rig, ("p", ":p"), "screen", "Screen.over");
    rig.await_value("(len sparks/sparks)", "0");
    hold(&display, &mut rig, ENTER, "screen", "Screen.menu");
    assert_eq!(rig.eval("(and (> best 0) (= best (.score game)))"), "true");
    hold(&display, &mut rig, ("Up", ":up"), "choice", "Choice.quit");
    display.send("keydown Return");
    assert_eq!(rig.client.wait("flan/didPark")["status"], 0);
}

#[test]
fn a_missing_sound_offers_restarts() {
    let display = Display::start(640, 480);
    let folder = bricks(&display, "pcm.default { type null }");
    let asset = |name: &str| folder.path(&format!("assets/{name}.wav"));
    let bounce = asset("bounce");
    let spare = asset("spare");
    std::fs::rename(&bounce, &spare).unwrap();
    std::fs::remove_file(asset("brick")).unwrap();
    std::fs::write(asset("miss"), "not a sound").unwrap();
    let mut rig = Rig::start(folder, &[]);
    let await_missing = |rig: &mut Rig, name: &str| {
        let stop = rig.client.wait("flan/didStop");
        let frames = stop["frames"].to_string();
        assert!(
            frames.contains("decode-all") && !frames.contains(r#""name":"main""#),
            "it is not the loader's thread: {frames}"
        );
        let condition = stop["condition"].to_string();
        assert!(
            condition.contains("MissingAsset") && condition.contains(name),
            "{condition}"
        );
    };
    await_missing(&mut rig, "bounce.wav");
    std::fs::copy(spare, bounce).unwrap();
    rig.restart("retry", &[]);
    await_missing(&mut rig, "brick.wav");
    rig.restart("use-path", &["\"assets/spare.wav\""]);
    await_missing(&mut rig, "miss.wav");
    rig.restart("use-silence", &[]);

    display.await_picture("the title", |picture| picture.has(GOLD));
    // The channel keeps its order, and this one is sent last.
    rig.await_value("(rl/sound-valid? (at sounds/sounds :level))", "true");
    let loaded = ["bounce", "brick", "miss", "level"]
        .map(|event| rig.eval(&format!("(rl/sound-valid? (at sounds/sounds :{event}))")));
    assert_eq!(loaded, ["true", "true", "false", "true"]);
}

#[test]
fn the_sand_takes_the_mouse_and_keeps_its_grid_through_a_save() {
    let display = Display::start(640, 360);
    let mut rig = Rig::start(example(&display, "sand", "window.flan"), &[]);
    display.await_picture("sand", |picture| picture.has(GOLD));
    display.send("mousemove 600 40 keydown Shift_L mousedown 1");
    rig.await_value("(sim/cell-at (addr world) 10 150)", "Cell.wall");
    display.send("mouseup 1 keyup Shift_L");
    rig.install(&[(":wall rl/gray", ":wall rl/blue")]);
    display.await_pixel(601, 41, BLUE);
}
