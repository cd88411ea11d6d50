// Small pieces of text: names, links, times and states.

import { el } from "../lib/dom.js";
import { ago, capitalized, timestamp } from "../lib/format.js";
import { placeText } from "../lib/names.js";
import { href } from "../lib/routes.js";
import { icon } from "./icons.js";

/** @type {Record<Tone, import("./icons.js").IconName>} */
const TONE_ICONS = { good: "passed", warn: "warning", bad: "failed", busy: "clock", plain: "dash" };

/** @type {[Tone, string[]][]} */
const TONES_OF_WORDS = [
  ["good", ["ok", "works", "done", "owned", "current"]],
  ["warn", ["warning", "denied", "unknown", "contested", "lagging"]],
  ["bad", ["failed", "fails", "orphaned", "diverged", "replaced"]],
  ["busy", ["running", "moving"]],
];

/**
 * A name that someone else chose. It is cut to its room, and cannot turn its neighbours around.
 * @param {string} text
 */
export function name(text) {
  return el("bdi", { class: "name", title: text }, text);
}

/**
 * @param {string} address
 * @param {string} text
 * @param {import("./icons.js").IconName} [symbol]
 */
export function link(address, text, symbol) {
  return el("a", { href: address, class: "link" }, symbol && icon(symbol), name(text));
}

/** @param {string} remote */
export function remoteLink(remote) {
  return link(href("remote", { name: remote }), remote);
}

/** @param {Place} place */
export function placeLink(place) {
  return link(href(place.name ? "table" : "tables", { ...place }), placeText(place));
}

/** @param {string} text */
export function tag(text) {
  return el("span", "tag", name(text));
}

/** @param {string | number | null | undefined} text */
export function code(text) {
  return text || text === 0 ? el("code", {}, text) : null;
}

/** @param {string | number} moment */
export function time(moment) {
  return el("time", { title: ago(moment) }, timestamp(moment));
}

/** @param {string | number} moment */
export function age(moment) {
  return el("time", { title: timestamp(moment) }, ago(moment));
}

/** @param {Health} health */
export function badge({ tone, label }) {
  return el("span", `badge ${tone}`, icon(TONE_ICONS[tone]), label);
}

/**
 * One of the API's words for a state or result.
 * @param {string} word
 */
export function status(word) {
  const tone = TONES_OF_WORDS.find(([, words]) => words.includes(word))?.[0] ?? "plain";
  return badge({ tone, label: word === "ok" ? "OK" : capitalized(word) });
}

/**
 * @param {Content} main
 * @param {Content} detail
 */
export function twoLines(main, detail) {
  return [el("div", {}, main), detail && el("small", {}, detail)];
}

/**
 * A message of the gateway, which marks commands with backticks.
 * @param {string} message
 */
export function prose(message) {
  return message.split(/`([^`]+)`/).map((part, index) => (index % 2 ? code(part) : part));
}
