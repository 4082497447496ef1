// Keeps a part of the page in step with the daemon.
import { el, fill, problem } from "./dom.js";

const INTERVAL_MS = 2000;

/**
 * Redraws only when the data has changed, and not under a selection, so that text can be copied.
 * @template Data
 * @param {AbortSignal} signal @param {() => Promise<Data>} load @param {(data: Data) => Child[]} draw
 * @param {number} [interval]
 */
export function live(signal, load, draw, interval = INTERVAL_MS) {
  const notice = el("div");
  const content = el("div", "stack");
  let drawn = "";
  let latest = 0;
  let timer = 0;

  /** @param {Data} data */
  function redraw(data) {
    const text = JSON.stringify(data);
    const selection = getSelection();
    if (text === drawn || (selection?.type === "Range" && content.contains(selection.anchorNode))) return;
    const focused = content.contains(document.activeElement) && document.activeElement?.ariaLabel;
    const scrolled = content.querySelector(".scroll")?.scrollLeft ?? 0;
    drawn = text;
    fill(content, ...draw(data));
    content.querySelector(".scroll")?.scrollTo(scrolled, 0);
    [...content.querySelectorAll("button")].find((each) => each.ariaLabel === focused)?.focus({ preventScroll: true });
  }

  async function refresh() {
    const turn = ++latest;
    clearTimeout(timer);
    if (signal.aborted) return;
    try {
      const data = await load();
      if (turn !== latest) return;
      redraw(data);
      fill(notice);
    } catch (error) {
      if (turn !== latest) return;
      fill(notice, problem(error));
    }
    timer = setTimeout(() => document.hidden || refresh(), interval);
  }

  document.addEventListener("visibilitychange", () => document.hidden || refresh(), { signal });
  refresh();
  return { element: el("div", {}, notice, content), refresh };
}

/**
 * A form whose values the address keeps, so that a view can be linked to.
 * @param {Child[]} fields
 */
export function filters(...fields) {
  const form = el("form", { class: "row filters", onsubmit: (/** @type {Event} */ event) => event.preventDefault() }, ...fields);
  const values = () => Object.fromEntries([...new FormData(form)].map(([name, value]) => [name, String(value).trim()]));
  form.addEventListener("change", () => {
    const query = new URLSearchParams(Object.entries(values()).filter(([, value]) => value));
    history.replaceState(null, "", `${location.hash.split("?")[0] || "#"}?${query}`);
  });
  return { form, values };
}
