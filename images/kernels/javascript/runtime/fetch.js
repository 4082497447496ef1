// Node 20's fetch() ignores the proxy's variables, and the proxy is a sandbox's only way out.
"use strict";

const { URL, process } = globalThis;

/**
 * @param {string} proxy
 * @returns {{dispatch(request: any, handler: unknown): boolean}}
 */
function dispatcherFor(proxy) {
  const { Agent, ProxyAgent } = require("undici");
  const [direct, tunnelled] = [new Agent(), new ProxyAgent(proxy)];
  return {
    dispatch(request, handler) {
      const { protocol, host, hostname, origin } = new URL(request.origin);
      const exceptions = (process.env.no_proxy ?? "").split(",");
      if (exceptions.includes(hostname.replace(/^\[|\]$/g, ""))) return direct.dispatch(request, handler);
      if (protocol === "https:") return tunnelled.dispatch(request, handler);
      // ProxyAgent would tunnel plain HTTP too, which the proxy refuses.
      const headers = { ...request.headers, host };
      return direct.dispatch({ ...request, origin: proxy, path: origin + request.path, headers }, handler);
    },
  };
}

function followProxy() {
  const plainFetch = globalThis.fetch;
  /** @type {Record<string, object>} */
  const dispatchers = {};

  globalThis.fetch = function fetch(/** @type {unknown} */ resource, /** @type {object | undefined} */ options) {
    const proxy = process.env.https_proxy; // which follows the policy from cell to cell
    if (!proxy) return plainFetch(resource, options);
    return plainFetch(resource, { dispatcher: (dispatchers[proxy] ??= dispatcherFor(proxy)), ...options });
  };
}

module.exports = { followProxy };
