// The schemas of the OpenAPI file, with their names in camel case.

import type { Client } from "./client.js";

/**
 * The service's URL and the API key. If you omit either, it comes from DAYFLY_API_URL or
 * DAYFLY_API_KEY, or else from client.json.
 */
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
  /** How many seconds to wait for a template that is still being built. The default is 900. */
  waitSeconds?: number;
}

export type EgressMode = "public" | "none" | "allow";

export interface SecretOptions {
  value: string;
  /** Each is a name or `*.name`, with an optional `:port`. */
  hosts: readonly string[];
  methods?: readonly string[];
  /** The prefixes of the paths that get it. */
  paths?: readonly string[];
  /** The default is `Authorization: Bearer {}`. */
  header?: string;
  /** Instead of a header, the user whose password the value is. */
  basic?: string;
  /** The name of a variable that gives the guest a placeholder. */
  env?: string;
  plainHttp?: boolean;
}

/** A stored secret, without its value. */
export interface Secret {
  name: string;
  hosts: string[];
  methods: string[];
  paths: string[];
  header: string | null;
  basic: string | null;
  env: string | null;
  plainHttp: boolean;
}

export interface EgressOptions {
  egress?: EgressMode;
  allow?: readonly string[];
  /** Adds deny rules to those that the sandbox already has or inherits. */
  deny?: readonly string[];
  removeDeny?: readonly string[];
  /** Removes all earlier deny rules. */
  clearDeny?: boolean;
  proxy?: string;
  egressRate?: number;
  egressQuota?: number;
  /** The names of stored secrets, to add to those that the sandbox already has or inherits. */
  secrets?: readonly string[];
  /** Secrets for this sandbox and its copies alone. */
  ownSecrets?: readonly (SecretOptions & { name: string })[];
  removeSecrets?: readonly string[];
}

export interface ForkOptions extends EgressOptions {
  ttlSeconds?: number;
  persistent?: boolean;
  metadata?: Record<string, string>;
}

export interface Size {
  cpu?: number;
  memoryMb?: number;
  diskMb?: number;
}

export interface CreateOptions extends ForkOptions, Size {
  template?: string;
  fromSnapshot?: string;
  /** Boots from the disk of `fromSnapshot`, and does not restore the snapshot's processes. */
  cold?: boolean;
  /** The default variables, user and directory of the sandbox's commands and files. */
  env?: Record<string, string>;
  user?: string;
  cwd?: string;
}

export interface BuildOptions extends Size, Abortable {
  /** The directory that has the Dockerfile and its files, or a tar archive of it. */
  context?: string | Uint8Array;
  /** An image to pull instead. */
  image?: string;
  /** A path inside the context. The default is "Dockerfile". */
  dockerfile?: string;
  target?: string;
  buildArgs?: Record<string, string>;
  start?: string;
  ready?: string;
  /** Uses no cached step. */
  refresh?: boolean;
}

/** A string is run by a shell. An array is run directly, as a program and its arguments. */
export type Command = string | readonly string[];

export interface StartOptions {
  timeoutSeconds?: number;
  cwd?: string;
  user?: string;
  env?: Record<string, string>;
  tty?: boolean;
  rows?: number;
  columns?: number;
}

/** Options for a command. Aborting `signal` ends the command and every process that it started. */
export interface ExecOptions extends StartOptions, Abortable {
  stdin?: string | Uint8Array;
  detach?: boolean;
}

export type ShellOptions = Omit<ExecOptions, "user" | "detach">;

/** Options for a code cell. Aborting `signal` interrupts the code. */
export interface CellOptions extends Abortable {
  context?: string;
  timeoutSeconds?: number;
}

export interface ListOptions extends Via {
  /** Lists only the sandboxes that have all of these. */
  metadata?: Record<string, string>;
  limit?: number;
  /** The `next` of an earlier page. */
  after?: string;
  /** Lists the sandboxes of every key. It needs an admin key. */
  all?: boolean;
}

/** A list of sandboxes. If it has `next`, pass that as `after` to get those that follow. */
export type Page<T> = T[] & { next?: string };

export interface RunOptions extends ExecOptions, Waiting {
  sandbox?: CreateOptions;
}

export interface WriteOptions extends Abortable {
  /** The file's mode. By default an existing file keeps its mode, and a new one gets 0o644. */
  mode?: number;
  /**
   * The name or numeric id of the user who will own the file and any directories that are created
   * for it. By default an existing file keeps its owner, and a new one belongs to the sandbox's
   * user.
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
  /** How many seconds the URL stays valid. By default it lasts as long as the sandbox. */
  ttlSeconds?: number;
}

