// A list of any length, of which one page is in the document.

import { PAGE_SIZE } from "../lib/api.js";
import { el, fill } from "../lib/dom.js";
import { button } from "./controls.js";
import { icon } from "./icons.js";
import { empty, loadInto } from "./states.js";

const POLL_MS = 2000;

/**
 * @template Item
 * @param {Item[]} items
 * @param {number} [size]
 * @returns {Pages<Item>}
 */
export function pagesOf(items, size = PAGE_SIZE) {
  return async (token) => {
    const end = Number(token) + size;
    return { items: items.slice(Number(token), end), next: end < items.length ? String(end) : null };
  };
}

/**
 * The tokens that led to the page are kept in the history entry, so that Back returns to it.
 * @template Item
 * @param {object} list
 * @param {string} list.of What it lists; unique within a page.
 * @param {Pages<Item>} list.pages
 * @param {(items: Item[]) => Content} list.show
 * @param {Content} [list.none]
 * @param {(item: Item) => boolean} [list.isChanging] While true of an item, the page is read again.
 */
export function pager({ of, pages, show, none, isChanging }) {
  /** @type {string[]} */
  let tokens = history.state?.[of] ?? [];
  /** @type {string | null | undefined} */
  let next;
  let timer = 0;
  const body = el("div", "slot");
  const position = el("span", { "aria-live": "polite" });
  const back = button({ icon: "previous", click: () => tokens.length && turn(tokens.slice(0, -1)) }, "Previous");
  const forward = button({ click: () => next && turn([...tokens, next]) }, ["Next", icon("next")]);
  const foot = el("nav", { class: "pager", "aria-label": `Pages of ${of}`, hidden: true }, position, back, forward);

  async function read() {
    clearTimeout(timer);
    next = null;
    try {
      const page = await pages(tokens.at(-1) ?? "");
      next = page.next;
      if (isChanging && page.items.some(isChanging)) {
        timer = setTimeout(() => body.isConnected && loadInto(body, read), POLL_MS);
      }
      if (page.items.length) return show(page.items);
      if (next) return empty("search", "Nothing so far", "The next page searches further.");
      return tokens.length ? empty("search", `No more ${of}`) : none;
    } finally {
      foot.hidden = !next && !tokens.length;
      // Unlike `disabled`, this leaves the focus where it is.
      back.ariaDisabled = String(!tokens.length);
      forward.ariaDisabled = String(!next);
      fill(position, `Page ${tokens.length + 1}`);
    }
  }

  /** @param {string[]} path */
  async function turn(path) {
    if (body.hasAttribute("aria-busy")) return;
    tokens = path;
    history.replaceState({ ...history.state, [of]: tokens }, "");
    await loadInto(body, read);
    if (body.getBoundingClientRect().top < 0) body.scrollIntoView();
  }

  void loadInto(body, read);
  return [body, foot];
}
