// Converts this package's values to the API's JSON, and back.

import { InvalidRequestError, TransportError } from "./errors.js";
import type { Command, ExecOptions, Result } from "./types.js";

// The user or the guest chooses the keys inside these fields, so their case is never converted.
const VERBATIM = ["metadata", "env", "buildArgs", "data"];

function renamed(value: unknown, rename: (name: string) => string): unknown {
  if (Array.isArray(value)) return value.map((item) => renamed(item, rename));
  if (typeof value !== "object" || value === null) return value;
  return Object.fromEntries(
    Object.entries(value).map(([name, inner]) => [
      rename(name),
      VERBATIM.includes(name) ? inner : renamed(inner, rename),
    ]),
  );
}

export function encode(value: object): string {
  const snake = (name: string) => name.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`);
  return JSON.stringify(renamed(value, snake));
}

/** Makes a query string. A value that is not text is sent as JSON. */
export function query(values: object): string {
  const entries = Object.entries(JSON.parse(encode(values)) as Record<string, unknown>);
  const text = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value));
  return entries.map(([name, value]) => `${name}=${encodeURIComponent(text(value))}`).join("&");
}

export function decode(text: string): unknown {
  const camel = (name: string) => name.replace(/_[a-z]/g, (pair) => pair.slice(1).toUpperCase());
  try {
    return renamed(JSON.parse(text), camel);
  } catch (cause) {
    throw new TransportError("the service's answer is not JSON", { cause });
  }
}

export function segment(name: string): string {
  // In a URL's path, these names would lead to another route, however they were escaped.
  if (["", ".", ".."].includes(name)) throw new InvalidRequestError(`"${name}" is not a name`);
  return encodeURIComponent(name);
}

export function commandJson(command: Command, { stdin, ...options }: ExecOptions): object {
  return {
    ...options,
    [typeof command === "string" ? "cmd" : "argv"]: command,
    stdinBase64: stdin === undefined ? undefined : Buffer.from(stdin).toString("base64"),
    signal: undefined,
  };
}

export function exactBytes(text: string, base64?: string): Uint8Array {
  return base64 === undefined ? Buffer.from(text) : Buffer.from(base64, "base64");
}

export type ResultJson = Omit<Result, "stdoutBytes" | "stderrBytes"> & {
  stdoutBase64?: string;
  stderrBase64?: string;
};

export function toResult({ stdoutBase64, stderrBase64, ...result }: ResultJson): Result {
  return {
    ...result,
    stdoutBytes: exactBytes(result.stdout, stdoutBase64),
    stderrBytes: exactBytes(result.stderr, stderrBase64),
  };
}
