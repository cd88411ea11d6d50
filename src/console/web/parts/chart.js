// A chart over time. Each series is one path, however many steps it has.

import { el, fill, svg } from "../lib/dom.js";
import { DAY, timestamp } from "../lib/format.js";

const HEIGHT = 100;
const BAR_GAP = 0.14;

/** @typedef {{label: string, style: string, values: (number | null)[]}} Series */

/**
 * Bars are stacked, the first series at the bottom.
 * @param {object} chart
 * @param {string} chart.title
 * @param {"bars" | "lines"} chart.kind
 * @param {string[]} chart.times
 * @param {Series[]} chart.series
 * @param {(value: number) => string} chart.format
 */
export function chart({ title, kind, times, series, format }) {
  const tops = kind === "bars" ? stacked(series) : series.map(({ values }) => values);
  const ceiling = roundUp(Math.max(...tops.flat().map(Number)));
  const levels = tops.map((values) => values.map((value) => (value === null ? null : HEIGHT * (1 - value / ceiling))));
  const paths = series.map(({ style }, index) => {
    const d = kind === "bars" ? bars(levels[index] ?? [], levels[index - 1]) : lines(levels[index] ?? []);
    return svg("path", { class: `${kind} ${style}`, d });
  });

  const cursor = svg("rect", { class: "cursor", width: 0, height: HEIGHT });
  const legend = el("div", { class: "legend", "aria-live": "polite" });
  const moment = el("span", "muted");
  /** @type {number | null} */
  let chosen = null;

  /** @param {number | null} step */
  function choose(step) {
    chosen = step === null ? null : Math.max(0, Math.min(step, times.length - 1));
    cursor.setAttribute("x", String(chosen ?? 0));
    cursor.setAttribute("width", chosen === null ? "0" : "1");
    fill(moment, chosen !== null && timestamp(times[chosen] ?? ""));
    const entry = (/** @type {Series} */ { label, style, values }) => {
      const value = chosen === null ? null : (values[chosen] ?? null);
      return el("span", style, label, value !== null && el("b", {}, format(value)));
    };
    fill(legend, series.map(entry));
  }

  const rules = [0, HEIGHT / 2, HEIGHT].map((y) => `M0 ${y}H${times.length}`).join("");
  const plot = el(
    "div",
    {
      class: "plot",
      tabindex: 0,
      role: "img",
      "aria-label": `${title}. The arrow keys read out each step.`,
      pointermove: (/** @type {PointerEvent} */ event) => {
        const { left, width } = plot.getBoundingClientRect();
        choose(Math.floor(((event.clientX - left) / width) * times.length));
      },
      keydown: (/** @type {KeyboardEvent} */ { key }) => {
        if (key === "ArrowLeft") choose((chosen ?? times.length) - 1);
        if (key === "ArrowRight") choose((chosen ?? -1) + 1);
      },
      pointerleave: () => choose(null),
      blur: () => choose(null),
    },
    svg(
      "svg",
      { viewBox: `0 0 ${times.length} ${HEIGHT}`, preserveAspectRatio: "none", "aria-hidden": "true" },
      cursor,
      svg("path", { class: "rules", d: rules }),
      paths,
    ),
  );
  choose(null);
  return el(
    "figure",
    "chart",
    el("figcaption", {}, title, moment),
    axis("y-axis", [ceiling, ceiling / 2, 0].map(format)),
    plot,
    axis("x-axis", timeLabels(times)),
    legend,
  );
}

/**
 * @param {string} style
 * @param {string[]} labels
 */
function axis(style, labels) {
  return el(
    "div",
    { class: style, "aria-hidden": "true" },
    labels.map((label) => el("span", {}, label)),
  );
}

/** @param {string[]} times */
function timeLabels(times) {
  const spansDays = Date.parse(times.at(-1) ?? "") - Date.parse(times[0] ?? "") > DAY / 2;
  return [0, 0.5, 1].map((share) =>
    timestamp(times[Math.round(share * (times.length - 1))] ?? "").slice(spansDays ? 5 : 11, 16),
  );
}

/**
 * A round number whose half is round and whole too.
 * @param {number} highest
 */
function roundUp(highest) {
  const unit = 10 ** Math.floor(Math.log10(Math.max(highest, 2)));
  return unit * ([2, 4, 6, 8].find((factor) => factor * unit >= highest) ?? 10);
}

/** @param {Series[]} series */
function stacked(series) {
  /** @type {number[]} */
  let sums = [];
  return series.map(({ values }) => (sums = values.map((value, step) => Number(value) + (sums[step] ?? 0))));
}

/**
 * @param {(number | null)[]} tops
 * @param {(number | null)[]} [bottoms]
 */
function bars(tops, bottoms = []) {
  const bar = (/** @type {number | null} */ top, /** @type {number} */ step) =>
    `M${step + BAR_GAP} ${top}H${step + 1 - BAR_GAP}V${bottoms[step] ?? HEIGHT}H${step + BAR_GAP}Z`;
  return tops.map(bar).join("");
}

/**
 * A step without a value breaks the line, and a lone value is a dash.
 * @param {(number | null)[]} levels
 */
function lines(levels) {
  const isGap = (/** @type {number} */ step) => (levels[step] ?? null) === null;
  const point = (/** @type {number | null} */ y, /** @type {number} */ step) => {
    if (y === null) return "";
    if (!isGap(step - 1)) return `L${step + 0.5} ${y}`;
    return isGap(step + 1) ? `M${step + BAR_GAP} ${y}H${step + 1 - BAR_GAP}` : `M${step + 0.5} ${y}`;
  };
  return levels.map(point).join("");
}
