//! Saves, from an editor that knows nothing of Flan.

use crate::GREETER;
use crate::pty::Dev;

#[test]
fn every_kind_of_save_is_applied_and_timed() {
    let mut dev = Dev::start(GREETER);
    dev.expect("says hello");
    dev.edit("hello", "in place");
    dev.expect("installed `greeting` in ");
    assert!(dev.expect(" ms").parse::<f64>().unwrap() > 0.0);
    dev.ask("(greeting)", "=> \"in place\"");

    dev.folder.write(
        "new",
        &dev.folder.edited("main.flan", "in place", "renamed over"),
    );
    std::fs::rename(dev.folder.path("new"), dev.folder.path("main.flan")).unwrap();
    dev.expect("says renamed over");

    let text = dev.folder.edited("main.flan", "renamed over", "backed up");
    std::fs::rename(dev.folder.path("main.flan"), dev.folder.path("main.flan~")).unwrap();
    dev.folder.write("main.flan", &text);
    dev.expect("says backed up");
}

#[test]
fn a_save_that_changes_nothing_says_so() {
    let mut dev = Dev::start(GREETER);
    dev.edit("(defvar frames", "; A comment.\n(defvar frames");
    dev.expect("unchanged (");
    dev.folder.write("main.flan", &dev.folder.read("main.flan"));
    dev.expect("unchanged (");
}

#[test]
fn a_save_with_errors_is_drawn_and_the_program_runs_on() {
    let mut dev = Dev::start(GREETER);
    dev.edit("\"hello\"", "12");
    dev.expect("(defn greeting [] string 12)");
    dev.expect("not applied, because of errors: main.flan:5");
    dev.ask("(greeting)", "=> \"hello\"");
    dev.edit("string 12", "string \"mended\"");
    dev.expect("says mended");
}

#[test]
fn one_key_says_whether_a_field_was_renamed() {
    let mut dev = Dev::start(GREETER);
    dev.ask(
        "(set (.health player) 40) player",
        "=> (Player {:health 40})",
    );
    for (from, to, key, value) in [("health", "lives", "y", 40), ("lives", "score", "n", 0)] {
        dev.edit(from, to);
        dev.expect("is that a rename");
        dev.expect("y/n?> ");
        dev.press(key);
        dev.expect("installed");
        dev.ask("player", &format!("=> (Player {{:{to} {value}}})"));
    }
}
