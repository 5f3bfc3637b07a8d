// What Flan adds to LSP.

import type { Location, TextDocumentPositionParams } from "vscode-languageclient";

export type ProgramState = "running" | "stopped" | "parked";

export interface Program {
  pid: number;
  /** The path of its root file. */
  root: string;
  state: ProgramState;
}

/** A guess at a rename, with several names joined by commas; or whether C has let go of a pointer. */
export type Question = { from: string; to: string } | { letGo: true };

export type Answer = { rename: boolean } | { letGo: boolean };

/** A way to get a refused save in. */
export type Way = "changeValue" | "rerun" | "reset" | "restart";

export interface Reload {
  pid: number;
  status: "installed" | "unchanged" | "errors" | "refused" | "pending";
  names: string[];
  removed?: string[];
  /** Values that went on under another name. `reason` says the same in words. */
  passed?: { from: string; to: string }[];
  /** All the old code that can still run, whichever save left it. A pending report does not know. */
  stale: string[];
  /** Globals whose initial value changed, but whose running value was kept. */
  kept?: string[];
  reason?: string | null;
  question?: Question | null;
  ways?: Way[];
  micros: number;
}

export interface Restart {
  name: string;
  params: { name: string; type: string }[];
  report: string | null;
}

export interface Frame {
  name: string;
  location: Location | null;
}

export interface Thread {
  id: number;
  name: string;
  /** Its error, or what it is doing, such as `waiting` or `in C`. */
  state: string;
  location: Location | null;
  frames: Frame[];
  restarts: Restart[];
}

/** A frame of a stop. 0 is its thread's innermost. */
export interface Place {
  thread: number;
  frame: number;
}

/** One event in the life of the memory that a stop is about. Its message names the place too. */
export interface Note {
  message: string;
  location: Location | null;
}

export interface Stop {
  pid: number;
  reason: "error" | "breakpoint" | "pause" | "fault";
  condition: string;
  notes: Note[];
  location: Location | null;
  restarts: Restart[];
  frames: Frame[];
  /** The id of the thread that stopped the program. The three fields above are that thread's. */
  thread: number;
  threads: Thread[];
}

export interface Value {
  value: string;
  type: string;
  children?: Variable[] | null;
}

export interface Variable extends Value {
  name: string;
}

export interface Watch {
  expression: string;
  value?: string | null;
  error?: string | null;
}

/** The live blocks of one type that one form has allocated. */
export interface HeapRow {
  site: string;
  /** Null for the prompt and the library. */
  location: Location | null;
  type: string;
  blocks: number;
  bytes: number;
  leakedBytes: number;
}

export interface EvalParams extends Partial<Place> {
  code: string;
  uri?: string;
}

type NoParams = Record<string, never>;

/** Each request's parameters and result, by its name after `flan/`. */
export interface Requests {
  programs: [NoParams, Program[]];
  attach: [{ pid: number }, null];
  detach: [{ pid: number }, null];
  eval: [EvalParams, Value];
  redefineForm: [TextDocumentPositionParams, Reload];
  expand: [TextDocumentPositionParams, { text: string } | null];
  answer: [Answer, Reload];
  reset: [{ name: string }, null];
  pause: [NoParams, null];
  locals: [Place, Variable[]];
  /** The largest comes first. */
  heap: [NoParams, HeapRow[]];
  invokeRestart: [{ name: string; args?: string[]; index?: number } & Partial<Place>, null];
  rerun: [{ reset?: boolean }, null];
  watch: [{ expressions: string[]; uri?: string }, null];
  setBreakpoints: [{ uri: string; lines: number[] }, { lines: (number | null)[] }];
}

/** Each notification's parameters, by its name after `flan/`. */
export interface Notifications {
  didFindPrograms: { programs: Program[] };
  didAttach: { pid: number; root: string };
  didDetach: { pid: number };
  didReload: Reload;
  didChangeStale: { pid: number; stale: string[] };
  didStop: Stop;
  didResume: { pid: number; stale: string[] };
  didPark: { pid: number; status: number | null };
  didExit: { pid: number; status: number | null };
  didWatch: { values: Watch[] };
}
