//! Each change on disk is one line, however many files or clients it involves.

use std::fs;
use std::io::Write;

use flan_harness::{Folder, Running, eventually};

const FILES: usize = 30;

/// `flan dev` on a program that prints the sum of its files' numbers whenever that changes.
struct Sum {
    dev: Running,
    folder: Folder,
}

fn numbered(n: usize) -> String {
    format!("(defn f [] i64 {n})")
}

impl Sum {
    fn start() -> Sum {
        let mut main = String::from("(import time \"core:time\")");
        let mut sum = String::from("0");
        for file in 0..FILES {
            main += &format!("(import m{file} \"{file}.flan\")");
            sum += &format!(" (m{file}/f)");
        }
        main += &format!("(defn sum [] i64 (+ {sum}))");
        main += "(defn main [] Unit
                   (let [last -1]
                     (while true
                       (when (!= last (sum)) (set last (sum)) (println last))
                       (time/sleep 1))))";
        let folder = crate::folder(&main);
        for file in 0..FILES {
            folder.write(&format!("{file}.flan"), &numbered(0));
        }
        let log = fs::File::create(folder.path("log")).unwrap();
        let dev = Running::start(
            folder
                .command("flan")
                .args(["dev", "main.flan"])
                .stderr(log),
        );
        assert_eq!(dev.line(), "0");
        let sum = Sum { dev, folder };
        sum.await_log("started in");
        sum
    }

    fn write(&self, file: usize, n: usize) {
        self.folder.write(&format!("{file}.flan"), &numbered(n));
    }

    fn await_log(&self, piece: &str) {
        eventually(piece, || self.folder.read("log").contains(piece));
    }

    /// The reports, but for `pending`, once there have been this many installs. A save with an error marks their end.
    fn reports(&self, installs: usize) -> Vec<String> {
        eventually("they were reported", || {
            self.folder.read("log").matches("installed").count() >= installs
        });
        self.folder.write("0.flan", "(defn f [] i64 the-end)");
        self.await_log("not applied");
        let log = self.folder.read("log");
        let lines = log
            .lines()
            .skip(1)
            .take_while(|line| !line.contains("the-end"));
        lines
            .filter(|line| !line.starts_with("pending"))
            .map(Into::into)
            .collect()
    }
}

#[test]
fn a_checkout_is_one_save_however_long_git_takes() {
    let sum = Sum::start();
    sum.folder.write(".git/index.lock", "");
    sum.write(0, 1);
    sum.await_log("pending: git is still changing files");
    for file in 1..FILES {
        sum.write(file, 1);
    }
    fs::remove_file(sum.folder.path(".git/index.lock")).unwrap();
    assert_eq!(sum.dev.line(), FILES.to_string());
    let reports = sum.reports(1);
    assert_eq!(reports.len(), 1, "{reports:?}");
}

#[test]
fn nothing_goes_in_while_a_file_is_truncated() {
    let sum = Sum::start();
    let mut file = fs::File::create(sum.folder.path("0.flan")).unwrap();
    for file in 1..FILES {
        sum.write(file, 1);
    }
    sum.await_log("pending: 0.flan is still open for writing");
    file.write_all(numbered(1).as_bytes()).unwrap();
    drop(file);
    assert_eq!(sum.dev.line(), FILES.to_string());
    let reports = sum.reports(1);
    assert_eq!(reports.len(), 1, "{reports:?}");
}

#[test]
fn a_save_is_one_line_whichever_client_applies_it() {
    let sum = Sum::start();
    let listed = String::from_utf8(sum.folder.flan(&["ps"]).stdout).unwrap();
    let pid = listed.split('\t').next().unwrap().parse().unwrap();
    let mut editor = sum.folder.server(pid);
    editor.wait("flan/didAttach");
    for n in 1..=20 {
        editor.save(&sum.folder.path("1.flan"), &numbered(n));
        assert_eq!(editor.wait("flan/didReload")["status"], "installed");
        assert_eq!(sum.dev.line(), n.to_string());
    }
    let reports = sum.reports(20);
    assert_eq!(reports.len(), 20, "{reports:?}");
    assert!(reports.iter().all(|line| line.contains("installed `m1/f`")));
}
