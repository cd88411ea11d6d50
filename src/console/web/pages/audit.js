// The audit search. Its filters are the address's query, under the API's own names.

import { el } from "../lib/dom.js";
import { timestamp } from "../lib/format.js";
import { dotted, parseDotted, splitLevels } from "../lib/names.js";
import { go, href } from "../lib/routes.js";
import { button, field, form, input } from "../parts/controls.js";
import { card, page } from "../parts/layout.js";
import { recordList } from "../parts/records.js";
import { empty } from "../parts/states.js";
import { remoteLink } from "../parts/text.js";

const OUTCOMES = ["ok", "denied", "failed", "unknown"];
const COMMON_OPERATIONS = [
  "loadTable",
  "updateTable",
  "createTable",
  "dropTable",
  "renameTable",
  "commitTransaction",
  "loadCredentials",
  "getToken",
  "changeTable",
  "moveTable",
  "putGrant",
  "putRemote",
];

/**
 * A filter. `shown` and `sent` convert between its value in the address and in its field.
 * @typedef {object} Filter
 * @property {string} key
 * @property {string} label
 * @property {Record<string, string | number>} [attributes]
 * @property {(value: string) => string} [shown]
 * @property {(text: string) => string | string[]} [sent]
 */

const MOMENT = {
  attributes: { type: "datetime-local", step: 1, max: "9999-12-31T23:59:59" },
  shown: (/** @type {string} */ value) => timestamp(value).replace(" ", "T"),
  sent: (/** @type {string} */ text) => text && new Date(text).toISOString(),
};

/** @type {Filter[]} */
const FILTERS = [
  { key: "principal", label: "Principal", attributes: { placeholder: "client:etl" } },
  { key: "operation", label: "Operation", attributes: { placeholder: "updateTable", list: "operations" } },
  { key: "outcome", label: "Outcome" },
  { key: "request-id", label: "Request id" },
  { key: "catalog", label: "Catalog" },
  { key: "remote", label: "Remote" },
  {
    key: "namespace",
    label: "Namespace",
    attributes: { placeholder: "sales.eu" },
    shown: (value) => dotted(splitLevels(value)),
    sent: parseDotted,
  },
  { key: "table", label: "Table" },
  { key: "since", label: "Since", ...MOMENT },
  { key: "until", label: "Until", ...MOMENT },
  { key: "actor", label: "Impersonated by" },
  { key: "table-id", label: "Table id" },
];

/** @type {View} */
export function auditPage({ params }) {
  const filters = Object.fromEntries(FILTERS.map(({ key }) => [key, params.get(key)]));
  const results = recordList(filters, {
    none: empty("search", "No record matches", "Widen the period, or remove a filter."),
    detail: ["Remote", ({ remote }) => (remote ? remoteLink(remote) : null)],
  });
  const zone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const lead = `Every request and change of settings, newest first. Times are in ${zone}.`;
  return page({ title: "Audit log", lead }, card({}, filterForm(params)), card({}, results));
}

/** @param {URLSearchParams} params */
function filterForm(params) {
  const control = (/** @type {Filter} */ { key, attributes, shown = String }) => {
    const value = shown(params.get(key) ?? "");
    if (key !== "outcome") return input({ name: key, value, ...attributes });
    const options = OUTCOMES.map((outcome) => el("option", { selected: outcome === value }, outcome));
    const any = el("option", {}, "Any");
    any.value = "";
    return el("select", { name: key }, any, options);
  };
  const search = (/** @type {Record<string, string>} */ values) =>
    go("audit", Object.fromEntries(FILTERS.map(({ key, sent = String }) => [key, sent(values[key] ?? "")])));
  return form(
    { class: "filters", role: "search", "aria-label": "Filters" },
    search,
    FILTERS.map((filter) => field(filter.label, control(filter))),
    el(
      "datalist",
      { id: "operations" },
      COMMON_OPERATIONS.map((value) => el("option", { value })),
    ),
    el(
      "div",
      "wrap",
      button({ icon: "search", primary: true }, "Search"),
      params.size > 0 && el("a", { class: "button", href: href("audit") }, "Clear"),
    ),
  );
}
