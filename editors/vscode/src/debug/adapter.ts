// The debug adapter: each DAP request is one `flan/` request, or is answered from the last `flan/didStop`.

import * as path from "node:path";
import type { DebugProtocol as Dap } from "@vscode/debugprotocol";
import * as vscode from "vscode";
import type { Location } from "vscode-languageclient";
import { flanEditor } from "../commands";
import { evaluate } from "../evaluate";
import type { Frame, Place, Stop, Value, Variable } from "../protocol";
import type { Server } from "../server";
import { errorText } from "../text";
import { findThread, frameId, placeOf } from "./frames";
import { chooseRestart } from "./restarts";

/** The program lists its threads only at a stop. Until then, this one stands for them all. */
const MAIN_THREAD: Dap.Thread = { id: 1, name: "main" };

const CAPABILITIES: Dap.Capabilities = {
  supportsConfigurationDoneRequest: true,
  supportsExceptionInfoRequest: true,
  supportsRestartFrame: true,
  supportsRestartRequest: true,
};

export class Adapter implements vscode.DebugAdapter {
  private readonly messages = new vscode.EventEmitter<Dap.ProtocolMessage>();
  readonly onDidSendMessage = this.messages.event;

  private seq = 1;
  private readonly subscriptions: vscode.Disposable[] = [];
  /** What each `variablesReference` opens to. */
  private readonly references = new Map<number, () => Promise<Variable[]>>();
  private nextReference = 1;
  private readonly filesWithBreakpoints = new Set<string>();
  /** The stop that VS Code is showing. */
  private shown: Stop | undefined;
  /** The last stop whose notes were printed. A stop can be shown several times. */
  private printed: Stop | undefined;

  constructor(private readonly server: Server) {}

  handleMessage(message: vscode.DebugProtocolMessage): void {
    void this.respond(message as Dap.Request);
  }

  dispose(): void {
    vscode.Disposable.from(...this.subscriptions).dispose();
  }

  private async respond({ seq, command, arguments: args }: Omit<Dap.Request, "arguments"> & { arguments?: unknown }) {
    const response = { type: "response", request_seq: seq, command };
    try {
      const handler = this.handlers[command];
      if (!handler) {
        throw new Error(`Flan's debugger does not support "${command}".`);
      }
      this.send({ ...response, success: true, body: await handler(args as never) });
    } catch (error) {
      this.send({ ...response, success: false, message: errorText(error) });
    }
    // These events must follow the response.
    if (command === "initialize") {
      this.event("initialized");
    } else if (command === "configurationDone") {
      this.subscriptions.push(this.server.onDidChange(() => this.follow()));
      this.follow();
    } else if (command === "continue") {
      this.follow();
    }
  }

  private readonly handlers: Record<string, (args: never) => unknown> = {
    initialize: () => CAPABILITIES,
    attach: () => undefined,
    configurationDone: () => undefined,
    disconnect: () => this.disconnect(),
    setBreakpoints: (args: Dap.SetBreakpointsArguments) => this.setBreakpoints(args),
    setExceptionBreakpoints: () => undefined,
    threads: () => ({ threads: this.threads() }),
    stackTrace: (args: Dap.StackTraceArguments) => this.stackTrace(args),
    exceptionInfo: ({ threadId }: Dap.ExceptionInfoArguments) => this.exceptionInfo(threadId),
    scopes: ({ frameId }: Dap.ScopesArguments) => {
      const place = this.place(frameId);
      const variablesReference = this.reference(() => this.server.request("locals", place));
      return { scopes: [{ name: "Locals", presentationHint: "locals", variablesReference, expensive: false }] };
    },
    variables: async ({ variablesReference }: Dap.VariablesArguments) => {
      const rows = (await this.references.get(variablesReference)?.()) ?? [];
      return { variables: rows.map((row) => ({ name: row.name, value: row.value, ...this.expandable(row) })) };
    },
    evaluate: async ({ expression: code, frameId }: Dap.EvaluateArguments) => {
      const inFrame = frameId !== undefined && this.server.stop;
      const scope = inFrame ? this.place(frameId) : { uri: flanEditor()?.document.uri.toString() };
      const value = await evaluate(this.server, { code, ...scope });
      return { result: value.value, ...this.expandable(value) };
    },
    pause: () => this.server.request("pause", {}),
    continue: ({ threadId }: Dap.ContinueArguments) => this.resume(threadId),
    restartFrame: ({ frameId }: Dap.RestartFrameArguments) =>
      this.server.request("invokeRestart", { name: "retry-call", ...this.place(frameId) }),
    restart: () => this.server.request("rerun", {}),
    next: noStepping,
    stepIn: noStepping,
    stepOut: noStepping,
  };

