//! Programs that use the terminal themselves.

use crate::pty::{CTRL_C, CTRL_D, Dev};

#[test]
fn the_calculator_reads_its_lines_and_the_repl_is_still_there() {
    let mut dev = Dev::start(include_str!("../../../../examples/calc/main.flan"));
    dev.expect("read> ");
    dev.ask("6 * (3 + 4", "42\n");
    dev.ask("width + 1", "what is width? ");
    dev.ask("99", "100\n");
    dev.ask(":eval (+ 500 5)", "=> 505");
    dev.edit("(println (i64 value))", "(println \"is\" (i64 value))");
    dev.expect("installed `show`");
    dev.ask("ans * 2", "is 200\n");
    dev.press(CTRL_C);
    dev.expect("stop> ");
    dev.ask(":continue", "read> ");
    dev.press(CTRL_D);
    dev.expect("parked: `main` returned 0");
    assert!(!dev.folder.read("state/flan/history").contains("width"));
}

#[test]
fn c_code_is_sent_its_input_by_command() {
    let mut dev = Dev::start(
        "(extern getchar \"getchar\" [] i32)\n(defn main [] Unit (println \"got\" (getchar) (getchar) (getchar)))",
    );
    dev.ask(":input A\r:eof", "got 65 10 -1\n");
}

#[test]
fn the_sand_is_drawn_with_the_conversation_under_it() {
    let folder = crate::folder(include_str!("../../../../examples/sand/main.flan"));
    folder.write(
        "sim.flan",
        include_str!("../../../../examples/sand/sim.flan"),
    );
    let mut dev = Dev::start_in(folder, &[], "xterm");
    dev.expect("\x1b[Hframe ");
    dev.edit(":sand \"o\"", ":sand \"@\"");
    for _ in 0..3 {
        dev.expect("\x1b[Hframe ");
        dev.expect("@");
        dev.expect("installed `glyph`");
    }
}
