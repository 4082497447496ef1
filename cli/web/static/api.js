// agentctl's own server, with the token from the address that it printed.

const TOKEN = "paddock.token";
const PIECE = 4 << 20;

/** @typedef {Record<string, string | number | null | undefined>} Query */

/** @param {string} route @param {Query} query @param {BodyInit} [body] for a POST */
export async function request(route, query = {}, body) {
  const given = Object.entries(query).flatMap(([name, value]) => (value == null ? [] : [[name, String(value)]]));
  const response = await fetch(`api/${route}?${new URLSearchParams(given)}`, {
    method: body === undefined ? "GET" : "POST",
    body,
    headers: { Authorization: `Bearer ${localStorage.getItem(TOKEN)}` },
  }).catch(() => {
    throw new Error("agentctl does not answer. Start `agentctl chat --web` again; your threads are saved.");
  });
  if (response.ok) return response;
  const reply = await response.json().catch(() => null);
  const message = reply?.error ?? (response.status === 413 ? "that is too long for a question; drop data as a file" : `the request failed with status ${response.status}`);
  throw Object.assign(new Error(`${message[0].toUpperCase()}${message.slice(1)}.`), { status: response.status });
}

/** @param {Parameters<typeof request>} parts @returns {Promise<any>} */
export const json = async (...parts) => (await request(...parts)).json();

/**
 * Takes the secret out of the address, so that it is in no bookmark or screenshot.
 * @param {URLSearchParams} place the address's fragment
 */
export async function signIn(place) {
  const [token, ticket] = [place.get("token"), place.get("ticket")];
  if (!token && !ticket) return;
  place.delete("token");
  place.delete("ticket");
  history.replaceState(null, "", `#${place}`);
  localStorage.setItem(TOKEN, token ?? ticket ?? "");
  if (ticket) localStorage.setItem(TOKEN, (await json("token", {}, "")).token);
}

/**
 * Puts a file in the data folder, and returns its name there.
 * @param {File} file @param {string | null} thread @param {(share: number) => void} progress
 * @returns {Promise<string>}
 */
export async function drop(file, thread, progress) {
  const query = { thread, name: file.name, size: file.size, id: crypto.getRandomValues(new Uint32Array(4)).join() };
  for (let offset = 0; ; offset += PIECE) {
    const piece = await file.slice(offset, offset + PIECE).arrayBuffer().catch(() => {
      throw new Error("It cannot be read. If it is a folder, drop its files or a zip of it.");
    });
    const { name } = await json("drop", { ...query, offset }, piece);
    if (name) return name;
    progress((offset + PIECE) / file.size);
  }
}

/** @param {Blob} contents @param {string} name */
export function save(contents, name) {
  const link = Object.assign(document.createElement("a"), { href: URL.createObjectURL(contents), download: name });
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href), 60_000);
}

/** @param {string} route @param {Query} query @param {string} name */
export const download = async (route, query, name) => save(await (await request(route, query)).blob(), name);
