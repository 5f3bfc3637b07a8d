//! Changes to linked C, to its headers and to the `link` forms.

use std::os::unix::fs::PermissionsExt;

use flan_harness::{Folder, Rig};
use serde_json::{Value, json};

use crate::{IDLE, assert_mentions, folder};

const CALLS_K: &str = r#"(link "a.c") (extern k "k" [] i32) (defn f [] i32 (k))"#;
const K_IS_1: &str = "int k(void) { return 1; }\n";
const K_IS_2: &str = "int k(void) { return 2; }\n";

fn project(definitions: &str, files: &[(&str, &str)]) -> Folder {
    let folder = folder(files);
    folder.write("main.flan", &format!("{definitions}\n;; more{IDLE}"));
    folder
}

fn start(definitions: &str, files: &[(&str, &str)]) -> Rig {
    Rig::start(project(definitions, files), &[])
}

fn shell(folder: &Folder, script: &str) {
    let mut command = folder.command("/bin/sh");
    assert!(command.args(["-ec", script]).status().unwrap().success());
}

fn add(rig: &mut Rig, definitions: &str) {
    rig.install(&[(";; more", &format!("{definitions}\n;; more"))]);
}

/// Writes a file with no word to the server, which must find out by itself.
fn write(rig: &mut Rig, name: &str, text: &str) -> Value {
    rig.folder.write(name, text);
    rig.report()
}

#[track_caller]
fn assert_needs_restart(report: &Value, pieces: &[&str]) {
    assert_eq!(report["ways"], json!(["restart"]), "{report}");
    assert_mentions(report["reason"].as_str().unwrap(), pieces);
}

#[test]
fn a_change_to_a_header_is_refused_until_it_is_undone() {
    let files = [
        ("a.c", "#include \"a.h\"\nint k(void) { return N; }\n"),
        ("a.h", "#include \"the #1 $.h\"\n"),
        ("the #1 $.h", "#define N 1\n"),
    ];
    let mut rig = start(CALLS_K, &files);
    assert_needs_restart(&write(&mut rig, files[2].0, "#define N 2\n"), &["a.c"]);
    assert_needs_restart(&rig.edit("(k))", "(+ 10 (k)))"), &["a.c"]);
    assert_eq!(rig.eval("(f)"), "1");
    assert_eq!(
        write(&mut rig, files[2].0, files[2].1)["status"],
        "installed"
    );
    assert_eq!(rig.eval("(f)"), "11");
}

#[test]
fn a_header_that_is_missing_is_awaited() {
    let mut rig = start(CALLS_K, &[("a.c", K_IS_1)]);
    let text = "#include \"new.h\"\nint k(void) { return N; }\n";
    let report = write(&mut rig, "a.c", text);
    assert_mentions(report["reason"].as_str().unwrap(), &["new.h"]);
    let report = write(&mut rig, "new.h", "#define N 1\n");
    assert_eq!(report["status"], "unchanged");
    assert_needs_restart(&write(&mut rig, "new.h", "#define N 2\n"), &["a.c"]);
}

#[test]
fn an_edit_that_changes_no_code_is_not_refused() {
    let text = "#include <assert.h>\nint n = 1; char *s = \"a b\";\nint k(void) { assert(n); return n; }\n";
    let mut rig = start(CALLS_K, &[("a.c", text)]);
    for same in [
        format!("// It moves the assertion.\n\n{text}").replace(" = ", "="),
        text.replace("return n;", "int m = n; return m;"),
    ] {
        assert_eq!(write(&mut rig, "a.c", &same)["status"], "unchanged");
    }
    let report = write(&mut rig, "a.c", &text.replace("a b", "a  b"));
    assert_needs_restart(&report, &["a.c"]);
}

#[test]
fn an_object_is_compared_without_its_debug_information() {
    let folder = project(&CALLS_K.replace("a.c", "a.o"), &[("a.c", K_IS_1)]);
    shell(&folder, "cc -g -c a.c");
    let mut rig = Rig::start(folder, &[]);
    let build = "cc -g -c a.c -o new.o; mv new.o a.o";
    rig.folder.write("a.c", &format!("// Why.\n{K_IS_1}"));
    shell(&rig.folder, build);
    assert_eq!(rig.report()["status"], "unchanged");
    rig.folder.write("a.c", K_IS_2);
    shell(&rig.folder, build);
    assert_needs_restart(&rig.report(), &["a.o"]);
}

#[test]
fn a_link_cannot_be_switched_to_other_code_with_the_same_names() {
    let files = [("a.c", K_IS_1), ("b.c", K_IS_2), ("moved.c", K_IS_1)];
    let mut rig = start(CALLS_K, &files);
    assert_needs_restart(&rig.edit("a.c", "b.c"), &["`k`", "a.c", "b.c"]);
    assert_eq!(rig.edit("b.c", "moved.c")["status"], "unchanged");
    let both = rig.refuse(&[(";; more", "(link \"b.c\")")]);
    assert_mentions(&both, &["defines `k` too"]);
}

