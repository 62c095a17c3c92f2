// Finds the service's URL and the API key.

import { readFileSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";

import { ConfigError } from "./errors.js";
import type { ClientOptions } from "./types.js";

export interface Service {
  url: string;
  key?: string;
}

const DEFAULT_URL = "http://127.0.0.1:7878";

function trimmed(url = ""): string {
  return url.replace(/\/+$/, "");
}

function stored(): Service {
  const folder = process.env.XDG_CONFIG_HOME || join(homedir(), ".config");
  const path = join(folder, "dayfly", "client.json");
  const hint = "set DAYFLY_API_URL and DAYFLY_API_KEY";
  try {
    // TextDecoder drops a byte order mark, which JSON.parse would reject.
    const text = new TextDecoder().decode(readFileSync(path));
    const { version, url, key } = JSON.parse(text) as Record<string, unknown>;
    if (version === 1 && typeof url === "string" && typeof key === "string") {
      return { url: trimmed(url), key };
    }
  } catch (error) {
    const { code } = error as { code?: string };
    if (code === "ENOENT" || code === "ENOTDIR") return { url: DEFAULT_URL };
    // The JSON parser's error message is left out, because it could quote the key.
    throw new ConfigError(`cannot read ${path}: ${code ?? "it is not JSON"}`, { hint });
  }
  throw new ConfigError(`cannot read ${path} as version 1, with a url and a key`, { hint });
}

function isHttp(url: string): boolean {
  try {
    return ["http:", "https:"].includes(new URL(url).protocol);
  } catch {
    return false;
  }
}

export function findService(options: ClientOptions): Service {
  let url = trimmed(options.url || process.env.DAYFLY_API_URL);
  let key = (options.key || process.env.DAYFLY_API_KEY)?.trim();
  if (!url || !key) {
    const local = stored();
    url ||= local.url;
    // The stored key is sent only to the stored URL, so that no other server learns it.
    if (url === local.url) key ||= local.key;
  }
  if (!isHttp(url)) throw new ConfigError(`"${url}" is not an http:// or https:// URL`);
  // The key is checked here because fetch would quote an invalid one in its error message.
  if (key && /[^!-~]/.test(key)) {
    throw new ConfigError("the API key has a character that no key has");
  }
  return { url, key };
}
