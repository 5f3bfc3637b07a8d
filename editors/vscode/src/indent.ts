// Indentation after Enter. The server chooses the column.

import * as vscode from "vscode";
import type { Middleware } from "vscode-languageclient";

/** Applies the server's edits here, since VS Code would leave the cursor behind in the new indentation. */
export const indentMiddleware: Middleware = {
  async provideOnTypeFormattingEdits(document, position, character, options, token, next) {
    const version = document.version;
    const edits = await next(document, position, character, options, token);
    const editor = vscode.window.activeTextEditor;
    if (!edits?.length || editor?.document !== document || document.version !== version) {
      return [];
    }
    const applied = await editor.edit(
      (builder) => edits.forEach(({ range, newText }) => builder.replace(range, newText)),
      { undoStopBefore: false, undoStopAfter: false },
    );
    if (applied && document.version === version + 1) {
      const start = position.with({ character: document.lineAt(position.line).firstNonWhitespaceCharacterIndex });
      editor.selection = new vscode.Selection(start, start);
    }
    return [];
  },
};
