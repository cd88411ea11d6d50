// One table, named in a catalog, at a remote, or by its id in the registry.

import { ApiError, admin, loadTable, segment } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { dotted, namesOf, parseOwner, placeText, splitLevels } from "../lib/names.js";
import { href } from "../lib/routes.js";
import { conflictAdvice } from "../parts/conflict.js";
import { choices } from "../parts/controls.js";
import { card, facts, page } from "../parts/layout.js";
import { schemaCards, sizeFigures, snapshotsCard } from "../parts/metadata.js";
import { historyCard, mainPlaceOf, placesCard } from "../parts/ownership.js";
import { deferred, empty, notice } from "../parts/states.js";
import { code, name, status, tag, time } from "../parts/text.js";
import { trailTo } from "./browser.js";

const TABS = { "": "Overview", schema: "Schema", snapshots: "Snapshots" };

/** @type {View} */
export function tablePage({ me, params }) {
  const [catalog, remote, id] = [params.get("catalog"), params.get("remote"), params.get("id")];
  const [namespace, tableName] = [splitLevels(params.get("namespace")), params.get("name") ?? ""];
  const inCatalog = catalog ? { catalog, namespace, name: tableName } : null;
  const address = id ? { id } : { catalog, remote, namespace, name: tableName };
  const tab = params.get("tab") ?? "";

  /** @returns {Promise<Table>} */
  async function registered() {
    if (!id && !tableName) throw new ApiError(404, "The address names no table.");
    const table = id ? await admin(`tables/${segment(id)}`) : (await admin("tables", address)).items[0];
    if (!table) throw new ApiError(404, "No table has this name.");
    // A name makes a better title than an id. Only a dropped table has none.
    const place = mainPlaceOf(table);
    if (id && place && content.isConnected) location.replace(href("table", { ...place, tab }));
    return table;
  }

  const content = deferred(async () => {
    if (me.audit && !tab) return registryOverview(await registered());
    // A load is on record as a read, so an auditor makes one only by asking for it.
    const loaded = inCatalog ? await loadTable(inCatalog) : await loadByAnyName(await registered(), me);
    if (!loaded) {
      const advice = "The roles audit and admin open no table. This needs a read grant on one of its names.";
      return card({}, empty("lock", "You may not read this table", advice));
    }
    if (tab === "schema") return schemaCards(loaded.metadata);
    if (tab === "snapshots") return snapshotsCard(loaded.metadata);
    return readerOverview(loaded);
  });
  const tabs = Object.entries(TABS).map(([key, title]) => ({
    title,
    address: href("table", { ...address, tab: key }),
    isCurrent: key === tab,
  }));
  const source = catalog ? { catalog } : remote ? { remote } : null;
  const trail = source ? trailTo(source, namespace) : undefined;
  return page({ title: tableName || `Table ${id ?? ""}`, trail }, choices("tabs", "Parts of the table", tabs), content);
}

/**
 * @param {Table} table
 * @param {MapCatalog[]} catalogs
 */
function namesInCatalogs({ places }, catalogs) {
  return places.flatMap(({ place }) => namesOf(place, catalogs));
}

/**
 * Null if none of the user's grants opens the table.
 * @param {Table} table
 * @param {Me} me
 */
async function loadByAnyName(table, me) {
  /** @type {FederationMap} */
  const { catalogs } = await admin("map");
  for (const each of namesInCatalogs(table, catalogs).filter(({ catalog }) => me.catalogs.includes(catalog))) {
    try {
      return await loadTable(each);
    } catch (error) {
      if (!(error instanceof ApiError && error.status === 403)) throw error;
    }
  }
  return null;
}

/** @param {Table} table */
async function registryOverview(table) {
  /** @type {FederationMap} */
  const { catalogs } = await admin("map");
  const names = namesInCatalogs(table, catalogs).map((each) =>
    tag(`${each.catalog}:${dotted([...each.namespace, each.name])}`),
  );
  const rows = facts([
    ["State", status(table.state)],
    ["Owner", table.owner ? name(placeText(table.owner)) : el("span", "muted", ownerless(table))],
    ["Names for engines", names.length > 0 && el("div", "wrap", names)],
    ["Location", code(table.location)],
    ["Table UUID", code(table.uuid)],
    ["Registry id", code(table.id)],
  ]);
  return [
    table.conflicts.map((conflict) => notice("warn", conflictAdvice(conflict))),
    card({ title: "Details" }, rows),
    placesCard(table),
    historyCard(table),
  ];
}

/** @param {Table} table */
function ownerless({ state }) {
  return state === "unclaimed" ? "None yet. The place that takes its first commit will own it." : "None";
}

/** @param {Loaded} loaded */
function readerOverview({ metadata, metadataLocation, owner }) {
  const rows = facts([
    ["Owner", owner && name(placeText(parseOwner(owner)))],
    ["Last changed", time(metadata["last-updated-ms"])],
    ["Format version", metadata["format-version"]],
    ["Location", code(metadata.location)],
    ["Metadata file", code(metadataLocation)],
    ["Table UUID", code(metadata["table-uuid"])],
  ]);
  return [sizeFigures(metadata), card({ title: "Details" }, rows)];
}
