import { readEvents } from "./events.js";
import { Transport } from "./transport.js";
import { pack } from "./trees.js";
import type {
  Abortable,
  BuildOptions,
  ClientOptions,
  Command,
  Key,
  Result,
  RunOptions,
  SandboxInfo,
  Secret,
  SecretOptions,
  Snapshot,
  Template,
} from "./types.js";
import { commandJson, query, type ResultJson, segment, toResult } from "./wire.js";

async function* progress(pieces: AsyncGenerator<Uint8Array>): AsyncGenerator<string> {
  for await (const event of readEvents(pieces)) {
    if (event.name === "item") yield (event.body as { line: string }).line;
  }
}

/** Makes calls about the whole service, such as its snapshots, templates and health. */
export class Client {
  /** @internal */
  readonly transport: Transport;

  constructor(options: ClientOptions = {}) {
    this.transport = new Transport(options);
  }

  async health(): Promise<string> {
    return (await this.transport.json<{ status: string }>("GET", "/healthz")).status;
  }

  /** Returns the service's metrics in Prometheus's text format. */
  metrics(): Promise<string> {
    return this.transport.text("GET", "/metrics");
  }

  openapi(): Promise<string> {
    return this.transport.text("GET", "/openapi.yaml");
  }

  me(): Promise<Key> {
    return this.transport.json("GET", "/v1/me");
  }

  /** Returns the results of the service's checks of its host. It needs an admin key. */
  doctor(): Promise<Record<string, unknown>[]> {
    return this.transport.json("GET", "/v1/doctor");
  }

  /** Runs a command in a fresh sandbox, and then destroys the sandbox. */
  async run(command: Command, options: RunOptions = {}): Promise<Result> {
    const { sandbox, waitSeconds, signal, ...rest } = options;
    const request = { json: { sandbox, command: commandJson(command, rest) }, waitSeconds, signal };
    return toResult(await this.transport.whenReady<ResultJson>("/v1/run", request));
  }

  /** Returns the records of the sandboxes that have ended in the last day. */
  async ended(): Promise<SandboxInfo[]> {
    return (await this.transport.json<{ items: SandboxInfo[] }>("GET", "/v1/ended")).items;
  }

  /** Returns why a sandbox ended, the resources that it used, and its console's last lines. */
  async record(sandboxId: string): Promise<SandboxInfo> {
    return await this.transport.json("GET", `/v1/sandboxes/${segment(sandboxId)}/record`);
  }

  async snapshots(sandboxId?: string): Promise<Snapshot[]> {
    const path = `/v1/snapshots${sandboxId === undefined ? "" : `?${query({ sandboxId })}`}`;
    return (await this.transport.json<{ snapshots: Snapshot[] }>("GET", path)).snapshots;
  }

  async getSnapshot(name: string): Promise<Snapshot> {
    return await this.transport.json("GET", `/v1/snapshots/${segment(name)}`);
  }

  async removeSnapshot(name: string): Promise<void> {
    await this.transport.bytes("DELETE", `/v1/snapshots/${segment(name)}`);
  }

  /** Stores a secret, which the host adds to the requests of the sandboxes that name it. */
  async setSecret(name: string, options: SecretOptions): Promise<void> {
    await this.transport.bytes("PUT", `/v1/secrets/${segment(name)}`, { json: options });
  }

  async secrets(): Promise<Secret[]> {
    return (await this.transport.json<{ items: Secret[] }>("GET", "/v1/secrets")).items;
  }

  async removeSecret(name: string): Promise<void> {
    await this.transport.bytes("DELETE", `/v1/secrets/${segment(name)}`);
  }

  async templates(): Promise<Template[]> {
    return (await this.transport.json<{ items: Template[] }>("GET", "/v1/templates")).items;
  }

  /**
   * Builds a template, and yields lines of progress. It needs an admin key. The build does not
   * start until you ask for the first line.
   */
  async *buildTemplate(
    name: string,
    { recipe, signal }: { recipe?: string } & Abortable = {},
  ): AsyncGenerator<string> {
    const path = `/v1/templates/${segment(name)}`;
    yield* progress(this.transport.stream("PUT", path, { json: { recipe }, signal }));
  }

  /**
   * Builds a template of this key's own, from the Dockerfile in `context` or from `image`, and
   * yields lines of progress. The build does not start until you ask for the first line.
   */
  async *buildImage(
    name: string,
    { context, signal, ...options }: BuildOptions,
  ): AsyncGenerator<string> {
    const path = `/v1/templates/${segment(name)}/build?${query(options)}`;
    const content = typeof context === "string" ? pack(context) : (context ?? "");
    yield* progress(this.transport.stream("POST", path, { content, signal }));
  }

  /** Removes one of the key's own templates. A shared one needs an admin key. */
  async removeTemplate(name: string): Promise<void> {
    await this.transport.bytes("DELETE", `/v1/templates/${segment(name)}`);
  }
}
