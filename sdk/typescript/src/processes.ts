import { readEvents, readExecEvents } from "./events.js";
import type { Transport } from "./transport.js";
import type {
  Abortable,
  ExecEvent,
  ProcessInfo,
  ProcessOutput,
  Result,
  ShellOptions,
} from "./types.js";
import { commandJson, exactBytes, query, toResult } from "./wire.js";

type OutputJson = Omit<ProcessOutput, "text" | "data"> & { chunk: string; base64?: string };

/** A handle to a started process. Any client can get one, with `Sandbox.process`. */
export class Process {
  readonly pid: number;
  readonly #transport: Transport;
  readonly #route: string;

  /** @internal */
  constructor(transport: Transport, sandboxRoute: string, pid: number) {
    this.pid = pid;
    this.#transport = transport;
    this.#route = `${sandboxRoute}/processes/${Number(pid)}`;
  }

  info(): Promise<ProcessInfo> {
    return this.#transport.json("GET", this.#route);
  }

  /** Waits for the process to end. After the timeout, the result is still `running`. */
  wait({ timeoutSeconds, signal }: { timeoutSeconds?: number } & Abortable = {}) {
    if (timeoutSeconds === 0) return this.info();
    const request = { json: { timeoutSeconds }, signal };
    return this.#transport.json<ProcessInfo>("POST", `${this.#route}/wait`, request);
  }

  /**
   * Yields the output that the guest has kept, and with `follow` all that is still to come. To
   * resume, pass the `offset` of the last piece. Leaving the loop leaves the process running.
   */
  async *output({
    signal,
    ...options
  }: { offset?: number; follow?: boolean } & Abortable = {}): AsyncGenerator<ProcessOutput> {
    // A piece may end in the middle of a character, so each stream has a decoder of its own.
    const make = () => new TextDecoder("utf-8", { ignoreBOM: true });
    const decoders = { stdout: make(), stderr: make() };
    const route = `${this.#route}/output/stream?${query(options)}`;
    for await (const { name, body } of readEvents(
      this.#transport.stream("GET", route, { signal }),
    )) {
      if (name !== "item") continue;
      const { chunk, base64, ...piece } = body as OutputJson;
      const data = exactBytes(chunk, base64);
      yield { ...piece, data, text: decoders[piece.stream].decode(data, { stream: true }) };
    }
  }

  /** Writes to stdin. Each piece of an iterable is passed on as soon as it is yielded. */
  async sendStdin(
    content: string | Uint8Array | AsyncIterable<Uint8Array>,
    { signal }: Abortable = {},
  ): Promise<void> {
    await this.#transport.bytes("POST", `${this.#route}/stdin`, { content, signal });
  }

  async closeStdin(): Promise<void> {
    await this.#transport.bytes("POST", `${this.#route}/stdin?close=true`, { content: "" });
  }

  /** Signals the process's group. "KILL" also ends all else that the process has started. */
  async signal(signal: string | number = "TERM"): Promise<void> {
    const json = { signal: String(signal) };
    await this.#transport.bytes("POST", `${this.#route}/signal`, { json });
  }

  async resize(rows: number, columns: number): Promise<void> {
    await this.#transport.bytes("POST", `${this.#route}/resize`, { json: { rows, columns } });
  }
}

/** A shell whose directory, variables and functions last from one `run` to the next. */
export class Shell {
  readonly name: string;
  readonly #transport: Transport;
  readonly #route: string;
  readonly #user?: string;

  /** @internal */
  constructor(transport: Transport, sandboxRoute: string, name: string, user?: string) {
    this.name = name;
    this.#transport = transport;
    this.#route = `${sandboxRoute}/exec`;
    this.#user = user;
  }

  #request(command: string, options: ShellOptions) {
    const json = { ...commandJson(command, options), shell: this.name, user: this.#user };
    return { json, signal: options.signal };
  }

  /** Runs a command line, and returns its own output and status. */
  async run(command: string, options: ShellOptions = {}): Promise<Result> {
    return toResult(
      await this.#transport.json("POST", this.#route, this.#request(command, options)),
    );
  }

  /** Runs a command line, and yields its output as it arrives, followed by one "exit" event. */
  runStream(command: string, options: ShellOptions = {}): AsyncGenerator<ExecEvent> {
    const request = this.#request(command, options);
    return readExecEvents(this.#transport.stream("POST", `${this.#route}/stream`, request));
  }
}
