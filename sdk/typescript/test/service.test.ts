// These tests use the service that DAYFLY_API_URL and DAYFLY_API_KEY name. The suite in
// tests/service runs them.

import assert from "node:assert/strict";
import { randomBytes } from "node:crypto";
import { mkdir, mkdtemp, readdir, readFile, rm, stat, symlink, writeFile } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { after, test } from "node:test";

import { Client, ConflictError, ForbiddenError, NotFoundError, Sandbox } from "dayfly";

const client = new Client();
const box = await Sandbox.create({ allow: ["web.test"], metadata: { job_id: "1", runId: "2" } });
after(() => box.kill());

void test("a sandbox is found again, with its metadata as it was written", async () => {
  const { info } = await Sandbox.get(box.id);
  assert.deepEqual(info.metadata, { job_id: "1", runId: "2" });
  assert.ok(info.memoryMb > 0 && info.usage.memoryBytes! > 0);
  assert.ok((await Sandbox.list()).some((one) => one.id === box.id));
  assert.match(box.previewUrl(8000), /\/\/8000-[0-9a-f]{56}\./);
  assert.ok((await box.setTtl(9000)).ttlSeconds! > 3600);
});

void test("a command gets its options, and its output is exact", async () => {
  const stdin = Buffer.from([0xff, 0, 0xfe]);
  const result = await box.exec('cat; echo "$myName $PWD" >&2; exit 3', {
    stdin,
    cwd: "/tmp",
    env: { myName: "é" },
  });
  assert.deepEqual([result.stdoutBytes, result.stderr, result.exitCode], [stdin, "é /tmp\n", 3]);
  assert.ok((await box.exec(["sleep", "999"], { timeoutSeconds: 0.1 })).timedOut);
});

void test("output arrives while the command runs", async () => {
  const command = "printf '\\377'; until [ -e go ]; do sleep 0.1; done; printf b >&2; exit 2";
  const seen = [];
  for await (const event of box.execStream(command)) {
    seen.push(event.type === "exit" ? event.exitCode : [event.type, ...event.data]);
    if (event.type === "stdout") await box.filesystem.write("go", "");
  }
  assert.deepEqual(seen, [["stdout", 0xff], ["stderr", 0x62], 2]);
});

void test("leaving a stream ends its command", async () => {
  let pid = "";
  for await (const event of box.execStream("echo $$; exec sleep 999")) {
    if (event.type === "stdout") pid = event.text.trim();
    break;
  }
  assert.match(pid, /^\d+$/);
  const wait = `while [ -e /proc/${pid} ]; do sleep 0.1; done`;
  assert.equal((await box.exec(wait, { timeoutSeconds: 60 })).exitCode, 0);
});

void test("files go in and out whole", async (context) => {
  const folder = await mkdtemp(join(tmpdir(), "dayfly-"));
  context.after(() => rm(folder, { recursive: true }));
  const [name, data, files] = ["a b+&é%", randomBytes(300_000), box.filesystem];
  await writeFile(join(folder, "in"), data);
  await files.upload(join(folder, "in"), `new/${name}`, { mode: 0o600 });
  await files.download(`new/${name}`, join(folder, "out"));
  assert.deepEqual(await readFile(join(folder, "out")), data);
  const { size, mode, isDir } = await files.stat(`new/${name}`);
  assert.deepEqual([size, mode, isDir], [data.length, 0o600, false]);
  assert.deepEqual((await files.listdir("new")).map((entry) => entry.name), [name]);

  await files.remove("new", { recursive: true });
  await assert.rejects(files.download(`new/${name}`, join(folder, "none")), NotFoundError);
  assert.deepEqual((await readdir(folder)).sort(), ["in", "out"]);
});

void test("writes and downloads keep modes, owners and links", async (context) => {
  const folder = await mkdtemp(join(tmpdir(), "dayfly-"));
  context.after(() => rm(folder, { recursive: true }));
  await box.filesystem.write("own/tool", "old", { mode: 0o755, user: "nobody" });
  await box.filesystem.write("own/tool", "new");
  assert.equal((await box.exec("stat -c '%a %U' own own/tool")).stdout, "755 nobody\n".repeat(2));

  const [real, link] = [join(folder, "real"), join(folder, "link")];
  await symlink("real", link);
  await box.filesystem.download("own/tool", link);
  assert.equal(await readFile(real, "utf8"), "new");
  await rm(real);
  await writeFile(real, "old", { mode: 0o700 });
  await box.filesystem.download("own/tool", link);
  assert.deepEqual([await readFile(real, "utf8"), (await stat(real)).mode], ["new", 0o100700]);
});

