// The connection to the language server, and what it has said about the attached program.

import * as vscode from "vscode";
import { LanguageClient, State } from "vscode-languageclient/node";
import { findBinary } from "./binaries";
import { indentMiddleware } from "./indent";
import type { Notifications, Program, Reload, Requests, Stop } from "./protocol";

const NOTIFICATIONS: (keyof Notifications)[] = [
  "didFindPrograms",
  "didAttach",
  "didDetach",
  "didReload",
  "didChangeStale",
  "didStop",
  "didResume",
  "didPark",
  "didExit",
  "didWatch",
];

export class Server {
  program: Program | undefined;
  stop: Stop | undefined;
  lastSave: Reload | undefined;
  /** The functions whose old code can still run. */
  stale: string[] = [];

  private client: LanguageClient | undefined;
  private starting = Promise.resolve();
  private readonly output = vscode.window.createOutputChannel("Flan", { log: true });
  private readonly notified = new vscode.EventEmitter<{ name: keyof Notifications; params: unknown }>();
  private readonly changed = new vscode.EventEmitter<void>();

  /** Fires when `running`, `program`, `stop`, `lastSave` or `stale` may have changed. */
  readonly onDidChange = this.changed.event;

  constructor() {
    this.on("didAttach", ({ pid, root }) => {
      this.stop = this.stop?.pid === pid ? this.stop : undefined;
      this.lastSave = this.lastSave?.pid === pid ? this.lastSave : undefined;
      this.stale = this.lastSave?.stale ?? [];
      this.program = { pid, root, state: this.stop ? "stopped" : "running" };
    });
    this.on("didReload", (reload) => {
      this.lastSave = reload;
      if (reload.status !== "pending") {
        this.stale = reload.stale;
      }
    });
    this.on("didChangeStale", ({ stale }) => (this.stale = stale));
    this.on("didStop", (stop) => this.enter("stopped", stop));
    this.on("didResume", ({ stale }) => {
      this.enter("running");
      this.stale = stale;
    });
    this.on("didPark", () => this.enter("parked"));
    this.on("didDetach", ({ pid }) => this.forget(pid));
    this.on("didExit", ({ pid }) => this.forget(pid));
  }

  get running(): boolean {
    return this.client?.isRunning() ?? false;
  }

  /** Listens across restarts of the server. The state above is up to date by the time `listener` is called. */
  on<N extends keyof Notifications>(name: N, listener: (params: Notifications[N]) => unknown): vscode.Disposable {
    return this.notified.event((event) => event.name === name && listener(event.params as Notifications[N]));
  }

  async request<N extends keyof Requests>(
    name: N,
    params: Requests[N][0],
    token?: vscode.CancellationToken,
  ): Promise<Requests[N][1]> {
    await this.starting;
    if (!this.client?.isRunning()) {
      throw new Error("The Flan language server is not running.");
    }
    // With a method's name, the client would send an undefined token as a second parameter.
    const method = `flan/${name}`;
    return token ? this.client.sendRequest(method, params, token) : this.client.sendRequest(method, params);
  }

  /** Starts the server, in place of any that is running. */
  start(): Promise<void> {
    // The client shows its own failures.
    this.starting = this.starting.then(() => this.launch()).catch((error: unknown) => this.output.error(String(error)));
    return this.starting;
  }

  async shutDown(): Promise<void> {
    const client = this.client;
    this.client = undefined;
    await client?.dispose().catch((error: unknown) => this.output.error(String(error)));
  }

  private async launch(): Promise<void> {
    await this.shutDown();
    const command = findBinary("flan-lsp");
    if (!command) {
      this.changed.fire();
      return;
    }
    const options = {
      documentSelector: ["file", "untitled"].map((scheme) => ({ scheme, language: "flan" })),
      initializationOptions: { plugin: true },
      middleware: indentMiddleware,
      outputChannel: this.output,
    };
    const client = new LanguageClient("flan", "Flan", { command }, options);
    for (const name of NOTIFICATIONS) {
      client.onNotification(`flan/${name}`, (params: unknown) => {
        this.notified.fire({ name, params });
        this.changed.fire();
      });
    }
    client.onDidChangeState(({ newState }) => {
      if (newState === State.Stopped && this.program) {
        this.forget(this.program.pid);
      }
      this.changed.fire();
    });
    this.client = client;
    await client.start();
  }

  private enter(state: Program["state"], stop?: Stop): void {
    this.stop = stop;
    this.program &&= { ...this.program, state };
  }

  private forget(pid: number): void {
    if (this.program?.pid === pid) {
      this.program = this.stop = this.lastSave = undefined;
      this.stale = [];
    }
  }
}
