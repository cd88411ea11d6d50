// Buttons, fields and links that choose.

import { el, fill } from "../lib/dom.js";
import { icon } from "./icons.js";
import { messageOf, notice } from "./states.js";

const COPIED_SHOWN_MS = 2000;

/** @typedef {{icon?: import("./icons.js").IconName, primary?: boolean}} Look */

/**
 * Without `click`, it submits its form.
 * @param {Look & {click?: () => void}} options
 * @param {Content} label
 */
export function button({ icon: symbol, primary, click }, label) {
  const attributes = { class: primary ? "button primary" : "button", type: click ? "button" : "submit", click };
  return el("button", attributes, symbol && icon(symbol), label);
}

/**
 * A button that waits for its work, and says so if that fails.
 * @param {Look & {run: () => Promise<void>}} options
 * @param {string} label
 */
export function action({ run, ...look }, label) {
  const problem = el("div", "action-problem");
  const click = async () => {
    if (control.hasAttribute("aria-busy")) return;
    control.setAttribute("aria-busy", "true");
    fill(problem);
    await run().catch((error) => fill(problem, notice("bad", messageOf(error))));
    control.removeAttribute("aria-busy");
  };
  const control = button({ ...look, click }, label);
  return el("div", "action", control, problem);
}

/**
 * @param {string} label
 * @param {HTMLElement} control
 */
export function field(label, control) {
  return el("label", "field", el("span", {}, label), control);
}

/** @param {Record<string, string | number | boolean | null | undefined>} attributes */
export function input(attributes) {
  return el("input", { autocomplete: "off", spellcheck: "false", ...attributes });
}

/**
 * @param {import("../lib/dom.js").Attributes & object} attributes
 * @param {(values: Record<string, string>) => void} submit
 * @param {Content[]} content
 */
export function form(attributes, submit, ...content) {
  const made = el("form", attributes, content);
  made.addEventListener("submit", (event) => {
    event.preventDefault();
    submit(Object.fromEntries(Array.from(new FormData(made), ([key, value]) => [key, String(value)])));
  });
  return made;
}

/**
 * @param {{label: string, verb: string, value?: string | null}} words
 * @param {(text: string) => void} submit
 */
export function searchBox({ label, verb, value }, submit) {
  return form(
    { class: "search-box", role: "search" },
    ({ text = "" }) => submit(text),
    input({ type: "search", name: "text", value, placeholder: label, "aria-label": label }),
    button({ icon: "search" }, verb),
  );
}

/**
 * Links of which one is the current.
 * @param {"tabs" | "segments"} look
 * @param {string} label
 * @param {{title: string, address: string, isCurrent: boolean}[]} options
 */
export function choices(look, label, options) {
  const links = options.map(({ title, address, isCurrent }) =>
    el("a", { href: address, "aria-current": isCurrent && "true" }, title),
  );
  return el("nav", { class: look, "aria-label": label }, links);
}

/**
 * Buttons of which one is pressed, at first the first.
 * @param {string} label
 * @param {Record<string, string>} titles By value.
 * @param {(value: string) => void} choose
 */
export function switcher(label, titles, choose) {
  const buttons = Object.entries(titles).map(([value, title], index) => {
    const click = () => {
      buttons.forEach((each, other) => (each.ariaPressed = String(other === index)));
      choose(value);
    };
    return el("button", { "aria-pressed": String(index === 0), click }, title);
  });
  return el("div", { class: "segments", role: "group", "aria-label": label }, buttons);
}

/**
 * A line for a shell, with a button that copies it.
 * @param {string} line
 */
export function command(line) {
  // Each word is a box, so that no line breaks at a hyphen.
  const text = el(
    "code",
    {},
    line.split(/(?<= )/).map((word) => el("span", {}, word)),
  );
  const label = el("span", { "aria-live": "polite" }, "Copy");
  const click = async () => {
    try {
      await navigator.clipboard.writeText(line);
      fill(label, "Copied");
      setTimeout(() => fill(label, "Copy"), COPIED_SHOWN_MS);
    } catch {
      // A page without TLS has no clipboard.
      getSelection()?.selectAllChildren(text);
    }
  };
  return el("div", "command", text, button({ icon: "copy", click }, label));
}

/**
 * @param {string} address
 * @param {import("./icons.js").IconName} symbol
 * @param {string} label
 */
export function linkButton(address, symbol, label) {
  return el("a", { class: "button", href: address }, icon(symbol), label);
}
