"use strict";

const NO_NETWORK = "The sandbox has no network.";

/** @typedef {{network?: {summary: string}}} Described a policy or a session; an older daemon gives no `network` */

/** @param {Described | undefined} described */
const summaryOf = (described) => described?.network?.summary ?? NO_NETWORK;

/**
 * The daemon's sentences on what a sandbox with these settings would reach.
 * @param {import("./client.js").Client} client
 * @param {{policy?: string, network?: object}} settings
 */
async function askSummary(client, { policy, network }) {
  /** @type {{policies: ({name: string} & Described)[], default: string}} */
  const listing = await client.json("GET", "policies");
  /** @param {string} wanted */
  const named = (wanted) => listing.policies.find(({ name }) => name === wanted);
  const chosen = policy ?? named("compute")?.name ?? listing.default;
  if (named(chosen) && !network) return summaryOf(named(chosen));
  // Only a session says what a narrowing leaves, or why a policy cannot be had.
  const session = await client.json("POST", "sessions", { policy: chosen, network });
  await client.json("DELETE", `sessions/${session.id}`);
  return summaryOf(session);
}

module.exports = { NO_NETWORK, askSummary, summaryOf };
