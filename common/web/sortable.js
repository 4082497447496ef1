// A table that its reader can sort by any column.
import { el, fill } from "./dom.js";

const collator = new Intl.Collator(undefined, { numeric: true });

/** @param {unknown} a @param {unknown} b */
const compare = (a, b) => (typeof a === "number" && typeof b === "number" ? a - b : collator.compare(String(a), String(b)));

/**
 * A click sorts upwards, a second downwards, and a third restores the order. A null key comes last.
 * @param {{ title: Child, cell(row: number): Child, key(row: number): unknown, isNumeric: boolean }[]} columns
 * @param {number} rowCount @param {number} mostShown
 */
export function sortableTable(columns, rowCount, mostShown) {
  const body = el("tbody");
  const titles = columns.map(({ title, isNumeric }, index) =>
    el("th", { class: isNumeric && "number", scope: "col" }, el("button", { type: "button", class: "sort", onclick: () => sortBy(index) }, title)),
  );

  /** @param {number[]} rows */
  function show(rows) {
    const line = (/** @type {number} */ row) => el("tr", {}, ...columns.map(({ cell, isNumeric }) => el("td", { class: isNumeric && "number" }, cell(row))));
    fill(body, ...rows.slice(0, mostShown).map(line));
  }

  /** @param {number} index */
  function sortBy(index) {
    const before = titles[index].getAttribute("aria-sort");
    const sign = before === "ascending" ? -1 : before === "descending" ? 0 : 1;
    const { key } = columns[index];
    const rows = [...Array(rowCount).keys()];
    for (const title of titles) title.removeAttribute("aria-sort");
    if (sign) {
      titles[index].setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
      rows.sort((a, b) => Number(key(a) === null) - Number(key(b) === null) || sign * compare(key(a), key(b)));
    }
    show(rows);
  }

  show([...Array(rowCount).keys()]);
  return el("div", "card scroll", el("table", {}, el("thead", {}, el("tr", {}, ...titles)), body));
}
