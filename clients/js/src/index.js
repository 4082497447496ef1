"use strict";

const { Client } = require("./client.js");
const { findCredentials } = require("./credentials.js");
const { NO_NETWORK, askSummary } = require("./network.js");
const { checkOptions } = require("./options.js");
const { LANGUAGES, inputSchema, isInput, notCode } = require("./schema.js");
const { Session } = require("./session.js");

/** @typedef {import("../index").CodeExecutionOptions} Options */
/** @typedef {import("../index").CodeExecutionResult} Result */
/** @typedef {Pick<Result, "images" | "files" | "lostVariables" | "notices">} Attachments */
/** @typedef {import("./client.js").Execution} Execution */

const IMAGE_TYPES = ["image/png", "image/jpeg"];

/** @type {import("../index").codeExecution} */
function codeExecution(options = {}) {
  checkOptions(options);
  const timeout = options.timeout ?? options.timeoutMs;
  const { title } = LANGUAGES[options.language ?? "python"];
  const returnFiles = options.returnFiles ?? false;
  const sandbox = {
    policy: options.policy,
    memory_mb: options.memoryLimit,
    allowed_imports: options.allowedImports,
    network: options.network,
    env: options.env,
  };
  const name = typeof options.session === "string" ? options.session : undefined;
  /** @type {Session | undefined} */
  let session;
  /** @type {Promise<string> | undefined} */
  let asking;
  // The tool is made before the daemon can be asked. Whoever chooses a policy or hosts may well have a network.
  let told = options.policy || options.network ? undefined : NO_NETWORK;

  // Found at each call, since a host may load .env after the tool is made.
  const connect = () => new Client(findCredentials(options));
  const ownSession = () => (session ??= new Session(connect(), { ...sandbox, name, user: options.user }));

  /** @param {string | undefined} summary */
  function describe(summary) {
    told = summary;
    tool.description = describeTool({ ...options, timeout }, summary);
  }

  /**
   * A host may have copied the description, so a model that was not told of its network learns from a result.
   * @param {Execution} execution
   */
  async function tellNetwork(execution) {
    let summary = session?.summary;
    try {
      summary ??= await (asking ??= askSummary(connect(), sandbox));
    } catch {
      asking = undefined; // the code has run, so its result stands, and the next call asks again
      return;
    }
    if (summary !== (told ?? NO_NETWORK)) {
      execution.notices = [...(execution.notices ?? []), summary];
      execution.stderr += `[${summary}]\n`;
    }
    describe(summary);
  }

  /**
   * @param {string} code
   * @param {AbortSignal} [signal]
   */
  async function run(code, signal) {
    const cell = { code, language: options.language, timeout_ms: timeout };
    const execution = await (options.session
      ? ownSession().run(cell, returnFiles, signal)
      : connect().execute("run", { ...sandbox, ...cell, return_files: returnFiles }, signal));
    await tellNetwork(execution);
    return execution;
  }

  const schema = inputSchema(title);
  /** @type {import("../index").CodeExecutionTool} */
  const tool = {
    name: "executeCode",
    description: describeTool({ ...options, timeout }, told),
    parameters: schema,
    inputSchema: schema,
    async execute(input, context) {
      if (!isInput(input)) return failure(notCode(title));
      const signal = context?.abortSignal ?? context?.signal;
      try {
        return toResult(await run(input.code, signal), options);
      } catch (error) {
        return failure(signal?.aborted ? "The call was cancelled." : /** @type {Error} */ (error).message);
      }
    },
    async prepare() {
      // A named session keeps the policy and the narrowing that it began with.
      describe(name ? await ownSession().askSummary() : await askSummary(connect(), sandbox));
      if (told) asking = Promise.resolve(told);
      return tool;
    },
    close: async () => session?.close(),
  };
  return Object.defineProperties(tool, { prepare: { enumerable: false }, close: { enumerable: false } });
}

/**
 * @param {Options} options
 * @param {string | undefined} network the daemon's summary, if it is known
 */
function describeTool({ language = "python", session, timeout, memoryLimit, allowedImports }, network) {
  const { runtime, returns } = LANGUAGES[language];
  const isClosed = network === NO_NETWORK;
  return [
    `Runs ${runtime} in a sandbox${isClosed ? " with no network" : ""}, and returns ${returns}.`,
    session
      ? "Variables and files last from call to call."
      : "Each call starts afresh, with no variables or files from earlier calls.",
    allowedImports && `It may import only: ${allowedImports.join(", ") || "nothing"}.`,
    timeout && `It is stopped after ${timeout / 1000} s.`,
    memoryLimit && `It has ${memoryLimit} MiB of memory.`,
    !isClosed && network,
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
  const variables = execution.variables ?? (execution.state_kept ? "kept" : "lost");
  // A daemon that gives `variables` also says in its error what became of them.
  const isUntold = options.session && !execution.variables && !execution.state_kept;
  return withAttachments(
    {
      output,
      ...(error && { error: errorText(error) + (isUntold ? "\nThe variables are gone; the files are kept." : "") }),
      ...(options.session && variables !== "kept" && { variables }),
      executionTime: execution.duration_ms,
      memoryUsed: execution.peak_memory_mb,
    },
    {
      images: results.flatMap((bundle) =>
        IMAGE_TYPES.filter((type) => type in bundle).map((type) => ({ mediaType: type, base64: bundle[type] })),
      ),
      files:
        execution.file_contents?.map(({ path, base64 }) => ({ path, base64 })) ??
        execution.files.map((path) => ({ path, base64: null })),
      lostVariables: execution.lost_variables ?? [],
      notices: execution.notices ?? [],
    },
  );
}

/** @param {NonNullable<Execution["error"]>} error */
function errorText({ name, value, traceback }) {
  const headline = value ? `${name}: ${value}` : name;
  return traceback.includes(headline) ? traceback : `${headline}\n${traceback}`.trimEnd();
}

/** @param {string} error */
function failure(error) {
  return withAttachments({ output: "", error, executionTime: 0 }, { images: [], files: [], lostVariables: [], notices: [] });
}

/**
 * Hosts turn the whole result into prompt text, where base64, or a notice said twice, would only cost tokens.
 * @param {Omit<Result, keyof Attachments>} fields
 * @param {Attachments} attachments
 * @returns {Result}
 */
function withAttachments(fields, attachments) {
  const hidden = Object.keys(attachments).map((name) => [name, { enumerable: false }]);
  return Object.defineProperties({ ...fields, ...attachments }, Object.fromEntries(hidden));
}

exports.codeExecution = codeExecution;
