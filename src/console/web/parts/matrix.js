// The federation matrix: what each remote can do, and as whom.

import { el } from "../lib/dom.js";
import { capitalized } from "../lib/format.js";
import { productOf } from "../lib/remotes.js";
import { grid } from "./layout.js";
import { age, badge, name, remoteLink, status, twoLines } from "./text.js";

/** @param {MapRemote} remote */
export function freshnessOf({ freshness }) {
  return freshness === "always" ? "Always" : `Within ${freshness}`;
}

/** @param {MapRemote} remote */
export function reviewOf(remote) {
  return remote["review-overdue"] && badge({ tone: "warn", label: "Review overdue" });
}

/** @param {MapRemote} remote */
function loginsOf({ reader, writer }) {
  const types = [...new Set([reader, writer])].flatMap((type) => type ?? []);
  return types.length ? types.map((type) => el("div", {}, type)) : null;
}

/** @type {Column<MapRemote>[]} */
const COLUMNS = [
  ["Remote", (remote) => twoLines(remoteLink(remote.name), productOf(remote)), "figure"],
  ["Read", ({ read }) => status(read)],
  ["Write", ({ write }) => status(write)],
  ["Login", loginsOf, "figure"],
  ["Identity", ({ identity }) => capitalized(identity)],
  ["Vending", ({ vending }) => capitalized(vending)],
  ["Fresh", freshnessOf, "figure"],
  ["Contact", (remote) => twoLines(remote.contact ? name(remote.contact) : "–", reviewOf(remote))],
  [
    "Last check",
    (remote) => {
      const check = remote["last-check"];
      return check ? twoLines(age(check.time), remote["check-outdated"] && "changed since") : "Never";
    },
    "figure",
  ],
];

/** @param {MapRemote[]} remotes */
export function matrix(remotes) {
  return grid(COLUMNS, remotes);
}
