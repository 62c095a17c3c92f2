import { randomBytes } from "node:crypto";

import { type ExecutionJson, readCellEvents, toExecution } from "./cells.js";
import { Client } from "./client.js";
import { NotFoundError } from "./errors.js";
import { readExecEvents, readItems } from "./events.js";
import { Filesystem } from "./filesystem.js";
import { signPreview } from "./previews.js";
import { Process, Shell } from "./processes.js";
import type { Transport } from "./transport.js";
import type {
  Abortable,
  Browser,
  CellEvent,
  CellOptions,
  Checkpoint,
  Command,
  CreateOptions,
  Difference,
  Egress,
  EgressEvent,
  EgressOptions,
  ExecEvent,
  ExecOptions,
  Execution,
  ForkOptions,
  Listener,
  ListOptions,
  Page,
  PreviewOptions,
  ProcessInfo,
  Promotion,
  Result,
  SandboxInfo,
  Since,
  Snapshot,
  StartOptions,
  Via,
  Waiting,
} from "./types.js";
import { commandJson, query, segment, toResult } from "./wire.js";

const SANDBOXES = "/v1/sandboxes";

// Node defines Symbol.asyncDispose only from version 18.18, so define it for older versions.
(Symbol as { asyncDispose?: symbol }).asyncDispose ??= Symbol.for("nodejs.asyncDispose");

/** Returns the field that names a state. A string is a snapshot's id. */
function nameState(state?: Checkpoint | Snapshot | Sandbox | string): object {
  if (typeof state !== "object") return { snapshot: state };
  if (state instanceof Sandbox) return { sandbox: state.id };
  return "kind" in state ? { checkpoint: state.id } : { snapshot: state.id };
}

