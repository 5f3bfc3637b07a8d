// A leak, the heap and a use after free, with the real server and a running program.

import { after, before, test } from "node:test";
import { required, Workbench } from "./workbench";

const bench = new Workbench();

before(async () => {
  await bench.open(required("FLAN_BIN"));
  await (await bench.see(".explorer-folders-view .monaco-list-row", "memory.flan")).dblclick();
  await bench.see(".view-line", "Enemy");
  bench.runOutside("memory.flan");
  await bench.status("memory.flan running");
  await bench.see(".debug-toolbar .codicon-debug-pause");
});
after(() => bench.close());

const cursorOn = (line: number) => bench.see(".statusbar-item", `Ln ${line},`);

/** A list gives its elements to other rows when it redraws, so the row is found and clicked in one turn of the page. */
async function clickInRow(list: string, text: string, part: string): Promise<void> {
  await bench.page.waitForFunction(
    (wanted) => {
      const rows = Array.from(document.querySelectorAll(`${wanted.list} .monaco-list-row`));
      const row = rows.find((candidate) => candidate.textContent.includes(wanted.text));
      const target = row?.querySelector<HTMLElement>(wanted.part);
      target?.click();
      return Boolean(target);
    },
    { list, text, part },
  );
}

test("a line that leaks each frame gets a warning", () =>
  bench.step("a leak", async () => {
    await bench.inConsole("(set sparking true)", "()");
    await bench.see(".squiggly-warning");
    await bench.command("Problems: Focus on Problems View");
    await bench.see(".markers-panel .monaco-list-row", /leaks about \d+ bytes of `Spark`.*Ln 23, Col 15/);
  }));

test("the heap has the largest first, and a row leads to its line", async () => {
  await bench.step("the heap", async () => {
    await bench.command("Flan: Show the Heap");
    await bench.see(".quick-input-title", /Heap: [\d,]+ bytes, [\d,]+ bytes leaked/);
    await bench.see('.quick-input-list [data-index="0"]', /bytes in 1 block\s*memory.flan:27:3, as i64/);
    await bench.see('.quick-input-list [data-index="1"]', /[\d,]+ bytes leaked\s*memory.flan:23:15, as Spark/);
  });
  await bench.choose("as Spark");
  await cursorOn(23);
});

test("the warning goes when the leak is mended", () =>
  bench.step("a mended leak", async () => {
    await bench.replace("(set total (+ total (.age spark)))", "(mem/delete spark)");
    await bench.save();
    await bench.status("installed");
    await bench.gone(".markers-panel .monaco-list-row");
    await bench.gone(".squiggly-warning");
  }));

test("a use after free links to where the memory came from and went", async () => {
  await bench.step("a use after free", async () => {
    await bench.enter("(set killing true)");
    await bench.see(".exception-widget", /UseAfterFree.*allocated .* memory.flan:14:3\s*freed at memory.flan:17:3/s);
    await bench.see(".debug-variables .monaco-list-row", /target\s*=\s*<freed at memory.flan:17:3>/);
    // The stop moves the cursor too, and must have done so before a link does.
    await cursorOn(20);
    await clickInRow(".repl", "allocated by `mem/new` at memory.flan:14:3", ".source");
    await cursorOn(14);
    await clickInRow(".repl", "freed at memory.flan:17:3", ".source");
    await cursorOn(17);
  });
  await bench.step("a use after free among the problems", async () => {
    await bench.command("Problems: Focus on Problems View");
    await clickInRow(".markers-panel", "allocated by `mem/new`", ".related-info-resource");
    await cursorOn(14);
    await clickInRow(".markers-panel", "[Ln 17, Col 3]", ".related-info-resource");
    await cursorOn(17);
  });
});
