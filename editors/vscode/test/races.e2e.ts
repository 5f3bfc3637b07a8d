// Programs that come and go faster than the editor follows, played by `scripted-server.ts`.

import assert from "node:assert/strict";
import * as fs from "node:fs";
import * as path from "node:path";
import { after, before, test } from "node:test";
import { Workbench } from "./workbench";

const bench = new Workbench();

before(async () => {
  const folder = path.join(bench.project, "bin");
  const server = `exec "${process.execPath}" "${path.join(__dirname, "scripted-server.js")}"`;
  fs.mkdirSync(folder, { recursive: true });
  fs.writeFileSync(path.join(folder, "flan-lsp"), `#!/bin/sh\n${server}\n`, { mode: 0o755 });
  fs.writeFileSync(path.join(folder, "flan"), "#!/bin/sh\n", { mode: 0o755 });
  await bench.open(folder);
  await bench.status("no program");
});
after(() => bench.close());

async function attach(name: string): Promise<void> {
  await bench.command("Flan: Attach to a Program");
  await bench.choose(name);
  await bench.gone(".quick-input-widget");
}

test("a program that ends before its session opens starts no other", () =>
  bench.step("a brief program", async () => {
    await attach("brief.flan");
    await attach("lasting.flan");
    // Sessions open in turn, so all that the first one did has been done.
    await bench.see(".debug-toolbar");
    await bench.status("lasting.flan running");
    assert.equal(await bench.page.locator(".xterm").count(), 0, "a task has been run");
  }));

test("the list of programs closes when the server attaches by itself", () =>
  bench.step("an outlived list", async () => {
    await bench.command("Flan: Detach");
    await bench.status("outlived.flan running");
    await bench.see(".debug-toolbar");
    await bench.gone(".quick-input-widget");
  }));