void test("a denied name shows in the egress log", async () => {
  assert.deepEqual((await box.setEgress({ deny: ["other.test"] })).deny, ["other.test"]);
  assert.deepEqual((await box.egress()).allow, ["web.test"]);
  assert.notEqual((await box.exec("getent hosts other.test")).exitCode, 0);
  let last;
  for await (last of box.followEgressLog()) if (last.name === "other.test") break;
  assert.ok(last?.denied);
  assert.deepEqual((await box.egressLog()).find((event) => event.name === "other.test"), last);
  const changed = await box.setEgress({ deny: ["a.test"], removeDeny: ["other.test"] });
  assert.deepEqual(changed.deny, ["a.test"]);
  assert.deepEqual((await box.setEgress({ clearDeny: true })).deny, []);
});

void test("copies have the files, and their scope kills all but a persistent one", async () => {
  await box.filesystem.write("note", "kept");
  const snapshot = await box.snapshot();
  const ids = [];
  {
    await using fork = await box.fork({ persistent: true });
    await using restored = await Sandbox.create({ fromSnapshot: snapshot.id });
    assert.equal(await restored.filesystem.readText("note"), "kept");
    ids.push(fork.id, restored.id);
  }
  await assert.rejects(Sandbox.get(ids[1]!), NotFoundError);
  const record = await client.record(ids[1]!);
  assert.deepEqual([record.status, record.cause], ["ended", "it was killed"]);
  assert.deepEqual((await client.ended()).find((one) => one.id === record.id), record);
  await using kept = await Sandbox.get(ids[0]!);
  await kept.setPersistent(false);
  await kept.hibernate();
  assert.equal((await kept.refresh()).status, "hibernated");
  await kept.wake({ cold: true });
  assert.equal((await kept.refresh()).coldBoots, 1);
  assert.deepEqual(await kept.filesystem.read("note"), Buffer.from("kept"));

  assert.deepEqual(await client.snapshots(box.id), [await client.getSnapshot(snapshot.id)]);
  await client.removeSnapshot(snapshot.id);
  assert.deepEqual(await client.snapshots(box.id), []);
});

void test("a paused sandbox refuses commands", async () => {
  await box.pause();
  await assert.rejects(box.exec("true"), ConflictError);
  await box.resume();
  assert.equal((await box.exec("true")).exitCode, 0);
});

