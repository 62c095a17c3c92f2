import { lstat, open, stat } from "node:fs/promises";

import { ConflictError, InvalidRequestError } from "./errors.js";
import { readItems } from "./events.js";
import { copyName, destination, followLinks, ignoreMissing, replaceFile } from "./local.js";
import type { Transport } from "./transport.js";
import { pack, unpack } from "./trees.js";
import type { Abortable, Change, Entry, WriteOptions } from "./types.js";
import { query } from "./wire.js";

type EntryJson = Omit<Entry, "mode"> & { mode: string };

function toEntry(entry: EntryJson): Entry {
  return { ...entry, mode: parseInt(entry.mode, 8) };
}

type Content = string | Uint8Array | AsyncIterable<Uint8Array>;

async function* prepended(first: Uint8Array | undefined, rest: AsyncIterable<Uint8Array>) {
  if (first) yield first;
  yield* rest;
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

  #route(path: string, kind = "", others: object = {}): string {
    return `${this.#sandboxRoute}/fs${kind}?${query({ path, ...others })}`;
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
  write(path: string, content: Content, options: WriteOptions = {}): Promise<void> {
    return this.#put("", path, content, options);
  }

  async #put(kind: string, path: string, content: Content, options: WriteOptions, name?: string) {
    const { mode, user, signal } = options;
    const route = this.#route(path, kind, { mode: mode?.toString(8).padStart(3, "0"), user, name });
    await this.#transport.bytes("PUT", route, { content, signal });
  }

  /**
   * Streams a local file or a tree into the guest, by the rules of "dayfly cp". A single file gets
   * its mode as in `write`. The files of a tree keep theirs.
   */
  async upload(local: string, path: string, options: WriteOptions = {}): Promise<void> {
    if ((await stat(local)).isDirectory()) {
      if (options.mode === undefined) {
        return this.#put("/tree", path, pack(local), options, copyName(local));
      }
      throw new InvalidRequestError("the files of a tree have their own modes");
    }
    const pieces = (await open(local)).createReadStream();
    try {
      await this.#put("", path, pieces, options, copyName(local));
    } finally {
      pieces.destroy();
    }
  }

  /**
   * Streams a file or a tree out of the guest, by the rules of "dayfly cp". Each local file appears
   * whole or not at all.
   */
  async download(path: string, local: string, options: Abortable = {}): Promise<void> {
    const pieces = this.readStream(path, options);
    let first;
    try {
      first = (await pieces.next()).value as Uint8Array | undefined;
    } catch (error) {
      if (!(error instanceof ConflictError && (await this.exists(`${path}/.`)))) throw error;
      return this.#downloadTree(path, local, options);
    }
    try {
      // A link that the caller has named is followed, but not one inside a directory.
      const target = await destination(local, copyName(path));
      const file = target === local ? await followLinks(local) : target;
      await replaceFile(file, prepended(first, pieces));
    } finally {
      await pieces.return(undefined);
    }
  }

  /** Refuses a link, since an earlier copy may have made it, and the guest has then aimed it. */
  async #downloadTree(path: string, local: string, { signal }: Abortable): Promise<void> {
    if ((await lstat(local).catch(ignoreMissing))?.isSymbolicLink()) {
      throw new InvalidRequestError(`"${local}" is a symbolic link; end it with a slash`);
    }
    const top = await destination(local, copyName(path));
    await unpack(this.#transport.stream("GET", this.#route(path, "/tree"), { signal }), top);
  }

  /** Describes a file. For a symbolic link, it describes the link and not its target. */
  async stat(path: string): Promise<Entry> {
    return toEntry(await this.#transport.json("GET", this.#route(path, "/stat")));
  }

  /**
   * Lists a directory's entries, in no particular order. With `recursive`, it lists all that is
   * below, and each name is a path from the directory.
   */
  async listdir(path = ".", { recursive }: { recursive?: boolean } = {}): Promise<Entry[]> {
    const route = this.#route(path, "/dir", { recursive });
    const { entries } = await this.#transport.json<{ entries: EntryJson[] }>("GET", route);
    return entries.map(toEntry);
  }

  async exists(path: string): Promise<boolean> {
    const route = this.#route(path, "/exists");
    return (await this.#transport.json<{ exists: boolean }>("GET", route)).exists;
  }

  /** Creates a directory and its missing parents. It is no error if the directory exists. */
  async mkdir(path: string, { user }: { user?: string } = {}): Promise<void> {
    await this.#transport.bytes("PUT", this.#route(path, "/dir", { user }));
  }

  /** Gives a file or a directory the path `to`, and replaces any file that has that path. */
  async rename(path: string, to: string): Promise<void> {
    await this.#transport.bytes("POST", this.#route(path, "/rename", { to }));
  }

  async remove(path: string, { recursive = false } = {}): Promise<void> {
    await this.#transport.bytes("DELETE", this.#route(path, "", { recursive }));
  }

  /**
   * Yields the changes in a directory, until that is removed or moved. The watch begins when you
   * ask for the first change, which has the kind "started".
   */
  watch(
    path = ".",
    { recursive, signal }: { recursive?: boolean } & Abortable = {},
  ): AsyncGenerator<Change> {
    const route = this.#route(path, "/watch", { recursive });
    return readItems(this.#transport.stream("GET", route, { signal }));
  }
}
