"use strict";

const { LANGUAGES } = require("./schema.js");

/** @typedef {[string, (value: any) => boolean]} Rule */

/** @param {unknown} value */
const isText = (value) => typeof value === "string";
/** @param {unknown} value */
const isName = (value) => isText(value) && value !== "";
/** @param {any} value */
const isCount = (value) => Number.isSafeInteger(value) && value > 0;
/** @param {unknown} value */
const isTexts = (value) => Array.isArray(value) && value.every(isText);
/** @param {any} value */
const isNarrowing = (value) =>
  value?.constructor === Object &&
  Object.entries(value).every(([name, list]) => ["allow", "deny", "services"].includes(name) && (list === undefined || isTexts(list)));

/** @type {Rule} */
const TEXT = ["a string", isText];
/** @type {Rule} */
const SWITCH = ["true or false", (value) => typeof value === "boolean"];
/** @type {Rule} */
const MILLISECONDS = ["a positive whole number of milliseconds", isCount];

/** @type {Record<keyof import("../index").CodeExecutionOptions, Rule>} */
const RULES = {
  language: ['"python", "javascript" or "bash"', (value) => Object.hasOwn(LANGUAGES, value)],
  timeout: MILLISECONDS,
  timeoutMs: MILLISECONDS,
  memoryLimit: ["a positive whole number of MiB", isCount],
  allowedImports: ["an array of module names", isTexts],
  network: ["an object whose allow, deny and services are arrays of strings", isNarrowing],
  policy: TEXT,
  session: ["true, false or a name", (value) => typeof value === "boolean" || isName(value)],
  user: ["a string that is not empty", isName],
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
  if (options.allowedImports && (options.language ?? "python") !== "python") {
    throw new TypeError(`codeExecution(): allowedImports limits only Python, not ${options.language}; leave it out.`);
  }
  if (options.user && !options.session) {
    throw new TypeError("codeExecution(): user says whose session it is, so give session too.");
  }
}

module.exports = { checkOptions };
