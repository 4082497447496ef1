"use strict";

const { readFileSync } = require("node:fs");
const { homedir } = require("node:os");

const DEFAULT_URL = "http://127.0.0.1:7410";
const LOGIN_VERSION = 1;

/** @param {string} path */
function readIfPossible(path) {
  try {
    return readFileSync(path, "utf8").trim();
  } catch {
    return undefined;
  }
}

/** @returns {{url?: string, key?: string}} */
function storedLogin() {
  const path = `${process.env.XDG_CONFIG_HOME || `${homedir()}/.config`}/paddock/login.json`;
  const text = readIfPossible(path);
  if (text === undefined) return {};
  try {
    const login = JSON.parse(text);
    if (login.version === LOGIN_VERSION) return login;
  } catch {
    // The parser's message would quote the key.
  }
  throw new Error(`${path} is damaged or from another version; run \`agentctl login URL\` again.`);
}

function localAdminKey() {
  const state = process.env.XDG_STATE_HOME || `${homedir()}/.local/state`;
  return readIfPossible(`${state}/paddock/admin.key`) ?? readIfPossible("/var/lib/paddock/admin.key");
}

/**
 * Looks where agentctl looks. A stored key goes only to the daemon that it was stored for.
 * @param {{url?: string, apiKey?: string}} options
 */
function findCredentials(options) {
  const givenUrl = options.url || process.env.PADDOCK_URL;
  let key = options.apiKey || process.env.PADDOCK_API_KEY;
  const login = givenUrl && key ? {} : storedLogin();
  const url = (givenUrl || login.url || DEFAULT_URL).replace(/\/+$/, "");
  if (!/^https?:\/\/[^/@\s]+(\/\S*)?$/.test(url)) {
    throw new Error(`Paddock's address must look like ${DEFAULT_URL}; check PADDOCK_URL.`);
  }
  if (url === login.url) key ||= login.key;
  if (/^(localhost|127(\.\d+){3}|\[::1\])$/.test(new URL(url).hostname)) key ||= localAdminKey();
  if (!key || !/^[!-~]+$/.test(key.trim())) {
    throw new Error(`Paddock at ${url} needs a key; set PADDOCK_API_KEY, or run \`agentctl login\`.`);
  }
  return { url, key: key.trim() };
}

module.exports = { findCredentials };
