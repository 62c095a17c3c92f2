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

// Node defines Symbol.asyncDispose only from version 18.18, so define it for older versions.
(Symbol as { asyncDispose?: symbol }).asyncDispose ??= Symbol.for("nodejs.asyncDispose");

/**
 * A handle to one sandbox. If you declare it with `await using`, leaving the scope kills the
 * sandbox, unless the sandbox is persistent.
 */
export class Sandbox {
  readonly id: string;
  readonly filesystem: Filesystem;
  /**
   * The sandbox's details, as they were when this object was made. `refresh`, `setTtl`,
   * `setPersistent` and `revokePreviews` update them.
   */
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

  /** Runs a command, and returns its result. It does not throw if the command fails. */
  async exec(command: Command, options: ExecOptions = {}): Promise<Result> {
    const json = commandJson(command, options);
    return toResult(await this.#json("POST", "/exec", json, options.signal));
  }

  /**
   * Runs a command, and yields its output as it arrives, followed by one "exit" event. Leaving the
   * loop early ends the command.
   */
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

  /** Makes a live copy of this sandbox. The copy keeps running when this sandbox ends. */
  async fork(options: ForkOptions = {}): Promise<Sandbox> {
    return new Sandbox(this.#transport, await this.#json("POST", "/fork", options));
  }

  /**
   * Makes `count` copies of this sandbox, all from the same instant. If any copy cannot be made,
   * none is.
   */
  async forkTree(count: number, options: ForkOptions = {}): Promise<Sandbox[]> {
    const json = { ...options, count };
    const { children } = await this.#json<{ children: SandboxInfo[] }>("POST", "/fork-tree", json);
    return children.map((info) => new Sandbox(this.#transport, info));
  }

  /**
   * Takes a snapshot of the sandbox, which keeps running. To start a sandbox from the snapshot,
   * pass its `id` to `create` as `fromSnapshot`.
   */
  snapshot(name?: string): Promise<Snapshot> {
    return this.#json("POST", "/snapshots", { name });
  }

  async refresh(): Promise<SandboxInfo> {
    return (this.info = await this.#json("GET", ""));
  }

  /** Sets the sandbox's time to live, counted from now. */
  async setTtl(ttlSeconds: number): Promise<SandboxInfo> {
    return (this.info = await this.#json("PATCH", "/lifecycle", { ttlSeconds }));
  }

  /**
   * Sets whether the sandbox is persistent. Passing false gives a persistent sandbox a time to live
   * of one hour.
   */
  async setPersistent(persistent = true): Promise<SandboxInfo> {
    return (this.info = await this.#json("PATCH", "/lifecycle", { persistent }));
  }

  pause(): Promise<void> {
    return this.#send("POST", "/pause");
  }

  resume(): Promise<void> {
    return this.#send("POST", "/resume");
  }

  /**
   * Saves the sandbox to disk and ends its processes on the host, so only files remain. The next
   * call that needs the guest wakes the sandbox.
   */
  hibernate(): Promise<void> {
    return this.#send("POST", "/hibernate");
  }

  /**
   * Wakes a hibernated or stopped sandbox. A stopped sandbox always boots from its disk. With
   * `cold`, a hibernated one does too.
   */
  async wake({ cold }: { cold?: boolean } = {}): Promise<void> {
    await this.#transport.bytes("POST", `${this.#route}/wake`, cold ? { json: { cold } } : {});
  }

  kill(): Promise<void> {
    return this.#send("DELETE", "");
  }

  /** Returns the last part of the guest's console output and of the VMM's log. */
  logs(): Promise<string> {
    return this.#transport.text("GET", `${this.#route}/logs`);
  }

  egress(): Promise<Egress> {
    return this.#json("GET", "/egress");
  }

  /**
   * Changes the egress policy. Passing `egress` or `allow` replaces the allow rules. Deny rules
   * stay until `removeDeny` or `clearDeny` removes them.
   */
  setEgress(options: EgressOptions): Promise<Egress> {
    return this.#json("PATCH", "/egress", options);
  }

  /** Returns the latest events of the egress log, oldest first. */
  async egressLog(): Promise<EgressEvent[]> {
    return (await this.#json<{ events: EgressEvent[] }>("GET", "/egress/log")).events;
  }

  /** Yields the events of the egress log as they happen, until the sandbox ends. */
  async *followEgressLog({ signal }: Abortable = {}): AsyncGenerator<EgressEvent> {
    const pieces = this.#transport.stream("GET", `${this.#route}/egress/log/stream`, { signal });
    for await (const { name, body } of readEvents(pieces, { needsExit: false })) {
      if (name === "item") yield body as EgressEvent;
    }
  }

  /**
   * Returns a URL that reaches this one port of the guest. The URL works without an API key, so
   * keep it secret. It is signed locally, with no request. If previews were revoked through another
   * object, call `refresh` on this one first.
   */
  previewUrl(port: number, options: PreviewOptions = {}): string {
    return signPreview(this.info, this.#transport.key, port, options);
  }

  /** Revokes the URLs that `previewUrl` has made for `port`, or by default for all ports. */
  async revokePreviews(port?: number): Promise<SandboxInfo> {
    return (this.info = await this.#json("POST", "/previews/revoke", { port }));
  }

  /** Gives the URLs of the Chromium in a "browser" sandbox. Each read of a URL makes a request. */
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
