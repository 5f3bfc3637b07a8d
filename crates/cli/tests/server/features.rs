//! Each request through the protocol. `crates/ide` tests what they find.

use flan_harness::{path_of, uri};
use serde_json::{Value, json};

use crate::project::{Project, range};

const MAIN: &str = "(import sim \"sim.flan\")
(defn main [] Unit
  (let [grain (sim/Grain 1)]
    (unless (sim/falls? grain) (println (.y grain)))))
(deftest lands (main))
";

// The client drops a byte-order mark when it opens the file.
const SIM: &str = "\u{feff}(defstruct Grain [y i32])
(defn falls? \"See <b>[this](x)</b> *now*, `a*b`.\" [g Grain] bool (> (.y g) 0))
";

fn project(params: Value) -> Project {
    let mut project = Project::with(&[("main.flan", MAIN), ("sim.flan", SIM)], params);
    project.visit("main.flan");
    project
}

#[test]
fn navigation_reaches_closed_files_and_the_library() {
    let mut project = project(json!({}));
    let grain = json!([{"uri": uri(&project.path("sim.flan")), "range": range(0, 11, 16)}]);
    assert_eq!(
        project.ask("definition", "main.flan", "Grain", json!({})),
        grain
    );
    assert_eq!(
        project.ask("typeDefinition", "main.flan", "grain", json!({})),
        grain
    );
    let references = project.ask(
        "references",
        "main.flan",
        "Grain",
        json!({"context": {"includeDeclaration": false}}),
    );
    assert_eq!(references.as_array().unwrap().len(), 2);
    assert_eq!(
        project.ask("documentHighlight", "main.flan", "grain", json!({}))[1]["range"],
        range(3, 24, 29)
    );
    assert_eq!(
        project.request("workspace/symbol", json!({"query": "fal"}))[0]["name"],
        "falls?"
    );
    assert_eq!(
        project.ask("documentSymbol", "main.flan", "", json!({}))[1]["name"],
        "lands"
    );

    let item = project.ask("prepareCallHierarchy", "main.flan", "main", json!({}))[0].take();
    assert_eq!(
        project.request("callHierarchy/incomingCalls", json!({"item": item}))[0]["from"]["name"],
        "lands"
    );
    assert_eq!(
        project.request("callHierarchy/outgoingCalls", json!({"item": item}))[1]["to"]["name"],
        "falls?"
    );

    let found = project.ask("definition", "main.flan", "println", json!({}))[0].take();
    let path = path_of(found["uri"].as_str().unwrap());
    project.open(&path, &std::fs::read_to_string(&path).unwrap());
    let at = json!({"textDocument": {"uri": found["uri"]}, "position": found["range"]["start"]});
    assert!(
        project.request("textDocument/hover", at)["contents"]["value"]
            .as_str()
            .unwrap()
            .starts_with("(defmacro println")
    );
}

#[test]
fn a_docstring_in_a_hover_stays_text() {
    let mut project = project(
        json!({"capabilities": {"textDocument": {"hover": {"contentFormat": ["markdown"]}}}}),
    );
    let wanted = "```flan\n(defn falls? [g Grain] bool)\n```\n\nSee \\<b\\>\\[this\\](x)\\</b\\> \\*now\\*, `a*b`.\n\nfrom sim.flan";
    assert_eq!(
        project.ask("hover", "main.flan", "falls?", json!({}))["contents"],
        json!({"kind": "markdown", "value": wanted})
    );
}

#[test]
fn completion_signatures_hints_and_tokens_are_placed() {
    let mut project = project(json!({}));
    let first = project.ask("completion", "main.flan", "lls?", json!({}))["items"][0].take();
    assert_eq!(
        first["textEdit"],
        json!({"range": range(3, 13, 19), "newText": "sim/falls?"})
    );
    assert_eq!(
        project.ask("signatureHelp", "main.flan", "1)", json!({}))["signatures"][0]["label"],
        "(sim/Grain y i32)"
    );
    let hints = project.ask(
        "inlayHint",
        "main.flan",
        "",
        json!({"range": range(2, 0, 99)}),
    );
    assert_eq!(
        hints,
        json!([{"position": {"line": 2, "character": 13}, "label": ": Grain", "kind": 1}])
    );
    let types = project.capabilities["semanticTokensProvider"]["legend"]["tokenTypes"].take();
    let data = project.ask("semanticTokens/full", "main.flan", "", json!({}))["data"].take();
    assert_eq!(
        json!([
            data[5],
            data[6],
            data[7],
            types[data[8].as_u64().unwrap() as usize]
        ]),
        json!([0, 7, 3, "namespace"])
    );
    assert_eq!(
        project.ask("foldingRange", "main.flan", "", json!({}))[0],
        json!({"startLine": 1, "endLine": 3})
    );
    let selections = project.ask(
        "selectionRange",
        "main.flan",
        "",
        json!({"positions": [{"line": 2, "character": 9}]}),
    );
    assert_eq!(selections[0]["parent"]["range"], range(2, 7, 28));
}

#[test]
fn rename_edits_every_file_or_says_why_not() {
    let mut project = project(json!({}));
    assert_eq!(
        project.ask("prepareRename", "main.flan", ".y", json!({})),
        range(3, 42, 43)
    );
    let changes =
        project.ask("rename", "main.flan", ".y", json!({"newName": "height"}))["changes"].take();
    assert_eq!(
        changes[uri(&project.path("main.flan"))],
        json!([{"range": range(3, 42, 43), "newText": "height"}])
    );
    assert_eq!(
        changes[uri(&project.path("sim.flan"))][0]["range"],
        range(0, 18, 19)
    );
    let mut params = project.at("main.flan", "falls?");
    params["newName"] = "Grain".into();
    assert_eq!(
        project
            .try_request("textDocument/rename", params)
            .unwrap_err()["message"],
        "`Grain` is already defined in sim.flan"
    );
}

#[test]
fn formatting_indents() {
    let mut project = Project::new(&[("main.flan", "(defn f [] Unit\n\t(g 1\nx))\n")]);
    let options = json!({"options": {"tabSize": 8, "insertSpaces": false}, "ch": "\n"});
    let edits = project.ask("onTypeFormatting", "main.flan", "(g", options.clone());
    assert_eq!(edits, json!([{"range": range(1, 0, 1), "newText": "  "}]));
    assert_eq!(
        project.ask("formatting", "main.flan", "", options)[1]["newText"],
        "\n     "
    );
}

#[test]
fn a_quick_fix_comes_with_its_diagnostic() {
    let mut project = Project::new(&[("main.flan", "(defn f [speed i32] i32 sped)")]);
    let actions = project.ask(
        "codeAction",
        "main.flan",
        "",
        json!({"range": range(0, 25, 25), "context": {"diagnostics": []}}),
    );
    assert_eq!(actions[0]["diagnostics"][0]["code"], "unknown-name");
    let edits = &actions[0]["edit"]["changes"][uri(&project.path("main.flan"))];
    assert_eq!(
        *edits,
        json!([{"range": range(0, 24, 28), "newText": "speed"}])
    );
}

#[test]
fn a_client_with_no_plug_in_is_shown_expansions() {
    let mut project =
        project(json!({"capabilities": {"window": {"showDocument": {"support": true}}}}));
    let at = project.at("main.flan", "unless");
    let elsewhere = project.at("main.flan", "let");
    let text = project.request("flan/expand", at)["text"].take();
    assert_eq!(project.request("flan/expand", elsewhere), Value::Null);
    let actions = project.ask(
        "codeAction",
        "main.flan",
        "",
        json!({"range": range(3, 6, 6), "context": {"diagnostics": []}}),
    );
    project.request("workspace/executeCommand", actions[0]["command"].clone());
    let shown = project.wait("window/showDocument");
    assert_eq!(
        text,
        std::fs::read_to_string(path_of(shown["uri"].as_str().unwrap())).unwrap()
    );
    assert_eq!(
        project.ask("codeLens", "main.flan", "", json!({})),
        Value::Null
    );
}

#[test]
fn a_plug_in_gets_lenses() {
    let mut project = project(json!({"initializationOptions": {"plugin": true}}));
    let lenses = project.ask("codeLens", "main.flan", "", json!({}));
    let main = uri(&project.path("main.flan"));
    assert_eq!(
        lenses[0]["command"],
        json!({"title": "Run in dev mode", "command": "flan.run", "arguments": [main]})
    );
    assert_eq!(
        lenses[1]["command"],
        json!({"title": "Run test", "command": "flan.test", "arguments": [main, "lands"]})
    );
}

#[test]
fn with_no_workspace_a_rename_still_finds_the_importers() {
    let files = [
        ("lib/util/a.flan", "(defvar count i64)"),
        ("lib/util/b.flan", "(use \"a.flan\") (defn f [] i64 count)"),
        (
            "game/main.flan",
            "(import a \"../lib/util/a.flan\") (defn f [] Unit (printf \"{a/count}\"))",
        ),
        ("other/main.flan", "(defvar count i64)"),
    ];
    let mut project = Project::with(&files, json!({"rootUri": null}));
    project.visit("lib/util/a.flan");
    let context = json!({"context": {"includeDeclaration": true}});
    let found = project.ask("references", "lib/util/a.flan", "count", context);
    assert_eq!(found.as_array().unwrap().len(), 3, "{found}");
    let edit = project.ask(
        "rename",
        "lib/util/a.flan",
        "count",
        json!({"newName": "total"}),
    );
    assert_eq!(edit.to_string().matches("total").count(), 3, "{edit}");
    let symbols = project.request("workspace/symbol", json!({"query": "count"}));
    assert_eq!(symbols.as_array().unwrap().len(), 1, "{symbols}");
}

#[test]
fn a_name_in_a_format_string_is_a_use() {
    let source = "(defn f [] Unit (let [width 3 idle 4] (printf \"idle {:width$}\" 1)))";
    let mut project = Project::new(&[("main.flan", source)]);
    project.visit("main.flan");
    project.shows("main.flan", &["unused-local"]);
    let found = project.ask("definition", "main.flan", "width$", json!({}));
    assert_eq!(found[0]["range"]["start"]["character"], 22, "{found}");
    let found = project.ask("definition", "main.flan", "idle {", json!({}));
    assert!(found[0].is_null(), "{found}");
}
