"use strict";

const NOT_CODE = 'The input must be {"code": "Python source as a string"}.';

function jsonSchema() {
  return {
    type: "object",
    properties: { code: { type: "string", description: "The Python code to run." } },
    required: ["code"],
    additionalProperties: false,
  };
}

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
 */
function inputSchema() {
  /** @param {unknown} value */
  const validate = (value) =>
    isInput(value) ? { success: true, value } : { success: false, error: new Error(NOT_CODE) };
  const standard = {
    version: 1,
    vendor: "paddock",
    /** @param {unknown} value */
    validate: (value) => (isInput(value) ? { value } : { issues: [{ message: NOT_CODE }] }),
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

module.exports = { NOT_CODE, inputSchema, isInput };