#[test]
fn shared_libraries_with_the_same_names_keep_their_order() {
    let links = r#"(link "a") (link "b")"#;
    let source = CALLS_K.replace("(link \"a.c\")", links);
    let folder = project(&source, &[("a.c", K_IS_1), ("b.c", K_IS_2)]);
    shell(
        &folder,
        "for n in a b; do cc -shared -fPIC $n.c -o lib$n.so; done",
    );
    let mut rig = Rig::start(folder, &[]);
    let report = rig.edit(links, r#"(link "b") (link "a")"#);
    assert_needs_restart(&report, &["`k`", "libb.so"]);
}

#[test]
fn a_link_can_be_removed_only_with_its_calls() {
    let mut rig = start(CALLS_K, &[("a.c", K_IS_1)]);
    let missing = "no linked library has a C function named `k`";
    assert_mentions(&rig.refuse(&[("(link \"a.c\")", "")]), &[missing]);
    rig.install(&[("(link \"a.c\")", ""), ("(k))", "7)")]);
    assert_mentions(&rig.refuse(&[("7)", "(k))")]), &[missing]);
    let typed = rig.try_eval(json!({"code": "(k)"}));
    assert_mentions(&typed.unwrap_err(), &[missing]);
    rig.install(&[(";; more", "(link \"a.c\")"), ("7)", "(k))")]);
    assert_eq!(rig.eval("(f)"), "1");
}

#[test]
fn new_c_calls_other_c_in_any_order() {
    let files = [
        ("a.c", K_IS_1),
        ("b.c", "int c(void); int b(void) { return 100 + c(); }"),
        ("c.c", "int k(void); int c(void) { return 10 + k(); }"),
        ("d.c", "int b(void); int d(void) { return 1000 + b(); }"),
    ];
    let mut rig = start(CALLS_K, &files);
    add(&mut rig, r#"(link "b.c") (link "c.c")"#);
    add(&mut rig, r#"(link "d.c") (extern d "d" [] i32)"#);
    assert_eq!(rig.eval("(d)"), "1111");
    assert_mentions(&rig.refuse(&[("(link \"c.c\")", "")]), &["needs c"]);
}

#[test]
fn functions_that_the_program_never_used_can_be_called() {
    let files = [
        ("a.c", K_IS_1),
        ("h.c", "int hidden(void) { return 20; }"),
        ("s.c", "int member(void) { return 300; }"),
        ("l.c", "int late(void) { return 4000; }"),
    ];
    let source = format!(r#"{CALLS_K} (link "h") (link "sys")"#);
    let folder = project(&source, &files);
    let script = "cc -c -fvisibility=hidden h.c l.c; ar rc libh.a h.o
                  mkdir system; cc -c s.c; ar rc system/libsys.a s.o";
    shell(&folder, script);
    let system = folder.path("system");
    let mut rig = Rig::start(folder.with_variable("LIBRARY_PATH", system), &[]);
    add(
        &mut rig,
        r#"(link "l.o") (extern hidden "hidden" [] i32) (extern member "member" [] i32) (extern late "late" [] i32)
           (extern at-fork "pthread_atfork" [a u64 b u64 c u64] i32) (extern erf "erf" [x f64] f64)
           (extern at-exit "atexit" [f u64] i32) (extern at-quick-exit "at_quick_exit" [f u64] i32)
           (defn never [] i32 (+ (at-exit 0) (at-quick-exit 0)))"#,
    );
    let sum = "(+ (hidden) (member) (late) (at-fork 0 0 0) (i32 (erf 100.0)))";
    assert_eq!(rig.eval(sum), "4321");
}

#[test]
fn new_c_may_take_a_name_of_the_c_library_that_is_not_in_use() {
    let files = [
        ("b.c", "int rand(void) { return -4; }"),
        ("c.c", "int getppid(void) { return -5; }"),
    ];
    let source = r#"(extern parent "getppid" [] i32) (defn f [] i32 (parent))"#;
    let mut rig = start(source, &files);
    add(&mut rig, r#"(link "b.c") (extern roll "rand" [] i32)"#);
    assert_eq!(rig.eval("(roll)"), "-4");
    assert_needs_restart(&rig.edit(";; more", "(link \"c.c\")"), &["getppid"]);
}

#[test]
fn an_ordinary_save_starts_no_compiler() {
    let logging = "#!/bin/sh\necho >>\"$0.log\"\nPATH=${PATH#*:} exec cc \"$@\"\n";
    let source = format!("{CALLS_K} (link \"m\")");
    let folder = project(&source, &[("a.c", K_IS_1), ("cc", logging)]);
    std::fs::set_permissions(folder.path("cc"), PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", folder.path("").display(), env!("PATH"));
    let mut rig = Rig::start(folder.with_variable("PATH", path), &[]);
    for name in ["g", "h"] {
        let before = rig.folder.read("cc.log");
        add(&mut rig, &format!("(defn {name} [] i32 (k))"));
        assert_eq!(rig.folder.read("cc.log"), before);
        let report = write(&mut rig, "a.c", &format!("// {name}\n{K_IS_1}"));
        assert_eq!(report["status"], "unchanged");
        assert_ne!(rig.folder.read("cc.log"), before);
    }
}
