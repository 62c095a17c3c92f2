// These tests use a scripted server, for cases that the real service cannot produce on demand.

import assert from "node:assert/strict";
import { once } from "node:events";
import { mkdir, mkdtemp, readdir, rm, writeFile } from "node:fs/promises";
import { createServer, type IncomingMessage, type ServerResponse } from "node:http";
import { type AddressInfo, connect } from "node:net";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { test, type TestContext } from "node:test";

import * as dayfly from "dayfly";
import { Agent, fetch, getGlobalDispatcher, setGlobalDispatcher } from "undici";

type Answer = (response: ServerResponse) => void;

const { Client, Sandbox } = dayfly;

function json(body: object, status = 200, headers = {}): Answer {
  return (response) => response.writeHead(status, headers).end(JSON.stringify(body));
}

const HEALTHY = json({ status: "ok" });
const CREATED = json({ id: "one", preview_url: null });
const BUILDING = json({ error: "wait", code: "template_not_ready" }, 503, { "Retry-After": "1" });

async function serve(context: TestContext, ...answers: Answer[]) {
  const requests: IncomingMessage[] = [];
  const server = createServer((request, response) => {
    requests.push(request.resume());
    answers.shift()!(response);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  context.after(() => {
    server.close();
    server.closeAllConnections();
  });
  const url = `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
  return { url, requests, client: new Client({ url, key: "given" }) };
}

async function scratch(context: TestContext): Promise<string> {
  const folder = await mkdtemp(join(tmpdir(), "dayfly-"));
  context.after(() => rm(folder, { recursive: true }));
  return folder;
}

void test("the stored key goes only to the stored URL", async (context) => {
  const local = await serve(context, HEALTHY, HEALTHY);
  const other = await serve(context, HEALTHY, HEALTHY);
  const folder = await scratch(context);
  const file = join(folder, "dayfly", "client.json");
  await mkdir(join(folder, "dayfly"));
  await writeFile(file, JSON.stringify({ version: 1, url: local.url, key: "stored" }));
  Object.assign(process.env, { XDG_CONFIG_HOME: folder, DAYFLY_API_URL: "", DAYFLY_API_KEY: "" });

  await new Client().health();
  await new Client({ url: `${local.url}/` }).health();
  process.env.DAYFLY_API_URL = other.url;
  await new Client().health();
  process.env.DAYFLY_API_KEY = "set";
  await new Client().health();
  assert.deepEqual(
    [...local.requests, ...other.requests].map((request) => request.headers.authorization),
    ["Bearer stored", "Bearer stored", undefined, "Bearer set"],
  );

  await writeFile(file, JSON.stringify({ version: 2, url: local.url, key: "stored" }));
  process.env.DAYFLY_API_KEY = "";
  assert.throws(() => new Client(), dayfly.ConfigError);
});

void test("a create waits for its template, up to a limit", async (context) => {
  const { client } = await serve(context, BUILDING, CREATED, BUILDING);
  assert.equal((await Sandbox.create({ client })).id, "one");
  const refusal = { name: "TemplateNotReadyError", status: 503, retryAfter: 1 };
  await assert.rejects(Sandbox.create({ client, waitSeconds: 0 }), refusal);
});

void test("an unknown code, and a proxy's error page, are DayflyErrors", async (context) => {
  const unknown = json({ error: "no", code: "newer", hint: "update" }, 400);
  const { client } = await serve(context, unknown, (to) => to.writeHead(502).end("<html>"));
  await assert.rejects(client.me(), { name: "DayflyError", code: "newer", hint: "update" });
  await assert.rejects(client.me(), { name: "DayflyError", status: 502 });
});

void test("a stream that ends without its exit fails", async (context) => {
  const output = ': alive\n\nevent: stdout\ndata: {"chunk":"é"}\n\n';
  const failure = 'event: error\ndata: {"error":"gone","code":"guest_failed"}\n\n';
  const answers = [output, output + failure].map((text): Answer => (to) => to.end(text));
  const { client } = await serve(context, CREATED, ...answers);
  const box = await Sandbox.create({ client });
  for (const kind of [dayfly.TransportError, dayfly.GuestFailedError]) {
    const events = box.execStream("true");
    const first = { type: "stdout", text: "é", data: Buffer.from("é") };
    assert.deepEqual((await events.next()).value, first);
    await assert.rejects(events.next(), kind);
  }
});

void test("a download that breaks off leaves no file", async (context) => {
  const { client } = await serve(context, CREATED, (to) => to.write("half", () => to.destroy()));
  const { filesystem } = await Sandbox.create({ client });
  const folder = await scratch(context);
  await assert.rejects(filesystem.download("a", join(folder, "a")), dayfly.TransportError);
  assert.deepEqual(await readdir(folder), []);
});

void test("an abort hangs up, and is no TransportError", async (context) => {
  const controller = new AbortController();
  const { client } = await serve(context, () => controller.abort());
  await assert.rejects(client.run("true", { signal: controller.signal }), { name: "AbortError" });
});

void test("a browser has URLs, and previews that are off have none", async (context) => {
  const urls = json({ cdp_url: "ws://cdp", view_url: "http://view", watch_url: "http://eye" });
  const { client } = await serve(context, CREATED, urls, urls, urls);
  const box = await Sandbox.create({ client });
  assert.equal(await box.browser.cdpUrl, "ws://cdp");
  assert.equal(await box.browser.viewUrl, "http://view");
  assert.equal(await box.browser.watchUrl, "http://eye");
  assert.throws(() => box.previewUrl(80), dayfly.UnsupportedError);
});

// The id, the key and the expected tokens come from tests/samples/previews-1.
void test("a preview is signed with no request, and anew after a revocation", async (context) => {
  const id = "abcdef01-0000-4000-8000-0123456789ab";
  const described = (generations: object) =>
    json({ id, signed_previews: { url: "{port}-{token}", generations } });
  const served = await serve(context, described({ "*": 1 }), described({ "*": 1, 8000: 2 }));
  const client = new Client({ url: served.url, key: `dfly_5a391e00_${"0".repeat(48)}` });
  const box = await Sandbox.create({ client });
  const after = "8000-22b51798d6b3d62a000000000fdbcd5642198b8aaf52e91ddf3731da";
  assert.notEqual(box.previewUrl(8000), after);
  await box.revokePreviews(8000);
  assert.equal(served.requests[1]!.url, `/v1/sandboxes/${id}/previews/revoke`);
  assert.equal(box.previewUrl(8000), after);

  context.mock.method(Date, "now", () => 4e12 - 60_000);
  const expiring = "9000-22b51798d6b3d62aee6b280070d7f26c51a878590b05b2d6781792bd";
  assert.equal(box.previewUrl(9000, { ttlSeconds: 60 }), expiring);
  for (const port of [0, 65536, 80.5, NaN]) {
    assert.throws(() => box.previewUrl(port), dayfly.InvalidRequestError);
  }
  assert.throws(() => box.previewUrl(80, { ttlSeconds: 0 }), dayfly.InvalidRequestError);
});

void test("a build yields its lines, and a name cannot leave its route", async (context) => {
  const events = 'event: item\ndata: {"line":"baking"}\n\nevent: exit\ndata: {}\n\n';
  const { client, requests } = await serve(context, (to) => to.end(events));
  const lines = [];
  for await (const line of client.buildTemplate("../a?")) lines.push(line);
  await assert.rejects(client.removeTemplate(".."), dayfly.InvalidRequestError);
  assert.deepEqual(lines, ["baking"]);
  assert.deepEqual(requests.map((one) => one.url), ["/v1/templates/..%2Fa%3F"]);
});

/** Sets a global dispatcher that takes every request to the server at `url`, as a proxy might. */
function divertTo(context: TestContext, url: string, options: Agent.Options = {}): void {
  const usual = getGlobalDispatcher();
  const agent = new Agent({
    ...options,
    connect(_, done) {
      const socket = connect(Number(new URL(url).port), "127.0.0.1", () => done(null, socket));
    },
  });
  setGlobalDispatcher(agent);
  context.after(() => setGlobalDispatcher(usual));
}

void test("only a service on loopback bypasses the global dispatcher", async (context) => {
  const local = await serve(context, HEALTHY);
  const proxy = await serve(context, HEALTHY, HEALTHY);
  divertTo(context, proxy.url);
  await local.client.health();
  await new Client({ url: "http://service.test", key: "given" }).health();
  assert.deepEqual(proxy.requests.map((one) => one.headers.host), ["service.test"]);
});

void test("fetch's own timeouts do not cut a call", async (context) => {
  const lateHeaders: Answer = (to) => void controls.then(() => setTimeout(HEALTHY, 1000, to));
  const lateBody: Answer = (to) => {
    to.write("{");
    void controls.then(() => setTimeout(() => to.end('"status":"ok"}'), 1000));
  };
  const silent = await serve(context, () => undefined);
  const stalled = await serve(context, (to) => to.write("{"));
  const { url } = await serve(context, lateHeaders, lateBody);
  divertTo(context, url, { headersTimeout: 1, bodyTimeout: 1 });

  // The SDK gets no whole response until each of those timeouts has cut a plain fetch.
  const control = (target: string, options: Agent.Options) =>
    fetch(target, { dispatcher: new Agent(options) })
      .then((response) => response.text())
      .catch((error: { cause: { code: string } }) => error.cause.code);
  const controls = Promise.all([
    control(silent.url, { headersTimeout: 1 }),
    control(stalled.url, { bodyTimeout: 1 }),
  ]);
  const client = new Client({ url: "http://service.test", key: "given" });
  assert.deepEqual(await Promise.all([client.health(), client.health()]), ["ok", "ok"]);
  assert.deepEqual(await controls, ["UND_ERR_HEADERS_TIMEOUT", "UND_ERR_BODY_TIMEOUT"]);
});

void test("a build sends its context as a tar archive, and its options too", async (context) => {
  const folder = await scratch(context);
  await writeFile(join(folder, "Dockerfile"), "FROM scratch");
  const pieces: Buffer[] = [];
  const { client, requests } = await serve(
    context,
    (response) => {
      response.req.on("data", (piece: Buffer) => pieces.push(piece));
      response.req.on("end", () => {
        response.end('event: item\ndata: {"line": "one"}\n\nevent: exit\ndata: {}\n\n');
      });
    },
    () => undefined,
  );

  const lines = [];
  const options = { context: folder, buildArgs: { myName: "a b" }, memoryMb: 256 };
  for await (const line of client.buildImage("app", options)) lines.push(line);
  assert.deepEqual(lines, ["one"]);
  assert.equal(
    decodeURIComponent(requests[0]!.url!),
    '/v1/templates/app/build?build_args={"myName":"a b"}&memory_mb=256',
  );
  assert.ok(Buffer.concat(pieces).includes("FROM scratch"));
  const absent = client.buildImage("app", { context: join(folder, "absent") });
  await assert.rejects(absent.next(), dayfly.InvalidRequestError);
});
