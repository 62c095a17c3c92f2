// Performs requests, and turns each failure into a DayflyError.

import { setTimeout as sleep } from "node:timers/promises";

import { fetch, type Response } from "undici";

import { findService, type Service } from "./config.js";
import { dispatcherFor } from "./dispatcher.js";
import { DayflyError, errorFromJson, TemplateNotReadyError, TransportError } from "./errors.js";
import type { Abortable, ClientOptions, Waiting } from "./types.js";
import { decode, encode } from "./wire.js";

const TEMPLATE_WAIT_SECONDS = 900;
const RETRY_SECONDS = 1;

export interface Request extends Abortable {
  json?: object;
  content?: string | Uint8Array | AsyncIterable<Uint8Array>;
}

async function refusal(response: Response): Promise<DayflyError> {
  const body: unknown = await response.json().catch(() => null);
  const error = errorFromJson(body, `the server answered with status ${response.status}`);
  error.status = response.status;
  error.retryAfter = Number(response.headers.get("Retry-After")) || undefined;
  return error;
}

/**
 * Returns the body, unless it reports an error that came late. To keep a long call alive, the
 * service sends a success status and then spaces before it knows the outcome. So a body that starts
 * with a space may hold an error.
 */
function unlessFailed(body: Buffer): Buffer {
  const answer = body[0] === " ".charCodeAt(0) ? decode(body.toString()) : undefined;
  if (!(answer instanceof Object && "error" in answer)) return body;
  const error = errorFromJson(answer, "the call failed");
  error.status = (answer as { httpStatus?: number }).httpStatus;
  throw error;
}

export class Transport {
  readonly #service: Service;

  constructor(options: ClientOptions = {}) {
    this.#service = findService(options);
  }

  get key(): string | undefined {
    return this.#service.key;
  }

  #fetch(method: string, path: string, { json, content, signal }: Request): Promise<Response> {
    const { url, key } = this.#service;
    const headers: Record<string, string> = { "Dayfly-Late-Errors": "1" };
    if (key) headers.Authorization = `Bearer ${key}`;
    if (json) headers["Content-Type"] = "application/json";
    if (content !== undefined) headers["Content-Type"] = "application/octet-stream";
    return fetch(url + path, {
      method,
      headers,
      body: json ? encode(json) : content,
      signal,
      duplex: "half",
      // Unless `redirect` and `window` have these values, fetch keeps a copy of all it uploads.
      redirect: "error",
      window: null,
      dispatcher: dispatcherFor(url),
    });
  }

  /** Yields the response body as it arrives. Leaving the loop early closes the connection. */
  async *stream(method: string, path: string, request: Request = {}): AsyncGenerator<Uint8Array> {
    try {
      const response = await this.#fetch(method, path, request);
      if (!response.ok) throw await refusal(response);
      if (response.headers.get("Content-Type")?.startsWith("application/json")) {
        yield unlessFailed(Buffer.from(await response.arrayBuffer()));
      } else if (response.body) {
        yield* response.body as AsyncIterable<Uint8Array>;
      }
    } catch (error) {
      request.signal?.throwIfAborted();
      if (error instanceof DayflyError) throw error;
      if ((error as Error).cause instanceof DayflyError) throw (error as Error).cause;
      const { message, code } = ((error as Error).cause ?? error) as NodeJS.ErrnoException;
      throw new TransportError(`a request to ${this.#service.url} failed: ${message || code}`, {
        hint: code === "ECONNREFUSED" ? 'start "dayfly serve", or set DAYFLY_API_URL' : undefined,
        cause: error,
      });
    }
  }

  async bytes(method: string, path: string, request?: Request): Promise<Buffer> {
    const pieces = [];
    for await (const piece of this.stream(method, path, request)) pieces.push(piece);
    return Buffer.concat(pieces);
  }

  async text(method: string, path: string, request?: Request): Promise<string> {
    return (await this.bytes(method, path, request)).toString();
  }

  async json<T>(method: string, path: string, request?: Request): Promise<T> {
    return decode(await this.text(method, path, request)) as T;
  }

  /** Sends a POST, and retries it for up to `waitSeconds` while its template is not ready. */
  async whenReady<T>(path: string, request: Request & Waiting): Promise<T> {
    const deadline = performance.now() + 1000 * (request.waitSeconds ?? TEMPLATE_WAIT_SECONDS);
    for (;;) {
      try {
        return await this.json<T>("POST", path, request);
      } catch (error) {
        const left = deadline - performance.now();
        if (!(error instanceof TemplateNotReadyError) || left <= 0) throw error;
        const delay = Math.min(left, 1000 * (error.retryAfter ?? RETRY_SECONDS));
        await sleep(delay, undefined, { signal: request.signal });
      }
    }
  }
}
