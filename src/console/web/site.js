// The pages, and who is offered each. The gateway decides again at every request.

import { auditPage } from "./pages/audit.js";
import { browserPage } from "./pages/browser.js";
import { conflictsPage } from "./pages/conflicts.js";
import { movesPage, surveysPage } from "./pages/jobs.js";
import { overviewPage } from "./pages/overview.js";
import { recordPage } from "./pages/record.js";
import { remotePage } from "./pages/remote.js";
import { tablePage } from "./pages/table.js";
import { trafficPage } from "./pages/traffic.js";
import { card, page } from "./parts/layout.js";
import { empty } from "./parts/states.js";

/**
 * An entry of the menu. `page` is the one of its `views` that the entry opens.
 * @typedef {object} Section
 * @property {string} page
 * @property {string} title
 * @property {import("./parts/icons.js").IconName} icon
 * @property {"audit" | "admin"} [role]
 * @property {Record<string, View>} views
 */

/** @type {Section[]} */
const SECTIONS = [
  {
    page: "overview",
    title: "Overview",
    icon: "map",
    role: "audit",
    views: { overview: overviewPage, remote: remotePage },
  },
  { page: "tables", title: "Tables", icon: "table", views: { tables: browserPage, table: tablePage } },
  { page: "traffic", title: "Traffic", icon: "pulse", role: "audit", views: { traffic: trafficPage } },
  { page: "conflicts", title: "Conflicts", icon: "warning", role: "audit", views: { conflicts: conflictsPage } },
  { page: "moves", title: "Moves", icon: "move", role: "admin", views: { moves: movesPage } },
  { page: "surveys", title: "Surveys", icon: "search", role: "admin", views: { surveys: surveysPage } },
  { page: "audit", title: "Audit log", icon: "log", role: "audit", views: { audit: auditPage, record: recordPage } },
];

/** @param {Me} me */
export function sectionsFor(me) {
  return SECTIONS.filter(({ role }) => !role || me.admin || me[role]);
}

/**
 * @param {Me} me
 * @param {string} name
 * @returns {{section?: Section, view: View}}
 */
export function pageFor(me, name) {
  const section = SECTIONS.find(({ views }) => Object.hasOwn(views, name));
  const view = section?.views[name];
  if (!section || !view) {
    return deadEnd("Page not found", "search", "The console has no page at this address.");
  }
  if (!sectionsFor(me).includes(section)) {
    return deadEnd("No access", "lock", `This page needs the role ${section.role}.`);
  }
  return { section, view };
}

/**
 * @param {string} title
 * @param {import("./parts/icons.js").IconName} icon
 * @param {string} reason
 */
function deadEnd(title, icon, reason) {
  return { view: () => page({ title }, card({}, empty(icon, reason, "The menu has the pages that you can use."))) };
}
