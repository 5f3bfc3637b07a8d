import * as path from "node:path";
import { test } from "node:test";
import { Workbench } from "./workbench";

test("without a server, the extension loads and says how to install one", async (t) => {
  const bench = new Workbench();
  t.after(() => bench.close());
  await bench.open(path.join(bench.project, "empty"));
  await bench.step("no server", async () => {
    await bench.see(".notification-toast", /Cannot find flan-lsp in .*empty.*make install/);
    await bench.status("Flan: no server");
  });
});
