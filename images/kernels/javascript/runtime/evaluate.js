// Runs a cell's code in the global scope, with what a script of either module system expects.
"use strict";

const { createRequire } = require("node:module");
const path = require("node:path");
const vm = require("node:vm");
const { declareVariable } = require("./variables.js");

const { Error, Object, SyntaxError, process } = globalThis;

/** @typedef {{name: string, code: string, rewritten?: import("./rewrite.js").Rewritten, failure?: unknown}} Code */

/** @type {Map<string, string>} */
const sources = new Map();

/**
 * @param {string} name a cell's
 * @param {number} number counted from 1
 */
function sourceLine(name, number) {
  return sources.get(name)?.split(/\r\n?|[\n\u2028\u2029]/)[number - 1];
}

/**
 * @param {string} name
 * @param {string} code whose first line is not the cell's
 */
function compile(name, code) {
  // With a name that is not a path, import() resolves from the working folder.
  const importModuleDynamically = vm.constants.USE_MAIN_CONTEXT_DEFAULT_LOADER;
  return new vm.Script(code, { filename: name, lineOffset: -1, importModuleDynamically });
}

/** @type {(specifier: string) => Promise<Record<string, unknown>>} */
const load = compile("", "\n(specifier) => import(specifier)").runInThisContext();

function defineModuleScope() {
  const __dirname = process.cwd();
  const __filename = path.join(__dirname, "cell.js");
  const module = { id: ".", filename: __filename, exports: {} };
  const require = Object.assign(createRequire(__filename), { main: module });
  Object.assign(globalThis, { __dirname, __filename, module, exports: module.exports, require });
  process.argv[1] = __filename;
}

/** @param {import("./rewrite.js").Import} wanted */
async function importNames({ specifier, names }) {
  const namespace = await load(specifier);
  for (const [local, exported] of names) {
    if (exported !== null && !(exported in namespace))
      throw new SyntaxError(`The requested module '${specifier}' does not provide an export named '${exported}'`);
    Object.assign(globalThis, { [local]: exported === null ? namespace : namespace[exported] });
  }
}

/**
 * @param {Code} cell
 * @param {() => boolean} isStopped once it is true, the code goes no further than its next top-level `await`
 * @returns {Promise<unknown>} the value of a last expression
 */
async function evaluate({ name, code, rewritten, failure }, isStopped) {
  sources.set(name, code);
  if (!rewritten) throw failure;
  const functions = compile(name, rewritten.functions);
  const body = compile(name, rewritten.body);

  for (const [variable, kind] of rewritten.variables) declareVariable(variable, kind);
  for (const wanted of rewritten.imports) await importNames(wanted);
  functions.runInThisContext();
  return body.runInThisContext()((/** @type {unknown} */ awaited) => {
    if (isStopped()) throw new Error("the cell was stopped");
    return awaited;
  });
}

defineModuleScope();

module.exports = { evaluate, sourceLine };
