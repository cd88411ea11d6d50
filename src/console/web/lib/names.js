// Namespaces and places, as the API, addresses and people write them.

const SEPARATOR = "\x1f";

/** @param {string[]} levels */
export function joinLevels(levels) {
  return levels.join(SEPARATOR);
}

/** @param {string | null | undefined} text */
export function splitLevels(text) {
  return text ? text.split(SEPARATOR) : [];
}

/**
 * A level with a dot or quote in it is quoted, as in SQL, so that no two names look alike.
 * @param {(string | null | undefined)[]} levels
 */
export function dotted(levels) {
  return levels
    .flatMap((level) => level ?? [])
    .map((level) => (/[."]/.test(level) ? `"${level.replaceAll('"', '""')}"` : level))
    .join(".");
}

/**
 * The inverse of `dotted`.
 * @param {string} text
 */
export function parseDotted(text) {
  const levels = text.matchAll(/"((?:[^"]|"")+)"|[^.]+/g);
  return Array.from(levels, ([level, quoted]) => quoted?.replaceAll('""', '"') ?? level);
}

/** @param {Place} place */
export function placeText({ remote, namespace, name }) {
  return `${remote}:${dotted([...namespace, name])}`;
}

/**
 * @param {string} header As in `finance/sales%1Feu/orders`.
 * @returns {Place}
 */
export function parseOwner(header) {
  const [remote = "", namespace, name] = header.split("/").map(decodeURIComponent);
  return { remote, namespace: splitLevels(namespace), name };
}

/**
 * @param {string[]} levels
 * @param {string[]} start
 */
function startsWith(levels, start) {
  return start.every((level, index) => levels[index] === level);
}

/**
 * The names under which catalogs show a place. Each remote is a catalog too.
 * @param {Place} place
 * @param {MapCatalog[]} catalogs
 * @returns {CatalogName[]}
 */
export function namesOf({ remote, namespace, name }, catalogs) {
  if (!name) return [];
  const mounted = catalogs.flatMap(({ name: catalog, mounts }) =>
    mounts.flatMap((mount) => {
      const [path, root] = [mount.path ?? [], mount.namespace ?? []];
      if (mount.remote !== remote || !startsWith(namespace, root)) return [];
      const shown = [...path, ...namespace.slice(root.length)];
      const isHidden = mounts.some(({ path: other = [] }) => other.length > path.length && startsWith(shown, other));
      return isHidden ? [] : [{ catalog, namespace: shown, name }];
    }),
  );
  return [...mounted, { catalog: remote, namespace, name }];
}
