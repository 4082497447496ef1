// The model's words, from the tree that the server made of its Markdown.
import { el } from "./dom.js";
import { dates, figures } from "./sort_keys.js";
import { sortableTable } from "./sortable.js";

/** @param {Prose} node @returns {Prose[]} */
const childrenOf = (node) => (typeof node === "string" ? [] : /** @type {Prose[]} */ (node.slice(2)));

/** @param {Prose} node @returns {string} */
const textOf = (node) => (typeof node === "string" ? node : childrenOf(node).map(textOf).join(""));

/** @param {Prose} table */
function tableElement(table) {
  const [titles, ...rows] = childrenOf(table).map(childrenOf);
  const inside = (/** @type {Prose} */ cell) => el("span", {}, ...childrenOf(cell).map(proseElement));
  const columns = titles.map((title, index) => {
    const texts = rows.map((cells) => textOf(cells[index]).trim());
    const times = dates(texts);
    const values = times ? null : figures(texts);
    return {
      title: inside(title),
      cell: (/** @type {number} */ row) => inside(rows[row][index]),
      key: (/** @type {number} */ row) => (times ?? values ?? texts)[row],
      isNumeric: values !== null,
    };
  });
  return el("div", "data", sortableTable(columns, rows.length, rows.length));
}

/** @type {Record<string, Record<string, unknown>>} */
const ATTRIBUTES = {
  a: { target: "_blank", rel: "noreferrer" },
  div: { class: "prose" },
  mark: { title: "No cell printed this figure. Check it." },
};

/** @param {Prose} node @returns {HTMLElement | string} */
export function proseElement(node) {
  if (typeof node === "string") return node;
  const [tag, attributes] = node;
  if (tag === "table") return tableElement(node);
  return el(tag, { title: attributes.href, ...attributes, ...ATTRIBUTES[tag] }, ...childrenOf(node).map(proseElement));
}
