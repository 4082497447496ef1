// The native API, with the key that this tab signed in with.

const KEY = "paddock.key";

export class Refusal extends Error {
  /** @param {number} status 0 if the daemon did not answer @param {string} message */
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasKey = () => sessionStorage.getItem(KEY) !== null;

/** @param {string} key */
export const setKey = (key) => sessionStorage.setItem(KEY, key);

export const forgetKey = () => sessionStorage.removeItem(KEY);

/**
 * Throws a Refusal for any reply but a success. A refused key also raises "unauthorized" on the window.
 * @param {string} method @param {string} path @param {Blob | object} [body] @param {string} [accept]
 */
export async function request(method, path, body, accept = "*/*") {
  const raw = body instanceof Blob;
  const response = await fetch(`api/v1/${path}`, {
    method,
    body: raw ? body : JSON.stringify(body),
    headers: {
      Accept: accept,
      Authorization: `Bearer ${sessionStorage.getItem(KEY)}`,
      "Content-Type": raw ? "application/octet-stream" : "application/json",
    },
  }).catch(() => {
    throw new Refusal(0, "The daemon does not answer. Check that paddockd is running.");
  });
  if (response.ok) return response;
  const reply = await response.json().catch(() => null);
  const message = reply?.error?.message ?? `The server answered with status ${response.status}.`;
  if (response.status === 401) dispatchEvent(new CustomEvent("unauthorized", { detail: message }));
  throw new Refusal(response.status, message);
}

/** @param {string} path @param {Record<string, string>} [query] empty values are left out @returns {Promise<any>} */
export async function get(path, query = {}) {
  const search = new URLSearchParams(Object.entries(query).filter(([, value]) => value)).toString();
  return (await request("GET", search ? `${path}?${search}` : path)).json();
}

/**
 * Posts, and yields the server-sent events of the reply. EventSource can send neither a body nor a key.
 * @param {string} path @param {object} body @returns {AsyncGenerator<[string, any]>}
 */
export async function* events(path, body) {
  const response = await request("POST", path, body, "text/event-stream");
  const reader = response.body?.pipeThrough(new TextDecoderStream()).getReader();
  let name = "";
  let partial = "";
  for (let chunk; reader && !(chunk = await reader.read()).done; ) {
    const lines = chunk.value.split("\n");
    lines[0] = partial + lines[0];
    partial = lines.pop() ?? "";
    for (const line of lines) {
      if (line.startsWith("event: ")) name = line.slice("event: ".length);
      if (line.startsWith("data: ")) yield [name, JSON.parse(line.slice("data: ".length))];
    }
  }
}
