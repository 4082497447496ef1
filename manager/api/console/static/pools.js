// The host, and each policy's sandboxes.
import { get, request } from "./api.js";
import { badge, button, el, heading, problem, tile, toast } from "./dom.js";
import { size } from "./format.js";
import { live } from "./live.js";

const MOST_PLACES_DRAWN = 128;

/** @param {string} label @param {number} part @param {number} whole @param {string} note */
function gauge(label, part, whole, note) {
  const bar = el("i");
  bar.style.width = `${Math.min((100 * part) / whole, 100)}%`;
  return tile(label, size(part), el("span", "muted", `of ${size(whole)} ${note}`), el("div", "gauge", bar));
}

/**
 * A square for each place in the pool; in a large one, for several.
 * @param {Pool} pool
 */
function places(pool) {
  const drawn = Math.min(pool.max, MOST_PLACES_DRAWN);
  const squares = Array.from({ length: drawn }, (_, index) => {
    const place = (index * pool.max) / drawn;
    if (place < pool.leased) return el("i", "leased");
    if (place < pool.leased + pool.warm) return el("i", "warm");
    return el("i", place < pool.leased + pool.warm + pool.starting ? "starting" : "");
  });
  return el("div", { class: "places", "aria-hidden": "true" }, ...squares);
}

/** @param {Pool} pool @param {Identity} who @param {() => void} refresh */
function poolCard(pool, who, refresh) {
  async function drain() {
    const { removed } = await (await request("POST", `admin/pools/${pool.policy}/drain`)).json();
    toast(`Replacing the warm sandboxes of ${pool.policy}: ${removed}.`);
    refresh();
  }
  /** @param {string} kind @param {string | number} value */
  const figure = (kind, value) => el("div", {}, el("strong", {}, value), el("span", "muted", el("i", `swatch ${kind}`), kind));
  const state = pool.problem ? "failing" : pool.waiting ? "queueing" : pool.warm ? "ready" : "cold";
  const { in_use, reason } = pool.snapshot;
  return el(
    "section",
    { class: "card stack pool", "aria-label": pool.policy },
    el("div", "row", el("h2", {}, pool.policy), badge(state), !who.read_only && button("Drain", drain, { class: "push", "aria-label": `Drain ${pool.policy}` })),
    el(
      "div",
      "figures",
      figure("leased", `${pool.leased} / ${pool.max}`),
      figure("warm", `${pool.warm} / ${pool.warm_target}`),
      figure("starting", pool.starting),
      figure("waiting", pool.waiting),
    ),
    places(pool),
    pool.problem && problem(pool.problem),
    el("p", "muted small footnote", el("code", {}, pool.image), el("br"), in_use ? "Starts from a snapshot" : `No snapshot: ${reason}`),
  );
}

/** @param {Visit} visit */
export function poolsView({ who, signal }) {
  /** @param {Host} host @returns {Child[]} */
  function draw({ engine, memory, pools }) {
    /** @param {"leased" | "warm" | "waiting"} name */
    const total = (name) => pools.reduce((sum, pool) => sum + pool[name], 0);
    return [
      engine.problem && problem(engine.problem),
      el(
        "div",
        "tiles",
        tile("Live sessions", total("leased"), el("span", "muted", `${total("waiting")} waiting for a place`)),
        tile("Warm sandboxes", total("warm"), el("span", "muted", engine.ready ? `on ${engine.name} ${engine.version}` : `${engine.name} does not answer`)),
        memory.budget_bytes > 0
          ? gauge("Memory promised", memory.committed_bytes, memory.budget_bytes, "allowed")
          : tile("Memory promised", size(memory.committed_bytes), el("span", "muted", `${engine.name} decides what fits`)),
        memory.available_bytes > 0 && gauge("Memory in use", Math.max(memory.host_bytes - memory.available_bytes, 0), memory.host_bytes, "on the host"),
      ),
      el("div", "pools", ...pools.map((pool) => poolCard(pool, who, refresh))),
    ];
  }
  async function reload() {
    const { policies, tenants } = await (await request("POST", "admin/reload")).json();
    toast(`Reloaded. Policies: ${policies}; tenants: ${tenants}.`);
    refresh();
  }
  const { element, refresh } = live(signal, () => get("admin/pools"), draw);
  return [heading("Pools", "Each sandbox serves one session and is then destroyed.", !who.read_only && button("Reload policies", reload)), element];
}
