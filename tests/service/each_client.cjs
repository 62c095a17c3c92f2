// usage: each_client.cjs URL CLIENT CALL:KEY...
// Makes the calls at the same time, and prints their outcomes as each_client.py describes them.

const pandastack = require("@pandastack/sdk");

const ID = "0123abcd-0000-4000-8000-0123456789ab";
const [url, client, ...cases] = process.argv.slice(2);

async function ours(key) {
  const { Client, Sandbox } = await import("../../sdk/typescript/dist/index.js");
  const via = { client: new Client({ url, key }) };
  const box = await Sandbox.get(ID, via);
  return {
    exec: async () => (await box.exec("a")).stdout,
    async stream() {
      let text = "";
      for await (const event of box.execStream("a")) text += event.text ?? "";
      return text;
    },
    create: async () => (await Sandbox.create(via)).id,
    wake: () => box.wake(),
    download: () => box.filesystem.readText("a"),
  };
}

async function theirs(apiKey) {
  // Its time-out is for the whole call, whatever the service sends meanwhile.
  const config = { apiUrl: url, apiKey, timeoutMs: 120_000 };
  const box = await new pandastack.Client(config).sandboxes.get(ID);
  return {
    exec: async () => (await box.exec("a", { check: true })).stdout,
    async stream() {
      let text = "";
      await box.execStream("a", { onStdout: (piece) => (text += piece) });
      return text;
    },
    create: async () => (await pandastack.Sandbox.create({}, config)).id,
    wake: () => box.wake(),
    download: () => box.filesystem.read("a"),
  };
}

async function attempt(one) {
  const [call, key] = one.split(":");
  const calls = await (client === "typescript" ? ours : theirs)(key);
  try {
    return { value: (await calls[call]()) ?? "" };
  } catch (error) {
    const status = error.status ?? error.statusCode;
    return { error: `${error.message} ${error.stderr ?? ""}`, status };
  }
}

Promise.all(cases.map(attempt)).then((outcomes) => console.log(JSON.stringify(outcomes)));
