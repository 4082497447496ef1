"use strict";

const { Refusal } = require("./client.js");
const { summaryOf } = require("./network.js");

const MAX_RETURNED_BYTES = 16 << 20;
const ID_WAIT_MS = 2000;
const WORKSPACE = "/home/user/";
const REPLACED = "The earlier session had ended, so its variables and files are gone.";

/** One session, begun or found by its name at the first call, and replaced if it has ended. */
class Session {
  /**
   * @param {import("./client.js").Client} client
   * @param {{policy?: string, name?: string, user?: string}} settings the body that creates a session
   */
  constructor(client, settings) {
    this.client = client;
    this.settings = settings;
    /** @type {string | null} */
    this.path = null;
    /** @type {string | undefined} what it can reach, once it has been opened */
    this.summary = undefined;
    /** @type {Promise<unknown>} */
    this.queue = Promise.resolve();
  }

  /**
   * Calls take turns, so that cancelling one never interrupts another.
   * @template T
   * @param {() => Promise<T>} task
   */
  inTurn(task) {
    const done = this.queue.then(task);
    this.queue = done.catch(() => {});
    return done;
  }

  /**
   * @param {{code: string, language?: string, timeout_ms?: number}} cell
   * @param {boolean} returnFiles
   * @param {AbortSignal} [signal]
   */
  run(cell, returnFiles, signal) {
    return this.inTurn(async () => {
      const execution = await this.execute(cell, signal).catch(async (error) => {
        if (!hasEnded(error)) throw error;
        this.path = null;
        const fresh = await this.execute(cell, signal);
        fresh.variables = "lost";
        fresh.notices = [...(fresh.notices ?? []), REPLACED];
        fresh.stderr += `[${REPLACED}]\n`;
        return fresh;
      });
      if (returnFiles) execution.file_contents = await this.download(execution.files);
      return execution;
    });
  }

  /**
   * @param {object} cell
   * @param {AbortSignal} [signal]
   */
  async execute(cell, signal) {
    if (signal?.aborted) throw new Error("cancelled");
    this.path ??= await this.open();
    if (this.settings.name && signal) return this.executeAmongOthers(cell, signal);
    try {
      return await this.client.execute(`${this.path}/executions`, cell, signal);
    } catch (error) {
      // Leaving does not stop a session's cell.
      if (signal?.aborted) await this.client.json("POST", `${this.path}/interrupt`);
      throw error;
    }
  }

  /**
   * Other tools may have cells in a named session, so a cancelled one is stopped by its id, which is worth a short wait.
   * @param {object} cell
   * @param {AbortSignal} signal
   */
  async executeAmongOthers(cell, signal) {
    signal.throwIfAborted();
    const leaving = new AbortController();
    let id = "";
    let timer;
    const leave = () => {
      if (id) leaving.abort();
      else timer = setTimeout(() => leaving.abort(), ID_WAIT_MS);
    };
    signal.addEventListener("abort", leave);
    try {
      return await this.client.execute(`${this.path}/executions`, cell, leaving.signal, (given) => {
        id = given;
        if (signal.aborted) leave();
      });
    } catch (error) {
      if (signal.aborted && id) await this.client.json("POST", `${this.path}/executions/${id}/interrupt`);
      throw error;
    } finally {
      clearTimeout(timer);
      signal.removeEventListener("abort", leave);
    }
  }

  async open() {
    let policy = this.settings.policy;
    // The shipped `compute` saves nothing, and a name that exists has its policy already.
    if (!policy && !this.settings.name) {
      /** @type {{policies: {name: string}[]}} */
      const { policies } = await this.client.json("GET", "policies");
      policy = policies.find(({ name }) => name === "compute")?.name;
    }
    const session = await this.client.json("POST", "sessions", { ...this.settings, policy });
    this.summary = summaryOf(session);
    return `sessions/${session.id}`;
  }

  askSummary() {
    return this.inTurn(async () => {
      this.path ??= await this.open();
      return this.summary;
    });
  }

  /** @param {string[]} paths */
  async download(paths) {
    const files = [];
    let room = MAX_RETURNED_BYTES;
    /** @type {Map<string, {path: string, size: number}[]>} */
    const listings = new Map();
    for (const path of paths) {
      const folder = path.slice(0, path.lastIndexOf("/") + 1);
      if (!listings.has(folder)) {
        listings.set(folder, (await this.client.json("GET", this.fileRoute(folder))).entries);
      }
      const size = listings.get(folder)?.find((entry) => entry.path === path)?.size ?? Infinity;
      let base64 = null;
      if (size <= room) {
        room -= size;
        base64 = Buffer.from(await this.client.bytes(this.fileRoute(path))).toString("base64");
      }
      files.push({ path, base64 });
    }
    return files;
  }

  /** @param {string} path */
  fileRoute(path) {
    const parts = path.slice(WORKSPACE.length).split("/").filter(Boolean);
    return `${this.path}/files/${parts.map(encodeURIComponent).join("/")}`;
  }

  close() {
    return this.inTurn(async () => {
      try {
        if (this.path && !this.settings.name) await this.client.json("DELETE", this.path);
      } catch (error) {
        if (!hasEnded(error)) throw error;
      }
      this.path = null;
    });
  }
}

/** @param {unknown} error */
function hasEnded(error) {
  return error instanceof Refusal && (error.code === "session_ended" || error.code === "not_found");
}

module.exports = { Session };