void test("the client runs a command, and describes the service", async () => {
  const result = await client.run(["echo", "a  b"], { sandbox: { egress: "none" } });
  assert.equal(result.stdout, "a  b\n");
  assert.ok((await client.me()).maxSandboxes > 0);
  assert.ok((await client.templates()).some((one) => one.name === "base"));
  assert.match(await client.metrics(), /^# TYPE /m);
  assert.match(await client.openapi(), /^openapi: /);
  await assert.rejects(client.doctor(), ForbiddenError);
  await assert.rejects(client.buildTemplate("mine").next(), ForbiddenError);
  await assert.rejects(client.removeTemplate("mine"), ForbiddenError);
});

void test("a create sets defaults, and a listing's entries can be used", async (context) => {
  const own = await Sandbox.create({ env: { myName: "a" }, user: "nobody", cwd: "/srv/app" });
  context.after(() => own.kill());
  const result = await own.exec("echo $myName >$'\\xff'; ln -s target link");
  assert.equal(result.outOfMemory, false);
  const [link, file] = (await own.filesystem.listdir()).sort((a, b) => (a.name < b.name ? -1 : 1));
  assert.deepEqual([link!.type, link!.owner, link!.linkTarget], ["symlink", "nobody", "target"]);
  assert.equal(await own.filesystem.readText(file!.name), "a\n");
});

void test("a started process is found again, fed, resized and signalled", async () => {
  const { pid } = await box.start("read -r word; echo é $word $(stty size); cat", { tty: true });
  const same = (await Sandbox.get(box.id)).process(pid);
  await same.resize(11, 22);
  await same.sendStdin("typed\r");
  let seen = "";
  let offset = 0;
  for await (const piece of same.output({ follow: true })) {
    [seen, offset] = [seen + piece.text, piece.offset];
    if (seen.endsWith("é typed 11 22\r\n")) break;
  }
  assert.equal((await same.output({ offset }).next()).done, true);
  assert.equal((await same.wait({ timeoutSeconds: 0.1 })).exitCode, null);
  await same.closeStdin();
  assert.equal((await same.wait()).exitCode, 0);

  const server = await box.start(["python3", "-m", "http.server", "81"]);
  assert.equal(await box.waitForPort(81), 81);
  assert.deepEqual(await box.ports(), [{ port: 81, address: "0.0.0.0" }]);
  await server.signal("KILL");
  assert.deepEqual(await server.wait(), (await box.processes()).at(-1));
});

void test("a shell remembers", async () => {
  const shell = box.shell();
  await shell.run("cd /usr; exit 1", { env: { myName: "a" } });
  assert.equal((await box.shell(shell.name).run("echo $PWD $myName")).stdout, "/usr a\n");
  const types = [];
  for await (const event of shell.runStream("exit 3")) types.push(event.type);
  assert.deepEqual(types, ["exit"]);
});

void test("trees go in and out, and are watched", async (context) => {
  const folder = await mkdtemp(join(tmpdir(), "dayfly-"));
  context.after(() => rm(folder, { recursive: true }));
  const [files, name, data] = [box.filesystem, `é${"n".repeat(200)}`, randomBytes(300_000)];
  await mkdir(join(folder, "tree/sub"), { recursive: true });
  await writeFile(join(folder, "tree/sub", name), data, { mode: 0o700 });
  await writeFile(join(folder, "tree/empty"), "");
  await symlink(`sub/${name}`, join(folder, "tree/link"));

  await files.mkdir("trees");
  const changes = files.watch("trees");
  assert.deepEqual((await changes.next()).value, { kind: "started", path: ".", isDir: true });
  await files.upload(join(folder, "tree"), "trees");
  assert.deepEqual((await changes.next()).value, { kind: "created", path: "tree", isDir: true });
  await changes.return(undefined);

  await files.rename("trees/tree", "trees/copy");
  assert.equal(await files.exists("trees/tree"), false);
  const listed = (await files.listdir("trees/copy", { recursive: true })).map((one) => one.name);
  assert.deepEqual(listed.sort(), ["empty", "link", "sub", `sub/${name}`]);
  await files.download("trees/copy", folder);
  assert.deepEqual(await readFile(join(folder, "copy/link")), data);
  assert.equal((await stat(join(folder, "copy/link"))).mode & 0o777, 0o700);
});

void test("sandboxes are filtered and paged, and a log is followed", async () => {
  await using other = await Sandbox.create({ metadata: { runId: "2" } });
  const first = await Sandbox.list({ metadata: { runId: "2" }, limit: 1 });
  const last = await Sandbox.list({ metadata: { runId: "2" }, after: first.next });
  assert.deepEqual([...first, ...last].map((one) => one.id), [box.id, other.id]);
  assert.equal(last.next, undefined);

  await other.exec("echo mark >/dev/console");
  const lines = [];
  for await (const line of other.followLogs()) {
    lines.push(line);
    if (line === "mark") await other.kill();
  }
  assert.ok(lines.includes("mark"));
});

void test("a fork's changes are listed, merged and rolled back", async () => {
  await using box = await Sandbox.create();
  await using child = await box.fork();
  const point = await box.checkpoint();
  await child.exec("echo theirs >file");
  await box.exec("echo ours >file");
  assert.equal((await child.diff("."))[0]?.after?.mode, 0o644);
  assert.match(Buffer.from(await child.patch(".")).toString(), /^\+theirs$/m);
  await assert.rejects(box.merge(child, "."), { conflicts: ["/workspace/file"] });
  await box.restore(point);
  assert.equal(await box.merge(child, "."), 1);
  assert.equal((await box.diff(".", { since: point })).length, 1);
  await box.removeCheckpoint(point);
  assert.deepEqual(await box.checkpoints(), []);
  assert.equal((await child.promote()).treeId, child.info.treeId);
});

void test("a secret reaches its host and not the guest", async () => {
  const secret = { value: "a-value-from-node", hosts: ["web.test"], plainHttp: true };
  await client.setSecret("from-node", secret);
  const ownSecrets = [{ ...secret, name: "own", header: "X-Own" }];
  await using box = await Sandbox.create({ secrets: ["from-node"], ownSecrets });
  const { stdout } = await box.exec("curl -sS http://web.test/echo");
  assert.match(stdout, /authorization: Bearer \*{17}\nx-own: \*{17}/);
  assert.equal((await client.secrets()).find((one) => one.name === "from-node")?.plainHttp, true);
  await client.removeSecret("from-node");
  assert.deepEqual((await box.egress()).secrets, ["own"]);
});
