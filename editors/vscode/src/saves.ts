// What a save leaves for the user to decide. The server marks the definitions concerned with diagnostics.

import * as vscode from "vscode";
import { attempt, command } from "./commands";
import type { Question, Reload } from "./protocol";
import type { Server } from "./server";
import { plain } from "./text";

export function registerSaves(server: Server): vscode.Disposable[] {
  return [
    server.on("didReload", (reload) => attempt(() => report(server, reload))),
    command("answer", () => {
      if (!server.lastSave?.question) {
        throw new Error("The last save left no question.");
      }
      return ask(server, server.lastSave.question);
    }),
  ];
}

async function report(server: Server, { status, question, reason, kept = [] }: Reload): Promise<void> {
  if (question) {
    // A timed save comes in the middle of typing, and the next letter typed must not answer it.
    const timed = vscode.workspace.getConfiguration("files", { languageId: "flan" }).get("autoSave") === "afterDelay";
    if (!timed || (await vscode.window.showWarningMessage(wording(question), "Answer"))) {
      await ask(server, question);
    }
  } else if (status === "refused") {
    const message = plain(`The save was refused: ${reason ?? "see Problems."}`);
    if (await vscode.window.showWarningMessage(message, "Rerun with the Globals Reset")) {
      await server.request("rerun", { reset: true });
    }
  } else if (kept.length > 0) {
    if (await vscode.window.showInformationMessage(plain(`Kept the running value of ${kept.join(", ")}.`), "Reset")) {
      for (const name of kept) {
        await server.request("reset", { name });
      }
    }
  }
}

function wording({ from, to }: Question): string {
  return plain(`Was ${from} renamed to ${to}?`);
}

async function ask(server: Server, question: Question): Promise<void> {
  const current = () => server.lastSave?.question === question;
  if (!current()) {
    return;
  }
  const choices = [
    { label: "y", description: plain(`Rename: ${question.to} keeps the values`), rename: true },
    { label: "n", description: plain(`Replace: the values of ${question.from} are dropped`), rename: false },
  ];
  const pick = vscode.window.createQuickPick<(typeof choices)[number]>();
  Object.assign(pick, { title: wording(question), placeholder: "Press y or n", items: choices, ignoreFocusOut: true });
  const superseded = server.onDidChange(() => {
    if (!current()) {
      pick.hide();
    }
  });
  const choice = await new Promise<(typeof choices)[number] | undefined>((resolve) => {
    pick.onDidChangeValue((typed) => {
      const match = choices.find(({ label }) => label === typed.toLowerCase());
      if (match) {
        resolve(match);
      }
    });
    pick.onDidAccept(() => resolve(pick.selectedItems[0]));
    pick.onDidHide(() => resolve(undefined));
    pick.show();
  });
  superseded.dispose();
  pick.dispose();
  if (choice) {
    await server.request("answer", { rename: choice.rename });
  }
}