export interface SandboxInfo {
  id: string;
  /** The id of the API key that owns the sandbox. */
  key: string;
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
  /** The values that `Sandbox.previewUrl` needs, besides the API key, to sign a URL. */
  signedPreviews: { url: string; generations: Record<string, number> } | null;
  /** How many times the sandbox has been booted from its disk, and so has lost its processes. */
  coldBoots: number;
  endedAt: string | null;
  /** Why the sandbox was last hibernated or stopped, or why it ended. */
  cause: string | null;
  /** The console's last lines. Only the record of a sandbox that has ended has them. */
  console?: string;
  /** The sandbox that this one is a fork of. */
  parentId: string | null;
  /** An id that all children of that one fork share. */
  treeId: string | null;
  /** The snapshot that this sandbox was created from. */
  snapshotId: string | null;
  /** The node that holds the sandbox. It is set only in a cluster. */
  node?: string;
}

export interface Exit {
  exitCode: number;
  durationMs: number;
  timedOut: boolean;
  /** True if the guest's kernel killed the command for lack of memory. */
  outOfMemory: boolean;
  /** The command's process id. It is set only if the command is detached. */
  pid?: number;
}

/**
 * The exit status and output of a command. In `stdout` and `stderr`, bytes that are not valid UTF-8
 * are replaced with U+FFFD.
 */
export interface Result extends Exit {
  stdout: string;
  stderr: string;
  stdoutBytes: Uint8Array;
  stderrBytes: Uint8Array;
  truncated: boolean;
}

export interface Output {
  type: "stdout" | "stderr";
  text: string;
  data: Uint8Array;
}

export type ExecEvent = Output | ({ type: "exit" } & Exit);

export interface ProcessInfo {
  pid: number;
  command: string;
  running: boolean;
  tty: boolean;
  /** It is null while the process is running. */
  exitCode: number | null;
  timedOut: boolean;
  outOfMemory: boolean;
  startedAt: string;
  durationMs: number;
  cpuMs: number;
  outputStart: number;
  outputEnd: number;
}

export interface ProcessOutput {
  stream: "stdout" | "stderr";
  text: string;
  data: Uint8Array;
  /** The offset after this piece, from which a later read can resume. */
  offset: number;
  /** How many bytes just before this piece the guest no longer had. */
  dropped: number;
}

export interface Listener {
  port: number;
  address: string;
}

/** The value of a cell's last expression, or something that the cell has displayed. */
export interface CellResult {
  isValue: boolean;
  /** The result in each of its MIME types. A picture is in base64. */
  data: Record<string, string>;
  text?: string;
  html?: string;
  png?: Uint8Array;
  readonly json?: unknown;
}

export interface CellEnd {
  exception: { name: string; value: string; traceback: string } | null;
  timedOut: boolean;
  /** True if the kernel died or had to be killed, so that the context has lost its variables. */
  restarted: boolean;
  executionCount: number;
  durationMs: number;
}

export interface Execution extends CellEnd {
  stdout: string;
  stderr: string;
  results: CellResult[];
  /** The value of the cell's last expression, as text. */
  text?: string;
  truncated: boolean;
}

export type CellEvent =
  | Output
  | { type: "result"; result: CellResult }
  | ({ type: "end" } & CellEnd);

export interface Change {
  kind: "started" | "created" | "modified" | "removed" | "overflow";
  /** The path from the watched directory, which is "." itself. */
  path: string;
  isDir: boolean;
}

export interface Entry {
  /** Every name works in a path, even if its bytes are not UTF-8. */
  name: string;
  type:
    | "file"
    | "directory"
    | "symlink"
    | "fifo"
    | "socket"
    | "character_device"
    | "block_device"
    | "unknown";
  owner?: string;
  uid?: number;
  gid?: number;
  linkTarget?: string;
  isDir: boolean;
  isLink: boolean;
  size: number;
  mode: number;
  /** When the file was last modified, in seconds since 1970. */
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
  secrets: string[];
}

export interface EgressEvent {
  timeMs: number;
  kind: "lookup" | "connect" | "close" | "request" | "notice";
  protocol: string;
  name: string;
  address: string;
  port: number;
  denied: boolean;
  reason: string;
  sent: number;
  received: number;
  secret: string;
  method: string;
  path: string;
}

/** The URLs of a sandbox's browser. Each works without an API key, so keep it secret. */
export interface Browser {
  readonly cdpUrl: Promise<string>;
  readonly viewUrl: Promise<string>;
  readonly watchUrl: Promise<string>;
}

export interface Checkpoint {
  kind: "checkpoint";
  id: string;
  createdAt: string;
}

/** The state to count changes from, if not the sandbox's start. A string is a snapshot's id. */
export interface Since {
  since?: Checkpoint | Snapshot | string;
}

export interface FileVersion {
  type: Entry["type"];
  mode: number;
  size: number;
  uid: number;
  gid: number;
  linkTarget?: string;
}

/** A file that a sandbox has changed. `path` is absolute. */
export interface Difference {
  status: "added" | "modified" | "deleted";
  path: string;
  before: FileVersion | null;
  after: FileVersion | null;
}

export interface Promotion {
  winner: string;
  treeId: string;
  deleted: string[];
  /** Why each sibling that is left could not be killed. */
  failures: Record<string, string>;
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
  /** True if the key has built it for itself. */
  own?: boolean;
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
  /** When the key was created, in seconds since 1970. */
  created: number;
}
