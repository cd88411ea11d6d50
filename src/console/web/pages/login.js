import { ApiError, logIn, logins } from "../lib/api.js";
import { el, fill } from "../lib/dom.js";
import { rememberRoute } from "../lib/routes.js";
import { button, field, form, input } from "../parts/controls.js";
import { brand } from "../parts/shell.js";
import { deferred, messageOf, notice } from "../parts/states.js";

/** By the code with which the gateway sends a failed login back. */
const PROBLEMS = new Map([
  ["refused", "Your identity provider refused the login."],
  ["expired", "The login took too long, or began in another window. Try again."],
  ["token", "The gateway does not take your identity provider's token. Its log says why."],
  ["issuer", "The gateway cannot use your identity provider. Its log says why."],
  ["ended", "Your session has ended. Log in again to go on."],
]);

/**
 * @param {string | null} problemCode
 * @param {() => Promise<void>} loggedIn
 */
export function loginPage(problemCode, loggedIn) {
  const known = PROBLEMS.get(problemCode ?? "");
  const problem = el("div", "slot", known && notice(problemCode === "ended" ? "busy" : "bad", known));

  /** @param {Record<string, string>} values */
  async function submit({ token = "" }) {
    try {
      await logIn(token.trim());
      await loggedIn();
    } catch (error) {
      const isRefused = error instanceof ApiError && error.status === 401;
      fill(problem, notice("bad", isRefused ? "The gateway does not take this token." : messageOf(error)));
    }
  }

  const ways = deferred(async () => {
    const issuers = (await logins()).filter((issuer) => issuer.console);
    return [
      issuers.map(issuerButton),
      issuers.length > 0 && el("div", "divider", "or"),
      form(
        { class: "stack" },
        submit,
        field("Bearer token", input({ type: "password", name: "token", required: true })),
        button({ primary: !issuers.length }, "Log in with the token"),
        el("small", {}, "The bootstrap admin's token is in the file admin-token, in the gateway's data folder."),
      ),
    ];
  });
  const heading = el(
    "div",
    {},
    el("h1", { tabindex: -1 }, "Log in"),
    el("p", "muted", "One door to all your Iceberg catalogs."),
  );
  return el("main", "login", brand(), el("div", "card", heading, problem, ways));
}

/** @param {Login} issuer */
function issuerButton({ name }) {
  const attributes = { class: "button primary", href: `login/${encodeURIComponent(name)}`, click: rememberRoute };
  return el("a", attributes, `Continue with ${name}`);
}
