// Keeps a debug session open for the attached program, so that breakpoints and the console work while it runs.

import * as path from "node:path";
import * as vscode from "vscode";
import { attempt, command } from "../commands";
import type { Place, Program } from "../protocol";
import type { Server } from "../server";
import { Adapter } from "./adapter";
import { placeOf } from "./frames";
import { chooseRestart } from "./restarts";

/** The thread or frame selected in the Call Stack view. */
function selectedItem(): vscode.DebugThread | vscode.DebugStackFrame | undefined {
  const item = vscode.debug.activeStackItem;
  return item?.session.type === "flan" ? item : undefined;
}

export function selectedFrame(server: Server): Place | undefined {
  const item = selectedItem();
  return item && "frameId" in item ? placeOf(server.stop, item.frameId) : undefined;
}

export function registerDebugging(server: Server): vscode.Disposable[] {
  let session: { debug: vscode.DebugSession; pid: number | undefined; lostProgram?: boolean } | undefined;
  // One change at a time, since a stop may follow the attachment before its session has started.
  let queue = Promise.resolve();

  async function open(): Promise<void> {
    if (session && session.pid !== server.program?.pid) {
      // It may have ended by itself already.
      await vscode.debug.stopDebugging(session.debug).then(undefined, () => undefined);
      session = undefined;
    }
    if (server.program && !session) {
      // Saving here would send the program edits that the user has not finished.
      const options = { suppressSaveBeforeStart: true, suppressDebugStatusbar: true };
      await vscode.debug.startDebugging(undefined, configuration(server.program), options);
    }
  }
  const ensureOpen = () => (queue = queue.then(() => attempt(open)));

  return [
    server.on("didAttach", ensureOpen),
    server.on("didStop", ensureOpen),
    server.onDidChange(() => {
      if (session && !server.program) {
        session.lostProgram = true;
      }
    }),
    command("chooseRestart", () => chooseRestart(server, selectedItem()?.threadId)),
    vscode.debug.registerDebugAdapterDescriptorFactory("flan", {
      createDebugAdapterDescriptor(debug) {
        session = { debug, pid: server.program?.pid };
        return new vscode.DebugAdapterInlineImplementation(new Adapter(server));
      },
    }),
    vscode.debug.onDidTerminateDebugSession((debug) => {
      if (session?.debug.id === debug.id) {
        // A restarted server can attach again before the session that lost the program has ended.
        const { lostProgram } = session;
        session = undefined;
        if (lostProgram) {
          void ensureOpen();
        }
      }
    }),
    vscode.debug.registerDebugConfigurationProvider("flan", {
      async resolveDebugConfiguration(_, asked) {
        // Only `open` names a program, and that one may have ended since.
        if ("pid" in asked && asked.pid !== server.program?.pid) {
          return undefined;
        }
        // F5 with no program runs the file. Its session opens when the server attaches.
        if (!server.program) {
          await vscode.commands.executeCommand("flan.run");
          return undefined;
        }
        return session ? undefined : configuration(server.program);
      },
    }),
  ];
}

function configuration({ pid, root }: Program): vscode.DebugConfiguration {
  return { type: "flan", request: "attach", name: path.basename(root), pid, internalConsoleOptions: "neverOpen" };
}
