// Shows the page that the address names, to whoever the session belongs to.

import { ApiError, admin, onSessionEnd } from "./lib/api.js";
import { el } from "./lib/dom.js";
import { currentRoute, href, takeRememberedRoute } from "./lib/routes.js";
import { loginPage } from "./pages/login.js";
import { pageFor, sectionsFor } from "./site.js";
import { shell } from "./parts/shell.js";
import { failure } from "./parts/states.js";

/** @type {Me | null} */
let me = null;

/** @param {Node} content */
function display(content) {
  document.body.replaceChildren(content);
  const heading = document.querySelector("h1");
  document.title = heading ? `${heading.textContent} · Floegate` : "Floegate";
  heading?.focus({ preventScroll: true });
}

function render() {
  const { page, params } = currentRoute();
  if (!me) {
    display(loginPage(params.get("error"), start));
    return;
  }
  const sections = sectionsFor(me);
  if (page === "" || page === "login") {
    location.replace(href(sections[0]?.page ?? "tables"));
    return;
  }
  const { section, view } = pageFor(me, page);
  display(shell({ me, sections, section, refresh: start }, view({ me, params })));
}

async function start() {
  try {
    me = await admin("me");
    const remembered = takeRememberedRoute();
    if (remembered) history.replaceState(null, "", remembered);
    render();
  } catch (error) {
    if (error instanceof ApiError && error.status === 401) render();
    else display(el("main", "login", failure(error, start)));
  }
}

onSessionEnd(() => {
  const wasLoggedIn = me !== null;
  me = null;
  if (wasLoggedIn) display(loginPage("ended", start));
});
addEventListener("hashchange", () => {
  render();
  scrollTo(0, 0);
});
await start();
