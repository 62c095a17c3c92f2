// Packs a directory as the context of a Dockerfile's build.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { text } from "node:stream/consumers";

import { InvalidRequestError } from "./errors.js";

/** Yields a tar archive of the directory. It throws, and so ends the upload, if tar fails. */
export async function* pack(folder: string): AsyncGenerator<Uint8Array> {
  // Without this variable, the tar of macOS adds a file for each file's attributes.
  const env = { ...process.env, COPYFILE_DISABLE: "1" };
  const words = ["-cf", "-", "-C", folder, "."];
  const tar = spawn("tar", words, { env, stdio: ["ignore", "pipe", "pipe"] });
  const ended = Promise.all([text(tar.stderr), once(tar, "close")]).then(
    ([complaint, [status]]) => (status === 0 ? undefined : complaint.trim()),
    (error: unknown) => String(error),
  );
  try {
    yield* tar.stdout as AsyncIterable<Uint8Array>;
    const failure = await ended;
    if (failure !== undefined) throw new InvalidRequestError(`cannot pack "${folder}": ${failure}`);
  } finally {
    tar.kill();
  }
}
