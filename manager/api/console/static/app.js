// Signing in, and choosing the view that the address names.
import { forgetKey, get, hasKey, setKey } from "./api.js";
import { auditView } from "./audit.js";
import { button, el, field, fill, problem } from "./dom.js";
import { closePlayground, playgroundView } from "./playground.js";
import { poolsView } from "./pools.js";
import { sessionsView } from "./sessions.js";
import { usageView } from "./usage.js";

// Hiding a view is only a courtesy: the daemon refuses its routes to a tenant's key.
const VIEWS = [
  { name: "pools", title: "Pools", draw: poolsView, admin: true },
  { name: "sessions", title: "Sessions", draw: sessionsView, admin: false },
  { name: "usage", title: "Usage", draw: usageView, admin: true },
  { name: "audit", title: "Audit log", draw: auditView, admin: true },
  { name: "playground", title: "Playground", draw: playgroundView, admin: false, writes: true },
];

/** @type {Identity | null} */
let who = null;
let visit = new AbortController();

const brand = () => el("div", "brand", el("img", { src: "console/icon.svg", alt: "" }), "Paddock");

function showView() {
  if (!who) return;
  const [name, query] = location.hash.slice(1).split("?");
  const allowed = VIEWS.filter((view) => (who?.admin || !view.admin) && !(who?.read_only && view.writes));
  const current = allowed.find((view) => view.name === name) ?? allowed[0];
  const links = allowed.map((view) => el("a", { href: `#${view.name}`, "aria-current": view === current && "page" }, view.title));
  const identity = [who.admin ? "Administrator" : who.tenant, who.user, who.read_only && "read-only"].filter(Boolean).join(" · ");
  const account = el("div", "row account", el("span", "muted", identity), button("Sign out", signOut));

  visit.abort();
  visit = new AbortController();
  document.title = `${current.title} · Paddock`;
  const content = current.draw({ who, query: new URLSearchParams(query), signal: visit.signal });
  fill(document.body, el("header", {}, brand(), el("nav", {}, ...links), account), el("main", "stack", ...content));
}

/** @param {unknown} [reason] */
function showSignIn(reason) {
  const key = el("input", { name: "key", type: "password", required: true, placeholder: "pdk_…", autocomplete: "current-password" });
  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    if (!/^\s*\w+\s*$/.test(key.value)) return showSignIn("That is not a key. A key is pdk_ and 40 hex digits.");
    setKey(key.value.trim());
    signIn();
  }
  const hint = el("p", "muted", "Use the key that your operator gave you, or admin.key from the daemon's state folder. Only this tab keeps it.");
  const form = el("form", { class: "card stack sign-in", onsubmit }, brand(), field("API key", key));

  who = null;
  visit.abort();
  form.append(...(reason ? [problem(reason)] : []), el("button", "primary", "Sign in"), hint);
  document.title = "Paddock";
  fill(document.body, el("main", {}, form));
  key.focus();
}

async function signIn() {
  try {
    who = await get("whoami");
    if (who?.session) {
      forgetKey();
      return showSignIn("That token opens one session, through the API. Sign in with a key.");
    }
    showView();
  } catch (error) {
    showSignIn(error);
  }
}

async function signOut() {
  await closePlayground();
  forgetKey();
  showSignIn();
}

addEventListener("hashchange", showView);
addEventListener("unauthorized", (event) => {
  forgetKey();
  if (who) showSignIn(/** @type {CustomEvent} */ (event).detail);
});
if (hasKey()) signIn();
else showSignIn();
