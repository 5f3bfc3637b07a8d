// A real code-server with the packaged extension, in Chromium, on a fresh project.

import assert from "node:assert/strict";
import { type ChildProcess, execFileSync, spawn, spawnSync } from "node:child_process";
import * as fs from "node:fs";
import * as os from "node:os";
import * as path from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { type Browser, chromium, type Locator, type Page } from "playwright-core";

const EXTENSION = path.join(__dirname, "../..");
const TIMEOUT_MS = 60_000;

const SETTINGS = {
  "workbench.startupEditor": "none",
  "workbench.secondarySideBar.defaultVisibility": "hidden",
  "telemetry.telemetryLevel": "off",
  "extensions.autoUpdate": false,
  "extensions.autoCheckUpdates": false,
  "chat.disableAIFeatures": true,
  "remote.autoForwardPorts": false,
  "files.autoSave": "off",
  // The debugger and the terminal take the focus at moments of their own.
  "workbench.quickOpen.closeOnFocusLost": false,
  // What the tests type must arrive as it is.
  "editor.autoClosingBrackets": "never",
  "editor.autoClosingQuotes": "never",
  "editor.autoSurround": "never",
  "editor.quickSuggestions": { other: "off" },
  // The tests read the terminal's text from the page.
  "terminal.integrated.gpuAcceleration": "off",
};

export function required(variable: string): string {
  const value = process.env[variable];
  assert.ok(value, `${variable} is not set: run test.sh`);
  return value;
}

/** Waits until `probe` gives something. */
export async function until<T>(what: string, probe: () => Promise<T | undefined> | T | undefined): Promise<T> {
  const deadline = Date.now() + TIMEOUT_MS;
  while (Date.now() < deadline) {
    const found = await probe();
    if (found) {
      return found;
    }
    await sleep(50);
  }
  throw new Error(`Timed out waiting for ${what}`);
}

export class Workbench {
  page!: Page;
  private readonly home = fs.realpathSync(fs.mkdtempSync(path.join(os.tmpdir(), "flan-vscode-")));
  /** The space and the accent are part of every test. */
  readonly project = path.join(this.home, "mon café");
  /** With a folder of their own for sockets, the tests see no program but theirs. */
  private readonly env = {
    ...process.env,
    EXTENSIONS_GALLERY: "{}",
    XDG_DATA_HOME: path.join(this.home, "xdg"),
    XDG_RUNTIME_DIR: this.home,
  };
  private readonly programs: ChildProcess[] = [];
  private server: ChildProcess | undefined;
  private browser: Browser | undefined;

  /** Starts everything, and opens `game.flan`. */
  async open(binaryFolder: string): Promise<void> {
    fs.cpSync(path.join(EXTENSION, "../fixtures"), this.project, { recursive: true });
    const scopes = { User: SETTINGS, Machine: { "flan.binaryFolder": binaryFolder } };
    for (const [scope, settings] of Object.entries(scopes)) {
      fs.mkdirSync(path.join(this.home, "data", scope), { recursive: true });
      fs.writeFileSync(path.join(this.home, "data", scope, "settings.json"), JSON.stringify(settings));
    }
    const address = await this.startServer();

    this.browser = await chromium.launch({
      executablePath: required("CHROMIUM"),
      chromiumSandbox: process.getuid?.() !== 0,
      args: ["--disable-background-networking", "--disable-component-update", "--disable-quic"],
    });
    this.page = await this.browser.newPage({ viewport: { width: 1400, height: 1000 } });
    this.page.setDefaultTimeout(TIMEOUT_MS);
    await this.page.goto(`${address}?folder=${encodeURIComponent(this.project)}`);
    await this.see(".explorer-folders-view .monaco-list-row", "game.flan").then((row) => row.dblclick());
    await this.see(".view-line", "defstruct");
  }

  private startServer(): Promise<string> {
    const args = [required("CODE_SERVER"), "--config", path.join(this.home, "config.yaml")];
    args.push("--user-data-dir", path.join(this.home, "data"), "--extensions-dir", path.join(this.home, "extensions"));
    const env = this.env;
    execFileSync(process.execPath, [...args, "--install-extension", path.join(EXTENSION, "flan.vsix")], { env });

    args.push("--bind-addr", "127.0.0.1:0", "--auth", "none", "--disable-telemetry", "--disable-update-check");
    args.push("--disable-workspace-trust", "--disable-getting-started-override", "--disable-proxy");
    this.server = spawn(process.execPath, args, { env, stdio: ["ignore", "pipe", "ignore"] });
    let log = "";
    this.server.stdout?.on("data", (chunk: Buffer) => (log += chunk.toString()));
    return until("code-server to listen", () => /listening on (http:\S+)/.exec(log)?.[1]);
  }

  /** Runs the project from outside the editor. */
  runOutside(file = "game.flan"): ChildProcess {
    const options = { cwd: this.project, env: this.env, stdio: "ignore" } as const;
    const program = spawn(path.join(required("FLAN_BIN"), "flan"), ["run", file, "--dev", "--park"], options);
    this.programs.push(program);
    return program;
  }

  /** What a command of `flan` prints. */
  flan(...args: string[]): string {
    return spawnSync(path.join(required("FLAN_BIN"), "flan"), args, { env: this.env, encoding: "utf8" }).stdout;
  }

