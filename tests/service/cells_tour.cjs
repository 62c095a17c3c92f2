// Runs code cells with Dayfly's TypeScript SDK and with PandaStack's, in the template of argv[2].

const assert = require("node:assert/strict");

const pandastack = require("@pandastack/sdk");

const template = process.argv[2];
const PLOT = "import matplotlib.pyplot as p; p.plot([1]); p.show()";

async function withOurs({ Sandbox }) {
  const box = await Sandbox.create({ template });
  try {
    const cell = await box.runCode(`x = 41; print(x)\n${PLOT}\nx + 1`, { context: "own" });
    assert.deepEqual([cell.stdout, cell.text, cell.exception], ["41\n", "42", null]);
    assert.equal(cell.results[0].png.subarray(1, 4).toString(), "PNG");

    const code = "from IPython.display import JSON, display; display(JSON({'a_b': x}))\n";
    const events = box.runCodeStream(`${code}while True: pass`, { context: "own" });
    assert.deepEqual((await events.next()).value.result.json, { a_b: 41 });
    await box.interrupt("own");
    assert.equal((await events.next()).value.exception.name, "KeyboardInterrupt");
    await events.return();

    assert.deepEqual(await box.contexts(), ["own"]);
    await box.removeContext("own");
    assert.deepEqual(await box.contexts(), []);
  } finally {
    await box.kill();
  }
}

async function withTheirs() {
  const { DAYFLY_API_URL: apiUrl, DAYFLY_API_KEY: apiKey } = process.env;
  // Without it, the client would turn to its vendor's cloud.
  assert.match(apiUrl, /^http:\/\/127\.0\.0\.1:/);
  const box = await new pandastack.Client({ apiUrl, apiKey }).sandboxes.create({ template });
  try {
    const context = await box.createCodeContext();
    assert.equal((await context.runCode("x = 41; print(x)")).stdout, "41\n");
    assert.equal((await context.runCode("x + 1", { timeoutSeconds: 100 })).text, "42");
    assert.ok((await context.runCode(PLOT)).png);
    assert.match((await context.runCode("1 / 0")).error, /ZeroDivisionError/);
    await context.close();
  } finally {
    await box.kill();
  }
}

import("../../sdk/typescript/dist/index.js")
  .then(withOurs)
  .then(withTheirs)
  .then(() => console.log("done"));
