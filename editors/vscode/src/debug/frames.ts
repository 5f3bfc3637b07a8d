// DAP names a frame by one number, which must be unique over all threads.

import type { Place, Stop, Thread } from "../protocol";

/** Ids count through the threads' frames in order, from 1. */
export function frameId(stop: Stop, { thread, frame }: Place): number {
  let first = 1;
  for (const { id, frames } of stop.threads) {
    if (id === thread) {
      break;
    }
    first += frames.length;
  }
  return first + frame;
}

export function placeOf(stop: Stop | undefined, frameId: number): Place | undefined {
  let frame = frameId - 1;
  for (const { id, frames } of stop?.threads ?? []) {
    if (frame < frames.length) {
      return { thread: id, frame };
    }
    frame -= frames.length;
  }
  return undefined;
}

export function findThread(stop: Stop | undefined, id: number | undefined): Thread | undefined {
  return stop?.threads.find((thread) => thread.id === id);
}
