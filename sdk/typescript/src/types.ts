// The schemas of the OpenAPI file, with their names in camel case.

import type { Client } from "./client.js";

/** What is left out comes from DAYFLY_API_URL and DAYFLY_API_KEY, or from client.json. */
export interface ClientOptions {
  url?: string;
  key?: string;
}

export interface Via {
  client?: Client;
}

export interface Abortable {
  signal?: AbortSignal;
}

export interface Waiting {
  /** How long to wait for a template that is still being built: 900 by default. */
  waitSeconds?: number;
}

export type EgressMode = "public" | "none" | "allow";

export interface EgressOptions {
  egress?: EgressMode;
  allow?: readonly string[];
  /** Adds to the denials that the sandbox has or inherits. */
  deny?: readonly string[];
  removeDeny?: readonly string[];
  /** Removes all earlier denials. */
  clearDeny?: boolean;
  proxy?: string;
  egressRate?: number;
  egressQuota?: number;
}

export interface ForkOptions extends EgressOptions {
  ttlSeconds?: number;
  persistent?: boolean;
  metadata?: Record<string, string>;
}

export interface CreateOptions extends ForkOptions {
  template?: string;
  fromSnapshot?: string;
  /** Boots from that snapshot's disk alone, without its processes. */
  cold?: boolean;
}

/** A string goes to a shell, and an array does not. */
export type Command = string | readonly string[];

/** An abort ends the command, and all that it started. */
export interface ExecOptions extends Abortable {
  timeoutSeconds?: number;
  cwd?: string;
  user?: string;
  env?: Record<string, string>;
  stdin?: string | Uint8Array;
  tty?: boolean;
  detach?: boolean;
}

export interface RunOptions extends ExecOptions, Waiting {
  sandbox?: CreateOptions;
}

export interface WriteOptions extends Abortable {
  /** By default a file that exists keeps its mode, and a new one gets 0o644. */
  mode?: number;
  /**
   * A name or a number, which then owns the file and the folders that are made for it. By default
   * a file that exists keeps its owner, and a new one is root's.
   */
  user?: string;
}

export interface Usage {
  cpuMs?: number;
  memoryBytes?: number;
  sharedMemoryBytes?: number;
  peakMemoryBytes?: number;
  diskBytes?: number;
  sentBytes?: number;
  receivedBytes?: number;
}

export interface PreviewOptions {
  /** Without it the URL lasts as long as the sandbox. */
  ttlSeconds?: number;
}

export interface SandboxInfo {
  id: string;
  template: string;
  status:
    | "running"
    | "paused"
    | "disk_full"
    | "hibernated"
    | "stopped"
    | "ended"
    | "unreachable"
    | "lost";
  cpu: number;
  memoryMb: number;
  diskMb: number;
  createdAt: string;
  metadata: Record<string, string>;
  persistent: boolean;
  ttlSeconds: number | null;
  usage: Usage;
  previewUrl: string | null;
  /** What `Sandbox.previewUrl` needs besides the API key. */
  signedPreviews: { url: string; generations: Record<string, number> } | null;
  /** How often it has been booted from its disk, and so has lost its processes. */
  coldBoots: number;
  endedAt: string | null;
  /** Why it was last hibernated or stopped, or why it ended. */
  cause: string | null;
  /** Only in the record of one that has ended: the console's last lines. */
  console?: string;
  /** Only in a cluster. */
  node?: string;
}

export interface Exit {
  exitCode: number;
  durationMs: number;
  timedOut: boolean;
  /** Of a command that is detached. */
  pid?: number;
}

/** `stdout` and `stderr` have U+FFFD where the exact bytes are not UTF-8. */
export interface Result extends Exit {
  stdout: string;
  stderr: string;
  stdoutBytes: Uint8Array;
  stderrBytes: Uint8Array;
  truncated: boolean;
}

export type ExecEvent =
  | { type: "stdout" | "stderr"; text: string; data: Uint8Array }
  | ({ type: "exit" } & Exit);

export interface Entry {
  name: string;
  isDir: boolean;
  isLink: boolean;
  size: number;
  mode: number;
  /** Seconds since 1970. */
  mtime: number;
}

export interface Egress {
  egress: EgressMode;
  allow: string[];
  deny: string[];
  proxy: string;
  egressRate: number;
  egressQuota: number;
  sentBytes: number;
  receivedBytes: number;
}

export interface EgressEvent {
  timeMs: number;
  kind: "lookup" | "connect" | "close" | "notice";
  protocol: string;
  name: string;
  address: string;
  port: number;
  denied: boolean;
  reason: string;
  sent: number;
  received: number;
}

/** Each URL is a credential, and needs no key. */
export interface Browser {
  readonly cdpUrl: Promise<string>;
  readonly viewUrl: Promise<string>;
}

export interface Snapshot {
  id: string;
  sandboxId: string;
  template: string;
  createdAt: string;
  cpu: number;
  memoryMb: number;
  sizeBytes: number;
}

export interface Template {
  name: string;
  status: "ready" | "unbaked" | "queued" | "building" | "failed";
  progress?: string;
  cpu?: number;
  memoryMb?: number;
  diskMb?: number;
}

export interface Key {
  id: string;
  name: string;
  admin: boolean;
  maxSandboxes: number;
  maxSnapshots: number;
  maxMemoryMb: number;
  maxStorageBytes: number;
  /** Seconds since 1970. */
  created: number;
}
