// The standard streams. Output is written at once, so a crash loses none of it, and an interrupt
// cannot leave a stream waiting for a write. Input is a new file for each cell.
"use strict";

const fs = require("node:fs");
const { Readable, Writable } = require("node:stream");

const { Atomics, Buffer, Object, TypeError, Uint8Array, console, process } = globalThis;

const nap = new Int32Array(new SharedArrayBuffer(Int32Array.BYTES_PER_ELEMENT));
/** @type {Input | undefined} */
let input;
/** @type {Set<Input>} */
const reading = new Set();
let inputPath = "/dev/null";

/**
 * @param {number} descriptor
 * @param {Uint8Array} bytes
 */
function writeAll(descriptor, bytes) {
  for (let done = 0; done < bytes.length; ) {
    try {
      done += fs.writeSync(descriptor, bytes, done);
    } catch (/** @type {any} */ error) {
      if (error.code !== "EAGAIN") throw error; // a child that shares it has made it non-blocking
      Atomics.wait(nap, 0, 0, 1);
    }
  }
}

class Output extends Writable {
  /** @param {number} fd */
  constructor(fd) {
    super();
    this.fd = fd;
  }

  /**
   * @param {string | Uint8Array} chunk
   * @param {any[]} rest an encoding, a callback or both
   */
  write(chunk, ...rest) {
    const encoding = rest.find((each) => typeof each === "string");
    const callback = rest.find((each) => typeof each === "function");
    writeAll(this.fd, typeof chunk === "string" ? Buffer.from(chunk, encoding) : checked(chunk));
    if (callback) process.nextTick(callback);
    return true;
  }

  /** @param {any[]} rest */
  end(...rest) {
    if (rest.length > 0 && typeof rest[0] !== "function") this.write(rest[0], ...rest.slice(1));
    else if (rest.length > 0) process.nextTick(rest[0]);
    process.nextTick(() => this.emit("finish"));
    return this;
  }
}

/** @param {unknown} chunk */
function checked(chunk) {
  if (chunk instanceof Uint8Array) return chunk;
  throw new TypeError(`The "chunk" argument must be a string, a Buffer or a Uint8Array, not ${typeof chunk}`);
}

/** It reads by blocking a thread, which is how the guest sees that input is wanted. */
class Input extends Readable {
  fd = 0;

  /** @param {number} size */
  _read(size) {
    if (this !== input) return this.push(null);
    reading.add(this);
    fs.read(0, Buffer.alloc(size), 0, size, null, (/** @type {any[]} */ ...[error, count, buffer]) => {
      reading.delete(this);
      if (error) this.destroy(error);
      else this.push(count > 0 ? buffer.subarray(0, count) : null);
    });
  }

  get isWanted() {
    return this === input && !this.destroyed && (this.readableFlowing || this.listenerCount("readable") > 0);
  }
}

/** How many reads of standard input are under way that nothing is waiting for. */
function idleInputReads() {
  return [...reading].filter((stream) => !stream.isWanted).length;
}

/** @param {string} path */
function openInput(path) {
  input = undefined;
  if (path === "/dev/null" && inputPath === path) return;
  inputPath = path;
  try {
    fs.closeSync(0);
  } catch {} // a cell had closed it
  fs.openSync(path, "r"); // which takes the lowest free descriptor
}

function takeOverStreams() {
  const [stdout, stderr] = [new Output(1), new Output(2)];
  const getters = { stdin: () => (input ??= new Input()), stdout: () => stdout, stderr: () => stderr };
  for (const [name, get] of Object.entries(getters)) Object.defineProperty(process, name, { get });
  // Otherwise it adds a listener and a callback to each write, which pile up in a loop that prints.
  console._ignoreErrors = false;
}

module.exports = { idleInputReads, openInput, takeOverStreams, writeAll };
