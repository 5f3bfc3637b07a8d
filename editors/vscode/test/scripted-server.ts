// Stands in for `flan-lsp`, to give the extension orders of events that real programs give only by chance.

import { createMessageConnection, StreamMessageReader, StreamMessageWriter } from "vscode-jsonrpc/node";

const programs = ["brief", "lasting", "outlived"].map((name, index) => ({
  pid: index + 1,
  root: `/${name}.flan`,
  state: "running",
}));

const client = createMessageConnection(new StreamMessageReader(process.stdin), new StreamMessageWriter(process.stdout));

async function attach(pid: number): Promise<void> {
  const root = programs[pid - 1]?.root;
  await client.sendNotification("flan/didAttach", { pid, root });
  if (root === "/brief.flan") {
    await client.sendNotification("flan/didExit", { pid, status: 0 });
  }
}

client.onRequest("initialize", () => ({ capabilities: {} }));
client.onRequest("flan/programs", () => programs);
client.onRequest("flan/attach", ({ pid }: { pid: number }) => attach(pid));
// As when several programs are found, and all but one end before the user has chosen.
client.onRequest("flan/detach", async ({ pid }: { pid: number }) => {
  await client.sendNotification("flan/didDetach", { pid });
  await client.sendNotification("flan/didFindPrograms", { programs });
  await attach(3);
});
client.onClose(() => process.exit());
client.listen();
