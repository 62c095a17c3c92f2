import { Client } from "./client.js";
import { NotFoundError } from "./errors.js";
import { readEvents } from "./events.js";
import { Filesystem } from "./filesystem.js";
import { signPreview } from "./previews.js";
import type { Transport } from "./transport.js";
import type {
  Abortable,
  Browser,
  Command,
  CreateOptions,
  Egress,
  EgressEvent,
  EgressOptions,
  ExecEvent,
  ExecOptions,
  Exit,
  ForkOptions,
  PreviewOptions,
  Result,
  SandboxInfo,
  Snapshot,
  Via,
  Waiting,
} from "./types.js";
import { commandJson, exactBytes, segment, toResult } from "./wire.js";

const SANDBOXES = "/v1/sandboxes";

// Node has this symbol from 18.18 on.
(Symbol as { asyncDispose?: symbol }).asyncDispose ??= Symbol.for("nodejs.asyncDispose");

/** Leaving the scope of its `await using` kills it, unless it is persistent. */
export class Sandbox {
  readonly id: string;
  readonly filesystem: Filesystem;
  /** As of the creation, or the last `refresh`, `setTtl`, `setPersistent` or revocation. */
  info: SandboxInfo;

  readonly #transport: Transport;
  readonly #route: string;

  /** @internal */
  constructor(transport: Transport, info: SandboxInfo) {
    this.id = info.id;
    this.info = info;
    this.#transport = transport;
    this.#route = `${SANDBOXES}/${segment(info.id)}`;
    this.filesystem = new Filesystem(transport, this.#route);
  }

  static async create(options: CreateOptions & Via & Waiting & Abortable = {}): Promise<Sandbox> {
    const { client: { transport } = new Client(), waitSeconds, signal, ...json } = options;
    const info = await transport.whenReady<SandboxInfo>(SANDBOXES, { json, waitSeconds, signal });
    return new Sandbox(transport, info);
  }

  static async get(id: string, { client = new Client() }: Via = {}): Promise<Sandbox> {
    const info = await client.transport.json<SandboxInfo>("GET", `${SANDBOXES}/${segment(id)}`);
    return new Sandbox(client.transport, info);
  }

  static async list({ client = new Client() }: Via = {}): Promise<Sandbox[]> {
    const { items } = await client.transport.json<{ items: SandboxInfo[] }>("GET", SANDBOXES);
    return items.map((info) => new Sandbox(client.transport, info));
  }

  #json<T>(method: string, path: string, json?: object, signal?: AbortSignal): Promise<T> {
    return this.#transport.json(method, this.#route + path, { json, signal });
  }

