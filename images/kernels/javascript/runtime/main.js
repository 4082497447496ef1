// Node's side of the kernel: runs each cell that orders.js passes on, and reports to the Python side.
"use strict";

const path = require("node:path");
const { Worker } = require("node:worker_threads");
const { Background } = require("./background.js");
const { describeError, plainError } = require("./errors.js");
const { evaluate, sourceLine } = require("./evaluate.js");
const { followProxy } = require("./fetch.js");
const { bundleOf, rawBundle } = require("./results.js");
const { settleVariables } = require("./variables.js");
const { FINISHED, SHOWN } = require("./shared.js");
const { openInput, takeOverStreams, writeAll } = require("./streams.js");

// Here and in the other files, since a cell may declare any global's name for itself.
const { Atomics, Buffer, JSON, Object, console, process } = globalThis;
const { stringify } = JSON; // which a cell may wrap, as to indent

/**
 * @typedef {object} Surroundings
 * @property {"cell"} kind
 * @property {number} serial
 * @property {Record<string, string | null>} env what has changed; null removes a variable
 * @property {string} input the file that is to be its standard input
 * @property {boolean} wantsJson
 */
/** @typedef {Surroundings & import("./evaluate.js").Code} CellOrder */
/** @typedef {import("./errors.js").Thrown} Thrown */
/** @typedef {{order: CellOrder, background: Background, isStopped: boolean, exitCode?: number}} Cell */

const [orders, reports] = process.argv.splice(2).map(Number);
const shared = new Int32Array(new SharedArrayBuffer(2 * Int32Array.BYTES_PER_ELEMENT));
/** @type {Cell | undefined} */
let running;
let resultCount = 0;

/** @param {object} message */
function report(message) {
  writeAll(reports, Buffer.from(`${stringify(message)}\n`));
}

/**
 * Waits until the guest has the result, which keeps it in order with output.
 * @param {Record<string, unknown>} bundle
 * @param {boolean} main
 */
function show(bundle, main) {
  if (!running) return console.log(bundle["text/plain"] ?? "[A result that was displayed between cells is dropped.]");
  const count = ++resultCount;
  report({ kind: "result", count, main, bundle });
  for (let shown; (shown = Atomics.load(shared, SHOWN)) < count; ) Atomics.wait(shared, SHOWN, shown);
}

/**
 * @param {number} serial
 * @param {Thrown | null} error
 */
function finish(serial, error) {
  if (Atomics.load(shared, FINISHED) >= serial) return;
  running = undefined;
  Background.stopWatching();
  settleVariables();
  report({ kind: "finished", serial, error });
  Atomics.store(shared, FINISHED, serial);
  Atomics.notify(shared, FINISHED);
}

/**
 * Ends the running cell, wherever it is waiting.
 * @param {number} serial
 * @param {Thrown | null} error
 */
function stop(serial, error) {
  if (running?.order.serial === serial) {
    running.isStopped = true;
    running.background.cancel();
  }
  finish(serial, error);
}

/** @param {number | undefined} code */
function exitError(code) {
  return code ? plainError("ExitError", `exit status ${code}`) : null;
}

/** @param {CellOrder} order */
async function run(order) {
  /** @type {Cell} */
  const cell = (running = { order, background: new Background(), isStopped: false });
  try {
    for (const [name, value] of Object.entries(order.env)) {
      if (value === null) delete process.env[name];
      else process.env[name] = value;
    }
    process.exitCode = undefined;
    openInput(order.input);
    const value = await evaluate(order, () => cell.isStopped);
    if (cell.isStopped) return;
    // A last call to setTimeout or spawn is made for its effect.
    if (value !== undefined && !cell.background.has(value)) show(bundleOf(value, order.wantsJson), true);
    await cell.background.finished();
    finish(order.serial, exitError(process.exitCode));
  } catch (error) {
    finish(order.serial, describeError(error, sourceLine));
  }
}

/** @param {unknown} error */
function failUncaught(error) {
  const thrown = describeError(error, sourceLine);
  if (running) stop(running.order.serial, thrown);
  else process.stderr.write(`Uncaught ${thrown.traceback}\n`);
}

/**
 * Ends the cell and not the process. It is unwound as by an interrupt, so that no `catch` sees it.
 * @param {number | string} [code]
 */
function exit(code) {
  if (code !== undefined) process.exitCode = code; // which checks it
  if (running) running.exitCode = +(process.exitCode ?? 0);
  listener.postMessage(running?.order.serial ?? 0);
  for (;;) Atomics.wait(shared, SHOWN, Atomics.load(shared, SHOWN));
}

/**
 * @param {unknown} value
 * @param {{raw?: boolean}} [options] with `raw`, the value is a MIME bundle
 */
function display(value, options) {
  show(options?.raw ? rawBundle(value) : bundleOf(value, running?.order.wantsJson ?? false), false);
}

/** @param {CellOrder | {kind: "interrupt", serial: number}} order */
function obey(order) {
  if (order.kind === "cell") run(order);
  else if (running?.exitCode !== undefined) stop(order.serial, exitError(running.exitCode));
  else stop(order.serial, plainError("AbortError", "the cell was interrupted"));
}

takeOverStreams();
followProxy();
process.execArgv = []; // or child processes would inherit the kernel's
const listener = new Worker(path.join(__dirname, "orders.js"), { workerData: { orders, shared } });
listener.on("message", obey).once("online", () => report({ kind: "ready" }));
listener.on("exit", () => process.kill(process.pid, "SIGKILL"));
process.on("uncaughtException", failUncaught).on("unhandledRejection", failUncaught);
process.exit = exit;
Object.assign(globalThis, { display });
