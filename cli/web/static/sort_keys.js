// Numbers by which to sort a column that a model wrote as text.

const FIGURE = /^(?<sign>[-−(+]?)\s*\p{Sc}?\s*(?<minus>[-−]?)(?<digits>\d[\d.,' \u00a0\u202f]*)\s*(?<scale>k|K|M|B|bn)?(?:\s*[%\p{Sc})]| \p{L}+)*$/u;
const POWER = /^[-+]?\d(\.\d+)?e[-+]?\d+$/i;
const DATE = /^(\d\d?)([./-])(\d\d?)\2(\d{4})$/;
const MONTHS = "january february march april may june july august september october november december".split(" ");
const DECIMAL_COMMA = /\d,(\d{1,2}|\d{4,})(?!\d)|\d\.\d{3}[.,]/;
const BLANK = /^([-–—]|n\/a|nan)?$/i;
/** @type {Record<string, number>} */
const SCALES = { k: 1e3, K: 1e3, M: 1e6, B: 1e9, bn: 1e9 };

/**
 * A column's figures, such as "−€1,200" or "3.5M", as numbers to sort by; or null if it has words.
 * @param {string[]} texts
 */
export function figures(texts) {
  const marks = texts.some((text) => DECIMAL_COMMA.test(text)) ? /[^\d,]/g : /[^\d.]/g;
  const values = texts.map((text) => {
    if (POWER.test(text)) return Number(text);
    const { sign, minus, digits, scale } = FIGURE.exec(text)?.groups ?? {};
    if (!digits) return BLANK.test(text) ? null : NaN;
    return Number(digits.replace(marks, "").replace(",", ".")) * (SCALES[scale] ?? 1) * (minus || /[-−(]/.test(sign) ? -1 : 1);
  });
  return values.some(Number.isNaN) ? null : values;
}

/**
 * Such as "Jan", "March 2024" or "5 Sept 2024"; or NaN.
 * @param {string} text
 */
function namedDate(text) {
  const words = text.toLowerCase().match(/\p{L}+/gu) ?? [];
  const month = words.length === 1 && words[0].length > 2 ? MONTHS.findIndex((name) => name.startsWith(words[0])) : -1;
  const [year, day] = [/\b\d{4}\b/, /\b\d\d?\b/].map((digits) => Number(digits.exec(text)?.[0] ?? 1));
  return month < 0 ? NaN : Date.UTC(year, month, day);
}

/**
 * A column's dates, where their order as text is not that of time; or null if it has anything else.
 * @param {string[]} texts
 */
export function dates(texts) {
  const parts = texts.map((text) => DATE.exec(text));
  const isDayFirst = parts.some((part) => part && (part[2] === "." || Number(part[1]) > 12));
  const values = parts.map((part, row) => {
    if (!part) return BLANK.test(texts[row]) ? null : namedDate(texts[row]);
    const [day, month] = isDayFirst ? [part[1], part[3]] : [part[3], part[1]];
    return Date.UTC(Number(part[4]), Number(month) - 1, Number(day));
  });
  return values.some(Number.isNaN) ? null : values;
}
