// Turns values into MIME bundles.
"use strict";

const { inspect, isDeepStrictEqual, types } = require("node:util");

const { Buffer, JSON, Object, TypeError } = globalThis;

// A model cannot unfold an object, or scroll.
const FORMAT = { depth: 6, maxStringLength: null, breakLength: 120 };

/**
 * Undefined unless JSON holds all of the value.
 * @param {unknown} value
 */
function asJson(value) {
  try {
    const copy = JSON.parse(JSON.stringify(value));
    return isDeepStrictEqual(copy, value) ? copy : undefined;
  } catch {
    return undefined;
  }
}

/**
 * @param {unknown} value
 * @param {boolean} wantsJson E2B's clients expect it of an object or an array
 * @returns {Record<string, unknown>}
 */
function bundleOf(value, wantsJson) {
  const json = wantsJson && value && typeof value === "object" ? asJson(value) : undefined;
  return { "text/plain": inspect(value, FORMAT), "application/json": json };
}

/**
 * @param {unknown} bundle
 * @returns {Record<string, unknown>}
 */
function rawBundle(bundle) {
  const forms = bundle && typeof bundle === "object" ? Object.entries(bundle) : [];
  if (forms.length === 0 || forms.some(([mime]) => !/^[\w.+-]+\/[\w.+-]+$/.test(mime)))
    throw new TypeError('With {raw: true}, display() takes a MIME bundle, such as {"text/html": "<b>Hello</b>"}');
  const encoded = forms.map(([mime, form]) => {
    const encoding = /^text\/|\+xml$/.test(mime) ? "utf8" : "base64";
    if (types.isUint8Array(form)) return [mime, Buffer.from(form).toString(encoding)];
    if (typeof form !== "string" && !mime.endsWith("json")) throw new TypeError(`${mime} must be a string or a Buffer`);
    return [mime, form];
  });
  return { "text/plain": `[${forms.map(([mime]) => mime).join(", ")}]`, ...Object.fromEntries(encoded) };
}

module.exports = { bundleOf, rawBundle };
