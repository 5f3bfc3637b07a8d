//! Plays `docs/tutorial.md` as a reader would: its commands, its edits, and what it types at the prompt.

use flan_harness::{Display, Folder, Running};

use super::{BLUE, GOLD, folder_on, in_project, stdout};
use crate::pty::Dev;

/// The page's fenced blocks: each one's language and lines.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("```")
        .skip(1)
        .step_by(2)
        .map(|block| block.split_once('\n').unwrap())
}

/// Applies a block's hunks, which `@@` lines part, as one save.
fn save(folder: &Folder, diff: &str) {
    let mut text = folder.read("main.flan");
    for hunk in diff.split("@@\n") {
        let side = |left_out: char| -> String {
            let lines = hunk.lines().filter(|line| !line.starts_with(left_out));
            lines
                .map(|line| format!("{}\n", line.get(1..).unwrap_or_default()))
                .collect()
        };
        assert_eq!(
            text.matches(&side('+')).count(),
            1,
            "this hunk has no one place:\n{hunk}"
        );
        text = text.replace(&side('+'), &side('-'));
    }
    folder.write("saving", &text);
    std::fs::rename(folder.path("saving"), folder.path("main.flan")).unwrap();
}

/// The pieces of a line of output that are the same on every run: all but its times.
fn fixed_pieces(line: &str) -> impl Iterator<Item = &str> {
    let mut pieces: Vec<&str> = line.split(" ms").collect();
    let timed = pieces.len() - 1;
    for piece in &mut pieces[..timed] {
        *piece = piece.trim_end_matches(|letter: char| letter.is_ascii_digit() || letter == '.');
    }
    pieces.into_iter()
}

fn converse(dev: &mut Dev, transcript: &str) {
    for line in transcript.lines() {
        match line.strip_prefix("flan> ").or(line.strip_prefix("stop> ")) {
            Some(typed) => dev.press(&format!("{typed}\r")),
            None => {
                for piece in fixed_pieces(line) {
                    drop(dev.expect(piece));
                }
            }
        }
    }
}

fn shows_the_game(display: &Display, player_x: usize) {
    display.await_pixel(player_x, 460, BLUE);
    display.await_picture("a coin", |picture| picture.has(GOLD));
}

#[test]
fn the_tutorial_grows_a_game_in_one_process() {
    let page = std::fs::read_to_string(in_project("docs/tutorial.md")).unwrap();
    let display = Display::start(640, 480);
    let mut blocks = blocks(&page);
    let folder = folder_on(&display, "");

    assert_eq!(
        blocks.next(),
        Some((
            "sh",
            "flan new coins --raylib\ncd coins\nflan dev main.flan\n"
        ))
    );
    stdout(folder.flan(&["new", "coins", "--raylib"]));
    folder.write("main.flan", &folder.read("coins/main.flan"));
    assert_eq!(
        blocks.next(),
        Some((
            "clojure",
            folder.read("main.flan").split_once("\n\n").unwrap().1
        ))
    );
    let mut dev = Dev::start_in(folder, &[], "xterm");

    let last = blocks.find(|&(language, text)| {
        match language {
            "diff" => save(&dev.folder, text),
            "console" => converse(&mut dev, text),
            _ => return true,
        }
        false
    });
    shows_the_game(&display, 100);
    dev.press(":quit\r");
    assert!(dev.finish().success());

    assert_eq!(
        (last, blocks.next()),
        (
            Some(("sh", "flan build main.flan -o coins\n./coins\n")),
            None
        )
    );
    stdout(dev.folder.flan(&["fmt", "--check", "main.flan"]));
    assert_eq!(dev.folder.flan(&["check", "main.flan"]).stderr, b"");
    let _game = Running::start(&mut dev.folder.command(dev.folder.build(&[])));
    shows_the_game(&display, 320);
}
