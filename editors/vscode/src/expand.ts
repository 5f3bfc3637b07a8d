// Shows a macro's expansion in a read-only document.

import * as vscode from "vscode";
import { command, requireFlanEditor } from "./commands";
import { positionParams } from "./evaluate";
import type { Server } from "./server";

const URI = vscode.Uri.from({ scheme: "flan-expansion", path: "expansion.flan" });

export function registerExpansion(server: Server): vscode.Disposable[] {
  let text = "";
  const changed = new vscode.EventEmitter<vscode.Uri>();
  const provider = { onDidChange: changed.event, provideTextDocumentContent: () => text };
  return [
    changed,
    vscode.workspace.registerTextDocumentContentProvider(URI.scheme, provider),
    command("expand", async () => {
      const { document, selection } = requireFlanEditor();
      const expansion = await server.request("expand", positionParams(document, selection.active));
      if (!expansion) {
        throw new Error("There is no macro call at the cursor.");
      }
      text = expansion.text;
      changed.fire(URI);
      await vscode.window.showTextDocument(URI, { viewColumn: vscode.ViewColumn.Beside, preserveFocus: true });
    }),
  ];
}
