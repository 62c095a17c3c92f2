// Reads server-sent events.

import { errorFromJson, TransportError } from "./errors.js";
import type { ExecEvent, Exit, Output } from "./types.js";
import { decode, exactBytes } from "./wire.js";

async function* lines(pieces: AsyncIterable<Uint8Array>): AsyncGenerator<string> {
  const decoder = new TextDecoder();
  let rest = "";
  for await (const piece of pieces) {
    const found = (rest + decoder.decode(piece, { stream: true })).split(/\r?\n/);
    rest = found.pop() ?? "";
    yield* found;
  }
}

/** Yields the name and body of each event. For an "error" event, it throws that error. */
export async function* readEvents(
  pieces: AsyncIterable<Uint8Array>,
  { needsExit = true } = {},
): AsyncGenerator<{ name: string; body: unknown }> {
  let name = "";
  let data = "";
  for await (const line of lines(pieces)) {
    if (line.startsWith("event:")) {
      name = line.slice("event:".length).trim();
    } else if (line.startsWith("data:")) {
      data += `${line.slice("data:".length)}\n`;
    } else if (line === "" && data) {
      const body = decode(data);
      if (name === "error") throw errorFromJson(body, "the stream failed");
      if (name === "exit") needsExit = false;
      yield { name, body };
      name = data = "";
    }
  }
  if (needsExit) throw new TransportError("the stream ended before its exit event");
}

export function toOutput(type: Output["type"], body: unknown): Output {
  const { chunk, base64 } = body as { chunk: string; base64?: string };
  return { type, text: chunk, data: exactBytes(chunk, base64) };
}

export async function* readExecEvents(
  pieces: AsyncIterable<Uint8Array>,
): AsyncGenerator<ExecEvent> {
  for await (const { name, body } of readEvents(pieces)) {
    if (name === "stdout" || name === "stderr") yield toOutput(name, body);
    if (name === "exit") yield { type: name, ...(body as Exit) };
  }
}

/** Yields the body of each "item" event, from a stream that has no "exit" event. */
export async function* readItems<T>(pieces: AsyncIterable<Uint8Array>): AsyncGenerator<T> {
  for await (const { name, body } of readEvents(pieces, { needsExit: false })) {
    if (name === "item") yield body as T;
  }
}
