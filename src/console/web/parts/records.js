// A list of audit records.

import { adminPages } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { duration, timestamp } from "../lib/format.js";
import { dotted, placeText } from "../lib/names.js";
import { href } from "../lib/routes.js";
import { grid } from "./layout.js";
import { pager } from "./pager.js";
import { code, name, status } from "./text.js";

/** A page of a search can be empty while the log goes on. So many are read before asking. */
const EMPTY_PAGES_SKIPPED = 5;

/** @param {AuditRecord} record */
export function callerOf(record) {
  return record.principal ?? (record.source ? "not logged in" : "the gateway");
}

/**
 * The name that the caller used.
 * @param {AuditRecord} record
 */
export function nameUsedIn({ catalog, namespace, table }) {
  return catalog && [catalog, dotted([...(namespace ?? []), table])].filter(Boolean).join(":");
}

/** @param {AuditRecord} record */
function subjectOf(record) {
  const place = record.place && placeText(record.place);
  const subject = nameUsedIn(record) ?? place ?? record.change?.resource ?? record.path?.split("?")[0];
  return subject ? name(subject) : null;
}

/** @param {AuditRecord} record */
function timeTaken(record) {
  const micros = (record["gateway-micros"] ?? 0) + (record["remote-micros"] ?? 0);
  return micros ? duration(micros / 1000) : null;
}

/**
 * @param {Query} filters
 * @param {object} options
 * @param {Content} options.none
 * @param {Column<AuditRecord>} options.detail A column that suits the search.
 * @param {number} [options.size]
 */
export function recordList(filters, { none, detail, size }) {
  /** @type {Pages<AuditRecord>} */
  const search = adminPages("audit", filters, size);
  /** @type {Column<AuditRecord>[]} */
  const columns = [
    [
      "Time",
      (record) => el("a", { href: href("record", { id: record["request-id"] }) }, timestamp(record.time)),
      "figure",
    ],
    ["Principal", (record) => el("span", record.principal ? "" : "muted", name(callerOf(record)))],
    ["Operation", (record) => code(record.operation), "figure"],
    ["Subject", subjectOf],
    detail,
    ["Outcome", (record) => [status(record.outcome), " ", el("span", "muted", record.status)], "figure"],
    ["Took", timeTaken, "number"],
  ];
  return pager({
    of: filters.operation ? `${filters.operation} records` : "records",
    none,
    show: (records) => grid(columns, records),
    pages: async (token) => {
      let page = await search(token);
      for (let read = 1; read < EMPTY_PAGES_SKIPPED && page.next && !page.items.length; read++) {
        page = await search(page.next);
      }
      return page;
    },
  });
}
