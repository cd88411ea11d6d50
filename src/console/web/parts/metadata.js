// What a table's own metadata says, for those who may read the table.

import { el } from "../lib/dom.js";
import { bytes, count } from "../lib/format.js";
import { card, figures, grid } from "./layout.js";
import { pager, pagesOf } from "./pager.js";
import { empty } from "./states.js";
import { code, name, tag, time } from "./text.js";

/** @typedef {Omit<Field, "name"> & {path: string[]}} FlatField */

/**
 * @template Item
 * @param {string} title
 * @param {Column<Item>[]} columns
 * @param {Item[]} items
 
 */
function listCard(title, columns, items) {
  const of = title.toLowerCase();
  const show = (/** @type {Item[]} */ page) => grid(columns, page);
  return card({ title }, pager({ of, pages: pagesOf(items), show, none: empty("table", `No ${of} yet`) }));
}

/**
 * @param {Snapshot | undefined} snapshot
 * @param {string} key
 * @param {(value: string) => string} format
 */
function summed(snapshot, key, format) {
  const value = snapshot?.summary?.[key];
  return value === undefined ? null : format(value);
}

/** @param {Metadata} metadata */
function columnsOf(metadata) {
  const current = metadata.schemas?.find((schema) => schema["schema-id"] === metadata["current-schema-id"]);
  return (current ?? metadata.schema)?.fields ?? [];
}

/**
 * @param {FieldType} type
 * @returns {string}
 */
function typeText(type) {
  if (typeof type === "string") return type;
  if (type.type === "list") return `list<${typeText(type.element)}>`;
  return type.type === "map" ? `map<${typeText(type.key)}, ${typeText(type.value)}>` : type.type;
}

/**
 * @param {FieldType} type
 * @returns {Field[]}
 */
function fieldsWithin(type) {
  if (typeof type === "string") return [];
  if (type.type === "struct") return type.fields;
  return type.type === "list" ? fieldsWithin(type.element) : [type.key, type.value].flatMap(fieldsWithin);
}

/**
 * Each field, followed by those in it.
 * @param {Field[]} fields
 * @param {string[]} parents
 * @returns {FlatField[]}
 */
function flattened(fields, parents = []) {
  return fields.flatMap((field) => {
    const path = [...parents, field.name];
    return [{ ...field, path }, ...flattened(fieldsWithin(field.type), path)];
  });
}

/** @param {Metadata} metadata */
export function sizeFigures(metadata) {
  const snapshots = metadata.snapshots ?? [];
  const current = snapshots.find((each) => each["snapshot-id"] === metadata["current-snapshot-id"]);
  const totals = figures([
    { label: "Records", value: summed(current, "total-records", count) ?? "–" },
    { label: "Data files", value: summed(current, "total-data-files", count) ?? "–" },
    { label: "Size", value: summed(current, "total-files-size", bytes) ?? "–" },
    { label: "Columns", value: count(columnsOf(metadata).length) },
    { label: "Snapshots", value: count(snapshots.length) },
  ]);
  return card({}, totals);
}

/** @param {Metadata} metadata */
export function schemaCards(metadata) {
  const spec = metadata["partition-specs"]?.find((each) => each["spec-id"] === metadata["default-spec-id"]);
  const partitioning = (/** @type {FlatField} */ { id }) =>
    code(
      spec?.fields
        .filter((each) => each["source-id"] === id)
        .map((each) => each.transform)
        .join(", "),
    );
  /** @type {Column<FlatField>[]} */
  const columns = [
    ["Id", ({ id }) => el("span", "muted", id), "figure"],
    ["Column", ({ path }) => name(path.join("."))],
    ["Type", ({ type }) => code(typeText(type)), "figure"],
    ["Required", ({ required }) => (required ? "Yes" : "No")],
    ["Partitioned by", partitioning, "figure"],
    ["Comment", ({ doc }) => doc, "prose"],
  ];
  const properties = Object.entries(metadata.properties ?? {});
  /** @type {Column<[string, string]>[]} */
  const pairs = [
    ["Key", ([key]) => name(key), "wide"],
    ["Value", ([, value]) => code(value), "rest"],
  ];
  return [
    listCard("Columns", columns, flattened(columnsOf(metadata))),
    properties.length > 0 && listCard("Properties", pairs, properties),
  ];
}

/** @param {Metadata} metadata */
export function snapshotsCard(metadata) {
  const snapshots = (metadata.snapshots ?? []).toSorted((one, other) => other["timestamp-ms"] - one["timestamp-ms"]);
  const refs = Object.entries(metadata.refs ?? {});
  const refsTo = (/** @type {Snapshot} */ snapshot) =>
    refs.filter(([, ref]) => ref["snapshot-id"] === snapshot["snapshot-id"]).map(([ref]) => tag(ref));
  /** @type {Column<Snapshot>[]} */
  const columns = [
    ["Committed", (snapshot) => time(snapshot["timestamp-ms"]), "figure"],
    ["Snapshot", (snapshot) => [code(snapshot["snapshot-id"]), refsTo(snapshot)], "figure"],
    ["Operation", ({ summary }) => summary?.operation],
    ["Added", (snapshot) => summed(snapshot, "added-records", count), "number"],
    ["Deleted", (snapshot) => summed(snapshot, "deleted-records", count), "number"],
    ["Records", (snapshot) => summed(snapshot, "total-records", count), "number"],
    ["Size", (snapshot) => summed(snapshot, "total-files-size", bytes), "number"],
  ];
  return listCard("Snapshots", columns, snapshots);
}
