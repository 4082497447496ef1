"use strict";

/** What a model is told of each. */
const LANGUAGES = {
  python: { title: "Python", runtime: "Python 3.13", returns: "what it prints and the value of its last line" },
  javascript: {
    title: "JavaScript",
    runtime: "JavaScript on Node (top-level await works, and there is no npm)",
    returns: "what it logs and the value of its last line",
  },
  bash: { title: "bash", runtime: "bash", returns: "what it prints" },
};

/** @param {string} title */
const notCode = (title) => `The input must be {"code": "${title} source as a string"}.`;

/**
 * @param {any} input
 * @returns {input is {code: string}}
 */
function isInput(input) {
  return typeof input?.code === "string";
}

/**
 * A JSON Schema that also passes for the AI SDK's own schema type and for a Standard Schema. Those
 * parts are not enumerable: PraisonAI sends the object as it is, and providers refuse unknown keys.
 * @param {string} title the language's
 */
function inputSchema(title) {
  const message = notCode(title);
  const jsonSchema = () => ({
    type: "object",
    properties: { code: { type: "string", description: `The ${title} code to run.` } },
    required: ["code"],
    additionalProperties: false,
  });
  /** @param {unknown} value */
  const validate = (value) =>
    isInput(value) ? { success: true, value } : { success: false, error: new Error(message) };
  const standard = {
    version: 1,
    vendor: "paddock",
    /** @param {unknown} value */
    validate: (value) => (isInput(value) ? { value } : { issues: [{ message }] }),
    jsonSchema: { input: jsonSchema, output: jsonSchema },
  };
  return Object.defineProperties(jsonSchema(), {
    [Symbol.for("vercel.ai.schema")]: { value: true },
    [Symbol.for("vercel.ai.validator")]: { value: true },
    jsonSchema: { value: jsonSchema() },
    validate: { value: validate },
    "~standard": { value: standard },
  });
}

module.exports = { LANGUAGES, inputSchema, isInput, notCode };
