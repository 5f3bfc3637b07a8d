// What a save leaves for the user to decide. The server marks the definitions concerned with diagnostics.

import * as vscode from "vscode";
import { attempt, command } from "./commands";
import { restarter } from "./programs";
import type { Answer, Question, Reload } from "./protocol";
import type { Server } from "./server";
import { advice, plain } from "./text";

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

async function report(server: Server, reload: Reload): Promise<void> {
  const { status, question, kept = [] } = reload;
  if (question) {
    // A timed save comes in the middle of typing, and the next letter typed must not answer it.
    const timed = vscode.workspace.getConfiguration("files", { languageId: "flan" }).get("autoSave") === "afterDelay";
    if (!timed || (await vscode.window.showWarningMessage(wording(question), "Answer"))) {
      await ask(server, question);
    }
  } else if (status === "refused") {
    await offerWays(server, reload);
  } else if (kept.length > 0) {
    if (await vscode.window.showInformationMessage(plain(`Kept the running value of ${kept.join(", ")}.`), "Reset")) {
      for (const name of kept) {
        await server.request("reset", { name });
      }
    }
  }
}

async function offerWays(server: Server, { reason, ways = [] }: Reload): Promise<void> {
  const buttons: { title: string; take: () => Promise<unknown> }[] = [];
  if (ways.includes("rerun")) {
    buttons.push({ title: "Rerun", take: () => server.request("rerun", {}) });
  }
  if (ways.includes("reset")) {
    buttons.push({ title: "Rerun with the Globals Reset", take: () => server.request("rerun", { reset: true }) });
  }
  const restart = restarter(server);
  if (ways.includes("restart") && restart) {
    buttons.push({ title: "Start Again", take: restart });
  }
  const message = `The save was refused: ${reason ?? "see Problems"}. ${advice(ways) ?? ""}`;
  const chosen = await vscode.window.showWarningMessage(plain(message.trim()), ...buttons);
  await chosen?.take();
}

function wording(question: Question): string {
  return "letGo" in question ? "Has C let go of the pointer?" : plain(`Was ${question.from} renamed to ${question.to}?`);
}

interface Choice extends vscode.QuickPickItem {
  answer: Answer;
}

function choicesFor(question: Question): Choice[] {
  if ("letGo" in question) {
    return [
      { label: "y", description: "It has: migrate the values", answer: { letGo: true } },
      { label: "n", description: "It has not: leave the save refused", answer: { letGo: false } },
    ];
  }
  return [
    { label: "y", description: plain(`Rename: ${question.to} keeps the values`), answer: { rename: true } },
    { label: "n", description: plain(`Replace: the values of ${question.from} are dropped`), answer: { rename: false } },
  ];
}

async function ask(server: Server, question: Question): Promise<void> {
  const current = () => server.lastSave?.question === question;
  if (!current()) {
    return;
  }
  const choices = choicesFor(question);
  // Only the reason says which pointer, and which call was given it.
  const title = "letGo" in question ? plain(server.lastSave?.reason ?? wording(question)) : wording(question);
  const pick = vscode.window.createQuickPick<Choice>();
  Object.assign(pick, { title, placeholder: "Press y or n", items: choices, ignoreFocusOut: true });
  const superseded = server.onDidChange(() => {
    if (!current()) {
      pick.hide();
    }
  });
  const choice = await new Promise<Choice | undefined>((resolve) => {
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
    await server.request("answer", choice.answer);
  }
}
