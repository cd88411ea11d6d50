// Catalogs, their mounts and the remotes behind them. Widths are percentages, so text never shrinks.

import { el, svg } from "../lib/dom.js";
import { plural } from "../lib/format.js";
import { dotted } from "../lib/names.js";
import { place } from "../lib/placement.js";
import { productOf } from "../lib/remotes.js";
import { href } from "../lib/routes.js";
import { icon } from "./icons.js";
import { badge, name } from "./text.js";

/** @typedef {{title: string, left: number, right: number}} Lane */
/** @typedef {import("../lib/placement.js").PlacedMount} PlacedMount */

const CATALOGS = { title: "Catalogs", left: 0, right: 18 };
const MOUNTS = { title: "Mounts", left: 28, right: 54 };
const REMOTES = { title: "Remotes", left: 67, right: 100 };
const HEAD_HEIGHT = 26;
/** With more rows than this, each has one line of text. */
const MOST_ROOMY_ROWS = 16;
const ROOMY = { pitch: 56, height: 48 };
const DENSE = { pitch: 34, height: 29 };

/**
 * @param {MapCatalog[]} allCatalogs
 * @param {RatedRemote[]} allRemotes
 * @param {string[]} readable The catalogs that the user can browse.
 */
export function drawing(allCatalogs, allRemotes, readable) {
  const { catalogs, mounts, remotes, rows } = place(allCatalogs, allRemotes);
  const size = rows > MOST_ROOMY_ROWS ? DENSE : ROOMY;
  const topOf = (/** @type {number} */ row) => HEAD_HEIGHT + row * size.pitch;
  const height = topOf(rows - 1) + size.height;
  /** @type {Map<Element, PlacedMount[]>} The mounts on whose way each box and line lies. */
  const ways = new Map();

  /**
   * @param {Lane} lane
   * @param {number} row
   * @param {PlacedMount[]} through
   * @param {HTMLElement} content
   */
  function box({ left, right }, row, through, content) {
    const frame = { x: `${left}%`, width: `${right - left}%`, y: topOf(row), height: size.height };
    const [enter, leave] = [() => highlight(through), () => highlight(mounts)];
    const events = { pointerenter: enter, focusin: enter, pointerleave: leave, focusout: leave };
    const made = svg("foreignObject", frame, el("div", { class: "frame", ...events }, content));
    ways.set(made, through);
    return made;
  }

  /**
   * @param {PlacedMount} mount
   * @param {[x: number, row: number]} from
   * @param {[x: number, row: number]} to
   * @param {Tone} tone
   */
  function line(mount, [x1, fromRow], [x2, toRow], tone) {
    const [y1, y2] = [fromRow, toRow].map((row) => topOf(row) + size.height / 2);
    const bend = (x1 + x2) / 2;
    const made = svg("path", { class: `wire ${tone}`, d: `M${x1} ${y1}C${bend} ${y1} ${bend} ${y2} ${x2} ${y2}` });
    ways.set(made, [mount]);
    return made;
  }

  /** @param {PlacedMount[]} chosen */
  function highlight(chosen) {
    const lit = new Set(chosen);
    for (const [element, through] of ways) {
      element.classList.toggle("dimmed", through.length > 0 && !through.some((mount) => lit.has(mount)));
    }
  }

  /** @type {[Element[], Element[]]} */
  const [lines, boxes] = [[], []];
  for (const catalog of catalogs) {
    const own = mounts.filter((mount) => mount.catalog === catalog.name);
    boxes.push(box(CATALOGS, catalog.row, own, catalogNode(catalog, readable.includes(catalog.name))));
    for (const mount of own) {
      lines.push(line(mount, [CATALOGS.right, catalog.row], [MOUNTS.left, mount.row], "plain"));
      boxes.push(box(MOUNTS, mount.row, [mount], mountNode(mount)));
    }
  }
  for (const remote of remotes) {
    const own = mounts.filter((mount) => mount.remote === remote.name);
    boxes.push(box(REMOTES, remote.row, own, remoteNode(remote)));
    for (const mount of own) {
      lines.push(line(mount, [MOUNTS.right, mount.row], [REMOTES.left, remote.row], remote.health.tone));
    }
  }

  const picture = svg(
    "svg",
    {
      class: size === DENSE ? "drawing dense" : "drawing",
      height,
      role: "group",
      "aria-label": "Catalogs, mounts and remotes",
    },
    [CATALOGS, MOUNTS, REMOTES].map(({ title, left }) => svg("text", { x: `${left}%`, y: 12 }, title)),
    svg("svg", { viewBox: `0 0 100 ${height}`, preserveAspectRatio: "none", "aria-hidden": "true" }, lines),
    boxes,
  );
  return el("div", "scroller padded", picture);
}

/**
 * @param {string} title
 * @param {string} detail
 */
function caption(title, detail) {
  return el("div", "caption", el("strong", {}, name(title)), el("small", {}, name(detail)));
}

/**
 * @param {MapCatalog & {isOwn: boolean}} catalog
 * @param {boolean} isReadable
 */
function catalogNode(catalog, isReadable) {
  const detail = catalog.isOwn ? "implicit" : plural(catalog.mounts.length, "mount");
  const address = isReadable && href("tables", { catalog: catalog.name });
  return el("a", { class: "node catalog", href: address }, icon("catalog"), caption(catalog.name, detail));
}

/** @param {PlacedMount} placed */
function mountNode({ mounts, remote }) {
  const [{ path = [], namespace = [] } = {}] = mounts;
  const text =
    mounts.length > 1
      ? caption(`${mounts.length} more mounts`, `of ${remote}`)
      : caption(dotted(path) || "(root)", namespace.length ? `${remote}:${dotted(namespace)}` : `all of ${remote}`);
  return el("div", "node mount", icon("folder"), text);
}

/** @param {RatedRemote} remote */
function remoteNode(remote) {
  return el(
    "a",
    { class: `node remote ${remote.health.tone}`, href: href("remote", { name: remote.name }) },
    icon("remote"),
    caption(remote.name, productOf(remote)),
    badge(remote.health),
  );
}
