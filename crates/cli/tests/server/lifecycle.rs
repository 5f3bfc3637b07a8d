//! Starting and ending, and the transport.

use std::io::{Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use serde_json::{Value, json};

use crate::project::{Project, server};

#[test]
fn shutdown_takes_any_empty_parameters_and_exit_ends_the_process() {
    for params in [None, Some(Value::Null), Some(json!({}))] {
        let mut project = Project::new(&[]);
        let mut shutdown = json!({"id": 99, "method": "shutdown"});
        if let Some(params) = params {
            shutdown["params"] = params;
        }
        project.send(shutdown);
        project.notify("exit", Value::Null);
        assert_eq!(project.finish(99), Ok(Value::Null));
        assert_eq!(project.status().code(), Some(0));
    }
}

#[test]
fn ending_without_a_shutdown_is_a_failure() {
    let mut project = Project::new(&[]);
    project.notify("exit", json!({}));
    assert_eq!(project.status().code(), Some(1));

    let mut project = Project::new(&[]);
    project.close_stdin();
    assert_eq!(project.status().code(), Some(1));
}

#[test]
fn stdio_may_be_sockets() {
    let (mut input, stdin) = UnixStream::pair().unwrap();
    let (mut output, stdout) = UnixStream::pair().unwrap();
    let mut child = server()
        .arg("--stdio")
        .stdin(OwnedFd::from(stdin))
        .stdout(OwnedFd::from(stdout))
        .spawn()
        .unwrap();
    let body =
        json!({"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": {"capabilities": {}}})
            .to_string();
    write!(input, "Content-Length: {}\r\n\r\n{body}", body.len()).unwrap();
    drop(input);
    let mut answer = String::new();
    output.read_to_string(&mut answer).unwrap();
    assert!(
        answer.contains(r#""positionEncoding":"utf-16""#),
        "{answer}"
    );
    assert_eq!(child.wait().unwrap().code(), Some(1));
}

#[test]
fn a_client_that_reads_late_loses_nothing() {
    let text: String = (0..600)
        .map(|index| format!("(defn f{index} [] i32 true)\n"))
        .collect();
    let mut project = Project::new(&[("main.flan", &text)]);
    let main = project.visit("main.flan");
    for round in 1..20 {
        project.change(&main, &format!("{}{text}", "\n".repeat(round)));
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    assert_eq!(project.diagnostics(&main).len(), 600);
    assert_eq!(project.capabilities["textDocumentSync"]["change"], 2);
}
