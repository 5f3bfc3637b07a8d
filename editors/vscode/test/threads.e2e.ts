// A stop on a worker, with the real server and a running program.

import { after, before, test } from "node:test";
import { required, Workbench } from "./workbench";

const bench = new Workbench();

before(() => bench.open(required("FLAN_BIN")));
after(() => bench.close());

const row = (text: string | RegExp) => bench.see(".debug-call-stack .monaco-list-row", text);
const frame = (name: string) => bench.see(".debug-call-stack .monaco-list-row:has(.stack-frame)", name);
const variable = (text: RegExp) => bench.see(".debug-variables .monaco-list-row", text);

async function restartsOf(thread: RegExp, restart: string): Promise<void> {
  await bench.command("Flan: Choose a Restart");
  await bench.see(".quick-input-title", thread);
  await bench.see(".quick-input-list", restart);
  await bench.page.keyboard.press("Escape");
  await bench.gone(".quick-input-widget");
}

test("an error on a worker is read, mended and retried", () =>
  bench.step("an error on a worker", async () => {
    bench.runOutside("workers.flan");
    await bench.status("workers.flan running");
    await bench.see(".debug-toolbar .codicon-debug-pause");
    await bench.inConsole("(thread/send jobs 9)", "()");
    await bench.see(".exception-widget", "IndexOutOfBounds");
    await row("2: work");
    await variable(/item\s*=\s*9/);
    await bench.inConsole("(* item 11)", /^99$/);
    await restartsOf(/Thread 2 \(work\)/, "leave-thread");

    await (await row("1: main")).locator(".monaco-tl-twistie").click();
    await (await frame("main")).click();
    await variable(/budget\s*=\s*70/);
    await bench.inConsole("(+ budget 1)", /^71$/);
    await restartsOf(/Thread 1 \(main\)/, "abort");

    await bench.replace("(at prices item)", "(at prices (% item 4))");
    await bench.save();
    await bench.status(/stopped · installed/);
    const failed = await frame("price");
    await failed.hover();
    await failed.getByLabel("Restart Frame").click();
    await bench.status("running");
    await bench.see(".debug-toolbar .codicon-debug-pause");
    await bench.inConsole("(do (while (= paid 0) (time/sleep 1)) (+ paid 100))", /^111$/);
  }));
