// Sending forms to the program, and showing what came of it beside them.

import * as vscode from "vscode";
import { command, requireFlanEditor } from "./commands";
import { formAt, topLevelFormAt } from "./forms";
import type { EvalParams, Place, Value } from "./protocol";
import type { Server } from "./server";
import { errorText, oneLine, summary } from "./text";

const FLASH_MS = 200;
const SLOW_MS = 1000;

/** Evaluates, and offers to cancel if that takes long. */
export async function evaluate(server: Server, params: EvalParams): Promise<Value> {
  const cancellation = new vscode.CancellationTokenSource();
  const result = server.request("eval", params, cancellation.token);
  const timer = setTimeout(() => {
    const options = { location: vscode.ProgressLocation.Notification, title: "Evaluating…", cancellable: true };
    void vscode.window.withProgress(options, (_, token) => {
      token.onCancellationRequested(() => cancellation.cancel());
      return result.catch(() => undefined);
    });
  }, SLOW_MS);
  try {
    return await result;
  } finally {
    clearTimeout(timer);
    cancellation.dispose();
  }
}

export function registerEvaluation(server: Server, selectedFrame: () => Place | undefined): vscode.Disposable[] {
  const flash = vscode.window.createTextEditorDecorationType({
    backgroundColor: new vscode.ThemeColor("editor.findMatchHighlightBackground"),
  });
  const beside = vscode.window.createTextEditorDecorationType({ after: { margin: "0 0 0 1em" } });

  async function send(editor: vscode.TextEditor, range: vscode.Range, action: () => Promise<string>): Promise<void> {
    const version = editor.document.version;
    editor.setDecorations(flash, [range]);
    setTimeout(() => editor.setDecorations(flash, []), FLASH_MS);
    const [text, color] = await action().then(
      (value) => [`⇒ ${value}`, "editorCodeLens.foreground"] as const,
      (error: unknown) => [`✗ ${errorText(error)}`, "editorError.foreground"] as const,
    );
    if (editor.document.version === version) {
      const end = editor.document.lineAt(range.end.line).range.end;
      const after = { contentText: oneLine(text, 120), color: new vscode.ThemeColor(color) };
      const hoverMessage = new vscode.MarkdownString().appendText(text);
      editor.setDecorations(beside, [{ range: range.with({ end }), renderOptions: { after }, hoverMessage }]);
    }
  }

  return [
    flash,
    beside,
    vscode.workspace.onDidChangeTextDocument(({ document, contentChanges }) => {
      for (const editor of vscode.window.visibleTextEditors) {
        if (editor.document === document && contentChanges.length > 0) {
          editor.setDecorations(beside, []);
        }
      }
    }),
    command("evaluate", () => {
      const editor = requireFlanEditor();
      const range = editor.selection.isEmpty ? rangeAtCursor(editor, formAt) : editor.selection;
      const params = { code: editor.document.getText(range), uri: editor.document.uri.toString() };
      return send(editor, range, async () => (await evaluate(server, { ...params, ...selectedFrame() })).value);
    }),
    command("redefineForm", () => {
      const editor = requireFlanEditor();
      const range = rangeAtCursor(editor, topLevelFormAt);
      return send(editor, range, async () => {
        const reload = await server.request("redefineForm", positionParams(editor.document, range.start));
        if (reload.status === "refused" || reload.status === "errors") {
          throw new Error(reload.reason ?? summary(reload));
        }
        return summary(reload);
      });
    }),
  ];
}

export function positionParams(document: vscode.TextDocument, { line, character }: vscode.Position) {
  return { textDocument: { uri: document.uri.toString() }, position: { line, character } };
}

function rangeAtCursor({ document, selection }: vscode.TextEditor, find: typeof formAt): vscode.Range {
  const span = find(document.getText(), document.offsetAt(selection.active));
  if (!span) {
    throw new Error("There is no complete form at the cursor.");
  }
  return new vscode.Range(document.positionAt(span.start), document.positionAt(span.end));
}
