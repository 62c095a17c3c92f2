import { randomUUID } from "node:crypto";
import type { FileHandle } from "node:fs/promises";
import { open, readlink, realpath, rename, rm, stat, writeFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";

import type { Transport } from "./transport.js";
import type { Abortable, Entry, WriteOptions } from "./types.js";

type EntryJson = Omit<Entry, "mode"> & { mode: string };

function toEntry(entry: EntryJson): Entry {
  return { ...entry, mode: parseInt(entry.mode, 8) };
}

function ignoreMissing(error: unknown): undefined {
  if ((error as NodeJS.ErrnoException).code !== "ENOENT") throw error;
  return undefined;
}

/**
 * Follows a chain of local symbolic links, and returns the final path, which need not exist. It
 * throws ELOOP if the links form a loop.
 */
async function followLinks(path: string): Promise<string> {
  const existing = await realpath(path).catch(ignoreMissing);
  if (existing !== undefined) return existing;
  const target = await readlink(path).catch(ignoreMissing);
  return target === undefined ? path : followLinks(resolve(await realpath(dirname(path)), target));
}

/**
 * Gives a new, empty file the mode of the file that it will replace. It copies the owner too, if
 * this process is allowed to.
 */
async function inherit(file: FileHandle, old: string): Promise<void> {
  const info = await stat(old).catch(ignoreMissing);
  if (info === undefined) return;
  await file.chown(info.uid, info.gid).catch(() => undefined);
  await file.chmod(info.mode & 0o777);
}

/** Reads and writes a sandbox's files. A relative path starts at the sandbox's directory. */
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

  /** Reads a file as UTF-8 text. Invalid bytes are replaced with U+FFFD. */
  readText(path: string, { signal }: Abortable = {}): Promise<string> {
    return this.#transport.text("GET", this.#route(path), { signal });
  }

  readStream(path: string, { signal }: Abortable = {}): AsyncGenerator<Uint8Array> {
    return this.#transport.stream("GET", this.#route(path), { signal });
  }

  /**
   * Writes a file in the guest. It creates missing parent directories, and follows a symbolic link.
   * The write is atomic: the file appears whole or not at all.
   */
  async write(
    path: string,
    content: string | Uint8Array | AsyncIterable<Uint8Array>,
    { mode, user, signal }: WriteOptions = {},
  ): Promise<void> {
    let route = this.#route(path);
    if (mode !== undefined) route += `&mode=${mode.toString(8).padStart(3, "0")}`;
    if (user !== undefined) route += `&user=${encodeURIComponent(user)}`;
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

  /** Streams a file out of the guest. The local file appears whole or not at all. */
  async download(path: string, local: string, options?: Abortable): Promise<void> {
    const target = await followLinks(local);
    const unfinished = join(dirname(target), `.dayfly-${randomUUID()}`);
    const file = await open(unfinished, "wx");
    try {
      await inherit(file, target);
      await writeFile(file, this.readStream(path, options));
      await file.close();
      await rename(unfinished, target);
    } finally {
      await file.close();
      await rm(unfinished, { force: true });
    }
  }

  /** Describes a file. For a symbolic link, it describes the link and not its target. */
  async stat(path: string): Promise<Entry> {
    return toEntry(await this.#transport.json("GET", this.#route(path, "/stat")));
  }

  /** Lists a directory's entries, in no particular order. */
  async listdir(path = "."): Promise<Entry[]> {
    const route = this.#route(path, "/dir");
    const { entries } = await this.#transport.json<{ entries: EntryJson[] }>("GET", route);
    return entries.map(toEntry);
  }

  async remove(path: string, { recursive = false } = {}): Promise<void> {
    await this.#transport.bytes("DELETE", `${this.#route(path)}&recursive=${recursive}`);
  }
}
