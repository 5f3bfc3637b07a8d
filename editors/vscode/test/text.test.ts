import assert from "node:assert/strict";
import { test } from "node:test";
import { formAt, topLevelFormAt } from "../src/forms";
import type { Reload } from "../src/protocol";
import { details, heapTotal, oneLine, plain, summary } from "../src/text";

/** The text that `find` picks, with the cursor at the `|`. */
function pick(find: typeof formAt, source: string): string | undefined {
  const text = source.replace("|", "");
  const span = find(text, source.indexOf("|"));
  return span && text.slice(span.start, span.end);
}

test("the form at the cursor is the one just before it, or else the one around it", () => {
  assert.equal(pick(formAt, "(a (b c)|(d))"), "(b c)");
  assert.equal(pick(formAt, "(a |(b c))"), "(b c)");
  assert.equal(pick(formAt, "(a gr|öße)"), "größe");
  assert.equal(pick(formAt, "(a | b)"), "(a  b)");
  assert.equal(pick(formAt, "`(a ~@b)|"), "`(a ~@b)");
  assert.equal(pick(formAt, "#_(a)|"), "(a)");
  assert.equal(pick(formAt, "(a) | (b)"), undefined);
});

test("brackets in characters, strings and comments do not count", () => {
  const form = '(f \\( \\" \\space "\\")\n" ; )\r\n 1)';
  assert.equal(pick(formAt, `${form}|`), form);
});

test("the top-level form is the outermost", () => {
  assert.equal(pick(topLevelFormAt, "(a)\n(defn f [] (g |1))\n(b)"), "(defn f [] (g 1))");
});

test("the user's text is never a link or an icon", () => {
  assert.doesNotMatch(plain("[a](command:b) $(c)"), /\]\(|\$\(/);
});

test("a long value is cut between characters", () => {
  assert.equal(oneLine("a\n  😀😀😀", 4), "a 😀…");
});

test("a save's summary has its time", () => {
  const text = summary({ pid: 1, status: "installed", names: [], stale: ["f"], micros: 2340 });
  assert.equal(text, "installed in 2.3 ms, 1 stale");
});

test("the heap's total says how much has leaked", () => {
  const row = { site: "library", location: null, type: "u8", blocks: 1, bytes: 1, leakedBytes: 0 };
  assert.equal(heapTotal([row]), "Heap: 1 byte, none leaked");
  assert.equal(heapTotal([{ ...row, bytes: 4000, leakedBytes: 1200 }, row]), "Heap: 4,001 bytes, 1,200 bytes leaked");
});

const REFUSED: Reload = { pid: 1, status: "refused", names: [], stale: [], micros: 0, reason: "why" };

test("stale code is counted whatever became of the last save", () => {
  assert.equal(summary(REFUSED, ["f", "g"]), "refused, 2 stale");
  assert.equal(summary(undefined, ["f"]), "1 stale");
  assert.equal(summary({ ...REFUSED, stale: ["f"] }, []), "refused");
});

test("the summary says which question is open", () => {
  assert.equal(summary({ ...REFUSED, question: { letGo: true } }), "has C let go?");
  assert.equal(summary({ ...REFUSED, question: { from: "a", to: "b" } }), "rename or replace?");
});

test("the details have what was removed, and only the ways that will work", () => {
  assert.deepEqual(details({ ...REFUSED, status: "installed", removed: ["f"] }), ["why", "Removed: f"]);
  assert.deepEqual(details({ ...REFUSED, ways: [] }), ["why"]);
  assert.deepEqual(details({ ...REFUSED, ways: ["restart"] }), ["why", "To apply it, start the program again."]);
});
