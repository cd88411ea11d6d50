import { adminPages } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { href } from "../lib/routes.js";
import { conflictAdvice } from "../parts/conflict.js";
import { card, page } from "../parts/layout.js";
import { mainPlaceOf } from "../parts/ownership.js";
import { pager } from "../parts/pager.js";
import { empty } from "../parts/states.js";
import { link, placeLink, status } from "../parts/text.js";

const TABLES_ON_A_PAGE = 20;

/** @type {View} */
export function conflictsPage() {
  const list = pager({
    of: "conflicts",
    pages: adminPages("tables", { conflicts: "true" }, TABLES_ON_A_PAGE),
    show: (tables) => tables.map(conflictCard),
    none: card(
      {},
      empty("passed", "No conflicts", "No table that the registry knows needs an admin. Surveys look for more."),
    ),
  });
  return page({ title: "Conflicts", lead: "Tables that need an admin, each with the command that resolves it." }, list);
}

/** @param {Table} table */
function conflictCard(table) {
  const { id, state, conflicts } = table;
  const place = mainPlaceOf(table);
  const title = el("h2", {}, place ? placeLink(place) : link(href("table", { id }), id));
  return card(
    {},
    el("div", "card-head", title, status(state)),
    el("div", "padded stack", conflicts.map(conflictAdvice)),
  );
}
