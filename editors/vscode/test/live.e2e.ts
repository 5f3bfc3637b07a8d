// One sitting with the real server and a running program. Each step starts where the last one ended.

import assert from "node:assert/strict";
import * as fs from "node:fs";
import * as path from "node:path";
import { after, before, test } from "node:test";
import { required, until, Workbench } from "./workbench";

const bench = new Workbench();
const press = (key: string) => bench.page.keyboard.press(key);
const enter = (code: string) => bench.enter(code);
const inConsole = (code: string, result: string | RegExp) => bench.inConsole(code, result);

before(() => {
  fs.accessSync(path.join(required("FLAN_BIN"), "flan-lsp"), fs.constants.X_OK);
  return bench.open(required("FLAN_BIN"));
});
after(() => bench.close());

let failed: string | undefined;
function step(name: string, action: () => Promise<unknown>): void {
  test(name, async () => {
    // Failing at once saves a time-out for each of the remaining steps.
    assert.ok(!failed, `"${failed ?? ""}" failed first`);
    failed = name;
    await bench.step(name, action);
    failed = undefined;
  });
}

/** The frame number on the last line that the program printed with this greeting. */
function printedFrame(greeting: string, least = 1): Promise<number> {
  return until(`"${greeting}" from frame ${least} on`, async () => {
    const rows = await bench.page.locator(".xterm-rows > div").allTextContents();
    const last = rows.map((row) => new RegExp(`^${greeting}\\s(\\d+)\\s`).exec(row)).findLast(Boolean);
    return Number(last?.[1]) >= least ? Number(last?.[1]) : undefined;
  });
}

/** The pid of the program that F5 started. */
let attached = 0;

async function attachedPid(): Promise<number> {
  const label = await (await bench.status("game.flan")).getAttribute("aria-label");
  return Number(/pid (\d+)/.exec(label ?? "")?.[1]);
}

/** The debugger's keys work only once its views have caught up with the status item. */
async function running(): Promise<void> {
  await bench.status("running");
  await bench.see(".debug-toolbar .codicon-debug-pause");
}

async function stopped(): Promise<void> {
  await bench.status("stopped");
  await bench.see(".debug-top-stack-frame-line");
}

step("Enter indents the new line", async () => {
  await bench.status("Flan: no program");
  await bench.select("(println (greeting)");
  await press("ArrowRight");
  await press("Enter");
  await bench.see(".statusbar-item", /Col 28\b/);
  await bench.command("File: Revert File");
});

step("a lens runs a test", async () => {
  await (await bench.see(".codelens-decoration a", /test/i)).click();
  await bench.see(".xterm-rows", /ok\s+starts-empty/);
});

step("F5 runs the file and attaches", async () => {
  await bench.select("hello");
  await press("F5");
  await bench.status("game.flan running");
  await printedFrame("hello");
  attached = await attachedPid();
});

step("an error gets a squiggle", async () => {
  await bench.select('"hello"');
  await bench.page.keyboard.type("42");
  await bench.see(".squiggly-error");
  await bench.save();
  await bench.status("errors");
});

step("the mended save changes the running program", async () => {
  const frame = await printedFrame("hello");
  await bench.replace("42", '"howdy"');
  await bench.gone(".squiggly-error");
  await bench.save();
  assert.match(fs.readFileSync(path.join(bench.project, "game.flan"), "utf8"), /string "howdy"\)/);
  await bench.status(/installed in [\d.]+ ms/);
  await printedFrame("howdy", frame + 1);
});

step("a form is sent without saving", async () => {
  await bench.replace("howdy", "salut");
  await press("Alt+Enter");
  await bench.beside(/installed/);
  await printedFrame("salut");
  await bench.save();
});

step("a value appears beside its form", async () => {
  await bench.select("lives");
  await press("Control+Enter");
  await bench.beside(/⇒ 3/);
});

step("a hover has a global's running value", async () => {
  await bench.select("lives");
  await press("ArrowLeft");
  await bench.hover(/In the running program:\s*3/);
});

step("a macro is expanded", async () => {
  await bench.select("twice 1");
  await bench.command("Flan: Show Macro Expansion");
  await bench.see(".view-line", /\(\+\s1\s1\)/);
  await (await bench.see(".tab", "expansion.flan")).click({ button: "middle" });
});

step("a live watch follows the program", async () => {
  await bench.command("Flan: Add a Live Watch");
  await bench.answer("Expression to watch", "frames");
  const row = await bench.see(".customview-tree .monaco-list-row", /frames\s*\d+/);
  const first = await row.textContent();
  await until("the watch to change", async () => (await row.textContent()) !== first);
});

