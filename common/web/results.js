// Shows what a cell displayed. All of it is the sandbox's own making, so none of it is trusted.
import { el, problem } from "./dom.js";
import { count } from "./format.js";
import { sortableTable } from "./sortable.js";

const MOST_ROWS = 200;
const TALLEST_FRAME_PX = 640;
const TALLEST_FIGURE_PX = 2000;

/** @typedef {() => Promise<string>} PlotlySource gives the image's plotly.js */

/** @param {string} page @param {string} title @param {number} tallest @param {() => unknown} message */
function framed(page, title, tallest, message) {
  const frame = el("iframe", { sandbox: "allow-scripts", src: new URL(page, import.meta.url), title });
  // A frame loads again whenever it comes back into the page.
  frame.addEventListener("load", async () => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = ({ data }) => (frame.style.height = `${Math.min(Number(data), tallest)}px`);
    try {
      frame.contentWindow?.postMessage(await message(), "*", [port2]);
    } catch (error) {
      frame.replaceWith(problem(error));
    }
  });
  return frame;
}

/** @param {string} html */
const htmlFrame = (html) => framed("frame.html", "HTML from the cell", TALLEST_FRAME_PX, () => html);

/** @param {unknown} figure @param {string} _ @param {PlotlySource} plotly */
const figureFrame = (figure, _, plotly) =>
  framed("figure.html", "Interactive chart", TALLEST_FIGURE_PX, async () => ({ script: await plotly(), figure }));

/** @param {unknown} value */
function valueText(value) {
  if (typeof value === "number" && !Number.isInteger(value)) {
    const digits = Math.abs(value) < 1e6 ? 10 : Math.min(Math.ceil(Math.log10(Math.abs(value))) + 4, 15); // a large sum keeps its cents
    return String(Number(value.toPrecision(digits)));
  }
  return value === null ? "–" : typeof value === "object" ? JSON.stringify(value) : String(value);
}

/** @param {unknown} value */
const sortKey = (value) => (value === "inf" ? Infinity : value === "-inf" ? -Infinity : value);

/**
 * JSON.parse has changed the last digits of such an integer, which is often an id.
 * @param {unknown} value
 */
const wasRounded = (value) => typeof value === "number" && Math.abs(value) > Number.MAX_SAFE_INTEGER && Math.abs(value) <= 2 ** 63;

/** @param {{ columns: string[], data: Record<string, unknown[]>, rows: number, truncated: boolean }} frame */
function dataTable({ columns, data, rows, truncated }) {
  if (columns.some((name) => data[name].some(wasRounded))) throw new RangeError("its other forms are exact");
  const held = data[columns[0]].length;
  const cells = columns.map((name) => ({
    title: name,
    cell: (/** @type {number} */ row) => valueText(data[name][row]),
    key: (/** @type {number} */ row) => sortKey(data[name][row]),
    isNumeric: data[name].every((value) => value === null || typeof sortKey(value) === "number"),
  }));
  const shown = Math.min(held, MOST_ROWS);
  const note = `Showing ${count(shown)} of ${count(rows)} rows, in ${columns.length} columns.${held < rows ? ` Sorting covers only the first ${count(held)}.` : ""}`;
  const whole = held ? sortableTable(cells, held, MOST_ROWS) : el("p", "card empty", "No rows.");
  return el("div", "data", whole, (truncated || shown < rows) && el("p", "muted small", note));
}

/**
 * The richest first. An SVG is shown as an image, where its scripts cannot run.
 * @type {[type: string, show: (value: any, alt: string, plotly: PlotlySource) => HTMLElement][]}
 */
const FORMATS = [
  ["application/vnd.paddock.table+json", dataTable],
  ["image/png", (data, alt) => el("img", { src: `data:image/png;base64,${data}`, alt })],
  ["image/jpeg", (data, alt) => el("img", { src: `data:image/jpeg;base64,${data}`, alt })],
  ["image/svg+xml", (svg, alt) => el("img", { src: `data:image/svg+xml,${encodeURIComponent(svg)}`, alt })],
  ["application/vnd.plotly.v1+json", figureFrame],
  ["text/html", htmlFrame],
  ["application/json", (value) => el("pre", {}, JSON.stringify(value, null, 2))],
  ["text/markdown", (text) => el("pre", {}, String(text))],
  ["text/latex", (text) => el("pre", {}, String(text))],
];

/** @param {Record<string, unknown>} bundle @param {PlotlySource} plotly */
export function resultElement(bundle, plotly) {
  const plain = String(bundle["text/plain"] ?? "");
  for (const [type, show] of FORMATS) {
    try {
      if (type in bundle) return show(bundle[type], plain, plotly);
    } catch {
      // A value that cannot be shown truly gives way to the next format.
    }
  }
  return el("pre", {}, plain);
}
