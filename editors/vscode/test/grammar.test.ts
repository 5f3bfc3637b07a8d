import assert from "node:assert/strict";
import * as fs from "node:fs";
import * as path from "node:path";
import { test } from "node:test";
import * as oniguruma from "vscode-oniguruma";
import * as textmate from "vscode-textmate";

const file = path.join(__dirname, "../../syntaxes/flan.tmLanguage.json");
const wasm = fs.readFileSync(require.resolve("vscode-oniguruma/release/onig.wasm"));
const registry = new textmate.Registry({
  onigLib: oniguruma.loadWASM(wasm).then(() => oniguruma),
  loadGrammar: () => Promise.resolve(textmate.parseRawGrammar(fs.readFileSync(file, "utf8"), file)),
});

/** `source` with each scoped token written as `<scope text>`, by the first two parts of its innermost scope. */
async function scoped(source: string): Promise<string> {
  const grammar = await registry.loadGrammar("source.flan");
  assert.ok(grammar);
  let state = textmate.INITIAL;
  const lines = source.split("\n").map((line) => {
    const { tokens, ruleStack } = grammar.tokenizeLine(line, state);
    state = ruleStack;
    return tokens.map(({ startIndex, endIndex, scopes }) => {
      const text = line.slice(startIndex, endIndex);
      return scopes.length > 1 ? `<${scopes.at(-1)?.split(".", 2).join(".") ?? ""} ${text}>` : text;
    });
  });
  return lines.map((tokens) => tokens.join("")).join("\n");
}

const CASES: [string, string][] = [
  ["(defn- f [x i32] Unit)", "(<storage.type defn-> <entity.name f> [x <support.type i32>] <entity.name Unit>)"],
  ["(defop + [])", "(<storage.type defop> <entity.name +> [])"],
  ["(Closure (Place (Place? T)))", "(<entity.name Closure> (<entity.name Place> (<entity.name Place?> <entity.name T>)))"],
  ["(match-ptr (type-case))", "(<keyword.control match-ptr> (<keyword.control type-case>))"],
  ["(each-field (each-field-ptr))", "(<keyword.control each-field> (<keyword.control each-field-ptr>))"],
  ["(each-case (type-name))", "(<keyword.control each-case> (<keyword.control type-name>))"],
  ["(type-error (dev-build?))", "(<keyword.control type-error> (<keyword.control dev-build?>))"],
  ["(dev-build (type-names))", "(<entity.name dev-build> (<entity.name type-names>))"],
  ["(when-let if)", "(<keyword.control when-let> if)"],
  ["(iffy x-1 a'b i32s)", "(<entity.name iffy> x-1 a'b i32s)"],
  ["(- -2e-3 0xff)", "(<keyword.operator -> <constant.numeric -2e-3> <constant.numeric 0xff>)"],
  ["(.hp rl/Color $T)", "(<variable.other .hp> <entity.name rl/Color> <entity.name $T>)"],
  [":left nil", "<constant.other :left> <constant.language nil>"],
  ['\\" \\; \\space x', '<constant.character \\"> <constant.character \\;> <constant.character \\space> x'],
  ["#_x ~@y", "<punctuation.definition #_>x <keyword.operator ~@>y"],
  ['x ; "a', 'x <comment.line ; "a>'],
  ['"\\"\n;" x', '<string.quoted "><constant.character \\">\n<string.quoted ;><string.quoted "> x'],
];

for (const [source, expected] of CASES) {
  test(`highlights ${JSON.stringify(source)}`, async () => assert.equal(await scoped(source), expected));
}
