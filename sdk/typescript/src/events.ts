// Reads server-sent events.

import { errorFromJson, TransportError } from "./errors.js";
import { decode } from "./wire.js";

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