  async #send(method: string, path: string): Promise<void> {
    await this.#transport.bytes(method, this.#route + path);
  }

  /** A command that fails is no error. */
  async exec(command: Command, options: ExecOptions = {}): Promise<Result> {
    const json = commandJson(command, options);
    return toResult(await this.#json("POST", "/exec", json, options.signal));
  }

  /** Yields output as it comes, then one "exit". Leaving the loop ends the command. */
  async *execStream(command: Command, options: ExecOptions = {}): AsyncGenerator<ExecEvent> {
    const request = { json: commandJson(command, options), signal: options.signal };
    const pieces = this.#transport.stream("POST", `${this.#route}/exec/stream`, request);
    for await (const { name, body } of readEvents(pieces)) {
      if (name === "stdout" || name === "stderr") {
        const { chunk, base64 } = body as { chunk: string; base64?: string };
        yield { type: name, text: chunk, data: exactBytes(chunk, base64) };
      } else if (name === "exit") {
        yield { type: name, ...(body as Exit) };
      }
    }
  }

  /** A live copy, which outlasts this sandbox. */
  async fork(options: ForkOptions = {}): Promise<Sandbox> {
    return new Sandbox(this.#transport, await this.#json("POST", "/fork", options));
  }

  /** Makes `count` copies of one instant, or none. */
  async forkTree(count: number, options: ForkOptions = {}): Promise<Sandbox[]> {
    const json = { ...options, count };
    const { children } = await this.#json<{ children: SandboxInfo[] }>("POST", "/fork-tree", json);
    return children.map((info) => new Sandbox(this.#transport, info));
  }

  /** Stores the sandbox, which runs on. The snapshot's `id` is for `fromSnapshot`. */
  snapshot(name?: string): Promise<Snapshot> {
    return this.#json("POST", "/snapshots", { name });
  }

  async refresh(): Promise<SandboxInfo> {
    return (this.info = await this.#json("GET", ""));
  }

  /** The time counts from now. */
  async setTtl(ttlSeconds: number): Promise<SandboxInfo> {
    return (this.info = await this.#json("PATCH", "/lifecycle", { ttlSeconds }));
  }

  /** False gives a persistent sandbox one hour. */
  async setPersistent(persistent = true): Promise<SandboxInfo> {
    return (this.info = await this.#json("PATCH", "/lifecycle", { persistent }));
  }

  pause(): Promise<void> {
    return this.#send("POST", "/pause");
  }

  resume(): Promise<void> {
    return this.#send("POST", "/resume");
  }

  /** Leaves only files. The next call that needs the guest wakes it. */
  hibernate(): Promise<void> {
    return this.#send("POST", "/hibernate");
  }

  /** With `cold`, a hibernated sandbox boots from its disk, as a stopped one always does. */
  async wake({ cold }: { cold?: boolean } = {}): Promise<void> {
    await this.#transport.bytes("POST", `${this.#route}/wake`, cold ? { json: { cold } } : {});
  }

  kill(): Promise<void> {
    return this.#send("DELETE", "");
  }

  /** The end of the console and of the VMM's log. */
  logs(): Promise<string> {
    return this.#transport.text("GET", `${this.#route}/logs`);
  }

  egress(): Promise<Egress> {
    return this.#json("GET", "/egress");
  }

  /** `egress` or `allow` replaces the rules that allow. Denials stay until they are removed. */
  setEgress(options: EgressOptions): Promise<Egress> {
    return this.#json("PATCH", "/egress", options);
  }

  /** The latest events, the oldest first. */
  async egressLog(): Promise<EgressEvent[]> {
    return (await this.#json<{ events: EgressEvent[] }>("GET", "/egress/log")).events;
  }

  /** Yields events until the sandbox ends. */
  async *followEgressLog({ signal }: Abortable = {}): AsyncGenerator<EgressEvent> {
    const pieces = this.#transport.stream("GET", `${this.#route}/egress/log/stream`, { signal });
    for await (const { name, body } of readEvents(pieces, { needsExit: false })) {
      if (name === "item") yield body as EgressEvent;
    }
  }

  /**
   * Opens that port of the guest, and no other. It is a credential, and needs no key.
   * It takes no request. After a revocation through another object, `refresh` this one first.
   */
  previewUrl(port: number, options: PreviewOptions = {}): string {
    return signPreview(this.info, this.#transport.key, port, options);
  }

  /** Ends the URLs that `previewUrl` has given for that port, or for all ports. */
  async revokePreviews(port?: number): Promise<SandboxInfo> {
    return (this.info = await this.#json("POST", "/previews/revoke", { port }));
  }

  /** Where the Chromium of a "browser" sandbox is reached. Reading a URL asks the service. */
  get browser(): Browser {
    const ask = () => this.#json<Record<keyof Browser, string>>("GET", "/browser");
    return {
      get cdpUrl() {
        return ask().then((urls) => urls.cdpUrl);
      },
      get viewUrl() {
        return ask().then((urls) => urls.viewUrl);
      },
    };
  }

  async [Symbol.asyncDispose](): Promise<void> {
    try {
      if (!this.info.persistent) await this.kill();
    } catch (error) {
      if (!(error instanceof NotFoundError)) throw error;
    }
  }
}
