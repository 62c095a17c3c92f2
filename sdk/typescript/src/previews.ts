// Signs a preview URL in the same way as the service, so the SDK can make one without a request.

import { createHash, createHmac } from "node:crypto";

import { InvalidRequestError, UnauthorizedError, UnsupportedError } from "./errors.js";
import type { PreviewOptions, SandboxInfo } from "./types.js";

const TTL_SECONDS_MAX = 31536000;

function sha256(text: string): Buffer {
  return createHash("sha256").update(text).digest();
}

export function signPreview(
  { id, signedPreviews }: SandboxInfo,
  key: string | undefined,
  port: number,
  { ttlSeconds }: PreviewOptions,
): string {
  if (!signedPreviews) {
    throw new UnsupportedError("this service has previews turned off, or the sandbox has ended");
  }
  if (!key) throw new UnauthorizedError("the API key is missing");
  if (!/^[1-9]\d*$/.test(String(port)) || port > 65535) {
    throw new InvalidRequestError(`a port is a whole number from 1 to 65535, not ${port}`);
  }
  if (ttlSeconds !== undefined && !(ttlSeconds >= 1 && ttlSeconds <= TTL_SECONDS_MAX)) {
    throw new InvalidRequestError(`ttlSeconds must be from 1 to ${TTL_SECONDS_MAX}`);
  }

  const { url, generations } = signedPreviews;
  const generation = generations[port] ?? generations["*"] ?? 0;
  const expires = ttlSeconds === undefined ? 0 : Math.ceil(Date.now() / 1000 + ttlSeconds);
  const grant = `preview ${id} ${port} ${expires} ${generation}`;
  const token =
    sha256(id).toString("hex").slice(0, 16) +
    expires.toString(16).padStart(8, "0") +
    createHmac("sha256", sha256(key)).update(grant).digest("hex").slice(0, 32);
  return url.replace("{port}", String(port)).replace("{token}", token);
}
