// Finds the text of a form. It knows the reader's tokens, and nothing of what they mean.

export interface Span {
  start: number;
  end: number;
}

const TOKEN = /;.*|"(?:\\[^]|[^"\\])*"?|~@|#_|['`~()[\]{}]|\\[^\p{L}\p{N}]|[^\s,()[\]{}";`~]+/gu;

/** Every complete form with its prefixes, in the order in which they end. */
function* forms(text: string): Generator<Span> {
  const open: number[] = [];
  let prefix: number | undefined;
  for (const { 0: token, index } of text.matchAll(TOKEN)) {
    if (token.startsWith(";")) {
      continue;
    }
    const start = prefix ?? index;
    prefix = undefined;
    if (["'", "`", "~", "~@"].includes(token)) {
      prefix = start;
    } else if ("([{".includes(token)) {
      open.push(start);
    } else if (token !== "#_") {
      yield { start: ")]}".includes(token) ? (open.pop() ?? index) : start, end: index + token.length };
    }
  }
}

/** The form that ends at `offset`, or else the innermost that starts at or surrounds it. */
export function formAt(text: string, offset: number): Span | undefined {
  for (const form of forms(text)) {
    if (form.start <= offset && offset <= form.end) {
      return form;
    }
  }
  return undefined;
}

/** The outermost form that touches `offset`. */
export function topLevelFormAt(text: string, offset: number): Span | undefined {
  return [...forms(text)].findLast((form) => form.start <= offset && offset <= form.end);
}