  /** Tells VS Code how the program's state differs from what it shows. */
  private follow(): void {
    const { program, stop } = this.server;
    if (!program) {
      this.event("terminated");
    } else if (stop !== this.shown) {
      this.shown = stop;
      this.references.clear();
      if (stop) {
        this.printNotes(stop);
        const reason = stop.reason === "error" || stop.reason === "fault" ? "exception" : stop.reason;
        this.event("stopped", { reason, threadId: stop.thread, text: stop.condition, allThreadsStopped: true });
      } else {
        this.event("continued", { threadId: MAIN_THREAD.id, allThreadsContinued: true });
      }
    }
  }

  /** The Debug Console links each line to its source. */
  private printNotes(stop: Stop): void {
    if (stop.notes.length === 0 || stop === this.printed) {
      return;
    }
    this.printed = stop;
    this.event("output", { category: "stderr", output: `${stop.condition}\n`, ...sourceOf(stop.location) });
    for (const { message, location } of stop.notes) {
      this.event("output", { category: "console", output: `  ${message}\n`, ...sourceOf(location) });
    }
  }

  private exceptionInfo(threadId: number): Dap.ExceptionInfoResponse["body"] {
    const stop = this.server.stop;
    const notes = stop?.thread === threadId ? stop.notes : [];
    const lines = [findThread(stop, threadId)?.state, ...notes.map((note) => note.message)];
    return { exceptionId: "", description: lines.join("\n"), breakMode: "unhandled" };
  }

  private async resume(thread: number): Promise<Dap.ContinueResponse["body"]> {
    const stop = this.server.stop;
    if (stop?.reason === "pause" || stop?.reason === "breakpoint") {
      await this.server.request("invokeRestart", { name: "continue" });
    } else if (!(await chooseRestart(this.server, thread))) {
      // VS Code takes any success to mean that the program runs, so it must be shown the stop again.
      this.shown = undefined;
    }
    return { allThreadsContinued: true };
  }

  private async setBreakpoints({ source, breakpoints = [] }: Dap.SetBreakpointsArguments) {
    const uri = vscode.Uri.file(source.path ?? "").toString();
    const placed = await this.server.request("setBreakpoints", { uri, lines: breakpoints.map(({ line }) => line - 1) });
    this.filesWithBreakpoints.add(uri);
    const unplaced = { verified: false, message: "The program has no code here." };
    return { breakpoints: placed.lines.map((line) => (line === null ? unplaced : { verified: true, line: line + 1 })) };
  }

  /** Takes the breakpoints out, but stays attached, so that saves still reach the program. */
  private async disconnect(): Promise<void> {
    const uris = [...this.filesWithBreakpoints];
    await Promise.allSettled(uris.map((uri) => this.server.request("setBreakpoints", { uri, lines: [] })));
  }

  private threads(): Dap.Thread[] {
    const threads = this.server.stop?.threads ?? [];
    if (threads.length <= 1) {
      return [MAIN_THREAD];
    }
    // VS Code goes on showing these names once the program runs, so they must not say what a thread is doing.
    return threads.map(({ id, name }) => ({ id, name: `${id}: ${name}` }));
  }

  private stackTrace({ threadId: thread, startFrame = 0, levels }: Dap.StackTraceArguments) {
    const stop = this.server.stop;
    const frames = findThread(stop, thread)?.frames ?? [];
    const first = stop ? frameId(stop, { thread, frame: startFrame }) : 0;
    const wanted = frames.slice(startFrame, levels ? startFrame + levels : undefined);
    const stackFrames = wanted.map((frame, index) => this.stackFrame(frame, first + index));
    return { stackFrames, totalFrames: frames.length };
  }

  private place(frameId: number): Place {
    const place = placeOf(this.server.stop, frameId);
    if (!place) {
      throw new Error("The program has since left that frame.");
    }
    return place;
  }

  private stackFrame({ name, location }: Frame, id: number): Dap.StackFrame {
    const source = sourceOf(location);
    if (!source) {
      return { id, name, line: 0, column: 0, presentationHint: "subtle", canRestart: false };
    }
    return { id, name, ...source };
  }

  private expandable({ type, children }: Value): { type: string; variablesReference: number } {
    return { type, variablesReference: children?.length ? this.reference(() => Promise.resolve(children)) : 0 };
  }

  private reference(rows: () => Promise<Variable[]>): number {
    this.references.set(this.nextReference, rows);
    return this.nextReference++;
  }

  private event(event: string, body?: object): void {
    this.send({ type: "event", event, body });
  }

  private send(message: { type: string } & Record<string, unknown>): void {
    this.messages.fire({ ...message, seq: this.seq++ });
  }
}

function sourceOf(location: Location | null): { source: Dap.Source; line: number; column: number } | undefined {
  if (!location) {
    return undefined;
  }
  const file = vscode.Uri.parse(location.uri).fsPath;
  const { line, character } = location.range.start;
  return { source: { name: path.basename(file), path: file }, line: line + 1, column: character + 1 };
}

function noStepping(): never {
  throw new Error("Flan has no stepping. Set a breakpoint further on, and continue.");
}
