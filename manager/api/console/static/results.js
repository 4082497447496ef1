// Shows what a cell displayed. All of it is the sandbox's own making, so none of it is trusted.
import { el, table } from "./dom.js";
import { count } from "./format.js";

const MOST_ROWS = 200;
const TALLEST_FRAME_PX = 640;

/** @param {string} html */
function framed(html) {
  const frame = el("iframe", { sandbox: "allow-scripts", src: "console/frame.html", title: "HTML from the cell" });
  // A frame loads again whenever the playground comes back into the page.
  frame.addEventListener("load", () => {
    const { port1, port2 } = new MessageChannel();
    port1.onmessage = ({ data }) => (frame.style.height = `${Math.min(Number(data), TALLEST_FRAME_PX)}px`);
    frame.contentWindow?.postMessage(html, "*", [port2]);
  });
  return frame;
}

/** @param {unknown} value */
function valueText(value) {
  if (typeof value === "number" && !Number.isInteger(value)) return String(Number(value.toPrecision(10)));
  return value === null ? "–" : typeof value === "object" ? JSON.stringify(value) : String(value);
}

/** @param {{ columns: string[], data: Record<string, unknown[]>, rows: number, truncated: boolean }} frame */
function dataTable({ columns, data, rows, truncated }) {
  const shown = [...data[columns[0]].slice(0, MOST_ROWS).keys()];
  /** @type {[string, (row: number) => string, string][]} */
  const cells = columns.map((name) => {
    const numeric = data[name].every((value) => value === null || typeof value === "number");
    return [name, (row) => valueText(data[name][row]), numeric ? "number" : ""];
  });
  const note = `Showing ${count(shown.length)} of ${count(rows)} rows, in ${columns.length} columns.`;
  return el("div", "data", table(cells, shown, "No rows."), (truncated || shown.length < rows) && el("p", "muted small", note));
}

/**
 * The richest first. An SVG is shown as an image, where its scripts cannot run.
 * @type {[type: string, show: (value: any, alt: string) => HTMLElement][]}
 */
const FORMATS = [
  ["application/vnd.paddock.table+json", dataTable],
  ["image/png", (data, alt) => el("img", { src: `data:image/png;base64,${data}`, alt })],
  ["image/jpeg", (data, alt) => el("img", { src: `data:image/jpeg;base64,${data}`, alt })],
  ["image/svg+xml", (svg, alt) => el("img", { src: `data:image/svg+xml,${encodeURIComponent(svg)}`, alt })],
  ["application/vnd.plotly.v1+json", () => el("p", "muted", "The console cannot draw a Plotly figure. Save it with write_html() and download it.")],
  ["text/html", framed],
  ["application/json", (value) => el("pre", {}, JSON.stringify(value, null, 2))],
  ["text/markdown", (text) => el("pre", {}, String(text))],
  ["text/latex", (text) => el("pre", {}, String(text))],
];

/** @param {Record<string, unknown>} bundle */
export function resultElement(bundle) {
  const plain = String(bundle["text/plain"] ?? "");
  for (const [type, show] of FORMATS) {
    try {
      if (type in bundle) return show(bundle[type], plain);
    } catch {
      // A malformed value gives way to the next format.
    }
  }
  return el("pre", {}, plain);
}
