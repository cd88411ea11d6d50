import { svg } from "../lib/dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5Z";

/** Strokes on a grid of 16 by 16. */
const PATHS = {
  map: "M1.5 6h4v4h-4ZM10.5 1.5h4v4h-4ZM10.5 10.5h4v4h-4ZM5.5 8H8M10.5 3.5H8v9h2.5",
  table: "M2 3h12v10H2ZM2 6.5h12M6.5 6.5V13",
  pulse: "M1.5 8.5h3l2-5.5 3 10 2-4.5h3",
  warning: "M8 2.2 14.3 13.3H1.7ZM8 6.5v3M8 11.4v.1",
  move: "M2 5h11M10.5 2.5 13 5l-2.5 2.5M14 11H3M5.5 8.5 3 11l2.5 2.5",
  search: "M7 2a5 5 0 1 0 0 10A5 5 0 0 0 7 2ZM10.7 10.7 14 14",
  log: "M3 1.75h10v12.5H3ZM5.5 5h5M5.5 8h5M5.5 11h3",
  catalog: "M8 2 14 5 8 8 2 5ZM2 8l6 3 6-3M2 11l6 3 6-3",
  folder: "M1.75 3.5h4.5L7.75 5h6.5v8H1.75Z",
  remote: "M2 2.5h12V7H2ZM2 9h12v4.5H2ZM4.5 4.75h.1M4.5 11.25h.1",
  lock: "M3.5 7h9v7h-9ZM5.5 7V4.5a2.5 2.5 0 0 1 5 0V7",
  refresh: "M13.5 8A5.5 5.5 0 1 1 11.9 4.1L13.5 5.7M13.5 2.3v3.4h-3.4",
  leave: "M6.5 2.5h-4v11h4M6.5 8H14M11.5 5.5 14 8l-2.5 2.5",
  copy: "M5.5 5.5h8v8h-8ZM10.5 3.5v-1h-8v8h1",
  previous: "M10 3.5 5.5 8l4.5 4.5",
  next: "M6 3.5 10.5 8 6 12.5",
  play: "M4.5 2.8v10.4L13 8Z",
  passed: `${RING}M5.3 8.2l1.9 1.9 3.5-3.9`,
  failed: `${RING}M5.8 5.8l4.4 4.4M10.2 5.8l-4.4 4.4`,
  dash: `${RING}M5.5 8h5`,
  clock: `${RING}M8 4.7V8l2.2 1.4`,
  info: `${RING}M8 7.5V11M8 5.1v.1`,
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  const attributes = { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" };
  return svg("svg", attributes, svg("path", { d: PATHS[name] }));
}
