// A stacked bar chart by day. It is made of boxes, so that it fits any width with its text unscaled.
import { el } from "./dom.js";
import { shortDay } from "./format.js";

const COLOURS = 8; // --series-N in base.css

/** @param {number} index */
export const seriesClass = (index) => `series-${index % COLOURS}`;

/**
 * The top of an axis whose half is a round number too.
 * @param {number} most
 * @param {number[]} units rising
 */
function axisTop(most, units) {
  const unit = units.filter((each) => each <= most / 2).at(-1) ?? 1;
  const half = Math.max(most / 2 / unit, 1);
  const magnitude = 10 ** Math.floor(Math.log10(half));
  return 2 * Math.ceil(half / magnitude) * magnitude * unit;
}

/**
 * @param {string} title @param {string[]} days
 * @param {{ name: string, values: number[] }[]} series a value for each day
 * @param {{ text: (value: number) => string, units: number[] }} scale
 */
export function barPlot(title, days, series, { text, units }) {
  const totals = days.map((_, day) => series.reduce((sum, { values }) => sum + values[day], 0));
  const top = axisTop(Math.max(...totals), units);
  const bars = days.map((name, day) => {
    const parts = series.map(({ values }, index) => {
      const part = el("i", seriesClass(index));
      part.style.height = `${(100 * values[day]) / top}%`;
      return part;
    });
    const lines = series.filter(({ values }) => values[day]).map((each) => `${each.name}: ${text(each.values[day])}`);
    return el("div", { title: [shortDay(name), ...lines].join("\n") }, ...parts);
  });
  const total = text(totals.reduce((sum, value) => sum + value, 0));
  const marks = [days[0], days[Math.floor((days.length - 1) / 2)], days[days.length - 1]];
  return el(
    "figure",
    "card stack",
    el("figcaption", "row", el("h2", {}, title), el("strong", "push", total)),
    el(
      "div",
      { class: "plot small muted", role: "img", "aria-label": `${title} by day, ${total} in all` },
      el("div", "y-axis", el("span", {}, text(top)), el("span", {}, text(top / 2)), el("span", {}, "0")),
      el("div", "bars", ...bars),
      el("div", "x-axis", ...marks.map((day) => el("span", {}, shortDay(day)))),
    ),
  );
}