step("a changed initial value can be applied", async () => {
  await bench.replace("lives i64 3", "lives i64 5");
  await bench.save();
  await (await bench.see(".notification-toast .monaco-button", /^Reset$/)).click();
  await inConsole("lives", /^5$/);
});

step("one key answers rename or replace", async () => {
  await bench.select("score");
  await press("Control+Shift+l");
  await bench.page.keyboard.insertText("points");
  await press("Escape");
  await bench.save();
  await bench.see(".quick-input-title", /score.* renamed to .*points/);
  await bench.see(".squiggly-error, .squiggly-warning");
  await press("y");
  await bench.status("installed");
  await inConsole("(= (.points player) frames)", /^true$/);
});

step("the editor's rename keeps the values without asking", async () => {
  await bench.select("points");
  await press("F2");
  await (await bench.see(".rename-box input:focus")).fill("total");
  await press("Enter");
  await bench.see(".view-line", /\.total\swho/);
  await bench.save();
  await inConsole("(if (= (.total player) frames) 77 0)", /^77$/);
});

step("a refusal is shown on the definition", async () => {
  await bench.replace("lives i64 5", "lives bool true");
  await bench.save();
  await bench.status("refused");
  await bench.see(".notification-toast", /refused.*lives/);
  await bench.select("lives");
  await press("ArrowLeft");
  await bench.hover(/The save was refused.*lives/);
});

step("taking the edit back ends the refusal", async () => {
  await bench.command("Notifications: Clear All Notifications");
  await bench.replace("lives bool true", "lives i64 5");
  await bench.save();
  await bench.status(/unchanged|installed/);
  await bench.gone(".squiggly-error");
});

step("a breakpoint stops the running program", async () => {
  await bench.select("(at cells index)");
  await press("F9");
  await stopped();
  await bench.see(".debug-call-stack .stack-frame", "cell");
  await bench.command("Remove All Breakpoints");
  await press("F5");
  await running();
});

step("a runaway evaluation is cancelled", async () => {
  await enter("(while true)");
  await (await bench.see(".notification-toast .monaco-button", "Cancel")).click();
  await inConsole("(+ slot 100)", /^100$/);
});

step("pause and continue", async () => {
  await press("F6");
  await stopped();
  await bench.see(".debug-call-stack .stack-frame", "main");
  await press("F5");
  await running();
});

step("an error shows its condition, stack and variables", async () => {
  await inConsole("(set slot 9)", "()");
  await bench.see(".exception-widget", "IndexOutOfBounds");
  await bench.see(".debug-variables .monaco-list-row", /index\s*=\s*9/);
  await (await bench.see(".debug-variables .monaco-list-row", "who")).locator(".monaco-tl-twistie").click();
  await bench.see('.debug-variables .monaco-list-row[aria-level="3"]', "total");
  await bench.select("(.total who)");
  await bench.command("Debug: Add to Watch");
  await bench.see(".debug-watch .monaco-list-row", /\(\.total who\)\s*=\s*\d+/);
  await inConsole("(* index 11)", /^99$/);
});

step("leaving the list of restarts leaves the stop", async () => {
  await press("F5");
  await bench.see(".quick-input-list", "use-slot");
  await press("Escape");
  await bench.gone(".quick-input-widget");
  await bench.see(".exception-widget", "IndexOutOfBounds");
});

step("a restart takes its argument", async () => {
  await bench.command("Flan: Choose a Restart");
  await bench.choose("use-slot");
  await bench.answer("of type i64", "1");
  await running();
  await inConsole("(+ slot 100)", /^101$/);
});

step("a restart is a quick fix on the stopped line", async () => {
  await enter("(set slot 9)");
  await stopped();
  await bench.select("(at cells index)");
  await press("Control+.");
  await bench.see(".action-widget .monaco-list-row.focused", "Restart use-slot");
  await press("Enter");
  await running();
  await inConsole("(+ slot 300)", /^300$/);
});

step("a parked program is rerun", async () => {
  await inConsole("(set playing false)", "()");
  await bench.status("parked");
  await inConsole("(do (set playing true) (+ lives 100))", /^105$/);
  await press("Control+Shift+F5");
  await running();
  await enter("(set lives 1) (set playing false)");
  await bench.status("parked");
  await bench.command("Flan: Rerun with the Globals Reset");
  await running();
  await inConsole("(+ lives 400)", /^405$/);
});

