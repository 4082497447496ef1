// A cell's top-level names are properties of the global object, so that a later cell can declare
// them again, in any way, and earlier functions see the new value.
"use strict";

const { Object, ReferenceError, TypeError } = globalThis;
/** @type {Record<string, unknown>} */
const globals = globalThis;

/** @typedef {"var" | "let" | "const"} Kind */

/**
 * Those whose declaration has not run yet, with what they were before.
 * @type {Map<string, PropertyDescriptor | undefined>}
 */
const pending = new Map();

/**
 * @param {string} name
 * @param {PropertyDescriptor} descriptor
 */
function define(name, descriptor) {
  Object.defineProperty(globals, name, { ...descriptor, configurable: true, enumerable: true });
}

/**
 * @param {string} name
 * @param {Kind} kind
 * @param {unknown} value
 */
function initialize(name, kind, value) {
  pending.delete(name);
  if (kind !== "const") return define(name, { value, writable: true });
  define(name, {
    get: () => value,
    set() {
      throw new TypeError("Assignment to constant variable.");
    },
  });
}

/**
 * Until its first assignment, it has any value that an earlier cell gave it: `const rows = rows.slice(1)` works.
 * @param {string} name
 * @param {Kind} kind
 */
function declareVariable(name, kind) {
  const before = Object.getOwnPropertyDescriptor(globals, name);
  const value = before && globals[name];
  if (kind === "var") return initialize(name, kind, value);
  define(name, {
    get() {
      if (!before) throw new ReferenceError(`Cannot access '${name}' before initialization`);
      return value;
    },
    set: (first) => initialize(name, kind, first),
  });
  pending.set(name, before);
}

/** Takes back the declarations that a failed cell did not reach. */
function settleVariables() {
  for (const [name, before] of pending) {
    if (before) Object.defineProperty(globals, name, before);
    else delete globals[name];
  }
  pending.clear();
}

module.exports = { declareVariable, settleVariables };
