"use strict";

/** @typedef {[string, (value: any) => boolean]} Rule */

/** @param {unknown} value */
const isText = (value) => typeof value === "string";
/** @param {any} value */
const isCount = (value) => Number.isSafeInteger(value) && value > 0;

/** @type {Rule} */
const TEXT = ["a string", isText];
/** @type {Rule} */
const SWITCH = ["true or false", (value) => typeof value === "boolean"];
/** @type {Rule} */
const MILLISECONDS = ["a positive whole number of milliseconds", isCount];

/** @type {Record<keyof import("../index").CodeExecutionOptions, Rule>} */
const RULES = {
  timeout: MILLISECONDS,
  timeoutMs: MILLISECONDS,
  memoryLimit: ["a positive whole number of MiB", isCount],
  allowedImports: ["an array of module names", (value) => Array.isArray(value) && value.every(isText)],
  policy: TEXT,
  session: SWITCH,
  env: ["an object of strings", (value) => value?.constructor === Object && Object.values(value).every(isText)],
  returnFiles: SWITCH,
  url: TEXT,
  apiKey: TEXT,
  debug: SWITCH,
};

/**
 * A misspelt limit must not pass for no limit.
 * @param {import("../index").CodeExecutionOptions} options
 */
function checkOptions(options) {
  const rules = new Map(Object.entries(RULES));
  for (const [name, value] of Object.entries(options)) {
    const rule = rules.get(name);
    if (!rule) {
      throw new TypeError(`codeExecution() has no option "${name}". It takes: ${[...rules.keys()].join(", ")}.`);
    }
    const [expected, accepts] = rule;
    if (value !== undefined && !accepts(value)) {
      throw new TypeError(`codeExecution(): ${name} must be ${expected}.`);
    }
  }
}

module.exports = { checkOptions };
