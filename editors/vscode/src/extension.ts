import * as vscode from "vscode";
import { command } from "./commands";
import { registerDebugging, selectedFrame } from "./debug/session";
import { registerEvaluation } from "./evaluate";
import { registerExpansion } from "./expand";
import { registerHeap } from "./heap";
import { registerPrograms } from "./programs";
import { registerSaves } from "./saves";
import { Server } from "./server";
import { registerStatus } from "./status";
import { registerWatches } from "./watches";

let active: Server | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const server = new Server();
  active = server;
  context.subscriptions.push(
    ...registerStatus(server),
    ...registerPrograms(server),
    ...registerSaves(server),
    ...registerEvaluation(server, () => selectedFrame(server)),
    ...registerExpansion(server),
    ...registerHeap(server),
    ...registerWatches(server, context.workspaceState),
    ...registerDebugging(server),
    command("restartServer", () => server.start()),
    vscode.workspace.onDidChangeConfiguration((event) => {
      if (event.affectsConfiguration("flan.binaryFolder")) {
        void server.start();
      }
    }),
  );
  void server.start();
}

export async function deactivate(): Promise<void> {
  await active?.shutDown();
}
