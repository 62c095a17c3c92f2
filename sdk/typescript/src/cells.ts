// Converts the API's answers about code cells.

import { readEvents, toOutput } from "./events.js";
import type { CellEnd, CellEvent, CellResult, Execution } from "./types.js";

type ResultJson = Pick<CellResult, "isValue" | "data">;
export type ExecutionJson = Omit<Execution, "results" | "text"> & { results: ResultJson[] };

function toCellResult({ isValue, data }: ResultJson): CellResult {
  const { "text/plain": text, "text/html": html, "image/png": png } = data;
  return {
    isValue,
    data,
    text,
    html,
    png: png === undefined ? undefined : Buffer.from(png, "base64"),
    get json(): unknown {
      return data["application/json"] && (JSON.parse(data["application/json"]) as unknown);
    },
  };
}

export function toExecution(execution: ExecutionJson): Execution {
  const results = execution.results.map(toCellResult);
  return { ...execution, results, text: results.find((result) => result.isValue)?.text };
}

export async function* readCellEvents(
  pieces: AsyncIterable<Uint8Array>,
): AsyncGenerator<CellEvent> {
  for await (const { name, body } of readEvents(pieces)) {
    if (name === "stdout" || name === "stderr") yield toOutput(name, body);
    if (name === "item") yield { type: "result", result: toCellResult(body as ResultJson) };
    if (name === "exit") yield { type: "end", ...(body as CellEnd) };
  }
}
