// The program's live memory, as a pick list whose rows lead to their lines.

import * as vscode from "vscode";
import { command } from "./commands";
import type { HeapRow } from "./protocol";
import type { Server } from "./server";
import { counted, heapTotal, plain } from "./text";

export function registerHeap(server: Server): vscode.Disposable[] {
  return [command("showHeap", () => showHeap(server))];
}

async function showHeap(server: Server): Promise<void> {
  const rows = await server.request("heap", {});
  if (rows.length === 0) {
    void vscode.window.showInformationMessage("The program has nothing allocated.");
    return;
  }
  const options = { title: heapTotal(rows), placeHolder: "Go to where memory was allocated", matchOnDescription: true };
  const choice = await vscode.window.showQuickPick(rows.map(item), options);
  if (!choice) {
    return;
  }
  const { location, site } = choice.row;
  if (!location) {
    throw new Error(`There is no line to go to for "${site}".`);
  }
  const { line, character } = location.range.start;
  const selection = new vscode.Range(line, character, line, character);
  await vscode.window.showTextDocument(vscode.Uri.parse(location.uri), { selection });
}

function item(row: HeapRow): vscode.QuickPickItem & { row: HeapRow } {
  const leaked = row.leakedBytes > 0 ? `  $(warning) ${counted(row.leakedBytes, "byte")} leaked` : "";
  return {
    row,
    label: `${counted(row.bytes, "byte")} in ${counted(row.blocks, "block")}${leaked}`,
    description: plain(`${row.site}, as ${row.type}`),
  };
}
