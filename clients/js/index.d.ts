export interface CodeExecutionOptions {
  /** What the code is written in. Default: `python`. */
  language?: "python" | "javascript" | "bash";
  /** Milliseconds for each call. It can only be below the policy's limit, which is the default. */
  timeout?: number;
  /** PraisonAI's other name for `timeout`. */
  timeoutMs?: number;
  /** MiB. It can only be below the policy's limit, which is the default. */
  memoryLimit?: number;
  /** The modules that the code may import. A guard rail: the container is the boundary. */
  allowedImports?: readonly string[];
  /** Gives up part of the policy's network: keeps only the hosts in `allow` and the `services`, less those in `deny`. */
  network?: { allow?: readonly string[]; deny?: readonly string[]; services?: readonly string[] };
  /** Default: `compute` if the tenant has it, else the tenant's default policy, which a named session always takes. */
  policy?: string;
  /**
   * `true` keeps variables and files from call to call, until `close()`. A name keeps them in a saved session, which
   * any later tool finds by that name; its policy needs `storage.keep`. Default: nothing is kept.
   */
  session?: boolean | string;
  /** Whose session it is. Each user has names of their own. Needs `session`. */
  user?: string;
  /** Environment variables for the code. */
  env?: Record<string, string>;
  /** Fetch the files that the code makes, up to 16 MiB a call, into `result.files`. */
  returnFiles?: boolean;
  /** Default: `PADDOCK_URL`, what `agentctl login` stored, or `http://127.0.0.1:7410`. */
  url?: string;
  /** Default: `PADDOCK_API_KEY`, what `agentctl login` stored, or the local `admin.key`. */
  apiKey?: string;
  /** Accepted for PraisonAI's sake. It does nothing. */
  debug?: boolean;
}

/** The `readonly` fields are not enumerable, so they stay out of what a model is sent. */
export interface CodeExecutionResult {
  /** Standard output, standard error, and the text of each result, such as the last value. */
  output: string;
  /** Present if the code failed, was stopped or could not be run. */
  error?: string;
  /** Milliseconds. */
  executionTime: number;
  /** Peak MiB. Absent if the code did not run. */
  memoryUsed?: number;
  /** Present if a session's variables were not kept. `rolled_back`: as before this call, or as in an earlier save. */
  variables?: "rolled_back" | "lost";
  /** Those that the session could not carry through its sleep. A notice names them too. */
  readonly lostVariables: string[];
  /** What happened to the session, in sentences that are each given once. They are in `output` too. */
  readonly notices: string[];
  readonly images: { mediaType: string; base64: string }[];
  /** `base64` is null without `returnFiles`, and for a file over its limit. */
  readonly files: { path: string; base64: string | null }[];
}

export interface CallContext {
  abortSignal?: AbortSignal;
  signal?: AbortSignal;
}

export interface CodeExecutionTool {
  name: "executeCode";
  description: string;
  /** A JSON Schema. It is `any` because the AI SDK's schema type has a key that only it can name. */
  parameters: any;
  inputSchema: any;
  /** Never rejects: a failure is the result's `error`. */
  execute: (input: { code: string }, context?: CallContext) => Promise<CodeExecutionResult>;
  /**
   * Asks the daemon what the sandbox can reach and install, and puts that in `description`. Without this, the model learns
   * it from its first result. Rejects if the daemon cannot be reached, or refuses the policy or the network.
   */
  prepare: () => Promise<CodeExecutionTool>;
  /** Ends the session, and a later call starts another. A named one is only let go of, and keeps all that it has. */
  close: () => Promise<void>;
}

/** Throws a TypeError for an unknown or invalid option. */
export function codeExecution(options?: CodeExecutionOptions): CodeExecutionTool;
