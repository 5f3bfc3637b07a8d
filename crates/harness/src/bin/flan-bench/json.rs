//! `json/decode` into structs, beside cJSON's parse of the same text.

use crate::kernels::read;
use crate::{execute, folder, heading, row};

/// The program times both, and prints a line for each shape of document.
pub fn run() {
    let scratch = folder(&[("main.flan", &read("json/main.flan"))]);
    let output = execute(&scratch, "flan run main.flan").output;
    let number = |text: &str| text.parse::<f64>().expect("it prints numbers");
    heading();
    for line in output.lines() {
        let parts: Vec<&str> = line.split('|').collect();
        let [shape, ours, theirs] = parts[..] else {
            panic!("`{line}` is not a shape and two times");
        };
        row(shape, number(ours), "ms", Some(("cJSON", number(theirs))));
    }
}
