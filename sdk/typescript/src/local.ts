// Decides where a download goes, and writes its files, by the rules of "dayfly cp".

import { randomUUID } from "node:crypto";
import {
  lstat,
  mkdir,
  open,
  readlink,
  realpath,
  rename,
  rm,
  stat,
  writeFile,
} from "node:fs/promises";
import { dirname, join, posix, resolve, sep } from "node:path";

export function ignoreMissing(error: unknown): undefined {
  if ((error as NodeJS.ErrnoException).code !== "ENOENT") throw error;
  return undefined;
}

/** Returns the name that a copy gets inside a directory. "." means only its contents. */
export function copyName(path: string): string {
  const name = posix.basename(path.replaceAll(sep, "/"));
  return name === "" || name === ".." ? "." : name;
}

/**
 * Follows a chain of local symbolic links, and returns the final path, which need not exist. It
 * throws ELOOP if the links form a loop.
 */
export async function followLinks(path: string): Promise<string> {
  const existing = await realpath(path).catch(ignoreMissing);
  if (existing !== undefined) return existing;
  const target = await readlink(path).catch(ignoreMissing);
  return target === undefined ? path : followLinks(resolve(await realpath(dirname(path)), target));
}

/** Returns where a copy goes, and creates the missing directories above it. */
export async function destination(local: string, name: string): Promise<string> {
  const isFolder = (await stat(local).catch(ignoreMissing))?.isDirectory();
  const isInside = isFolder || local.endsWith("/") || local.endsWith(sep);
  await mkdir(isInside ? local : dirname(local), { recursive: true });
  return isInside ? join(await realpath(local), name) : local;
}

/**
 * Writes a file that takes the place of `target` once it is whole. It keeps the owner of a file
 * that it replaces, if this process is allowed to. Without `mode`, it keeps that file's mode too.
 */
export async function replaceFile(
  target: string,
  pieces: AsyncIterable<Uint8Array>,
  mode?: number,
): Promise<void> {
  const unfinished = join(dirname(target), `.dayfly-${randomUUID()}`);
  const file = await open(unfinished, "wx", (mode ?? 0o666) & 0o777);
  try {
    const old = await lstat(target).catch(ignoreMissing);
    if (old?.isFile()) await file.chown(old.uid, old.gid).catch(() => undefined);
    if (old?.isFile() && mode === undefined) await file.chmod(old.mode & 0o777);
    await writeFile(file, pieces);
    await file.close();
    await rename(unfinished, target);
  } finally {
    await file.close();
    await rm(unfinished, { force: true });
  }
}
