// One request in the audit log.

import { ApiError, admin } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { duration } from "../lib/format.js";
import { dotted, placeText } from "../lib/names.js";
import { href } from "../lib/routes.js";
import { card, facts, grid, page } from "../parts/layout.js";
import { callerOf, nameUsedIn } from "../parts/records.js";
import { deferred } from "../parts/states.js";
import { code, link, name, remoteLink, status, tag, time } from "../parts/text.js";

/** @type {View} */
export function recordPage({ params }) {
  const id = params.get("id");
  const content = deferred(async () => {
    /** @type {AuditRecord | undefined} */
    const record = id && (await admin("audit", { "request-id": id })).items[0];
    if (!record) throw new ApiError(404, "The log has no request with this id.");
    const { change, also = [] } = record;
    const cards = [
      section("Request", requestRows(record)),
      section("Caller", callerRows(record)),
      section("Subject", [["Name used", nameUsedIn(record)], ...tableRows(record)]),
      section("At the remote", remoteRows(record)),
    ];
    return [el("div", "columns", cards), also.length > 0 && furtherTablesCard(also), change && changeCard(change)];
  });
  return page({ title: "Request", lead: code(id), trail: [["Audit log", href("audit")]] }, content);
}

/** @typedef {[label: string, value: Content][]} Rows */

/**
 * @param {string} title
 * @param {Rows} rows
 */
function section(title, rows) {
  return rows.some(([, value]) => value) && card({ title }, facts(rows));
}

/** @param {number | undefined} micros */
function span(micros) {
  return micros ? duration(micros / 1000) : null;
}

/**
 * @param {AuditRecord} record
 * @returns {Rows}
 */
function requestRows(record) {
  return [
    ["Operation", code(record.operation)],
    ["Outcome", [status(record.outcome), " ", record.status]],
    ["Error", code(record.error)],
    ["Time", time(record.time)],
    ["Path", code(record.path)],
    ["In the gateway", span(record["gateway-micros"])],
    ["Repeats", record.repeats && link(href("record", { id: record.repeats }), record.repeats)],
    ["Log entry", [record.sequence, record.stage && ` (${record.stage})`]],
    ["Hash", code(record.hash)],
  ];
}

/**
 * @param {AuditRecord} record
 * @returns {Rows}
 */
function callerRows(record) {
  const { principal, groups } = record;
  return [
    ["Principal", principal ? link(href("audit", { principal }), principal) : callerOf(record)],
    ["Attempted as", record["attempted-as"]],
    ["Impersonated by", record.actor],
    ["Groups", groups && el("div", "wrap", groups.map(tag))],
    ["Deciding grant", record.grant],
    ["Address", code(record.source)],
    ["Engine", record.engine],
  ];
}

/**
 * @param {AuditRecord} record
 * @returns {Rows}
 */
function tableRows({ place, versions, "table-id": id }) {
  return [
    ["Place", place && placeText(place)],
    ["Table", id && link(href("table", { id }), id)],
    ["Branch", versions?.branch],
    ["Snapshot before", code(versions?.["snapshot-before"])],
    ["Snapshot after", code(versions?.["snapshot-after"])],
    ["Metadata before", code(versions?.["metadata-before"])],
    ["Metadata after", code(versions?.["metadata-after"])],
  ];
}

/**
 * @param {AuditRecord} record
 * @returns {Rows}
 */
function remoteRows({ remote, login, credential, ...record }) {
  return [
    ["Remote", remote && remoteLink(remote)],
    ["Login", login && `${login.name} (${login.type}), as ${login["acts-as-caller"] ? "the caller" : "a service"}`],
    ["User", login?.user],
    ["Role", login?.role],
    ["Client id", login?.["client-id"]],
    ["Time there", span(record["remote-micros"])],
    ["Its request id", code(record["remote-request-id"])],
    ["Credential", credential ? `${credential.access}, by ${credential.by}` : record["no-credential"]],
    ["Scope", credential?.scope.map((folder) => el("div", {}, code(folder)))],
    ["Expires", credential?.["expires-at"] && time(credential["expires-at"])],
    ["Fingerprint", code(credential?.fingerprint)],
  ];
}

/** @param {NonNullable<AuditRecord["also"]>} tables */
function furtherTablesCard(tables) {
  /** @type {Column<(typeof tables)[number]>[]} */
  const columns = [
    ["Name", ({ namespace, table }) => name(dotted([...namespace, table]))],
    ["Place", ({ place }) => place && name(placeText(place))],
    ["Table", ({ "table-id": id }) => id && link(href("table", { id }), id)],
    ["Snapshot after", ({ versions }) => code(versions?.["snapshot-after"])],
  ];
  return card({ title: "Further names" }, grid(columns, tables));
}

/** @param {NonNullable<AuditRecord["change"]>} change */
function changeCard({ resource, before, after }) {
  const [old, now] = [new Map(Object.entries(before ?? {})), new Map(Object.entries(after ?? {}))];
  const json = (/** @type {unknown} */ value) => JSON.stringify(value, null, 2);
  const changed = [...new Set([...old.keys(), ...now.keys()])].filter(
    (key) => json(old.get(key)) !== json(now.get(key)),
  );
  const side = (/** @type {Map<string, unknown>} */ fields, /** @type {Tone} */ tone) => (/** @type {string} */ key) =>
    fields.has(key) ? el("pre", tone, json(fields.get(key))) : null;
  /** @type {Column<string>[]} */
  const columns = [
    ["Field", code, "figure"],
    ["Before", side(old, "bad"), "half"],
    ["After", side(now, "good"), "half"],
  ];
  const content = changed.length
    ? grid(columns, changed)
    : el("p", "padded muted", "No visible field changed. Secrets are not on record.");
  return card({ title: "Change", note: name(resource) }, content);
}