step("detach, and attach from the list", async () => {
  await bench.command("Flan: Detach");
  await bench.status("no program");
  await bench.gone(".debug-toolbar");
  await bench.command("Flan: Attach to a Program");
  await bench.choose(bench.project);
  await bench.status("game.flan running");
  await bench.see(".debug-toolbar");
});

step("a restarted server finds the program again", async () => {
  await bench.replace("both editors", "the editors");
  await bench.save();
  await bench.status(/unchanged|installed/);
  await bench.command("Flan: Restart the Language Server");
  await bench.status(/game\.flan running\s*$/);
  await running();
  assert.equal(await attachedPid(), attached);
});

step("with several programs the user chooses", async () => {
  const others = [bench.runOutside(), bench.runOutside()];
  const pids = others.map(({ pid }) => pid);
  await until("three programs", () => bench.flan("ps").match(/game\.flan/g)?.length === 3);
  process.kill(attached);
  await bench.choose(`pid ${String(pids[1])},`);
  await running();
  assert.equal(await attachedPid(), pids[1]);
  others.forEach((other) => other.kill());
  await until("no program", () => !bench.flan("ps").includes("game.flan"));
  await bench.status("no program");
  await bench.gone(".debug-toolbar");
});

step("a program that is started again is attached again", async () => {
  await (await bench.see(".codelens-decoration a", "Run in dev mode")).click();
  await running();
  assert.notEqual(await attachedPid(), attached);
});

step("a mended call is retried and the program goes on with its state", async () => {
  await printedFrame("salut", 40);
  await inConsole("(set slot 9)", "()");
  await bench.see(".exception-widget", "IndexOutOfBounds");
  await bench.command("Terminal: Focus on Terminal View");
  const frame = await printedFrame("salut");
  await bench.replace("(at cells index)", "(at cells (% index 4))");
  await bench.save();
  await bench.status(/stopped · installed.*1 stale/);
  const row = await bench.see(".debug-call-stack .monaco-list-row:has(.stack-frame)", "cell");
  await row.hover();
  await row.getByLabel("Restart Frame").click();
  await running();
  await printedFrame("salut", frame + 5);
  await bench.status(/running · installed in [\d.]+ ms\s*$/);
  await bench.gone(".squiggly-warning, .squiggly-error");
  await inConsole("(if (= (.total player) frames) (+ slot 200) 0)", /^209$/);
});

step("stale code comes and goes with the value that holds it", async () => {
  await bench.replace("(defvar slot i64)", "(defvar slot i64) (defvar hook (Option (Fn [] i64))) (defn one [] i64 1)");
  await bench.save();
  await inConsole("(do (set hook (Some one)) 501)", /^501$/);
  await bench.replace(" (defn one [] i64 1)", " ;");
  await bench.save();
  const status = await bench.status("1 stale");
  assert.match((await status.getAttribute("aria-label")) ?? "", /Removed: one/);
  await inConsole("(do (set hook None) 502)", /^502$/);
  await bench.status(/installed[^,]*$/);
});

step("one key says that C has let go", async () => {
  fs.writeFileSync(path.join(bench.project, "hold.c"), "void hold(void *p) {}\n");
  const lending = `(link "hold.c") (extern hold "hold" [p (Ptr Knob)] Unit) (defstruct Knob [turn i64])
    (defvar knob Knob) (defn lend [] i64 (hold (addr knob)) 503)`;
  await bench.replace("(defvar slot i64)", `(defvar slot i64) ${lending.replace(/\s+/g, " ")}`);
  await bench.save();
  await inConsole("(lend)", /^503$/);
  await bench.replace("[turn i64]", "[turn i64 push i64]");
  await bench.save();
  await bench.status("has C let go?");
  await bench.see(".quick-input-title", /Knob.*hold/);
  await press("y");
  await inConsole("(+ (.push knob) 504)", /^504$/);
});

step("a change to loaded C offers only to start again", async () => {
  const first = await attachedPid();
  await bench.command("Notifications: Clear All Notifications");
  fs.writeFileSync(path.join(bench.project, "hold.c"), "void *held; void hold(void *p) { held = p; }\n");
  const toast = await bench.see(".notification-toast", /refused.*hold\.c/);
  assert.deepEqual(await toast.locator(".monaco-button").allTextContents(), ["Start Again"]);
  await toast.locator(".monaco-button").click();
  await until("another program", async () => (await attachedPid()) !== first);
  await running();
});
