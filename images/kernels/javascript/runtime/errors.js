// Turns whatever a cell threw into an error that shows only the user's code.
"use strict";

const { inspect, types } = require("node:util");

const { Array, Error, String } = globalThis;

/** @typedef {{name: string, value: string, traceback: string, codes: string[]}} Thrown */
/** @typedef {(cell: string, line: number) => string | undefined} SourceLine */

const MOST_CAUSES = 8;
const LONGEST_SOURCE_LINE = 200;
const FOREIGN_FRAME = /^ +at (.*[ (])?(node:|\/opt\/paddock\/|\/usr\/share\/nodejs\/)/;
// Rewriting moves columns, so a frame shows its line of code instead.
const CELL_FRAME = /^( +at .*(<cell \d+>):(\d+)):\d+(\)?)$/;

/**
 * @param {string} name
 * @param {string} value
 * @returns {Thrown}
 */
function plainError(name, value) {
  return { name, value, traceback: `${name}: ${value}`, codes: [] };
}

/**
 * @param {unknown} value
 * @returns {value is Error & {code?: unknown, errors?: unknown}}
 */
const isError = (value) => types.isNativeError(value) || value instanceof Error;

/**
 * A subclass seldom sets its own name.
 * @param {Error} error
 */
function nameOf(error) {
  return String((error.name === "Error" && error.constructor?.name) || error.name || "Error");
}

/**
 * @param {string} line of a stack
 * @param {SourceLine} sourceLine
 */
function frameOf(line, sourceLine) {
  const [, start, cell, number, end] = CELL_FRAME.exec(line) ?? [];
  if (!start) return line;
  const code = sourceLine(cell, +number)?.trim() ?? "";
  const shown = code.length > LONGEST_SOURCE_LINE ? `${code.slice(0, LONGEST_SOURCE_LINE)}...` : code;
  return `${start}${end}\n      ${shown}`;
}

/**
 * @param {unknown} error
 * @param {SourceLine} sourceLine
 */
function tracebackOf(error, sourceLine) {
  if (!isError(error)) return inspect(error);
  const lines = String(error.stack ?? "").split("\n");
  const frames = lines.filter((line) => /^ +at /.test(line) && !FOREIGN_FRAME.test(line));
  // A syntax error in a file has its place on the first line, and in no frame.
  if (/^\S.*:\d+$/.test(lines[0]) && error.name === "SyntaxError") frames.unshift(`    at ${lines[0]}`);
  const headline = error.message ? `${nameOf(error)}: ${error.message}` : nameOf(error);
  return [headline, ...frames.map((line) => frameOf(line, sourceLine))].join("\n");
}

/**
 * The error, then its causes and the members of an AggregateError.
 * @param {unknown} error
 */
function chainOf(error) {
  const chain = [error];
  for (const link of chain) {
    if (!isError(link)) continue;
    const inner = [link.cause, ...(Array.isArray(link.errors) ? link.errors : [])];
    const unseen = inner.filter((each) => each !== undefined && !chain.includes(each));
    chain.push(...unseen.slice(0, MOST_CAUSES - chain.length));
  }
  return chain;
}

/**
 * @param {unknown} error
 * @param {SourceLine} sourceLine
 * @returns {Thrown}
 */
function describeError(error, sourceLine) {
  try {
    if (!isError(error)) return plainError("Uncaught", inspect(error));
    const chain = chainOf(error);
    return {
      name: nameOf(error),
      value: String(error.message),
      traceback: chain.map((link) => tracebackOf(link, sourceLine)).join("\nCaused by "),
      codes: chain.flatMap((link) => (isError(link) && typeof link.code === "string" ? [link.code] : [])),
    };
  } catch {
    return plainError("Error", "<the thrown value could not be shown>"); // its getters are the user's code
  }
}

module.exports = { describeError, plainError };
