import { el } from "../lib/dom.js";
import { command } from "./controls.js";
import { prose } from "./text.js";

/**
 * What is wrong with a table, and the command that resolves it.
 * @param {Table["conflicts"][number]} conflict
 */
export function conflictAdvice({ problem, command: line }) {
  return el("div", "conflict", el("p", {}, prose(problem), "."), command(line));
}