  async close(): Promise<void> {
    // The file watcher, and programs in terminals, outlive the server.
    const pids = [this.server, ...this.programs].flatMap((child) =>
      child?.pid && child.exitCode === null && child.signalCode === null ? family(child.pid) : [],
    );
    for (const pid of pids) {
      try {
        process.kill(pid, "SIGKILL");
      } catch {
        // It has already ended.
      }
    }
    await this.browser?.close();
    fs.rmSync(this.home, { recursive: true, force: true, maxRetries: 5 });
  }

  /** Runs one step of a test, and keeps a picture of how it ended in `out/screenshots`. */
  async step(name: string, action: () => Promise<unknown>): Promise<void> {
    try {
      await action();
    } finally {
      await this.page.screenshot({ path: path.join(EXTENSION, "out/screenshots", `${name.replace(/\W+/g, "-")}.png`) });
    }
  }

  async see(selector: string, hasText?: string | RegExp): Promise<Locator> {
    const found = this.page.locator(selector, { hasText }).filter({ visible: true }).first();
    await found.waitFor();
    return found;
  }

  async gone(selector: string): Promise<void> {
    await this.page.locator(selector).filter({ visible: true }).first().waitFor({ state: "hidden" });
  }

  status(text: string | RegExp): Promise<Locator> {
    return this.see('.statusbar-item[id="flan.flan.program"]', text);
  }

  /** Waits for text beside a form. It is a style's content, and so no part of the page's text. */
  async beside(pattern: RegExp): Promise<void> {
    const spans = this.page.locator(".view-line span");
    await until(`${String(pattern)} beside a form`, async () => {
      const texts = await spans.evaluateAll((all) => all.map((span) => getComputedStyle(span, "::after").content));
      return texts.some((text) => pattern.test(text));
    });
  }

  /** Waits for the hover at the cursor to say this. It is opened afresh each time, since it shows one moment. */
  async hover(pattern: RegExp): Promise<void> {
    await until(`${String(pattern)} in a hover`, async () => {
      await this.command("Show or Focus Hover");
      const hover = this.page.locator(".editor-instance .monaco-hover", { hasText: pattern }).filter({ visible: true });
      try {
        await hover.first().waitFor({ timeout: 3000 });
        return true;
      } catch {
        await this.page.keyboard.press("Escape");
        return false;
      }
    });
  }

  async command(title: string): Promise<void> {
    await this.page.keyboard.press("F1");
    await (await this.see(".quick-input-box input")).fill(`>${title}`);
    await this.choose(title);
  }

  /** Runs a command that moves the focus, and again if a view that was still opening has taken it back. */
  async focus(title: string, focused: string): Promise<void> {
    await until(`the focus in ${focused}`, async () => {
      await this.command(title);
      await this.gone(".quick-input-widget");
      const target = this.page.locator(focused).filter({ visible: true }).first();
      return target.waitFor({ timeout: 3000 }).then(
        () => true,
        () => false,
      );
    });
  }

  async choose(text: string): Promise<void> {
    await (await this.see(".quick-input-list .monaco-list-row", text)).click();
  }

  async answer(prompt: string, text: string): Promise<void> {
    await this.see(".quick-input-widget", prompt);
    await (await this.see(".quick-input-box input")).fill(text);
    await this.page.keyboard.press("Enter");
  }

  /** Enters code in the Debug Console. */
  async enter(code: string): Promise<void> {
    await this.focus("Debug Console: Focus on Debug Console View", ".repl-input-wrapper .monaco-editor.focused");
    await this.page.keyboard.insertText(code);
    await this.page.keyboard.press("Enter");
  }

  async inConsole(code: string, result: string | RegExp): Promise<void> {
    await this.enter(code);
    await this.see(".repl .evaluation-result", result);
  }

  /** Selects the first occurrence of `text` in the file. */
  async select(text: string): Promise<void> {
    await this.focus("View: Focus Active Editor Group", ".editor-instance .monaco-editor.focused");
    await this.page.keyboard.press("Control+Home");
    await this.page.keyboard.press("Control+f");
    const input = await this.see(".editor-instance .find-widget.visible .find-part textarea");
    // The selection moves only if the search changes.
    await input.clear();
    await input.fill(text);
    await this.see(".editor-instance .matchesCount", /1 of \d/);
    await this.page.locator(".editor-instance .find-widget .codicon-widget-close").click();
    await this.gone(".editor-instance .find-widget.visible");
  }

  async replace(text: string, replacement: string): Promise<void> {
    await this.select(text);
    await this.page.keyboard.insertText(replacement);
    // A save must not overtake the edit.
    await this.see(".tab.dirty");
  }

  async save(): Promise<void> {
    await this.page.keyboard.press("Control+s");
    await this.gone(".tab.dirty");
  }
}

function family(pid: number): number[] {
  const rows = execFileSync("ps", ["-e", "-o", "pid=,ppid="], { encoding: "utf8" }).trim().split("\n");
  const processes = rows.map((row) => row.trim().split(/\s+/).map(Number));
  const pids = [pid];
  for (const parent of pids) {
    pids.push(...processes.flatMap(([child, ppid]) => (child && ppid === parent ? [child] : [])));
  }
  return pids;
}