const toCheckpoint = (json: Checkpoint): Checkpoint => ({ ...json, kind: "checkpoint" });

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

  /** Lists the key's sandboxes, oldest first. */
  static async list(options: ListOptions = {}): Promise<Page<Sandbox>> {
    const { client: { transport } = new Client(), ...filter } = options;
    const route = [SANDBOXES, query(filter)].filter(Boolean).join("?");
    const { items, ...rest } = await transport.json<{ items: SandboxInfo[] }>("GET", route);
    const sandboxes = items.map((info) => new Sandbox(transport, info));
    return Object.assign(sandboxes, rest);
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
    yield* readExecEvents(this.#transport.stream("POST", `${this.#route}/exec/stream`, request));
  }

  /** Starts a command, and leaves it running. The guest keeps its output and exit status. */
  async start(command: Command, options: StartOptions = {}): Promise<Process> {
    const json = commandJson(command, options);
    return this.process((await this.#json<ProcessInfo>("POST", "/processes", json)).pid);
  }

  /** Returns a handle to a process that any client has started. It makes no request. */
  process(pid: number): Process {
    return new Process(this.#transport, this.#route, pid);
  }

  /** Lists the processes that were started, oldest first, with those that have ended. */
  async processes(): Promise<ProcessInfo[]> {
    return (await this.#json<{ items: ProcessInfo[] }>("GET", "/processes")).items;
  }

  /** Returns the shell of that name, or else a new one. It makes no request. */
  shell(name = randomBytes(8).toString("hex"), { user }: { user?: string } = {}): Shell {
    return new Shell(this.#transport, this.#route, name, user);
  }

  /** Lists the TCP sockets on which the guest listens. */
  async ports(): Promise<Listener[]> {
    return (await this.#json<{ ports: Listener[] }>("GET", "/ports")).ports;
  }

  /**
   * Returns the port once the guest listens on it. It throws ConflictError after the timeout, which
   * is 60 seconds by default.
   */
  async waitForPort(
    port: number,
    { timeoutSeconds, signal }: { timeoutSeconds?: number } & Abortable = {},
  ): Promise<number> {
    const request = { json: { port, timeoutSeconds }, signal };
    await this.#transport.bytes("POST", `${this.#route}/ports/wait`, request);
    return port;
  }

  /**
   * Runs Python code in a sandbox of the template "code-interpreter". Its variables last until the
   * next call. It does not throw if the code does.
   */
  async runCode(code: string, { signal, ...options }: CellOptions = {}): Promise<Execution> {
    const json = { code, ...options };
    return toExecution(await this.#json<ExecutionJson>("POST", "/code", json, signal));
  }

  /**
   * Runs code, and yields its output and results as they arrive, followed by one "end" event.
   * Leaving the loop early interrupts the code.
   */
  runCodeStream(code: string, { signal, ...options }: CellOptions = {}): AsyncGenerator<CellEvent> {
    const request = { json: { code, ...options }, signal };
    return readCellEvents(this.#transport.stream("POST", `${this.#route}/code/stream`, request));
  }

  /** Raises KeyboardInterrupt in the code that is running in the context. */
  async interrupt(context = "default"): Promise<void> {
    await this.#send("POST", `/contexts/${segment(context)}/interrupt`);
  }

  async contexts(): Promise<string[]> {
    const { items } = await this.#json<{ items: { name: string }[] }>("GET", "/contexts");
    return items.map((item) => item.name);
  }

  /** Ends a context, with all its variables. Its name can then be used afresh. */
  async removeContext(context = "default"): Promise<void> {
    await this.#send("DELETE", `/contexts/${segment(context)}`);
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

  /** Notes a point that `restore` can return to. The sandbox keeps its latest 100. */
  async checkpoint(): Promise<Checkpoint> {
    return toCheckpoint(await this.#json("POST", "/checkpoints"));
  }

  async checkpoints(): Promise<Checkpoint[]> {
    const { items } = await this.#json<{ items: Checkpoint[] }>("GET", "/checkpoints");
    return items.map(toCheckpoint);
  }

  /** Removes a checkpoint. The id "origin" stands for the state that `diff` compares with. */
  async removeCheckpoint(checkpoint: Checkpoint | string): Promise<void> {
    const id = typeof checkpoint === "string" ? checkpoint : checkpoint.id;
    await this.#send("DELETE", `/checkpoints/${segment(id)}`);
  }

  /**
   * Gives this sandbox the processes, memory and disk of a checkpoint, a snapshot or another
   * sandbox. A string is a snapshot's id.
   */
  async restore(state: Checkpoint | Snapshot | Sandbox | string): Promise<SandboxInfo> {
    return (this.info = await this.#json("POST", "/restore", nameState(state)));
  }

  /** Lists the files that have changed, by default since the sandbox was forked or created. */
  async diff(path?: string, { since }: Since = {}): Promise<Difference[]> {
    const route = `/diff?${query({ path, ...nameState(since) })}`;
    const { items } = await this.#json<{ items: Difference[] }>("GET", route);
    // The API has a mode in octal.
    for (const version of items.flatMap((one) => [one.before, one.after]))
      if (version) version.mode = parseInt(String(version.mode), 8);
    return items;
  }

  /** Returns the changes of text files, for `git apply`. The names start at `path`. */
  patch(path?: string, { since }: Since = {}): Promise<Uint8Array> {
    const route = `/patch?${query({ path, ...nameState(since) })}`;
    return this.#transport.bytes("GET", this.#route + route);
  }

  /**
   * Makes the changes of `source.diff(path)` in this sandbox, and returns their number. If this
   * sandbox has changed any of those files differently, nothing changes, and a ConflictError has
   * their paths in `conflicts`.
   */
  async merge(source: Sandbox | string, path?: string, { since }: Since = {}): Promise<number> {
    const sandbox = typeof source === "string" ? source : source.id;
    const json = { sandbox, path, ...nameState(since) };
    return (await this.#json<{ changed: number }>("POST", "/merge", json)).changed;
  }

  /** Marks a fork's child as one to keep, and can kill the children that are not marked. */
  promote(options: { cleanupSiblings?: boolean } = {}): Promise<Promotion> {
    return this.#json("POST", "/promote", options);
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

  /** Yields the lines of that log, and then each new one, until the sandbox stops. */
  async *followLogs({ signal }: Abortable = {}): AsyncGenerator<string> {
    const pieces = this.#transport.stream("GET", `${this.#route}/logs/stream`, { signal });
    for await (const { line } of readItems<{ line: string }>(pieces)) yield line;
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
  followEgressLog({ signal }: Abortable = {}): AsyncGenerator<EgressEvent> {
    return readItems(this.#transport.stream("GET", `${this.#route}/egress/log/stream`, { signal }));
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
      get watchUrl() {
        return ask().then((urls) => urls.watchUrl);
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
