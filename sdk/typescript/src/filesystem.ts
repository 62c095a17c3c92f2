import { randomUUID } from "node:crypto";
import { open, rename, rm, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";

import type { Transport } from "./transport.js";
import type { Abortable, Entry, WriteOptions } from "./types.js";

type EntryJson = Omit<Entry, "mode"> & { mode: string };

function toEntry(entry: EntryJson): Entry {
  return { ...entry, mode: parseInt(entry.mode, 8) };
}

/** A sandbox's files. A relative path in the guest starts at /workspace. */
export class Filesystem {
  readonly #transport: Transport;
  readonly #sandboxRoute: string;

  /** @internal */
  constructor(transport: Transport, sandboxRoute: string) {
    this.#transport = transport;
    this.#sandboxRoute = sandboxRoute;
  }

  #route(path: string, kind = ""): string {
    return `${this.#sandboxRoute}/fs${kind}?path=${encodeURIComponent(path)}`;
  }

  read(path: string, { signal }: Abortable = {}): Promise<Uint8Array> {
    return this.#transport.bytes("GET", this.#route(path), { signal });
  }

  /** As UTF-8, with U+FFFD for what is not. */
  readText(path: string, { signal }: Abortable = {}): Promise<string> {
    return this.#transport.text("GET", this.#route(path), { signal });
  }

  readStream(path: string, { signal }: Abortable = {}): AsyncGenerator<Uint8Array> {
    return this.#transport.stream("GET", this.#route(path), { signal });
  }

  /** Makes missing parents. The file appears whole or not at all. */
  async write(
    path: string,
    content: string | Uint8Array | AsyncIterable<Uint8Array>,
    { mode = 0o644, signal }: WriteOptions = {},
  ): Promise<void> {
    const route = `${this.#route(path)}&mode=${mode.toString(8).padStart(3, "0")}`;
    await this.#transport.bytes("PUT", route, { content, signal });
  }

  /** Streams a local file into the guest. */
  async upload(local: string, path: string, options?: WriteOptions): Promise<void> {
    const pieces = (await open(local)).createReadStream();
    try {
      await this.write(path, pieces, options);
    } finally {
      pieces.destroy();
    }
  }

  /** Streams a file out of the guest. It appears whole or not at all. */
  async download(path: string, local: string, options?: Abortable): Promise<void> {
    const unfinished = join(dirname(local), `.dayfly-${randomUUID()}`);
    try {
      await writeFile(unfinished, this.readStream(path, options), { flag: "wx" });
      await rename(unfinished, local);
    } finally {
      await rm(unfinished, { force: true });
    }
  }

  /** Describes a link itself. */
  async stat(path: string): Promise<Entry> {
    return toEntry(await this.#transport.json("GET", this.#route(path, "/stat")));
  }

  /** In no order. */
  async listdir(path = "."): Promise<Entry[]> {
    const route = this.#route(path, "/dir");
    const { entries } = await this.#transport.json<{ entries: EntryJson[] }>("GET", route);
    return entries.map(toEntry);
  }

  async remove(path: string, { recursive = false } = {}): Promise<void> {
    await this.#transport.bytes("DELETE", `${this.#route(path)}&recursive=${recursive}`);
  }
}
