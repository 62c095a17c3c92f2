/// <reference lib="esnext.disposable" preserve="true" />

export { Client } from "./client.js";
export * from "./errors.js";
export type { Filesystem } from "./filesystem.js";
export type { Process, Shell } from "./processes.js";
export { Sandbox } from "./sandbox.js";
export type * from "./types.js";
