// One question: its answer, charts and files, with each step folded below.
import { download, json, request } from "./api.js";
import { badge, button, el, fill, problem } from "./dom.js";
import { duration } from "./format.js";
import { proseElement } from "./prose.js";
import { resultElement } from "./results.js";

/** @type {Record<string, string>} */
const VERBS = {
  glob_search: "Looked for", grep_search: "Searched for", upload_file: "Opened", describe_file: "Described",
  run_python_code: "Ran", download_file: "Delivered",
};

/** @type {Map<string, Promise<string>>} */
const plotlyScripts = new Map();

/** @param {string} thread */
function plotlyScript(thread) {
  const script = plotlyScripts.get(thread) ?? request("plotly", { thread }).then((reply) => reply.text());
  plotlyScripts.set(thread, script);
  script.catch(() => plotlyScripts.delete(thread));
  return script;
}

/** @param {string} thread @param {Shown} shown */
function shownElement(thread, { text, mime, copy }) {
  if (!copy) return el("pre", {}, text);
  const place = el("div");
  json("result", { thread, mime, copy }).then(
    (bundle) => place.replaceWith(resultElement({ ...bundle, "text/plain": text }, () => plotlyScript(thread))),
    (error) => place.replaceWith(problem(error)),
  );
  return place;
}

/** @param {string} thread @param {Shown} chart */
function chartElement(thread, chart) {
  const { mime, copy, name = "chart" } = chart;
  const fileName = name.replace(/\.json$/, ".html");
  const keep = button("Download", () => download("chart", { thread, mime, copy }, fileName), {
    class: "link small",
    "aria-label": `Download ${fileName}`,
  });
  return el("figure", "output", shownElement(thread, chart), keep);
}

/** @param {string | null | undefined} text @param {string} [style] */
const block = (text, style = "") => Boolean(text) && el("pre", style, text);

/** @param {Call} call */
function subject({ arguments: { code, ...rest } }) {
  const lines = String(code ?? "").split("\n").filter((line) => line.trim());
  return lines.find((line) => !/^(import|from) /.test(line)) ?? lines[0] ?? Object.values(rest).map((value) => (typeof value === "string" ? value : JSON.stringify(value))).join("  ");
}

/** @param {string} thread @param {Call} call */
function callElement(thread, call) {
  const { cell, state, arguments: { code } } = call;
  const title = el("summary", {}, el("span", {}, VERBS[call.tool] ?? call.tool), el("code", {}, subject(call)),
    state === "failed" && badge("failed"), cell && el("span", "muted small", duration(cell.duration_ms)));
  const step = el("details", `step ${state}`, title);
  // Its tables and charts are fetched only if someone looks.
  const unfold = () => step.append(
    el("div", "output",
      call.words && proseElement(call.words), block(call.news, "muted"), block(code ? String(code) : null, "code"),
      block(call.text, "told"), block(cell?.output), block(cell?.errors, "stderr"),
      ...(cell?.results ?? []).map((shown) => shownElement(thread, shown)), block(cell?.failure, "stderr")),
  );
  step.addEventListener("toggle", unfold, { once: true });
  return step;
}

/** A list whose items keep their elements, and so their folds and zooms, for as long as they stay the same. */
class Kept {
  /** @type {Map<string, HTMLElement>} */
  #elements = new Map();

  /** @param {string} style */
  constructor(style) {
    this.element = el("div", style);
  }

  /** @template Item @param {Item[]} items @param {(item: Item) => HTMLElement} make */
  show(items, make) {
    const before = this.#elements;
    this.#elements = new Map();
    for (const [index, item] of items.entries()) {
      const key = JSON.stringify(item) + items.slice(0, index).filter((other) => JSON.stringify(other) === JSON.stringify(item)).length;
      this.#elements.set(key, before.get(key) ?? make(item));
    }
    for (const [key, element] of before) if (!this.#elements.has(key)) element.remove();
    // A frame that is moved loads again, so only new ones are placed.
    for (const [index, element] of [...this.#elements.values()].entries()) {
      if (!element.parentNode) this.element.insertBefore(element, this.element.children[index] ?? null);
    }
  }
}

export class ExchangeView {
  #answer = new Kept("answer");
  #charts = new Kept("charts");
  #work = new Kept("work");
  #checks = el("div", "stack");
  #unsaved = el("div", { class: "stack unsaved" });
  #hasAnswer = false;
  /** @type {Progress} how its work ended, which the thread does not keep */
  #ending = { is_busy: false };

  /** @param {string} thread @param {Exchange} exchange */
  constructor(thread, exchange) {
    this.thread = thread;
    this.first = exchange.first;
    this.element = el("article", "exchange", el("p", "question", exchange.question), exchange.news && el("p", "muted small news", exchange.news),
      this.#answer.element, this.#unsaved, this.#checks, this.#charts.element, this.#work.element);
    this.show(exchange);
  }

  /** @param {Exchange} exchange */
  show({ answer, warning, charts, deliveries, work }) {
    const { thread } = this;
    this.#hasAnswer = answer !== null;
    this.#answer.show(answer ? [answer] : [], (prose) => el("div", {}, proseElement(prose)));
    this.#charts.show(charts, (chart) => chartElement(thread, chart));
    this.#work.show(work, (call) => callElement(thread, call));
    const files = deliveries.map(({ name, step }) => button(name, () => download("download", { thread, step }, name), { class: "file" }));
    fill(this.#checks,
      warning && el("p", "warning", warning),
      files.length > 0 && el("div", "row", ...files));
    this.showProgress(this.#ending);
  }

  /** @param {Progress} progress */
  showProgress(progress) {
    const { is_busy, was_stopped, status, words, output, notices = [], error } = progress;
    if (!is_busy) this.#ending = progress;
    const isOpen = !this.#hasAnswer;
    this.element.classList.toggle("busy", is_busy);
    fill(this.#unsaved,
      isOpen && words && proseElement(words),
      ...notices.map((notice) => el("p", "muted small", notice)),
      is_busy && isOpen && !words && el("p", { class: "muted status", role: "status" }, `${was_stopped ? "Stopping" : status}…`),
      is_busy && isOpen && block(output?.trimEnd().split("\n").slice(-8).join("\n"), "muted"),
      error && problem(error),
      !is_busy && isOpen && !error && el("p", "muted", was_stopped ? "Stopped." : "No answer was reached."));
  }
}
