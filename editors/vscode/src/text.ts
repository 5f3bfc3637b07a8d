// Wording that needs no editor.

import type { HeapRow, Reload, Way } from "./protocol";

/** Keeps VS Code from reading the user's text as a `[link](…)` or an `$(icon)`. */
export function plain(text: string): string {
  return text.replace(/([\]$])\(/g, "$1\u200b(");
}

export function oneLine(text: string, limit: number): string {
  const characters = Array.from(text.replace(/\s*\n\s*/g, " "));
  return characters.length > limit ? `${characters.slice(0, limit - 1).join("")}…` : characters.join("");
}

export function errorText(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

export function counted(count: number, unit: string): string {
  return `${count.toLocaleString("en-US")} ${unit}${count === 1 ? "" : "s"}`;
}

export function heapTotal(rows: HeapRow[]): string {
  let bytes = 0;
  let leakedBytes = 0;
  for (const row of rows) {
    bytes += row.bytes;
    leakedBytes += row.leakedBytes;
  }
  return `Heap: ${counted(bytes, "byte")}, ${leakedBytes > 0 ? counted(leakedBytes, "byte") : "none"} leaked`;
}

const WAYS: Record<Way, string> = {
  changeValue: "change the value and save again",
  rerun: "rerun main",
  reset: "rerun with the globals reset",
  restart: "start the program again",
};

/** What would get a refused save in, as a sentence. */
export function advice(ways: Way[] = []): string | undefined {
  return ways.length > 0 ? `To apply it, ${ways.map((way) => WAYS[way]).join(", or ")}.` : undefined;
}

function outcome({ status, question, micros }: Reload): string {
  if (question) {
    return "letGo" in question ? "has C let go?" : "rename or replace?";
  }
  const millis = micros / 1000;
  return status === "installed" ? `installed in ${millis.toFixed(millis < 10 ? 1 : 0)} ms` : status;
}

/** The last save's result and the amount of stale code, in a few words. */
export function summary(reload: Reload | undefined, stale = reload?.stale ?? []): string {
  const parts = reload ? [outcome(reload)] : [];
  if (stale.length > 0) {
    parts.push(`${stale.length} stale`);
  }
  return parts.join(", ");
}

/** The rest, a line for each fact. */
export function details(reload: Reload | undefined, stale = reload?.stale ?? []): string[] {
  const list = (label: string, names: string[] = []) => (names.length > 0 ? `${label}: ${names.join(", ")}` : "");
  const lines = [
    reload?.reason ?? "",
    advice(reload?.ways) ?? "",
    list("Changed", reload?.names),
    list("Removed", reload?.removed),
    list("Still running old code", stale),
    list("Running value kept", reload?.kept),
  ];
  return lines.filter(Boolean);
}
