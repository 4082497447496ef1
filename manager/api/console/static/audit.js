// The newest events of the audit log.
import { get } from "./api.js";
import { badge, button, dialog, el, facts, field, heading, select, table } from "./dom.js";
import { duration, moment, size } from "./format.js";
import { filters, live } from "./live.js";

const SHOWN = 200;
const HOUR_MS = 3_600_000;

/** @param {unknown} value */
const textOf = (value) => (typeof value === "string" ? value : JSON.stringify(value));

/** @param {Record<string, any>} detail */
function connectionSummary({ service, visitor, host, port, message, sent_bytes, received_bytes, duration_ms }) {
  const where = service ? `service ${service}` : visitor ? `port ${port} from ${visitor}` : host ? `${host}:${port}` : "no host";
  return message ? `${where}: ${message}` : `${where}, sent ${size(sent_bytes)}, received ${size(received_bytes)}, ${duration(duration_ms)}`;
}

/**
 * Hashes and ids say little at a glance, so they are left to the dialog.
 * @param {AuditEvent} event
 */
function summaryOf(event) {
  if (["network.connect", "preview.visit"].includes(event.action)) return connectionSummary(event.detail);
  return Object.entries(event.detail)
    .filter(([name]) => !["code_sha256", "execution", "container", "context"].includes(name))
    .map(([name, value]) => `${name}=${textOf(value)}`)
    .join(" ");
}

/** @param {AuditEvent} event */
function inspect(event) {
  /** @type {[string, Child][]} */
  const details = Object.entries(event.detail).map(([name, value]) => [name, el("pre", {}, textOf(value))]);
  dialog(
    event.action,
    facts([
      ["Time", event.at],
      ["Result", badge(event.result)],
      ["Tenant", event.tenant],
      ["User", event.user],
      ["Key", event.key],
      ["Policy", event.policy],
      ["Session", event.session],
      ...details,
    ]),
  );
}

/** @param {Visit} visit */
export function auditView({ query, signal }) {
  const actions = el("datalist", { id: "actions" });
  /** @type {Set<string>} */
  const seen = new Set();
  /** @param {string} name @param {string} [list] */
  const input = (name, list) => el("input", { name, list, placeholder: "Any", value: query.get(name), autocomplete: "off" });
  const { form, values } = filters(
    field("Tenant", input("tenant")),
    field("User", input("user")),
    field("Action", input("action", "actions")),
    field("Session", input("session")),
    field("Period", select("hours", [["", "Any"], ["1", "Last hour"], ["24", "Last day"], ["168", "Last week"]], query.get("hours"))),
    actions,
  );

  /** @param {{ events: AuditEvent[] }} page @returns {Child[]} */
  function draw({ events }) {
    for (const { action } of events) {
      if (!seen.has(action)) actions.append(el("option", { value: action }));
      seen.add(action);
    }
    return [
      table(
        [
          ["Time", (event) => moment(event.at), "muted"],
          ["Action", (event) => button(event.action, () => inspect(event), { class: "link", "aria-label": `${event.action}, event ${event.id}` })],
          ["Result", (event) => badge(event.result)],
          ["Tenant", (event) => event.tenant],
          ["User", (event) => event.user, "clip short"],
          ["Policy", (event) => event.policy],
          ["Session", ({ session }) => session && el("a", { href: `#audit?session=${session}` }, session.slice(0, 12)), "mono"],
          ["Detail", summaryOf, "muted mono clip"],
        ],
        [...events].reverse(),
        "No events match.",
      ),
      events.length === SHOWN && el("p", "muted small", `These are the newest ${SHOWN}. For more, narrow the filters or use agentctl audit.`),
    ];
  }
  function load() {
    const { hours, ...rest } = values();
    const since = hours && new Date(Date.now() - Number(hours) * HOUR_MS).toISOString().replace(/\.\d+/, "");
    return get("admin/audit", { ...rest, since, limit: String(SHOWN) });
  }
  const { element, refresh } = live(signal, load, draw);
  form.addEventListener("change", refresh);
  return [heading("Audit log", "Who did what, newest first.", form), element];
}
