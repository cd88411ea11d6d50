// What stands in for content that is on its way, missing or refused.

import { ApiError } from "../lib/api.js";
import { el, fill } from "../lib/dom.js";
import { icon } from "./icons.js";
import { code, prose } from "./text.js";

/**
 * @param {import("./icons.js").IconName} symbol
 * @param {string} title
 * @param {Content[]} advice
 */
export function empty(symbol, title, ...advice) {
  return el("div", "empty", icon(symbol), el("strong", {}, title), el("p", {}, advice));
}

/**
 * @param {Tone} tone
 * @param {Content[]} content
 */
export function notice(tone, ...content) {
  const symbol = icon(tone === "bad" || tone === "warn" ? "warning" : "info");
  return el("div", { class: `notice ${tone}`, role: tone === "bad" && "alert" }, symbol, el("div", {}, content));
}

/** @param {unknown} error */
export function messageOf(error) {
  // Anything else is a fault of these pages, which belongs in the browser's log.
  if (!(error instanceof ApiError)) reportError(error);
  return error instanceof Error ? error.message : String(error);
}

/**
 * @param {unknown} error
 * @param {() => void} retry
 */
export function failure(error, retry) {
  const message = prose(messageOf(error));
  const { status, requestId } = error instanceof ApiError ? error : { status: 0, requestId: null };
  if (status === 403) return empty("lock", "Your grants do not cover this", message);
  if (status === 404) return empty("search", "Not found", message);
  const isMistake = status === 400;
  return el(
    "div",
    { class: "empty failure", role: "alert" },
    icon("warning"),
    el("strong", {}, isMistake ? "The gateway cannot take this request" : "This could not be loaded"),
    el("p", {}, message),
    !isMistake && requestId && el("small", {}, "Request ", code(requestId)),
    !isMistake && el("button", { class: "button", click: retry }, "Try again"),
  );
}

/**
 * Fills `slot` with what `load` gives. What it held stays until then.
 * @param {HTMLElement} slot
 * @param {() => Promise<Content>} load
 */
export async function loadInto(slot, load) {
  slot.setAttribute("aria-busy", "true");
  if (!slot.hasChildNodes()) {
    const bars = [el("span"), el("span"), el("span")];
    fill(slot, el("div", { class: "skeleton", role: "status", "aria-label": "Loading" }, bars));
  }
  try {
    fill(slot, await load());
  } catch (error) {
    fill(
      slot,
      failure(error, () => loadInto(slot, load)),
    );
  }
  slot.removeAttribute("aria-busy");
}

/** @param {() => Promise<Content>} load */
export function deferred(load) {
  const slot = el("div", "slot");
  void loadInto(slot, load);
  return slot;
}
