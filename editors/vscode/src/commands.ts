// What the commands share.

import * as vscode from "vscode";
import { errorText, plain } from "./text";

/** Runs `action`, and shows why if it fails. */
export async function attempt(action: () => unknown): Promise<void> {
  try {
    await action();
  } catch (error) {
    void vscode.window.showErrorMessage(plain(errorText(error)));
  }
}

export function command(name: string, action: (...args: never[]) => unknown): vscode.Disposable {
  return vscode.commands.registerCommand(`flan.${name}`, (...args: never[]) => attempt(() => action(...args)));
}

export function flanEditor(): vscode.TextEditor | undefined {
  const editor = vscode.window.activeTextEditor;
  return editor?.document.languageId === "flan" ? editor : undefined;
}

export function requireFlanEditor(): vscode.TextEditor {
  const editor = flanEditor();
  if (!editor) {
    throw new Error("Open a Flan file first.");
  }
  return editor;
}
