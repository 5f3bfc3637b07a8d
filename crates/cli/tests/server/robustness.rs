//! What clients and file systems do to a server.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;

use flan_harness::{Client, uri};
use serde_json::{Value, json};

use crate::project::{Project, codes, range, server};

const MAIN: &str = "(import sim \"sim.flan\")\n(defn main [] Unit (sim/step))\n";
const SIM: &str = "(defn step [] Unit)\n";

fn project(params: Value) -> Project {
    let mut project = Project::with(&[("main.flan", MAIN), ("sim.flan", SIM)], params);
    project.visit("main.flan");
    project.shows("main.flan", &[]);
    project
}

#[test]
fn works_with_no_workspace_and_on_untitled_buffers() {
    let mut project = project(json!({"rootUri": null}));
    assert_eq!(
        project.ask("definition", "main.flan", "step", json!({}))[0]["range"],
        range(0, 6, 10)
    );
    let untitled = Path::new("untitled:Untitled-1");
    project.open(untitled, "(defn f [] i32 (f 1))");
    assert_eq!(codes(&project.diagnostics(untitled)), ["arity"]);
    let at =
        json!({"textDocument": {"uri": uri(untitled)}, "position": {"line": 0, "character": 16}});
    assert_eq!(
        project.request("textDocument/definition", at)[0]["uri"],
        "untitled:Untitled-1"
    );
    project.close(untitled);
    let cleared = project.wait_until("textDocument/publishDiagnostics", |params| {
        params["uri"] == "untitled:Untitled-1"
    });
    assert_eq!(cleared["diagnostics"], json!([]));
}

#[test]
fn positions_out_of_range_and_unknown_files_are_answered() {
    let mut project = project(json!({}));
    let methods = "hover completion signatureHelp definition typeDefinition implementation references documentHighlight \
                   prepareCallHierarchy onTypeFormatting formatting inlayHint semanticTokens/range semanticTokens/full \
                   selectionRange foldingRange documentSymbol codeAction";
    for (name, line, character) in [
        ("main.flan", 1, u32::MAX),
        ("main.flan", u32::MAX, 7),
        ("none.flan", 0, 0),
    ] {
        let position = json!({"line": line, "character": character});
        let params = json!({
            "textDocument": {"uri": uri(&project.path(name))}, "position": position, "positions": [position],
            "range": {"start": position, "end": {"line": 0, "character": 0}}, "ch": "\n",
            "options": {"tabSize": 2, "insertSpaces": true},
            "context": {"includeDeclaration": true, "diagnostics": [], "triggerKind": 1, "isRetrigger": false},
        });
        for method in methods.split_whitespace() {
            assert_eq!(
                project
                    .try_request(&format!("textDocument/{method}"), params.clone())
                    .err(),
                None,
                "{method}"
            );
        }
    }
    let main = project.path("main.flan");
    project
        .edit(&main, json!([{"range": range(0, 99, 200), "text": " ; end"}, {"range": range(99, 5, 0), "text": "x"}]));
    assert_eq!(project.diagnostics(&main)[0]["range"], range(2, 0, 1));
}

#[test]
fn requests_that_are_cancelled_or_overtaken_are_answered() {
    let mut project = project(json!({}));
    let main = project.path("main.flan");
    let at = project.at("main.flan", "step");
    let mut ids = Vec::new();
    for round in 0..200 {
        ids.push(project.begin("textDocument/hover", at.clone()));
        match round % 2 {
            0 => project.notify("$/cancelRequest", json!({"id": ids[round]})),
            _ => project.change(&main, &format!("{MAIN}(defconst n {round})")),
        }
    }
    for error in ids.into_iter().filter_map(|id| project.finish(id).err()) {
        assert!(
            error["code"] == -32800 || error["code"] == -32801,
            "{error}"
        );
    }
    assert_eq!(
        project.request("textDocument/hover", at)["range"],
        range(1, 24, 28)
    );
}

#[test]
fn files_keep_the_names_that_the_client_knows_them_by() {
    let folder = tempfile::tempdir().unwrap();
    let real = folder.path().join("real");
    let link = folder.path().join("my gäme");
    fs::create_dir(&real).unwrap();
    symlink(&real, &link).unwrap();
    symlink(&real, real.join("loop")).unwrap();
    fs::write(real.join("main.flan"), MAIN).unwrap();
    fs::write(real.join("sim.flan"), SIM).unwrap();
    let mut client = Client::start(&mut server(), &link);
    client.open(&link.join("sim.flan"), "(defn step [n i32] Unit)");
    let shown = client.wait_until("textDocument/publishDiagnostics", |params| {
        params["diagnostics"] != json!([])
    });
    assert_eq!(shown["uri"], uri(&link.join("main.flan")));
}

#[test]
fn a_checkout_is_followed_when_the_client_reports_it() {
    let mut project = project(
        json!({"capabilities": {"workspace": {"didChangeWatchedFiles": {"dynamicRegistration": true}}}}),
    );
    let registered = project.wait("client/registerCapability");
    assert_eq!(
        registered["registrations"][0]["registerOptions"]["watchers"][0]["globPattern"],
        "**/*.flan"
    );
    let sim = project.path("sim.flan");
    fs::remove_file(&sim).unwrap();
    project.notify(
        "workspace/didChangeWatchedFiles",
        json!({"changes": [{"uri": uri(&sim), "type": 3}]}),
    );
    project.shows("main.flan", &["import-not-found"]);
    project.write("sim.flan", "(defn step [] Unit oops)");
    project.notify(
        "workspace/didChangeWatchedFiles",
        json!({"changes": [{"uri": uri(&sim), "type": 1}]}),
    );
    project.shows("main.flan", &[]);
    project.shows("sim.flan", &["unknown-name"]);
    fs::remove_file(&sim).unwrap();
    project.shows("sim.flan", &[]);
}

#[test]
fn a_checkout_is_noticed_when_the_client_does_not_report_it() {
    let mut project = project(json!({}));
    project.write("sim.flan", "(defn step [n i32] Unit)");
    project.shows("main.flan", &["arity"]);
    project.write(
        "more/other.flan",
        "(use \"../sim.flan\") (deftest steps (step 1))",
    );
    let found = project.ask(
        "references",
        "main.flan",
        "step",
        json!({"context": {"includeDeclaration": true}}),
    );
    assert_eq!(found.as_array().unwrap().len(), 3);
}

#[test]
fn an_open_buffer_prevails_over_the_disk() {
    let mut project = project(json!({}));
    let sim = project.visit("sim.flan");
    project.diagnostics(&sim);
    fs::remove_file(&sim).unwrap();
    project.notify(
        "workspace/didChangeWatchedFiles",
        json!({"changes": [{"uri": uri(&sim), "type": 3}]}),
    );
    assert_eq!(
        project.ask("definition", "main.flan", "step", json!({}))[0]["uri"],
        uri(&sim)
    );
    project.close(&sim);
    project.shows("main.flan", &["import-not-found"]);
}
