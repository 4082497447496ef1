// The sessions that this key may see.
import { get, request } from "./api.js";
import { badge, button, dialog, el, facts, field, heading, select, table, toast } from "./dom.js";
import { moment } from "./format.js";
import { limitsText } from "./limits.js";
import { filters, live } from "./live.js";
import { previewForm, reachFacts, reachesOut } from "./network.js";

const PAGE = 100;
/** @type {[value: string, label: string][]} */
const STATES = [["live", "Live"], ["running", "Running"], ["paused", "Paused"], ["asleep", "Asleep"], ["ended", "Ended"], ["all", "All"]];

/** @param {Session} session */
const labelsOf = (session) => Object.entries(session.labels).map(([name, value]) => `${name}=${value}`).join(", ");

/** @param {Session} session */
const endOf = (session) => session.ended?.at ?? [session.expires_at, session.idle_expires_at ?? session.expires_at].sort()[0];

/**
 * A session with a name does not end when its time is up.
 * @param {Session} session
 */
const willSleep = (session) => session.name !== null && !session.ended && session.state !== "asleep";

/** @param {Session} session @param {Identity} who @param {() => void} refresh */
function inspect(session, who, refresh) {
  /** @param {string} method @param {string} route @param {string} outcome */
  async function act(method, route, outcome) {
    // A save or a wake can take a while.
    const buttons = [sleep, wake, end];
    for (const each of buttons) each.disabled = true;
    try {
      await request(method, `sessions/${session.id}${route}`);
    } finally {
      for (const each of buttons) each.disabled = false;
    }
    box.close();
    toast(outcome);
    refresh();
  }
  function confirmDeletion() {
    const warning = el("p", {}, "Its saved files and variables are deleted too, and cannot be brought back.");
    const proceed = () => {
      question.close();
      return act("DELETE", "", "The session is deleted.");
    };
    const question = dialog(`Delete ${session.name ?? "this session"}?`, warning, button("Delete for good", proceed, { class: "danger" }));
  }
  const sleep = button("Sleep", () => act("POST", "/sleep", "The session is asleep."));
  const wake = button("Wake", () => act("POST", "/resume", "The session is awake."));
  const end =
    session.name || session.saved_at
      ? button("Delete", confirmDeletion, { class: "danger" })
      : button("End session", () => act("DELETE", "", "The session has ended."), { class: "danger" });
  const details = facts([
    ["Id", el("code", {}, session.id)],
    ["Name", session.name],
    ["User", session.user],
    ["State", badge(session.state)],
    ["Why it ended", session.ended?.message],
    ["Tenant", session.tenant],
    ["Policy", session.policy],
    ["Limits", limitsText(session.limits)],
    ["Network", !session.ended && !reachesOut(session.network) && "None"],
    ...reachFacts(session.ended ? undefined : session.network),
    ["Previews", !who.read_only && previewForm(session)],
    ["Imports", session.allowed_imports?.join(", ")],
    ["Datasets", session.datasets.join(", ")],
    ["Labels", labelsOf(session)],
    ["Started", moment(session.created_at)],
    ["Saved", session.saved_at && moment(session.saved_at)],
    ["Save problem", session.save_problem],
    [session.ended ? "Ended" : willSleep(session) ? "Sleeps by" : "Ends by", moment(endOf(session))],
    ["Container", session.container && el("code", {}, session.container)],
    ["History", who.admin && el("a", { href: `#audit?session=${session.id}` }, "In the audit log")],
  ]);
  const actions = [session.state !== "running" && wake, session.state !== "asleep" && sleep, end];
  const box = dialog("Session", details, ...(session.ended || who.read_only ? [] : actions));
}

/** @param {Visit} visit */
export function sessionsView({ who, query, signal }) {
  /** @type {string[]} the cursors that led to this page */
  let trail = [];
  const { form, values } = filters(
    field("State", select("state", STATES, query.get("state"))),
    field("Name", el("input", { name: "name", placeholder: "Any", value: query.get("name") })),
    !who.user && field("User", el("input", { name: "user", placeholder: "Any", value: query.get("user") })),
    who.admin && field("Tenant", el("input", { name: "tenant", placeholder: "Any", value: query.get("tenant") })),
  );
  /** @param {string[]} cursors */
  function turnTo(cursors) {
    trail = cursors;
    refresh();
  }
  /**
   * A list leaves out each session's network.
   * @param {Session} session
   */
  const opener = (session) =>
    button(session.id.slice(0, 12), async () => inspect(await get(`sessions/${session.id}`), who, refresh), { class: "link mono", "aria-label": `Inspect ${session.id}` });

  /** @param {{ sessions: Session[], next_cursor: string | null }} page @returns {Child[]} */
  const draw = ({ sessions, next_cursor }) => [
    table(
      [
        ["Session", opener],
        ["Name", (session) => session.name, "clip"],
        ["User", (session) => session.user, "clip short"],
        ["State", (session) => badge(session.ended?.reason ?? session.state)],
        ["Tenant", (session) => session.tenant],
        ["Policy", (session) => session.policy],
        ["Saved", (session) => (session.save_problem ? badge("problem") : session.saved_at && moment(session.saved_at))],
        ["Ends", (session) => !willSleep(session) && moment(endOf(session))],
        ["Labels", labelsOf, "muted clip short"],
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
  const whose = who.admin ? "Every tenant's" : who.user ? "Your" : "Your tenant's";
  return [heading("Sessions", `${whose} sessions. Choose one to inspect${who.read_only ? "" : ", wake or end"} it.`, form), element];
}
