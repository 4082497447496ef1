// The work that a cell begins and does not await. As a script would, the cell waits for its
// timeouts, file operations, child processes and worker threads, unless they are unref()ed.
// Intervals, servers and sockets have no end to wait for, and run on.
"use strict";

const { subscribe } = require("node:diagnostics_channel");
const { clearTimeout, setImmediate, setInterval, setTimeout } = require("node:timers");
const { idleInputReads } = require("./streams.js");

const { Math, Promise, Proxy, Reflect, Set, process } = globalThis;

const LONGEST_PAUSE_MS = 16;
const REQUESTS = new Set(["FSReqCallback", "FSReqPromise", "CloseReq", "Immediate"]);

/** @type {Background | undefined} */
let watching;

function countRequests() {
  const requests = process.getActiveResourcesInfo().filter((/** @type {string} */ kind) => REQUESTS.has(kind));
  return requests.length - idleInputReads();
}

class Background {
  /** @type {Set<any>} */
  #timers = new Set();
  /** @type {Set<any>} */
  #children = new Set();
  #earlierRequests = countRequests();
  #tidyAt = 1024;

  /** It takes note of all work until stopWatching(). */
  constructor() {
    watching = this;
  }

  static stopWatching() {
    watching = undefined;
  }

  /** @param {object} timer */
  addTimer(timer) {
    if (this.#timers.size >= this.#tidyAt) {
      for (const each of this.#timers) if (each._destroyed) this.#timers.delete(each);
      this.#tidyAt = Math.max(2 * this.#timers.size, this.#tidyAt);
    }
    this.#timers.add(timer);
  }

  /**
   * @param {any} child a process or a thread
   * @param {string} ending its last event
   */
  addChild(child, ending) {
    const { unref } = child;
    this.#children.add(child);
    child.once(ending, () => this.#children.delete(child));
    child.unref = () => {
      this.#children.delete(child);
      return unref.call(child);
    };
  }

  /** @param {unknown} value */
  has(value) {
    return this.#timers.has(value) || this.#children.has(value);
  }

  #isBusy() {
    for (const timer of this.#timers) if (!timer._destroyed && !timer._repeat && timer.hasRef()) return true;
    return this.#children.size > 0 || countRequests() > this.#earlierRequests;
  }

  async finished() {
    // Only after a turn of the loop have promises settled, and their failures come to light.
    await new Promise((resolve) => setImmediate(resolve));
    for (let pause = 1; watching === this && this.#isBusy(); pause = Math.min(2 * pause, LONGEST_PAUSE_MS))
      await new Promise((resolve) => setTimeout(resolve, pause));
  }

  /** The guest ends the processes of a cell that it interrupts. */
  cancel() {
    for (const timer of this.#timers) clearTimeout(timer);
    for (const child of this.#children) child.terminate?.();
  }
}

/** @param {Function} start */
function noted(start) {
  return new Proxy(start, {
    apply(...call) {
      const timer = Reflect.apply(...call);
      watching?.addTimer(timer);
      return timer;
    },
  });
}

Object.assign(globalThis, { setTimeout: noted(setTimeout), setInterval: noted(setInterval) });
subscribe("child_process", (/** @type {any} */ message) => watching?.addChild(message.process, "close"));
subscribe("worker_threads", (/** @type {any} */ message) => watching?.addChild(message.worker, "exit"));

module.exports = { Background };
