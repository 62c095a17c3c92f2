// Defines one error class for each error code of the API.

export class DayflyError extends Error {
  code = "unknown";
  hint?: string;
  /** The HTTP status. It is set only if the error came as an HTTP response. */
  status?: number;
  /** How many seconds the service asks you to wait before you try again. */
  retryAfter?: number;

  constructor(message: string, { hint, ...options }: { hint?: string; cause?: unknown } = {}) {
    super(hint ? `${message}\nhint: ${hint}` : message, options);
    this.name = new.target.name;
    this.hint = hint;
  }
}

/** The URL, the key or client.json cannot be used. */
export class ConfigError extends DayflyError {
  override code = "bad_config";
}

/** The service is unreachable, or its response was cut off. The call may have taken effect. */
export class TransportError extends DayflyError {
  override code = "transport_failed";
}

export class InvalidRequestError extends DayflyError {
  override code = "invalid_request";
}

export class UnauthorizedError extends DayflyError {
  override code = "unauthorized";
}

export class ForbiddenError extends DayflyError {
  override code = "forbidden";
}

export class NotFoundError extends DayflyError {
  override code = "not_found";
}

export class MethodNotAllowedError extends DayflyError {
  override code = "method_not_allowed";
}

export class TooSlowError extends DayflyError {
  override code = "too_slow";
}

export class ConflictError extends DayflyError {
  override code = "conflict";
  /** For a merge, the paths that both sandboxes have changed differently. */
  conflicts: string[] = [];
}

export class TooLargeError extends DayflyError {
  override code = "too_large";
}

export class QuotaExceededError extends DayflyError {
  override code = "quota_exceeded";
}

export class InternalError extends DayflyError {
  override code = "internal";
}

export class UnsupportedError extends DayflyError {
  override code = "unsupported";
}

export class GuestFailedError extends DayflyError {
  override code = "guest_failed";
}

export class HostFullError extends DayflyError {
  override code = "host_full";
}

export class TemplateNotReadyError extends DayflyError {
  override code = "template_not_ready";
}

export class LostError extends DayflyError {
  override code = "lost";
}

export class StoreFailedError extends DayflyError {
  override code = "store_failed";
}

export class NodeUnreachableError extends DayflyError {
  override code = "node_unreachable";
}

const KINDS = [
  InvalidRequestError,
  UnauthorizedError,
  ForbiddenError,
  NotFoundError,
  MethodNotAllowedError,
  TooSlowError,
  ConflictError,
  TooLargeError,
  QuotaExceededError,
  InternalError,
  UnsupportedError,
  GuestFailedError,
  HostFullError,
  TemplateNotReadyError,
  LostError,
  StoreFailedError,
  NodeUnreachableError,
];

const BY_CODE = new Map(KINDS.map((Kind) => [new Kind("").code, Kind]));

/** @internal */
export function errorFromJson(body: unknown, otherwise: string): DayflyError {
  type Body = { error?: unknown; code?: unknown; hint?: string; conflicts?: string[] };
  const { error, code, hint, conflicts } = (body ?? {}) as Body;
  if (typeof error !== "string" || typeof code !== "string") return new DayflyError(otherwise);
  const Kind = BY_CODE.get(code) ?? DayflyError;
  return Object.assign(new Kind(error, { hint }), { code }, conflicts && { conflicts });
}
