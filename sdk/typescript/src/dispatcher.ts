// Node's fetch gives up on a server that is silent for five minutes, which a command may well be,
// and with NODE_USE_ENV_PROXY it sends even loopback requests to a proxy. Only a dispatcher changes
// either. Node exports none, but shares its own with the undici package under a global symbol.

interface Dispatcher {
  dispatch(options: object, handler: object): boolean;
}

let direct: Dispatcher | undefined;

function shared(version: number): Dispatcher | undefined {
  const symbol = Symbol.for(`undici.globalDispatcher.${version}`);
  return (globalThis as Record<symbol, Dispatcher | undefined>)[symbol];
}

function withoutProxy(dispatcher: Dispatcher): Dispatcher {
  if (dispatcher.constructor.name !== "EnvHttpProxyAgent") return dispatcher;
  const Agent = dispatcher.constructor as new (options: object) => Dispatcher;
  return (direct ??= new Agent({ noProxy: "*" }));
}

export function dispatcherFor(url: string): Dispatcher {
  const loopback = /^(127(\.\d+){3}|\[::1\]|(.+\.)?localhost)$/.test(new URL(url).hostname);
  return {
    dispatch(options, handler) {
      // Version 2 goes with a newer kind of handler. By now, fetch has set its own.
      const found = ("onRequestStart" in handler && shared(2)) || shared(1)!;
      const patient = { ...options, headersTimeout: 0, bodyTimeout: 0 };
      return (loopback ? withoutProxy(found) : found).dispatch(patient, handler);
    },
  };
}
