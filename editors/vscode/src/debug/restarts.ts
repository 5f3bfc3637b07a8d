// The restarts of a stop, as a pick list.

import * as vscode from "vscode";
import type { Server } from "../server";
import { oneLine, plain } from "../text";
import { findThread } from "./frames";

/**
 * Asks for a restart and its arguments, and invokes it. False if the user thought better of it.
 * The restarts are those of the thread with this id, or else of the one that stopped the program.
 */
export async function chooseRestart(server: Server, threadId?: number): Promise<boolean> {
  const stop = server.stop;
  const thread = findThread(stop, threadId) ?? findThread(stop, stop?.thread);
  if (!stop || !thread) {
    throw new Error("The program is not stopped.");
  }
  const items = thread.restarts.map((restart, index) => ({
    restart,
    index,
    label: plain(restart.name),
    description: plain(restart.params.map(({ name, type }) => `${name} ${type}`).join(", ")),
    detail: plain(restart.report ?? ""),
  }));
  const subject = stop.threads.length > 1 ? `Thread ${thread.id} (${thread.name}): ${thread.state}` : stop.condition;
  const title = plain(oneLine(subject, 100));
  // Showing a stop moves the focus, and the user may want to look at the code before choosing.
  const options = { title, placeHolder: "Choose a restart", ignoreFocusOut: true };
  const choice = await vscode.window.showQuickPick(items, options);
  if (!choice) {
    return false;
  }
  const args = [];
  for (const { name, type } of choice.restart.params) {
    const prompt = plain(`An expression for ${name}, of type ${type}`);
    const code = await vscode.window.showInputBox({ title: choice.label, prompt, ignoreFocusOut: true });
    if (code === undefined) {
      return false;
    }
    args.push(code);
  }
  if (server.stop !== stop) {
    throw new Error("The program has since left that stop.");
  }
  await server.request("invokeRestart", { name: choice.restart.name, index: choice.index, args, thread: thread.id });
  return true;
}
