// The status item, and the context keys that enable commands.

import * as path from "node:path";
import * as vscode from "vscode";
import type { Server } from "./server";
import { details, plain, summary } from "./text";

const ICONS = { running: "$(play)", stopped: "$(debug-pause)", parked: "$(primitive-square)" };

export function registerStatus(server: Server): vscode.Disposable[] {
  const item = vscode.window.createStatusBarItem("program", vscode.StatusBarAlignment.Left);
  item.name = "Flan Program";
  const update = () => {
    Object.assign(item, { backgroundColor: undefined }, appearance(server));
    void vscode.commands.executeCommand("setContext", "flan.attached", server.program !== undefined);
    void vscode.commands.executeCommand("setContext", "flan.stopped", server.stop !== undefined);
  };
  update();
  item.show();
  return [item, server.onDidChange(update)];
}

function appearance({ running, program, stop, lastSave, stale }: Server): Partial<vscode.StatusBarItem> {
  if (!running) {
    return { text: "Flan: no server", tooltip: "Start the language server", command: "flan.restartServer" };
  }
  if (!program) {
    return { text: "Flan: no program", tooltip: "Attach to a program", command: "flan.attach" };
  }
  const name = plain(path.basename(program.root));
  const failed = stop ?? (lastSave?.status === "refused" || lastSave?.status === "errors");
  const lines = [`${program.root} (pid ${program.pid})`, stop?.condition, ...details(lastSave, stale)];
  const news = summary(lastSave, stale);
  return {
    text: `${ICONS[program.state]} ${name} ${program.state}${news ? ` · ${news}` : ""}`,
    tooltip: lines.filter(Boolean).join("\n"),
    backgroundColor: failed ? new vscode.ThemeColor("statusBarItem.warningBackground") : undefined,
    command: lastSave?.question
      ? "flan.answer"
      : { running: "flan.attach", stopped: "flan.chooseRestart", parked: "flan.rerun" }[program.state],
  };
}
