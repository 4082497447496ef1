export interface CodeExecutionOptions {
  /** Milliseconds for each call. It can only be below the policy's limit, which is the default. */
  timeout?: number;
  /** PraisonAI's other name for `timeout`. */
  timeoutMs?: number;
  /** MiB. It can only be below the policy's limit, which is the default. */
  memoryLimit?: number;
  /** The modules that the code may import. A guard rail: the container is the boundary. */
  allowedImports?: readonly string[];
  /** Default: `compute` if the tenant has it, else the tenant's default policy. */
  policy?: string;
  /** Keep variables and files from call to call, until `close()`. Default: nothing is kept. */
  session?: boolean;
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

/** `images` and `files` are not enumerable, so they stay out of what a model is sent. */
export interface CodeExecutionResult {
  /** Standard output, standard error, and the text of each result, such as the last value. */
  output: string;
  /** Present if the code failed, was stopped or could not be run. */
  error?: string;
  /** Milliseconds. */
  executionTime: number;
  /** Peak MiB. Absent if the code did not run. */
  memoryUsed?: number;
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
  /** Ends the session, if there is one. A later call starts another. */
  close: () => Promise<void>;
}

/** Throws a TypeError for an unknown or invalid option. */
export function codeExecution(options?: CodeExecutionOptions): CodeExecutionTool;
