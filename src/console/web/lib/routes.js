// Addresses are `#/page?query`. Names travel only in the query, where any character is safe.

import { joinLevels } from "./names.js";

const REMEMBERED = "floegate-route";

/**
 * Leaves out what is empty. A list is a namespace.
 * @param {Query} [query]
 */
export function queryOf(query = {}) {
  const params = new URLSearchParams();
  for (const [key, value] of Object.entries(query)) {
    const text = Array.isArray(value) ? joinLevels(value) : String(value ?? "");
    if (text) params.set(key, text);
  }
  return params.size ? `?${params}` : "";
}

/**
 * @param {string} page
 * @param {Query} [query]
 */
export function href(page, query) {
  return `#/${page}${queryOf(query)}`;
}

/**
 * @param {string} page
 * @param {Query} [query]
 */
export function go(page, query) {
  const address = href(page, query);
  // Also for the address that is shown already, whose lists then start over.
  history[address === location.hash ? "replaceState" : "pushState"](null, "", address);
  dispatchEvent(new HashChangeEvent("hashchange"));
}

export function currentRoute() {
  const [page = "", ...query] = location.hash.replace(/^#\/?/, "").split("?");
  return { page, params: new URLSearchParams(query.join("?")) };
}

/** Keeps the address through a visit to an issuer, which returns to the console's root. */
export function rememberRoute() {
  if (currentRoute().page !== "login") sessionStorage.setItem(REMEMBERED, location.hash);
}

export function takeRememberedRoute() {
  const route = sessionStorage.getItem(REMEMBERED);
  sessionStorage.removeItem(REMEMBERED);
  return route;
}
