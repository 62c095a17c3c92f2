// Uses the npm packages e2b and @e2b/code-interpreter.
const assert = require("node:assert/strict");
const { Sandbox, CommandExitError, TimeoutError } = require("e2b");
const { Sandbox: Interpreter } = require("@e2b/code-interpreter");

async function useCommands(box) {
  assert.equal((await box.commands.run("whoami; pwd")).stdout, "user\n/home/user\n");
  await assert.rejects(box.commands.run("exit 3"), CommandExitError);
  await assert.rejects(box.commands.run("sleep 100", { timeoutMs: 2000 }), TimeoutError);

  const running = await box.commands.run("cat", { background: true, stdin: true });
  await running.disconnect();
  const again = await box.commands.connect(running.pid);
  await box.commands.sendStdin(running.pid, "héllo");
  await box.commands.closeStdin(running.pid);
  assert.equal((await again.wait()).stdout, "héllo");

  let shown = "";
  const onData = (data) => void (shown += Buffer.from(data));
  const terminal = await box.pty.create({ rows: 24, cols: 80, onData });
  await box.pty.resize(terminal.pid, { rows: 30, cols: 100 });
  await box.pty.sendInput(terminal.pid, Buffer.from("stty size; exit\n"));
  await terminal.wait();
  assert.match(shown, /30 100/);
}

async function useFiles(box) {
  await box.files.makeDir("dir");
  let report;
  const reported = new Promise((resolve) => (report = resolve));
  const watch = await box.files.watchDir("dir", report);
  await box.files.write([
    { path: "dir/empty", data: "" },
    { path: 'dir/é "b"', data: "text" },
  ]);
  assert.equal((await reported).name, "empty");
  await watch.stop();

  const listed = await box.files.list("dir");
  assert.deepEqual(await Promise.all(listed.map((one) => box.files.read(one.path))), ["", "text"]);
  assert.equal(await (await fetch(await box.downloadUrl('dir/é "b"'))).text(), "text");
  assert.equal(await box.files.exists("missing"), false);
}

async function useLifecycle(box) {
  await box.pause();
  assert.equal(await box.isRunning(), false);
  const query = { metadata: { tour: "a b&c" }, state: ["paused"] };
  const [listed] = await Sandbox.list({ query }).nextItems();
  assert.equal(await (await Sandbox.connect(listed.sandboxId)).isRunning(), true);
  assert.equal((await box.getMetrics()).length, 1);
}

async function useCells(box) {
  await box.runCode("x = 6");
  const done = await box.runCode("print('said'); x * 7");
  assert.deepEqual([done.text, done.logs.stdout], ["42", ["said\n"]]);
  assert.equal((await box.runCode("1 / 0")).error.name, "ZeroDivisionError");
  assert.equal((await box.listCodeContexts())[0].cwd, "/home/user");
  // This SDK starts a cell's timeout only when the response's head arrives. The cell is
  // shorter than the wait for a keepalive, which would also send the head.
  const silent = box.runCode("import time; time.sleep(10)", { timeoutMs: 1000 });
  await assert.rejects(silent, { name: "TimeoutError" });
}

async function using(box, ...steps) {
  try {
    for (const step of steps) await step(box);
  } finally {
    await box.kill();
  }
}

async function main() {
  const metadata = { tour: "a b&c" };
  await using(await Sandbox.create({ metadata }), useCommands, useFiles, useLifecycle);
  await using(await Interpreter.create(), useCells);
  console.log("done");
}

void main();
