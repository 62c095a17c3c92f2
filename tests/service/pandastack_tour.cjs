// Takes @pandastack/sdk through all that the service offers it. test_pandastack.py runs this.
const assert = require("node:assert/strict");
const { AuthError, Client, NotFoundError, Sandbox, ServerError } = require("@pandastack/sdk");

// Without it, the client would turn to its vendor's cloud.
assert.match(process.env.PANDASTACK_API, /^http:\/\/127\.0\.0\.1:/);
const client = new Client();
const statusOf = async (box) => (await Sandbox.get(box.id)).status;

async function commands(box) {
  const script = "echo é; echo err >&2; exit 3";
  const { stdout, stderr, exitCode } = await box.exec(script, { timeoutSeconds: 60 });
  assert.deepEqual([stdout, stderr, exitCode], ["é\n", "err\n", 3]);
  const seen = ["", ""];
  const [onStdout, onStderr] = [0, 1].map((stream) => (text) => (seen[stream] += text));
  assert.equal(await box.execStream(script, { onStdout, onStderr }), 3);
  assert.deepEqual(seen, ["é\n", "err\n"]);
}

async function files(box) {
  const path = "/workspace/new/a b&é";
  await box.filesystem.write(path, "text");
  assert.equal(await box.filesystem.read(path), "text");
  assert.deepEqual((await box.filesystem.list("/workspace/new")).map((one) => one.path), [path]);
  assert.equal((await box.filesystem.stat(path)).size, 4);
  assert.equal(await box.filesystem.exists("/workspace/absent"), false);
}

async function copies(box) {
  await box.filesystem.write("/dev/shm/mark", "parent");
  const snapshot = await box.snapshot();
  const made = [
    await box.fork({ metadata: { role: "child" } }),
    ...(await box.forkTree({ count: 2 })),
    await Sandbox.create({ fromSnapshot: snapshot.id }),
  ];
  assert.equal(new Set([box, ...made].map((one) => one.id)).size, 5);
  assert.equal(made[0].info.metadata.role, "child");
  for (const copy of made) {
    assert.equal(await copy.filesystem.read("/dev/shm/mark"), "parent");
    await copy.kill();
  }
  await client.snapshots.delete(snapshot.id);
}

async function lifecycle(box) {
  await box.setTtl(5000);
  assert.ok((await box.lifecycle()).ttl_seconds > 3600);
  const steps = { pause: "paused", resume: "running", hibernate: "hibernated", wake: "running" };
  for (const [step, status] of Object.entries(steps)) {
    await box[step]();
    assert.equal(await statusOf(box), status);
  }
}

async function portsAndLogs(box) {
  assert.deepEqual(await box.previewUrls(), {});
  await box.exec("echo mark >/dev/console");
  for await (const line of box.logs({ follow: true })) {
    if (line === "mark") return;
  }
  assert.fail("the log ended without the line");
}

async function refusals() {
  for (const extra of ["apps", "functions", "databases", "volumes"]) {
    const namesIt = (error) => error instanceof ServerError && error.message.includes(extra);
    await assert.rejects(client[extra].list(), namesIt);
  }
  await assert.rejects(Sandbox.list({ apiKey: "wrong" }), AuthError);
}

async function main() {
  const box = await Sandbox.create({ ttlSeconds: 900, metadata: { job: "43" } });
  assert.equal((await Sandbox.get(box.id)).info.metadata.job, "43");
  assert.ok((await Sandbox.list()).some((one) => one.id === box.id));
  for (const part of [commands, files, copies, lifecycle, portsAndLogs, refusals]) await part(box);
  await box.kill();
  await assert.rejects(statusOf(box), NotFoundError);
  console.log("done");
}

main();
