// What surrounds every page: the menu, and who is logged in.

import { logOut } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { href } from "../lib/routes.js";
import { action, button } from "./controls.js";
import { icon } from "./icons.js";
import { name } from "./text.js";

/** @typedef {import("../site.js").Section} Section */

export function brand() {
  return el("div", "brand", el("img", { src: "icon.svg", alt: "" }), "Floegate");
}

/**
 * @param {{me: Me, sections: Section[], section?: Section, refresh: () => void}} state
 * @param {HTMLElement} page
 */
export function shell({ me, sections, section, refresh }, page) {
  const entries = sections.map((each) =>
    el("a", { href: href(each.page), "aria-current": each === section && "page" }, icon(each.icon), each.title),
  );
  const skip = () => page.querySelector("h1")?.focus();
  page.querySelector(".page-actions")?.append(button({ icon: "refresh", click: refresh }, "Refresh"));
  return el(
    "div",
    "shell",
    el("button", { class: "skip", click: skip }, "Skip to the content"),
    el("header", "sidebar", brand(), el("nav", { "aria-label": "Main" }, entries), account(me)),
    page,
  );
}

/** @param {Me} me */
function account(me) {
  const role = me.admin ? "Admin" : me.audit ? "Auditor" : "Catalog user";
  const leave = async () => {
    await logOut();
    // A new document, so that nothing of this person stays in memory.
    location.replace(location.pathname);
  };
  return el(
    "div",
    "account",
    el("div", { title: me.principal }, name(me.name ?? me.principal), el("small", {}, role)),
    action({ icon: "leave", run: leave }, "Log out"),
  );
}
