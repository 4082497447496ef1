// A thread that reads the Python side's orders, since the main one may be busy with a cell.
//
// An order is a line of JSON: {kind: "cell", ...}, {kind: "interrupt", serial} or {kind: "shown", count}.
// main.js answers on another pipe, with "ready", "result" and "finished".
"use strict";

const { Session } = require("node:inspector");
const { Socket } = require("node:net");
const { createInterface } = require("node:readline");
const { setTimeout: sleep } = require("node:timers/promises");
const { parentPort, workerData } = require("node:worker_threads");
const { rewrite } = require("./rewrite.js");
const { FINISHED, SHOWN } = require("./shared.js");

/** How long the main thread has to take an interrupt by itself. */
const PATIENCE_MS = 100;

/** @type {{orders: number, shared: Int32Array}} */
const { orders, shared } = workerData;
/** A cell is passed on only when no unwinding could hit it. */
let turn = Promise.resolve();

/** @param {() => void | Promise<void>} step */
function inTurn(step) {
  turn = turn.then(step);
}

/**
 * Abandons whatever JavaScript the main thread is running, and then interrupts the cell.
 * @param {number} serial
 */
async function unwind(serial) {
  const session = new Session();
  let isUnwound = false;
  session.connectToMainThread();
  session.post("Runtime.terminateExecution", () => (isUnwound = true));
  // An idle thread is unwound only by the next thing that it runs, so give it something.
  for (let pause = 1; !isUnwound; pause = Math.min(2 * pause, PATIENCE_MS)) {
    await sleep(pause);
    if (!isUnwound) parentPort.postMessage({ kind: "interrupt", serial });
  }
  session.disconnect();
  await interrupt(serial);
}

/** @param {number} serial */
async function interrupt(serial) {
  const finished = Atomics.load(shared, FINISHED);
  if (finished >= serial) return;
  parentPort.postMessage({ kind: "interrupt", serial });
  if (Atomics.wait(shared, FINISHED, finished, PATIENCE_MS) === "timed-out") await unwind(serial);
}

/**
 * The parser runs here, where no cell can have replaced a global that it uses.
 * @param {{name: string, code: string}} order
 */
function passCell(order) {
  try {
    parentPort.postMessage({ ...order, rewritten: rewrite(order.name, order.code) });
  } catch (failure) {
    parentPort.postMessage({ ...order, failure });
  }
}

/** @param {string} line */
function obey(line) {
  const order = JSON.parse(line);
  if (order.kind === "shown") {
    Atomics.store(shared, SHOWN, order.count);
    Atomics.notify(shared, SHOWN);
  } else {
    inTurn(() => (order.kind === "cell" ? passCell(order) : interrupt(order.serial)));
  }
}

parentPort.on("message", (/** @type {number} */ serial) => inTurn(() => unwind(serial)));
createInterface({ input: new Socket({ fd: orders, writable: false }) })
  .on("line", obey)
  .on("close", () => process.kill(process.pid, "SIGKILL"));
