import { duration, size } from "./format.js";

/** @param {Limits} limits */
export const limitsText = (limits) =>
  `${size(limits.memory_bytes)} of memory, ${limits.cpus} CPU, ${size(limits.workspace_bytes)} of files, ${duration(limits.execution_ms)} a cell`;
