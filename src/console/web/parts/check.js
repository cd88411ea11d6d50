// The result of one check of a remote.

import { el } from "../lib/dom.js";
import { capitalized, duration } from "../lib/format.js";
import { grid } from "./layout.js";
import { notice } from "./states.js";
import { prose, status } from "./text.js";

/**
 * @param {string} label
 * @param {string | null | undefined} text
 */
function advice(label, text) {
  return text && el("p", "advice", el("strong", {}, label), el("span", {}, prose(text)));
}

/** @type {Column<Check["steps"][number]>[]} */
const COLUMNS = [
  ["Step", ({ step, login }) => [capitalized(step), login && el("span", "muted", ` as ${login}`)], "figure"],
  ["Result", ({ result }) => status(result)],
  ["Finding", ({ detail, cause, fix }) => [prose(detail), advice("Cause", cause), advice("Fix", fix)], "rest"],
  ["Took", ({ result, millis }) => (result === "skipped" ? null : duration(millis)), "number"],
];

/** @param {Check} check */
export function checkReport({ steps, warnings }) {
  const notices = warnings.map(({ detail, fix }) => notice("warn", prose(detail), advice("Fix", fix)));
  return [grid(COLUMNS, steps), notices.length > 0 && el("div", "padded stack ruled", notices)];
}
