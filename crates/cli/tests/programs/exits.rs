//! Programs that end while other threads run.

use flan_harness::stdout;

use crate::{MODES, folder};

#[test]
fn the_last_output_is_written_once_though_another_thread_flushes() {
    let source = r#"(import thread "core:thread") (import time "core:time")
        (defn main [] Unit (thread/spawn (fn [] Unit (while true (time/sleep 0)))) (println "ok"))"#;
    for mode in MODES {
        let folder = folder(&[("main.flan", source)]);
        let program = folder.build(mode);
        for _ in 0..150 {
            let output = folder.command(&program).output().unwrap();
            assert_eq!(stdout(output), "ok\n", "{mode:?}");
        }
    }
}
