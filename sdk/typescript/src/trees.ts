// Packs and unpacks directory trees as tar archives.

import { createReadStream, type Stats } from "node:fs";
import {
  lstat,
  mkdir,
  readdir,
  readlink,
  realpath,
  rm,
  stat,
  symlink,
  utimes,
} from "node:fs/promises";
import { basename, dirname, isAbsolute, join, relative, sep } from "node:path";
import { pipeline } from "node:stream/promises";

import tar from "tar-stream";

import { DayflyError, GuestFailedError, InvalidRequestError } from "./errors.js";
import { followLinks, ignoreMissing, replaceFile } from "./local.js";

type Writable = NodeJS.WritableStream;

async function addEntry(archive: tar.Pack, path: string, name: string, info: Stats): Promise<void> {
  const header = { name, mode: info.mode & 0o777, mtime: info.mtime };
  if (info.isFile()) {
    const entry = archive.entry({ ...header, size: info.size }) as unknown as Writable;
    await pipeline(info.size ? createReadStream(path, { end: info.size - 1 }) : [], entry);
  } else if (info.isSymbolicLink()) {
    archive.entry({ ...header, type: "symlink", linkname: await readlink(path) });
  } else if (info.isDirectory()) {
    archive.entry({ ...header, type: "directory" });
    for (const child of await readdir(path)) {
      const inner = `${path}${sep}${child}`;
      await addEntry(archive, inner, `${name}/${child}`, await lstat(inner));
    }
  }
}

/** Yields a tar archive of the directory's contents, as it reads them. */
export async function* pack(folder: string): AsyncGenerator<Uint8Array> {
  const archive = tar.pack();
  stat(`${folder}${sep}.`)
    .then((info) => addEntry(archive, folder, ".", info))
    .then(() => archive.finalize())
    .catch((error: Error) => archive.destroy(error));
  try {
    yield* archive as AsyncIterable<Uint8Array>;
  } catch (cause) {
    throw new InvalidRequestError(`cannot pack "${folder}": ${(cause as Error).message}`, {
      cause,
    });
  }
}

/**
 * The guest has made the archive, so nothing in it is trusted. Each entry must lie in a real
 * directory that came before it, and links are made last, so none is ever followed.
 */
class Unpacker {
  readonly #top: string;
  readonly #folders = new Set<string>();
  readonly #newFolders = new Map<string, Date>();
  readonly #links = new Map<string, string>();

  constructor(top: string) {
    this.#top = join(top, ".");
  }

  #place(name: string): string {
    const parts = name
      .replace(/\/$/, "")
      .split("/")
      .filter((part) => part !== ".");
    const isPlain = parts.every((part) => part && part !== ".." && basename(part) === part);
    const path = join(this.#top, ...parts);
    if (!isPlain || (parts.length > 0 && !this.#folders.has(dirname(path)))) {
      throw new GuestFailedError(`the guest's archive has the stray path ${JSON.stringify(name)}`);
    }
    // Node's paths are text, so two such names could become one.
    if (name.includes("\ufffd")) {
      throw new InvalidRequestError(`the name ${JSON.stringify(name)} is not UTF-8`);
    }
    return path;
  }

  async #makeFolder(path: string, mode: number, mtime: Date): Promise<void> {
    const old = await lstat(path).catch(ignoreMissing);
    if (old?.isSymbolicLink()) {
      throw new InvalidRequestError(`the symbolic link "${path}" is in the way of a directory`);
    }
    if (!old?.isDirectory()) {
      await mkdir(path, (mode & 0o777) | 0o700);
      this.#newFolders.set(path, mtime);
    }
    this.#folders.add(path);
  }

  async add(
    { name, type, mode, mtime, linkname }: tar.Header,
    contents: AsyncIterable<Uint8Array>,
  ) {
    const path = this.#place(name);
    if (type === "directory") {
      await this.#makeFolder(path, mode, mtime);
    } else if (type === "symlink" && linkname && path !== this.#top) {
      this.#links.set(path, linkname);
    } else if (type === "file" && path !== this.#top) {
      await replaceFile(path, contents, mode);
      await utimes(path, mtime, mtime);
    } else {
      throw new GuestFailedError(`the guest's archive has the odd entry ${JSON.stringify(name)}`);
    }
  }

  /** A ".." after a name could climb from wherever that name leads, so it counts too. */
  #climbsOut(link: string, target: string): boolean {
    const parts = target.split(/[\\/]/).filter((part) => part && part !== ".");
    const climbs = parts.filter((part) => part === "..").length;
    const depth = relative(this.#top, link).split(sep).length - 1;
    return isAbsolute(target) || climbs > depth || parts.slice(climbs).includes("..");
  }

  /** A link can also lead out through one that was there before the copy. */
  async #leadsOut(link: string, top: string): Promise<boolean> {
    let end = await followLinks(link).catch(() => undefined);
    while (end !== undefined && !(await lstat(end).catch(() => undefined))) end = dirname(end);
    return end !== undefined && !join(await followLinks(end), sep).startsWith(join(top, sep));
  }

  async finish(): Promise<void> {
    const made = new Set<string>();
    const top = await realpath(this.#top);
    try {
      for (const [link, target] of this.#links) {
        if (this.#climbsOut(link, target)) continue;
        if (await this.#leadsOut(join(dirname(link), target), top)) continue;
        await rm(link, { force: true });
        await symlink(target, link);
        made.add(link);
      }
    } finally {
      // A later link may have changed where an earlier one leads.
      for (const link of made) {
        if (!(await this.#leadsOut(link, top))) continue;
        await rm(link);
        made.delete(link);
      }
    }
    for (const link of this.#links.keys()) {
      if (made.has(link)) continue;
      process.emitWarning(
        `left out a link that could lead out of the copy: ${JSON.stringify(link)}`,
      );
    }
    for (const [folder, mtime] of this.#newFolders) await utimes(folder, mtime, mtime);
  }
}

/** Unpacks a guest's archive of a directory as `top`, and writes nothing outside that. */
export async function unpack(pieces: AsyncIterable<Uint8Array>, top: string): Promise<void> {
  const unpacker = new Unpacker(top);
  const archive = tar.extract();
  const feeding = pipeline(pieces, archive as unknown as Writable).catch((error: unknown) => error);
  try {
    for await (const entry of archive) {
      await unpacker.add(entry.header, entry as AsyncIterable<Uint8Array>);
      entry.resume();
    }
  } catch (error) {
    const cause = await feeding;
    throw cause instanceof DayflyError ? cause : error;
  }
  const failure = await feeding;
  if (failure instanceof Error) throw failure;
  await unpacker.finish();
}
