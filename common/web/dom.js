// Builds the page from elements and text nodes. Nothing here parses markup.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Record<string, unknown>} [attributes] a class, or attributes and "on" listeners
 * @param {Child[]} children
 */
export function el(tag, attributes = {}, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(typeof attributes === "string" ? { class: attributes } : attributes)) {
    if (typeof value === "function") element.addEventListener(name.slice(2), (event) => value(event));
    else if (value !== false && value != null) element.setAttribute(name, value === true ? "" : String(value));
  }
  return fill(element, ...children);
}

/** @template {Element} Parent @param {Parent} parent @param {Child[]} children */
export function fill(parent, ...children) {
  const shown = children.filter((child) => child !== false && child != null);
  parent.replaceChildren(...shown.map((child) => (child instanceof Node ? child : String(child))));
  return parent;
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

/** @param {unknown} error */
export const problem = (error) => el("p", { class: "problem", role: "alert" }, messageOf(error));

/** @param {string} text @param {boolean} [failed] */
export function toast(text, failed = false) {
  const note = el("div", { class: failed ? "toast bad" : "toast", role: failed ? "alert" : "status" }, text);
  document.querySelector(".toast")?.remove();
  (document.querySelector("dialog[open]") ?? document.body).append(note);
  setTimeout(() => note.remove(), failed ? 10000 : 4000);
}

/**
 * Runs what the user asked for, and shows its failure.
 * @param {() => unknown} action
 */
export async function attempt(action) {
  try {
    await action();
  } catch (error) {
    toast(messageOf(error), true);
  }
}

/** @param {string} label @param {() => unknown} action @param {Record<string, unknown>} [attributes] */
export const button = (label, action, attributes = {}) =>
  el("button", { type: "button", onclick: () => attempt(action), ...attributes }, label);

/** @param {string} name @param {[value: string, label: string][]} options @param {string | null} [chosen] */
export const select = (name, options, chosen) =>
  el("select", { name }, ...options.map(([value, label]) => el("option", { value, selected: value === chosen }, label)));

/** @param {string} label @param {HTMLInputElement | HTMLSelectElement} control */
export function field(label, control) {
  control.id = `field-${control.name}`;
  return el("div", "field", el("label", { for: control.id }, label), control);
}

/** @param {string} title @param {string} summary @param {Child[]} actions */
export const heading = (title, summary, ...actions) =>
  el("div", "heading", el("div", {}, el("h1", {}, title), el("p", "muted", summary)), el("div", "row", ...actions));

/** @param {string} label @param {string | number} value @param {Child[]} notes */
export const tile = (label, value, ...notes) =>
  el("div", "card tile", el("span", "muted", label), el("strong", {}, value), ...notes);

const GOOD = ["ok", "running", "ready"];
const NEUTRAL = ["ended", "paused", "asleep", "deleted", "finished", "idle", "expired", "lifetime", "cancelled", "cold", "open"];

/**
 * A state or an outcome, coloured by what it means.
 * @param {string} word
 */
export function badge(word) {
  const tone = GOOD.includes(word) ? "good" : NEUTRAL.includes(word) ? "" : "bad";
  return el("span", `badge ${tone}`, word.replaceAll("_", " "));
}

/**
 * @template Row
 * @param {[title: string, cell: (row: Row) => Child, style?: string][]} columns
 * @param {Row[]} rows @param {string} empty what to say in place of no rows
 */
export function table(columns, rows, empty) {
  if (!rows.length) return el("p", "card empty", empty);
  const titles = columns.map(([title, , style]) => el("th", { class: style, scope: "col" }, title));
  const lines = rows.map((row) => el("tr", {}, ...columns.map(([, cell, style]) => el("td", { class: style }, cell(row)))));
  const whole = el("table", {}, el("thead", {}, el("tr", {}, ...titles)), el("tbody", {}, ...lines));
  return el("div", "card scroll", whole);
}

/** @param {[string, Child][]} pairs those with no value are left out */
export const facts = (pairs) =>
  el("dl", {}, ...pairs.flatMap(([name, value]) => (value ? [el("dt", {}, name), el("dd", {}, value)] : [])));

/** @param {string} title @param {Child} body @param {Child[]} actions */
export function dialog(title, body, ...actions) {
  // TypeScript 4.8 does not know every method of a dialog.
  const box = /** @type {HTMLElement & { showModal(): void, close(): void }} */ (
    el("dialog", { "aria-label": title, onclose: () => box.remove() })
  );
  const close = button("Close", () => box.close(), { autofocus: true });
  document.body.append(fill(box, el("h2", {}, title), body, el("div", "row end", ...actions, close)));
  box.showModal();
  return box;
}
