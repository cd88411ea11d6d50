// Namespaces and tables: of a catalog as an engine sees it, or of a remote as the registry knows it.

import { admin, adminPages, catalogPages } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { dotted, joinLevels, placeText, splitLevels } from "../lib/names.js";
import { go, href } from "../lib/routes.js";
import { searchBox } from "../parts/controls.js";
import { icon } from "../parts/icons.js";
import { card, grid, page } from "../parts/layout.js";
import { pager } from "../parts/pager.js";
import { deferred, empty } from "../parts/states.js";
import { code, link, name, status } from "../parts/text.js";

/**
 * The links from the browser's start down to a namespace.
 * @param {{catalog: string} | {remote: string}} source
 * @param {string[]} namespace
 * @returns {import("../parts/layout.js").Crumb[]}
 */
export function trailTo(source, namespace) {
  const crumb = (/** @type {string} */ label, /** @type {string[]} */ levels) =>
    /** @type {[string, string]} */ ([label, href("tables", { ...source, namespace: levels })]);
  const below =
    "catalog" in source
      ? [crumb(source.catalog, []), ...namespace.map((level, index) => crumb(level, namespace.slice(0, index + 1)))]
      : [crumb(source.remote, []), ...(namespace.length ? [crumb(dotted(namespace), namespace)] : [])];
  return [["Tables", href("tables")], ...below];
}

/** @type {View} */
export function browserPage({ me, params }) {
  const [catalog, remote] = [params.get("catalog"), params.get("remote")];
  const namespace = splitLevels(params.get("namespace"));
  const source = catalog ? { catalog } : remote ? { remote } : null;
  if (!source)
    return page(
      {
        title: "Tables",
        lead: me.audit
          ? "Browse a catalog as an engine would, or a remote by the registry."
          : "Browse the catalogs that you may read.",
      },
      sources(me),
    );

  const trail = trailTo(source, namespace);
  const title = trail.pop()?.[0] ?? "";
  if (source.catalog !== undefined) {
    const lead = "As an engine sees it with your grants.";
    return page({ title, trail, lead }, catalogCards(source.catalog, namespace));
  }
  const lead = "As the registry knows it: the tables that were loaded through the gateway, or found by a survey.";
  const content = namespace.length
    ? registeredTables(source.remote, namespace, params.get("starts-with"))
    : registeredNamespaces(source.remote);
  return page({ title, trail, lead }, content);
}

/** @param {Me} me */
function sources(me) {
  const tiles = (/** @type {"catalog" | "remote"} */ kind, /** @type {string[]} */ names) =>
    el(
      "div",
      "tiles",
      names.map((each) => el("a", { href: href("tables", { [kind]: each }) }, icon(kind), name(each), icon("next"))),
    );
  const advice = me.audit
    ? "The roles audit and admin open no table. To see schemas and snapshots, you need a grant on a catalog."
    : ["Ask an admin to give ", code(me.principal), " a grant on a catalog."];
  const catalogs = card(
    { title: "Catalogs", note: "What engines see with your grants." },
    me.catalogs.length ? tiles("catalog", me.catalogs) : empty("lock", "You have no grant on a catalog", advice),
  );
  if (!me.audit) return catalogs;
  const remotes = deferred(async () => {
    /** @type {FederationMap} */
    const map = await admin("map");
    return map.remotes.length
      ? tiles(
          "remote",
          map.remotes.map((each) => each.name),
        )
      : empty("remote", "No remotes yet");
  });
  const registry = card(
    { title: "Registry", note: "The known tables of each remote, with their owners and mirrors." },
    remotes,
  );
  return me.catalogs.length ? [catalogs, registry] : [registry, catalogs];
}

/**
 * @param {string} catalog
 * @param {string[]} namespace
 */
function catalogCards(catalog, namespace) {
  const list = (/** @type {HTMLElement[]} */ links) =>
    el(
      "ul",
      "names",
      links.map((each) => el("li", {}, each)),
    );
  const namespaces = card(
    { title: "Namespaces" },
    pager({
      of: "namespaces",
      pages: catalogPages("namespaces", catalog, namespace),
      show: (levels) =>
        list(
          levels.map((level) => link(href("tables", { catalog, namespace: [...namespace, level] }), level, "folder")),
        ),
      none: empty("folder", "No namespaces here"),
    }),
  );
  if (!namespace.length) return namespaces;
  const open = (/** @type {string} */ table) => table && go("table", { catalog, namespace, name: table });
  const tables = card(
    { title: "Tables", actions: searchBox({ label: "A table's whole name", verb: "Open" }, open) },
    pager({
      of: "tables",
      pages: catalogPages("tables", catalog, namespace),
      show: (names) =>
        list(names.map((table) => link(href("table", { catalog, namespace, name: table }), table, "table"))),
      none: empty("table", "No tables here", "Only those that you may read are listed."),
    }),
  );
  return el("div", "columns with-aside", tables, namespaces);
}

/** @param {string} remote */
function registeredNamespaces(remote) {
  /** @type {Column<RegisteredNamespace>[]} */
  const columns = [
    ["Namespace", ({ namespace }) => link(href("tables", { remote, namespace }), dotted(namespace), "folder"), "wide"],
    ["Tables", ({ tables }) => count(tables), "number"],
  ];
  const list = pager({
    of: "namespaces",
    pages: adminPages("namespaces", { remote }),
    show: (items) => grid(columns, items),
    none: empty(
      "folder",
      "The registry knows no table here",
      "An admin can find them with ",
      code("floegate table survey"),
      ".",
    ),
  });
  return card({ title: "Namespaces" }, list);
}

/**
 * @param {string} remote
 * @param {string[]} namespace
 * @param {string | null} start
 */
function registeredTables(remote, namespace, start) {
  const isHere = (/** @type {Place} */ place) =>
    place.remote === remote && joinLevels(place.namespace) === joinLevels(namespace);
  const tableLink = (/** @type {Table} */ { id, places }) => {
    const names = places.filter(({ place }) => isHere(place)).map(({ place }) => place.name);
    return link(
      href("table", names[0] ? { remote, namespace, name: names[0] } : { id }),
      names.join(", ") || id,
      "table",
    );
  };
  const others = (/** @type {Place[]} */ places) =>
    places.length ? places.map((place) => el("div", {}, name(placeText(place)))) : null;
  /** @type {Column<Table>[]} */
  const columns = [
    ["Table", tableLink],
    ["State", ({ state }) => status(state)],
    ["Owner", ({ owner }) => owner && name(placeText(owner))],
    ["Mirrors", ({ mirrors }) => others(mirrors)],
    ["Also seen at", (table) => others(table["seen-at"].filter((place) => !isHere(place)))],
  ];
  const search = (/** @type {string} */ text) => go("tables", { remote, namespace, "starts-with": text });
  return card(
    { title: "Tables", actions: searchBox({ label: "Name starts with", verb: "Search", value: start }, search) },
    pager({
      of: "tables",
      pages: adminPages("tables", { remote, namespace, "starts-with": start }),
      show: (items) => grid(columns, items),
      none: start
        ? empty("search", "No name starts like this", "Letter case matters.")
        : empty("table", "No tables here"),
    }),
  );
}
