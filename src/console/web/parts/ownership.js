// What the registry and the audit log know of a table, for auditors.

import { el, fill } from "../lib/dom.js";
import { capitalized, plural } from "../lib/format.js";
import { placeText } from "../lib/names.js";
import { href } from "../lib/routes.js";
import { switcher } from "./controls.js";
import { card, grid } from "./layout.js";
import { recordList } from "./records.js";
import { empty } from "./states.js";
import { code, link, name, remoteLink, status } from "./text.js";

const HISTORY_PAGE_SIZE = 15;

const PARTS = {
  owner: "Takes the table's commits.",
  mirror: "Its name leads to the owner.",
  former: "The table moved away. Its name leads to the owner.",
  seen: "Shows the table, and is not known as its owner or a mirror.",
};

/** By the operation that each keeps. */
const HISTORIES = {
  "": "Everything",
  updateTable: "Commits",
  moveTable: "Moves",
  setTableOwner: "Set by admins",
  changeTable: "Detected",
};

/**
 * The place by which a table is best known.
 * @param {Table} table
 */
export function mainPlaceOf({ owner, places }) {
  return owner ?? places[0]?.place;
}

/** @param {Table} table */
export function placesCard({ places }) {
  /** @type {Column<Table["places"][number]>[]} */
  const columns = [
    ["Part", ({ part }) => el("span", part === "owner" ? "tag owner" : "tag", capitalized(part))],
    ["Remote", ({ place }) => remoteLink(place.remote)],
    ["Place", ({ place }) => name(placeText(place))],
    ["At the last survey", ({ condition }) => condition && status(condition), "figure"],
    ["Meaning", ({ part }) => el("span", "muted", PARTS[part]), "prose"],
  ];
  const ownerFirst = places.toSorted((one, other) => Number(other.part === "owner") - Number(one.part === "owner"));
  const content = places.length ? grid(columns, ownerFirst) : empty("table", "No remote shows this table any more");
  return card({ title: "Owner and mirrors" }, content);
}

/** @param {AuditRecord} record */
function effectOf({ change, versions, error }) {
  if (!change) return code(versions?.["snapshot-after"] ?? error);
  const [before, after] = /** @type {(Partial<Table> | null)[]} */ ([change.before, change.after]);
  const owner = after?.owner && placeText(after.owner);
  const isNewOwner = owner && owner !== (before?.owner && placeText(before.owner));
  if (isNewOwner) return name(`Owned by ${owner}`);
  return `${capitalized(after?.state ?? "changed")}, ${plural(after?.mirrors?.length ?? 0, "mirror")}`;
}

/** @param {Table} table */
export function historyCard({ id }) {
  const body = el("div");
  const show = (/** @type {string} */ operation) =>
    fill(
      body,
      recordList(
        { "table-id": id, operation },
        {
          none: empty("log", "Nothing on record", "The log has only what went through the gateway."),
          detail: ["Result", effectOf, "figure"],
          size: HISTORY_PAGE_SIZE,
        },
      ),
    );
  show("");
  const note = ["Under all of its names, from the ", link(href("audit", { "table-id": id }), "audit log"), "."];
  return card({ title: "History", note, actions: switcher("Kind of history", HISTORIES, show) }, body);
}
