// The sessions that this key may see.
import { get, request } from "./api.js";
import { badge, button, dialog, el, facts, field, heading, select, table, toast } from "./dom.js";
import { limitsText, moment } from "./format.js";
import { filters, live } from "./live.js";

const PAGE = 100;

/** @param {Session} session */
const labelsOf = (session) => Object.entries(session.labels).map(([name, value]) => `${name}=${value}`).join(", ");

/** @param {Session} session */
const endOf = (session) => session.ended?.at ?? [session.expires_at, session.idle_expires_at ?? session.expires_at].sort()[0];

/** @param {Session} session @param {Identity} who @param {() => void} refresh */
function inspect(session, who, refresh) {
  async function end() {
    await request("DELETE", `sessions/${session.id}`);
    box.close();
    toast("The session has ended.");
    refresh();
  }
  const details = facts([
    ["Id", el("code", {}, session.id)],
    ["State", badge(session.state)],
    ["Why it ended", session.ended?.message],
    ["Tenant", session.tenant],
    ["Policy", session.policy],
    ["Limits", limitsText(session.limits)],
    ["Imports", session.allowed_imports?.join(", ")],
    ["Datasets", session.datasets.join(", ")],
    ["Labels", labelsOf(session)],
    ["Started", moment(session.created_at)],
    [session.ended ? "Ended" : "Ends by", moment(endOf(session))],
    ["Container", session.container && el("code", {}, session.container)],
    ["History", who.admin && el("a", { href: `#audit?session=${session.id}` }, "In the audit log")],
  ]);
  const box = dialog("Session", details, !session.ended && button("End session", end, { class: "danger" }));
}

/** @param {Visit} visit */
export function sessionsView({ who, query, signal }) {
  /** @type {string[]} the cursors that led to this page */
  let trail = [];
  const { form, values } = filters(
    field("State", select("state", [["live", "Live"], ["ended", "Ended"], ["all", "All"]], query.get("state"))),
    who.admin && field("Tenant", el("input", { name: "tenant", placeholder: "Any", value: query.get("tenant") })),
  );
  /** @param {string[]} cursors */
  function turnTo(cursors) {
    trail = cursors;
    refresh();
  }
  /** @param {Session} session */
  const opener = (session) =>
    button(session.id.slice(0, 12), () => inspect(session, who, refresh), { class: "link mono", "aria-label": `Inspect ${session.id}` });

  /** @param {{ sessions: Session[], next_cursor: string | null }} page @returns {Child[]} */
  const draw = ({ sessions, next_cursor }) => [
    table(
      [
        ["Session", opener],
        ["State", (session) => badge(session.ended?.reason ?? session.state)],
        ["Tenant", (session) => session.tenant],
        ["Policy", (session) => session.policy],
        ["Started", (session) => moment(session.created_at)],
        ["Ends", (session) => moment(endOf(session))],
        ["Labels", labelsOf, "muted clip"],
      ],
      sessions,
      "No sessions match. Run a cell in the playground to start one.",
    ),
    el(
      "div",
      "row end",
      trail.length > 0 && button("Previous page", () => turnTo(trail.slice(0, -1))),
      next_cursor && button("Next page", () => turnTo([...trail, next_cursor])),
    ),
  ];
  const load = () => get("sessions", { ...values(), limit: String(PAGE), cursor: trail.at(-1) ?? "" });
  const { element, refresh } = live(signal, load, draw);
  form.addEventListener("change", () => turnTo([]));
  return [heading("Sessions", `${who.admin ? "Every tenant's" : "Your tenant's"} sandboxes. Choose one to inspect or end it.`, form), element];
}
