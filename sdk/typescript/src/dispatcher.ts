// Chooses how a request reaches the service, and turns off undici's timeouts for it.

import { Agent, Dispatcher, getGlobalDispatcher } from "undici";

const LOOPBACK = /^(127(\.\d+){3}|\[::1\]|(.+\.)?localhost)$/;

const direct = new Agent();

/**
 * By default, undici gives up on a server that is silent for five minutes, and a command may be
 * silent for longer. The timeouts are turned off for each request, and not in an Agent, because
 * the global dispatcher belongs to the application.
 */
class WithoutTimeouts extends Dispatcher {
  readonly #inner: Dispatcher;

  constructor(inner: Dispatcher) {
    super();
    this.#inner = inner;
  }

  override dispatch(options: Dispatcher.DispatchOptions, handler: Dispatcher.DispatchHandlers) {
    return this.#inner.dispatch({ ...options, headersTimeout: 0, bodyTimeout: 0 }, handler);
  }
}

/**
 * A service on another host is reached through the global dispatcher, which holds any proxy that
 * the application or NODE_USE_ENV_PROXY has set. A service on loopback is reached directly.
 */
export function dispatcherFor(url: string): Dispatcher {
  return new WithoutTimeouts(LOOPBACK.test(new URL(url).hostname) ? direct : getGlobalDispatcher());
}
