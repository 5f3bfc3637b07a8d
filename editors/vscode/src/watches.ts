// The Live Watch view. VS Code's own Watch view is evaluated only at a stop; this one follows a running program.

import * as vscode from "vscode";
import { attempt, command, flanEditor } from "./commands";
import type { Watch } from "./protocol";
import type { Server } from "./server";
import { oneLine } from "./text";

export function registerWatches(server: Server, storage: vscode.Memento): vscode.Disposable[] {
  let expressions = storage.get<string[]>("watches", []);
  let values: Watch[] = [];
  const changed = new vscode.EventEmitter<void>();

  async function watch(list: string[]): Promise<void> {
    expressions = [...new Set(list)];
    changed.fire();
    await storage.update("watches", expressions);
    if (server.program) {
      await server.request("watch", { expressions });
    }
  }

  // A tree view that is refreshed without a break puts off drawing, so it is given one.
  let timer: NodeJS.Timeout | undefined;
  function refresh(): void {
    timer ??= setTimeout(() => {
      timer = undefined;
      changed.fire();
    }, 250);
  }

  return [
    changed,
    vscode.window.registerTreeDataProvider<string>("flan.watches", {
      onDidChangeTreeData: changed.event,
      getChildren: (parent) => (parent === undefined ? expressions : []),
      getTreeItem: (expression) => {
        const { value, error } = values.find((watch) => watch.expression === expression) ?? {};
        const text = value ?? error ?? "";
        const iconPath = error ? new vscode.ThemeIcon("warning") : undefined;
        return { id: expression, label: expression, description: oneLine(text, 200), tooltip: text, iconPath };
      },
    }),
    server.on("didWatch", (update) => {
      values = update.values;
      refresh();
    }),
    server.on("didAttach", () => expressions.length > 0 && attempt(() => watch(expressions))),
    command("addWatch", async () => {
      const editor = flanEditor();
      const value = editor?.document.getText(editor.selection);
      const expression = await vscode.window.showInputBox({ title: "Expression to watch", value });
      if (expression?.trim()) {
        await watch([...expressions, expression.trim()]);
        await vscode.commands.executeCommand("flan.watches.focus", { preserveFocus: true });
      }
    }),
    command("removeWatch", (expression: string) => watch(expressions.filter((other) => other !== expression))),
  ];
}
