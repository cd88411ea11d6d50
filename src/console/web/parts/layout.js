// The frames that pages are made of.

import { el } from "../lib/dom.js";
import { icon } from "./icons.js";
import { link } from "./text.js";

/** @typedef {[label: string, address: string]} Crumb */

/**
 * @param {{title: string, lead?: Content, trail?: Crumb[], actions?: Content}} head
 * @param {Content[]} content
 */
export function page({ title, lead, trail, actions }, ...content) {
  const heading = el(
    "div",
    "page-title",
    trail && breadcrumbs(trail),
    el("h1", { tabindex: -1, title }, title),
    lead && el("div", "lead", lead),
  );
  return el("main", {}, el("div", "page-head", heading, el("div", "page-actions", actions)), content);
}

/** @param {Crumb[]} trail */
function breadcrumbs(trail) {
  const crumbs = trail.map(([label, address]) => [link(address, label), icon("next")]);
  return el("nav", { class: "breadcrumbs", "aria-label": "Breadcrumbs" }, crumbs);
}

/**
 * @param {{title?: string, note?: Content, actions?: Content}} head
 * @param {Content[]} content
 */
export function card({ title, note, actions }, ...content) {
  const heading = el("div", {}, el("h2", {}, title), note && el("p", "muted", note));
  const head = title && el("div", "card-head", heading, actions);
  return el("section", { class: "card", "aria-label": title }, head, content);
}

/**
 * Rows without a value are left out.
 * @param {[label: string, value: Content][]} rows
 */
export function facts(rows) {
  const known = rows.filter(([, value]) => value || value === 0);
  return el(
    "dl",
    "facts",
    known.map(([label, value]) => [el("dt", {}, label), el("dd", {}, value)]),
  );
}

/** @param {{label: string, value: string, detail?: Content, tone?: Tone}[]} items */
export function figures(items) {
  const figure = (/** @type {(typeof items)[number]} */ { label, value, detail, tone }) =>
    el("div", {}, el("dt", {}, label), el("dd", tone ?? "", value), detail && el("dd", "detail", detail));
  return el("dl", "figures", items.map(figure));
}

/**
 * @template Item
 * @param {Column<Item>[]} columns
 * @param {Item[]} items
 */
export function grid(columns, items) {
  const head = columns.map(([title, , style]) => el("th", { scope: "col", class: style }, title));
  const row = (/** @type {Item} */ item) =>
    el(
      "tr",
      {},
      columns.map(([, cell, style]) => el("td", { class: style }, cell(item) ?? el("span", "muted", "–"))),
    );
  const table = el("table", {}, el("thead", {}, el("tr", {}, head)), el("tbody", {}, items.map(row)));
  return el("div", "scroller", table);
}
