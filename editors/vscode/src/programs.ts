// Starting programs, and choosing which one the editor follows.

import * as path from "node:path";
import * as vscode from "vscode";
import { findBinary } from "./binaries";
import { attempt, command, requireFlanEditor } from "./commands";
import type { Program } from "./protocol";
import type { Server } from "./server";
import { plain } from "./text";

/** Menus give a `Uri`, and the server's code lenses a string. */
type Target = vscode.Uri | string | undefined;

export function registerPrograms(server: Server): vscode.Disposable[] {
  return [
    command("run", (target: Target) => start("run", target, ["--dev", "--park"])),
    command("test", (target: Target, name: unknown) => start("test", target, typeof name === "string" ? [name] : [])),
    command("attach", async () => attach(server, await server.request("programs", {}))),
    command("detach", () => server.program && server.request("detach", { pid: server.program.pid })),
    command("pause", () => server.request("pause", {})),
    command("rerun", () => server.request("rerun", {})),
    command("rerunWithReset", () => server.request("rerun", { reset: true })),
    server.on("didFindPrograms", ({ programs }) => attempt(() => attach(server, programs))),
  ];
}

/** What ends the attached program and starts it again, if it was started from this window. */
export function restarter({ program }: Server): (() => Promise<void>) | undefined {
  const execution = vscode.tasks.taskExecutions.find(
    ({ task: { definition } }) =>
      definition.type === "flan" && definition.command === "run" && definition.file === program?.root,
  );
  if (!program || !execution) {
    return undefined;
  }
  return async () => {
    if (vscode.tasks.taskExecutions.includes(execution)) {
      await terminate(execution);
    }
    await vscode.commands.executeCommand("flan.run", vscode.Uri.file(program.root));
  };
}

function terminate(execution: vscode.TaskExecution): Promise<void> {
  return new Promise((resolve) => {
    const listener = vscode.tasks.onDidEndTask((event) => {
      if (event.execution === execution) {
        listener.dispose();
        resolve();
      }
    });
    execution.terminate();
  });
}

async function start(verb: "run" | "test", target: Target, options: string[]): Promise<void> {
  const uri = typeof target === "string" ? vscode.Uri.parse(target) : (target ?? requireFlanEditor().document.uri);
  if (uri.scheme !== "file") {
    throw new Error("Save this as a file first.");
  }
  const flan = findBinary("flan");
  if (!flan) {
    return;
  }
  for (const document of vscode.workspace.textDocuments) {
    if (document.languageId === "flan" && document.isDirty && !document.isUntitled && !(await document.save())) {
      return;
    }
  }
  // A task has no shell to quote for, and its terminal stays to show why a build failed.
  const file = uri.fsPath;
  const execution = new vscode.ProcessExecution(flan, [verb, file, ...options], { cwd: path.dirname(file) });
  const scope = vscode.workspace.getWorkspaceFolder(uri) ?? vscode.TaskScope.Workspace;
  const definition = { type: "flan", command: verb, file };
  const task = new vscode.Task(definition, scope, `${verb} ${path.basename(file)}`, "flan", execution, []);
  task.presentationOptions = { panel: vscode.TaskPanelKind.Dedicated, clear: true };
  await vscode.tasks.executeTask(task);
}

async function attach(server: Server, programs: Program[]): Promise<void> {
  if (programs.length === 0) {
    void vscode.window.showInformationMessage('No dev program is running. Start one with "Flan: Run in Dev Mode".');
    return;
  }
  const items = programs.map(({ pid, root, state }) => ({
    pid,
    label: plain(path.basename(root)),
    description: `pid ${pid}, ${state}${pid === server.program?.pid ? ", attached" : ""}`,
    detail: plain(root),
  }));
  // When all but one have ended, the server attaches to that one, and there is nothing left to choose.
  const outlived = new vscode.CancellationTokenSource();
  const listener = server.on("didAttach", () => outlived.cancel());
  const options = { title: "Attach to a program", matchOnDescription: true };
  const choice = await vscode.window.showQuickPick(items, options, outlived.token);
  listener.dispose();
  outlived.dispose();
  if (choice) {
    await server.request("attach", { pid: choice.pid });
  }
}
