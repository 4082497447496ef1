"use strict";

const { randomUUID } = require("node:crypto");
const { setTimeout: sleep } = require("node:timers/promises");

const ATTEMPTS = 4;
const MAX_WAIT_MS = 10_000;

/**
 * @typedef {object} Execution
 * @property {string} status
 * @property {string} stdout
 * @property {string} stderr
 * @property {{name: string, value: string, traceback: string} | null} error
 * @property {Record<string, any>[]} results
 * @property {string[]} files
 * @property {{path: string, base64: string | null}[]} [file_contents]
 * @property {boolean} [files_truncated]
 * @property {boolean} state_kept
 * @property {"kept" | "rolled_back" | "lost"} [variables] an older daemon has only `state_kept`
 * @property {string[]} [lost_variables]
 * @property {string[]} [notices]
 * @property {number} duration_ms
 * @property {number} peak_memory_mb
 */

/** The daemon's own answer that it will not do something. */
class Refusal extends Error {
  /**
   * @param {{code?: string, message: string}} body
   * @param {number} [retryMs] how long to wait, if trying again may help
   */
  constructor(body, retryMs) {
    super(body.message);
    this.code = body.code;
    this.retryMs = retryMs;
  }
}

/** The native API. Requests carry an idempotency key, so a retry never runs code twice. */
class Client {
  /** @param {{url: string, key: string}} credentials */
  constructor(credentials) {
    this.url = credentials.url;
    this.key = credentials.key;
  }

  /**
   * @param {string} method
   * @param {string} path
   * @param {object} [body]
   * @returns {Promise<any>}
   */
  json(method, path, body) {
    return this.request(method, path, { body }, async (response) =>
      response.status === 204 ? null : response.json(),
    );
  }

  /** @param {string} path */
  bytes(path) {
    return this.request("GET", path, {}, (response) => response.arrayBuffer());
  }

  /**
   * Asks for events, whose keep-alives stop proxies and fetch itself from giving up on a long run.
   * @param {string} path
   * @param {object} body
   * @param {AbortSignal} [signal]
   * @param {(id: string) => void} [onStarted] gets the execution's id, once for each attempt
   */
  execute(path, body, signal, onStarted = () => {}) {
    const options = { body, signal, accept: "text/event-stream" };
    return this.request("POST", path, options, (response) => readExecution(response, onStarted));
  }

  /**
   * @template T
   * @param {string} method
   * @param {string} path
   * @param {{body?: object, signal?: AbortSignal, accept?: string}} options
   * @param {(response: Response) => Promise<T>} read
   * @returns {Promise<T>}
   */
  async request(method, path, { body, signal, accept = "application/json" }, read) {
    const headers = {
      Accept: accept,
      Authorization: `Bearer ${this.key}`,
      ...(body && { "Content-Type": "application/json", "Idempotency-Key": randomUUID() }),
    };
    const text = body && JSON.stringify(body);
    for (let attempt = 1; ; attempt++) {
      try {
        const response = await fetch(`${this.url}/api/v1/${path}`, {
          method,
          headers,
          body: text,
          signal,
          redirect: "manual",
        });
        if (!response.ok) throw await this.refusal(response);
        return await read(response);
      } catch (error) {
        if (signal?.aborted) throw error;
        const wait = error instanceof Refusal ? error.retryMs : 100 * attempt ** 2;
        if (wait === undefined || wait > MAX_WAIT_MS || attempt === ATTEMPTS) {
          throw error instanceof Refusal ? error : this.outage(error);
        }
        await sleep(wait, null, { signal });
      }
    }
  }

  /** @param {Response} response */
  async refusal(response) {
    const body = await response.json().catch(() => null);
    const isBusy = response.status === 429 || response.status === 503;
    const stranger = `${this.url} gave HTTP status ${response.status}, not as Paddock does; check PADDOCK_URL.`;
    return new Refusal(
      typeof body?.error?.message === "string" ? body.error : { message: stranger },
      isBusy ? 1000 * (Number(response.headers.get("Retry-After")) || 1) : undefined,
    );
  }

  /** @param {any} error */
  outage(error) {
    const cause = error.cause?.code ?? error.cause?.message ?? error.message;
    return new Error(`Cannot reach Paddock at ${this.url} (${cause}); check that paddockd runs there.`);
  }
}

/**
 * @param {Response} response
 * @param {(id: string) => void} onStarted
 */
async function readEvents(response, onStarted) {
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let text = "";
  let started;
  for (let part = await reader?.read(); part && !part.done; part = await reader?.read()) {
    text += part.value;
    if (started) continue;
    started = /^event: ?started\ndata:(.*)\n/m.exec(text);
    if (started) onStarted(JSON.parse(started[1]).id);
  }
  return text;
}

/**
 * @param {Response} response
 * @param {(id: string) => void} onStarted
 * @returns {Promise<Execution>}
 */
async function readExecution(response, onStarted) {
  // The daemon caps a run's output, and its last event repeats all the others.
  const last = (await readEvents(response, onStarted))
    .split("\n\n")
    .slice(0, -1)
    .find((event) => /^event: ?(execution|error)\n/.test(event.replace(/^(:.*\n)+/, "")));
  if (!last) throw new Error("the reply ended early");
  const data = JSON.parse(last.slice(last.indexOf("\ndata:") + "\ndata:".length));
  if (data.status === undefined) throw new Refusal(data.error);
  return data;
}

module.exports = { Client, Refusal };
