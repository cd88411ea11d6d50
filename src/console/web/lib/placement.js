// Where the drawing puts catalogs, mounts and remotes. Positions count rows from the top.

import { joinLevels } from "./names.js";

/** A catalog's further mounts of one remote share a row. */
const MOUNTS_OF_A_REMOTE = 4;
/** A catalog stands beside the middle of its mounts, but no lower, so that it is in view. */
const LOWEST_CATALOG_ROW = 5;
const CATALOG_GAP = 0.35;

/** @typedef {{catalog: string, remote: string, mounts: Mount[], row: number}} PlacedMount */

/**
 * @param {MapCatalog[]} catalogs
 * @param {RatedRemote[]} remotes
 */
export function place(catalogs, remotes) {
  const mounted = new Set(catalogs.flatMap(({ mounts }) => mounts.map(({ remote }) => remote)));
  // Every remote is a catalog of its own name. That is drawn where no other leads to it.
  const own = remotes
    .filter(({ name }) => !mounted.has(name))
    .map(({ name }) => ({ name, mounts: [{ remote: name, path: [], namespace: [] }] }));

  /** @type {PlacedMount[]} */
  const mounts = [];
  let top = 0;
  const bySize = catalogs.toSorted((one, other) => other.mounts.length - one.mounts.length);
  const placedCatalogs = [...bySize, ...own].map((catalog) => {
    const rows = rowsOf(catalog, mounts).map((entry, index) => ({ ...entry, row: top + index }));
    const span = Math.max(rows.length, 1);
    const row = top + Math.min((span - 1) / 2, LOWEST_CATALOG_ROW);
    mounts.push(...rows);
    top += span + CATALOG_GAP;
    return { ...catalog, isOwn: !catalogs.includes(catalog), row };
  });

  // Each remote is level with its first mount, where no other remote can be.
  const placedRemotes = remotes.map((remote) => ({
    ...remote,
    row: mounts.find((mount) => mount.remote === remote.name)?.row ?? 0,
  }));
  placedRemotes.sort((one, other) => one.row - other.row);
  return { catalogs: placedCatalogs, mounts, remotes: placedRemotes, rows: top - CATALOG_GAP };
}

/**
 * A catalog's mounts by remote. Remotes that stand higher up come first, so that few lines cross.
 * @param {MapCatalog} catalog
 * @param {PlacedMount[]} above
 */
function rowsOf({ name: catalog, mounts }, above) {
  const pathOf = (/** @type {Mount} */ mount) => joinLevels(mount.path ?? []);
  const sorted = mounts.toSorted((one, other) => pathOf(one).localeCompare(pathOf(other), "en", { numeric: true }));
  const remotes = new Set([...above, ...sorted].map(({ remote }) => remote));
  return [...remotes].flatMap((remote) => {
    const all = sorted.filter((mount) => mount.remote === remote);
    const rest = all.splice(MOUNTS_OF_A_REMOTE - 1);
    const groups = [...all.map((mount) => [mount]), rest].filter((group) => group.length);
    return groups.map((group) => ({ catalog, remote, mounts: group }));
  });
}
