// Wording that needs no editor.

import type { Reload } from "./protocol";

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

/** A save's result in a few words. */
export function summary(reload: Reload): string {
  if (reload.status !== "installed") {
    return reload.question ? "rename or replace?" : reload.status;
  }
  const millis = reload.micros / 1000;
  const stale = reload.stale.length > 0 ? `, ${reload.stale.length} stale` : "";
  return `installed in ${millis.toFixed(millis < 10 ? 1 : 0)} ms${stale}`;
}

/** The rest of a save's result, a line for each fact. */
export function details(reload: Reload): string[] {
  const list = (label: string, names: string[] = []) => (names.length > 0 ? [`${label}: ${names.join(", ")}`] : []);
  return [
    ...(reload.reason ? [reload.reason] : []),
    ...list("Changed", reload.names),
    ...list("Still running old code", reload.stale),
    ...list("Running value kept", reload.kept),
  ];
}
