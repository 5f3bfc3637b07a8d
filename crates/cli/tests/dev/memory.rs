//! Mistakes with memory, and leaks, at the terminal.

use crate::pty::Dev;

#[test]
fn a_leak_is_told_unasked_and_a_double_free_says_where_the_memory_went() {
    let mut dev = Dev::start(
        r#"(import mem "core:mem") (import time "core:time")
(defvar cell (Ptr i64))
(defvar frees i64)
(defn main [] Unit
  (while true
    (set cell (mem/new 1))
    (dotimes [_ frees] (mem/delete cell))
    (time/sleep 1)))
"#,
    );
    dev.expect("main.flan:6:15: warning: this leaks about 8 bytes of `i64` each frame");
    dev.ask(":heap", "main.flan:6:15, as i64");
    dev.ask("(set frees 2)", "stopped: (BadFree");
    dev.expect("allocated by `mem/new` at main.flan:6:15");
    dev.expect("freed at main.flan:7:24");
}
