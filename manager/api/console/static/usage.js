// What each tenant used, by day and in all, and what each of its users did.
import { get } from "./api.js";
import { el, field, heading, select, table } from "./dom.js";
import { count, duration, size } from "./format.js";
import { filters, live } from "./live.js";
import { barPlot, seriesClass } from "./plot.js";

const DAY_MS = 86_400_000;
const REFRESH_MS = 15_000;
const USERS_SHOWN = 50;
const COUNT = { text: count, units: [1] };
const TIME = { text: duration, units: [1, 1000, 60_000, 3_600_000] };
const BYTES = { text: size, units: [1, 2 ** 10, 2 ** 20, 2 ** 30] };

/** @type {[title: string, measure: (row: Usage) => number, scale: typeof COUNT][]} */
const MEASURES = [
  ["Executions", (row) => row.executions, COUNT],
  ["Sessions", (row) => row.sessions, COUNT],
  ["CPU time", (row) => row.cpu_ms, TIME],
  ["Data moved", (row) => row.uploaded_bytes + row.downloaded_bytes, BYTES],
];
/** @type {typeof MEASURES} */
const NETWORK_MEASURES = [
  ["Connections", (row) => row.connections, COUNT],
  ["Sent", (row) => row.sent_bytes, BYTES],
  ["Received", (row) => row.received_bytes, BYTES],
];

/** @param {Stored[]} storage */
const storageTable = (storage) =>
  table(
    [
      ["Tenant", (row) => row.tenant],
      ["Stored now", (row) => size(row.stored_bytes), "number"],
      ["Limit", (row) => (row.limit_bytes === null ? "None" : size(row.limit_bytes)), "number"],
      ["Sessions asleep", (row) => count(row.sessions_asleep), "number"],
      ["Checkpoints", (row) => count(row.checkpoints), "number"],
    ],
    storage,
    "",
  );

/** @param {Usage[]} users */
function usersTable(users) {
  /** @param {typeof MEASURES[0]} measure @returns {[string, (row: Usage) => string, string]} */
  const column = ([title, measure, scale]) => [title, (row) => scale.text(measure(row)), "number"];
  const heaviest = [...users].sort((a, b) => b.cpu_ms - a.cpu_ms).slice(0, USERS_SHOWN);
  const stored = column(["Stored now", (row) => row.stored_bytes ?? 0, BYTES]);
  return [
    table([["User", (row) => row.user, "clip"], ["Tenant", (row) => row.tenant], ...MEASURES.map(column), stored], heaviest, ""),
    users.length > USERS_SHOWN && el("p", "muted small", `These ${USERS_SHOWN} used the most CPU time. For all ${users.length}, use agentctl usage --by-user.`),
  ];
}

/** @param {{ days: string[], usage: Usage[], users: Usage[], storage: Stored[] }} report @returns {Child[]} */
const draw = (report) => [
  ...drawPeriod(report),
  ...(report.users.length > 0 ? usersTable(report.users) : []),
  report.storage.length > 0 && storageTable(report.storage),
];

/** @param {{ days: string[], usage: Usage[] }} period */
function drawPeriod({ days, usage }) {
  if (!usage.length) return [el("p", "card empty", "Nothing was used in this period.")];
  const tenants = [...new Set(usage.map((row) => row.tenant))].sort();
  /** @param {(row: Usage) => number} measure @param {string} tenant @param {string} [day] */
  const sum = (measure, tenant, day) =>
    usage.reduce((total, row) => (row.tenant === tenant && (!day || row.day === day) ? total + measure(row) : total), 0);
  /** @param {string} tenant */
  const legend = (tenant) => el("span", {}, el("i", `swatch ${seriesClass(tenants.indexOf(tenant))}`), tenant);
  /** @param {typeof MEASURES[0]} measure @returns {[string, (tenant: string) => string, string]} */
  const column = ([title, measure, scale]) => [title, (tenant) => scale.text(sum(measure, tenant)), "number"];

  const network = usage.some((row) => row.connections > 0) ? NETWORK_MEASURES : [];
  const plots = [...MEASURES, ...network].map(([title, measure, scale]) => {
    const series = tenants.map((name) => ({ name, values: days.map((day) => sum(measure, name, day)) }));
    return barPlot(title, days, series, scale);
  });
  const times = [column(["Time in cells", (row) => row.execution_ms, TIME]), column(["Time leased", (row) => row.session_ms, TIME])];
  return [table([["Tenant", legend], ...MEASURES.map(column), ...times, ...network.map(column)], tenants, ""), el("div", "plots", ...plots)];
}

/** @param {Visit} visit */
export function usageView({ query, signal }) {
  const { form, values } = filters(
    field("Period", select("days", [["7", "7 days"], ["30", "30 days"], ["90", "90 days"]], query.get("days") ?? "30")),
    field("Tenant", el("input", { name: "tenant", placeholder: "Any", value: query.get("tenant") })),
    field("User", el("input", { name: "user", placeholder: "Any", value: query.get("user") })),
  );
  async function load() {
    const length = Number(values().days);
    const days = Array.from({ length }, (_, index) => new Date(Date.now() - (length - 1 - index) * DAY_MS).toISOString().slice(0, 10));
    const filter = { since: days[0], tenant: values().tenant, user: values().user };
    const [{ usage, storage }, byUser] = await Promise.all(["day", "user"].map((by) => get("admin/usage", { ...filter, by })));
    return { days, usage, storage, users: byUser.usage.filter((/** @type {Usage} */ row) => row.user) };
  }
  const { element, refresh } = live(signal, load, draw, REFRESH_MS);
  form.addEventListener("change", refresh);
  return [heading("Usage", "By tenant and user. Days are in UTC.", form), element];
}
