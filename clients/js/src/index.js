"use strict";

const { Client } = require("./client.js");
const { findCredentials } = require("./credentials.js");
const { checkOptions } = require("./options.js");
const { NOT_CODE, inputSchema, isInput } = require("./schema.js");
const { Session } = require("./session.js");

/** @typedef {import("../index").CodeExecutionOptions} Options */
/** @typedef {import("../index").CodeExecutionResult} Result */
/** @typedef {import("./client.js").Execution} Execution */

const IMAGE_TYPES = ["image/png", "image/jpeg"];

/** @type {import("../index").codeExecution} */
function codeExecution(options = {}) {
  checkOptions(options);
  const timeout = options.timeout ?? options.timeoutMs;
  const returnFiles = options.returnFiles ?? false;
  const sandbox = {
    policy: options.policy,
    memory_mb: options.memoryLimit,
    allowed_imports: options.allowedImports,
    env: options.env,
  };
  /** @type {Session | undefined} */
  let session;

  /**
   * @param {string} code
   * @param {AbortSignal} [signal]
   */
  function run(code, signal) {
    // Found at each call, since a host may load .env after the tool is made.
    const client = new Client(findCredentials(options));
    const cell = { code, timeout_ms: timeout };
    if (!options.session) {
      return client.execute("run", { ...sandbox, ...cell, return_files: returnFiles }, signal);
    }
    session ??= new Session(client, sandbox);
    return session.run(cell, returnFiles, signal);
  }

  const schema = inputSchema();
  /** @type {import("../index").CodeExecutionTool} */
  const tool = {
    name: "executeCode",
    description: describeTool({ ...options, timeout }),
    parameters: schema,
    inputSchema: schema,
    async execute(input, context) {
      if (!isInput(input)) return failure(NOT_CODE);
      const signal = context?.abortSignal ?? context?.signal;
      try {
        return toResult(await run(input.code, signal), options);
      } catch (error) {
        return failure(signal?.aborted ? "The call was cancelled." : /** @type {Error} */ (error).message);
      }
    },
    close: async () => session?.close(),
  };
  return Object.defineProperty(tool, "close", { enumerable: false });
}

/** @param {Options} options */
function describeTool({ session, timeout, memoryLimit, allowedImports }) {
  return [
    "Runs Python 3.13 in a sandbox with no network, and returns what it prints and the value of its last line.",
    session
      ? "Variables and files last from call to call."
      : "Each call starts afresh, with no variables or files from earlier calls.",
    allowedImports && `It may import only: ${allowedImports.join(", ") || "nothing"}.`,
    timeout && `It is stopped after ${timeout / 1000} s.`,
    memoryLimit && `It has ${memoryLimit} MiB of memory.`,
  ]
    .filter(Boolean)
    .join(" ");
}

/**
 * @param {Execution} execution
 * @param {Options} options
 */
function toResult(execution, options) {
  const { results, error } = execution;
  const texts = results.map((bundle) => bundle["text/markdown"] ?? bundle["text/plain"]);
  const cut = execution.files_truncated ? "[The workspace has too many files to list all that the code wrote.]" : "";
  const output = [execution.stdout, execution.stderr, ...texts, cut]
    .filter(Boolean)
    .reduce((all, text) => (all === "" || all.endsWith("\n") ? all + text : `${all}\n${text}`), "");
  const lost = options.session && !execution.state_kept ? "\nThe variables are gone; the files are kept." : "";
  return withAttachments(
    {
      output,
      ...(error && { error: errorText(error) + lost }),
      executionTime: execution.duration_ms,
      memoryUsed: execution.peak_memory_mb,
    },
    results.flatMap((bundle) =>
      IMAGE_TYPES.filter((type) => type in bundle).map((type) => ({ mediaType: type, base64: bundle[type] })),
    ),
    execution.file_contents?.map(({ path, base64 }) => ({ path, base64 })) ??
      execution.files.map((path) => ({ path, base64: null })),
  );
}

/** @param {NonNullable<Execution["error"]>} error */
function errorText({ name, value, traceback }) {
  const headline = value ? `${name}: ${value}` : name;
  return traceback.includes(headline) ? traceback : `${headline}\n${traceback}`.trimEnd();
}

/** @param {string} error */
function failure(error) {
  return withAttachments({ output: "", error, executionTime: 0 }, [], []);
}

/**
 * Hosts turn the whole result into prompt text, where base64 would only cost tokens.
 * @param {Omit<Result, "images" | "files">} fields
 * @param {Result["images"]} images
 * @param {Result["files"]} files
 * @returns {Result}
 */
function withAttachments(fields, images, files) {
  const hidden = { enumerable: false };
  return Object.defineProperties({ ...fields, images, files }, { images: hidden, files: hidden });
}

exports.codeExecution = codeExecution;
