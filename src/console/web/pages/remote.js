import { ApiError, admin, adminPost, segment } from "../lib/api.js";
import { el } from "../lib/dom.js";
import { capitalized } from "../lib/format.js";
import { dotted } from "../lib/names.js";
import { freshnessOf, reviewOf } from "../parts/matrix.js";
import { loadFederation, productOf } from "../lib/remotes.js";
import { go, href } from "../lib/routes.js";
import { checkReport } from "../parts/check.js";
import { action, linkButton } from "../parts/controls.js";
import { card, facts, grid, page } from "../parts/layout.js";
import { pager, pagesOf } from "../parts/pager.js";
import { deferred, empty, notice } from "../parts/states.js";
import { age, badge, code, name, remoteLink, status, tag, time } from "../parts/text.js";
import { trafficPanel } from "../parts/traffic.js";

const ROWS_IN_A_CARD = 8;

const IDENTITIES = {
  service: "The gateway's service login, whoever calls",
  user: "Each caller as themselves",
  mixed: "The caller or a service, by login",
  none: "No identity",
};

/** @type {View} */
export function remotePage({ me, params }) {
  const remoteName = params.get("name") ?? "";
  const checksPath = (/** @type {string} */ end) => `remotes/${segment(remoteName)}/${end}`;
  const runCheck = async () => {
    await adminPost(checksPath("check"), {});
    if (content.isConnected) go("remote", { name: remoteName });
  };
  const content = deferred(async () => {
    const { catalogs, remotes, traffic } = await loadFederation();
    const remote = remotes.find((each) => each.name === remoteName);
    if (!remote) throw new ApiError(404, "No remote has this name.");
    /** @type {Check[]} */
    const checks = (await admin(checksPath("checks"))).items;
    const recent = traffic.items.find((item) => item.remote === remoteName);
    const shown = checks.find(({ id }) => id === params.get("check")) ?? checks[0];
    return [
      remote.paused &&
        notice("bad", "Calls to this remote keep failing, so its circuit breaker is open. One call a second is tried."),
      el("div", "columns", connectionCard(remote), inventoryCard(remote, catalogs)),
      checkCard(remote, shown, shown === checks[0]),
      card(
        { title: "Traffic", note: "The last hour." },
        recent ? trafficPanel(recent, traffic["step-seconds"]) : empty("pulse", "No requests in the last hour"),
      ),
      checks.length > 1 && checksCard(checks),
    ];
  });
  const actions = [
    linkButton(href("tables", { remote: remoteName }), "table", "Tables"),
    linkButton(href("audit", { remote: remoteName }), "log", "Requests"),
    me.admin && action({ icon: "play", primary: true, run: runCheck }, "Run check"),
  ];
  return page({ title: remoteName, trail: [["Overview", href("overview")]], actions }, content);
}

/** @param {RatedRemote} remote */
function connectionCard(remote) {
  const rows = facts([
    ["Kind", productOf(remote)],
    ["Address", code(remote.uri)],
    ["Read", [status(remote.read), " ", code(remote.reader ?? remote.writer)]],
    ["Write", [status(remote.write), " ", code(remote.writer)]],
    ["The remote sees", IDENTITIES[remote.identity]],
    ["Vending", capitalized(remote.vending)],
    ["Fresh", freshnessOf(remote)],
  ]);
  return card({ title: "Connection", actions: badge(remote.health) }, rows);
}

/**
 * @param {MapRemote} remote
 * @param {MapCatalog[]} catalogs
 */
function inventoryCard(remote, catalogs) {
  const mounts = catalogs.flatMap((catalog) =>
    catalog.mounts
      .filter((mount) => mount.remote === remote.name)
      .map(({ path = [] }) => (path.length ? `${catalog.name}:${dotted(path)}` : catalog.name)),
  );
  const sources = remote["mirror-of"].map(remoteLink);
  const unset = () => el("span", "muted", "Not set");
  const rows = facts([
    ["Purpose", remote.purpose ?? unset()],
    ["Contact", remote.contact ?? unset()],
    ["Classification", remote.classification ?? unset()],
    ["Review by", [remote["review-by"] ?? unset(), " ", reviewOf(remote)]],
    ["Mirror of", sources.length > 0 && el("div", "wrap", sources)],
    ["Mounted at", mounts.length ? el("div", "wrap", mounts.map(tag)) : "Only under its own name"],
  ]);
  return card({ title: "Inventory" }, rows);
}

/**
 * @param {MapRemote} remote
 * @param {Check | undefined} check
 * @param {boolean} isLatest
 */
function checkCard(remote, check, isLatest) {
  if (!check) {
    const advice = "A check logs in, lists, loads a table and reads one of its files. An admin can run one.";
    return card({ title: "Last check" }, empty("passed", "Never checked", advice));
  }
  const outdated = isLatest && remote["check-outdated"] && " The remote's settings have changed since.";
  return card(
    {
      title: isLatest ? "Last check" : "Earlier check",
      note: ["Run ", age(check.time), " by ", name(check.principal), ".", outdated],
      actions: status(check.result),
    },
    checkReport(check),
  );
}

/** @param {Check[]} checks */
function checksCard(checks) {
  /** @type {Column<Check>[]} */
  const columns = [
    [
      "Time",
      (check) => el("a", { href: href("remote", { name: check.remote, check: check.id }) }, time(check.time)),
      "figure",
    ],
    ["Result", ({ result }) => status(result)],
    ["Run by", ({ principal }) => name(principal)],
    ["First failure", ({ steps }) => steps.find(({ result }) => result === "failed")?.detail, "prose"],
  ];
  const list = pager({ of: "checks", pages: pagesOf(checks, ROWS_IN_A_CARD), show: (items) => grid(columns, items) });
  return card({ title: "All checks" }, list);
}
