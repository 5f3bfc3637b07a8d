// Finds `flan` and `flan-lsp`.

import * as fs from "node:fs";
import * as os from "node:os";
import * as path from "node:path";
import * as vscode from "vscode";
import { plain } from "./text";

/** The program's path. If it has none, the user is told how to install it. */
export function findBinary(name: "flan" | "flan-lsp"): string | undefined {
  const setting = vscode.workspace.getConfiguration("flan").get<string>("binaryFolder", "");
  // An editor started from the desktop often lacks the PATH of a login shell.
  const usual = [...(process.env.PATH ?? "").split(path.delimiter), path.join(os.homedir(), ".cargo", "bin")];
  const folders = setting ? [resolve(setting)] : usual.filter((folder) => path.isAbsolute(folder));
  const found = folders.map((folder) => path.join(folder, name)).find(isExecutable);
  if (!found) {
    void explain(`Cannot find ${name} ${setting ? `in ${plain(setting)}` : "on PATH"}.`);
  }
  return found;
}

function resolve(folder: string): string {
  const base = vscode.workspace.workspaceFolders?.[0]?.uri.fsPath ?? os.homedir();
  return folder.startsWith("~/") ? path.join(os.homedir(), folder.slice(2)) : path.resolve(base, folder);
}

function isExecutable(file: string): boolean {
  try {
    fs.accessSync(file, fs.constants.X_OK);
    return fs.statSync(file).isFile();
  } catch {
    return false;
  }
}

async function explain(problem: string): Promise<void> {
  const advice = 'Run "make install" in a checkout of Flan, or set flan.binaryFolder to the folder that holds it.';
  const choice = await vscode.window.showErrorMessage(`${problem} ${advice}`, "Open Settings", "Try Again");
  if (choice === "Open Settings") {
    await vscode.commands.executeCommand("workbench.action.openSettings", "flan.binaryFolder");
  } else if (choice) {
    await vscode.commands.executeCommand("flan.restartServer");
  }
}
